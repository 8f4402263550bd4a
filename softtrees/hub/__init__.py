"""Downloads, uploads and cards."""
