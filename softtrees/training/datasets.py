"""The Trainer's datasets: from the forms that it accepts to corpora, and from corpora to a DataLoader's rows."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch.utils.data
from datasets import Dataset

from softtrees.data.conversion import Row, convert_rows, has_ud_columns
from softtrees.data.features import decode_label_columns, replace_columns
from softtrees.data.rows import TreeTable
from softtrees.exceptions import SoftTreesError
from softtrees.training.corpus import TreeSequence

type RowSource = Dataset | TreeSequence | Iterable[Row]
type TrainerData = RowSource | Mapping[str, RowSource]


def convert_data(data: TrainerData | None, max_stream_words: float | None = math.inf, name: str = "the dataset") -> Any:
    """Return `data` with each stream, list of rows and dataset of UD's columns as a `Dataset` of softtrees' columns.

    Args:
        data: A dataset, or a dict of them by language.
        max_stream_words: The word count at which to stop reading an `IterableDataset`. With `None`, one is refused.
        name: The dataset's name in error messages.
    """
    if isinstance(data, Mapping):
        return {language: convert_data(source, max_stream_words, language) for language, source in data.items()}
    if data is None or isinstance(data, TreeSequence):
        return data
    rows: Any = data
    if isinstance(data, Dataset):
        if not has_ud_columns(data.column_names):
            return data
        rows = data.with_format(None)
    elif isinstance(data, str) or not isinstance(data, Iterable | torch.utils.data.Dataset):
        raise SoftTreesError(f"the trainer takes a Dataset or a dict of them, not {type(data).__name__}")
    elif isinstance(data, torch.utils.data.IterableDataset):
        if max_stream_words is None:
            raise ValueError(f"{name} is an IterableDataset, which has no length; set max_steps")
        rows = _take_words(rows, max_stream_words)
    return Dataset(convert_rows(rows, getattr(data, "features", None), name))


def _take_words(rows: Iterable[Row], max_words: float) -> Iterator[Row]:
    word_count = 0
    for row in rows:
        yield row  # `convert_rows` reports a row that is no dict.
        if isinstance(row, Mapping) and not row.get("dropped"):
            word_count += len(row.get("tokens") or ())
        if word_count >= max_words:
            return


class TreeDataset(torch.utils.data.ConcatDataset):
    """The rows of `corpora`, concatenated.

    A row is a `SoftTree`, which is read straight from Arrow. With `as_dicts`, for a custom collator, it is a dict of
    softtrees' columns, with labels as strings.
    """

    def __init__(self, corpora: Iterable[TreeSequence], *, as_dicts: bool) -> None:
        self.trees = TreeSequence(table for corpus in corpora for table in corpus.parts)
        parts: list[Any] = [_to_dataset(table) if as_dicts else table for table in self.trees.parts]
        super().__init__(parts)


def _to_dataset(rows: TreeTable) -> Any:
    label_columns = decode_label_columns(rows.table, rows.labels) if rows.is_projected else {}
    return Dataset(replace_columns(rows.table, label_columns))
