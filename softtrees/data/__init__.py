"""Arrow features, validation, loading and saving of soft-tree datasets. docs/dataset.md specifies the format."""
