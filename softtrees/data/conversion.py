"""Convert rows given as Python dicts, with softtrees' columns or Universal Dependencies', to a dataset of trees."""

import ast
from collections.abc import Iterable, Mapping
from itertools import batched
from typing import Any

import pyarrow as pa
from datasets import ClassLabel

from softtrees.core.labels import UD_RELATIONS, UD_UPOS
from softtrees.core.tree import NO_FEATURES, find_cycle
from softtrees.data.features import ROW_BATCH_SIZE, SCHEMA, SOFT_COLUMNS
from softtrees.exceptions import SoftTreesError
from softtrees.recipes import DEFAULT_RECIPE, SUBDP

type Row = Mapping[str, Any]

_EMPTY_CELLS = (None, "", "_", "None")
_DEFAULT_CELLS = {"recipe": DEFAULT_RECIPE.name, "method": SUBDP.name}
_UD_LABELS = {"labels": UD_RELATIONS, "upos": UD_UPOS}  # The first class labels of every projected dataset.
_ROW_SCHEMA = pa.schema(
    [SCHEMA.field(name) for name in ("tokens", "lang", "gold", *_DEFAULT_CELLS, *SOFT_COLUMNS)]
    + [pa.field("dropped", pa.string())]
)


def has_ud_columns(column_names: Iterable[str]) -> bool:
    """Return whether the annotation is in UD's `head` column, and in neither `gold` nor `heads`."""
    return {"head", "gold", "heads"}.intersection(column_names) == {"head"}


def convert_rows(rows: Iterable[Row], features: Mapping[str, Any] | None, name: str) -> pa.Table:
    """Return a table for `TreeTable.from_rows`, with one row for each of `rows` and with labels as strings.

    Args:
        rows: Rows of `project`, `Stages` or `load_treebank`, or rows with UD's `tokens` and `head` columns and
            optionally `deprel`, `upos`, `lemmas` and `feats`.
        features: The `features` of the rows' dataset, which name the class labels.
        name: The dataset's name in error messages.
    """
    tables = [_ROW_SCHEMA.empty_table()]
    is_projected = False
    for chunk in batched(enumerate(rows), ROW_BATCH_SIZE, strict=False):
        converted = [_convert_row(row, features or {}, f"{name}, row {index}") for index, row in chunk]
        is_projected |= any(row.get("heads") is not None for _, row in chunk)
        try:
            tables.append(pa.Table.from_pylist(converted, _ROW_SCHEMA))
        except pa.ArrowException as error:
            raise SoftTreesError(f"{name}: a column has the wrong type ({error}); give lists of values") from None
    table = pa.concat_tables(tables)
    for column, default in _DEFAULT_CELLS.items():
        values = table[column]
        table = table.drop_columns(column)
        if values.null_count < len(values):  # Otherwise the rows may be of format 1, where the value is inferred.
            table = table.append_column(column, values.fill_null(default))
    return table if is_projected else table.drop_columns(list(SOFT_COLUMNS))


def _convert_row(row: Row, features: Mapping[str, Any], location: str) -> dict[str, Any]:
    if not (isinstance(row, Mapping) and "tokens" in row and {"head", "gold", "heads"}.intersection(row)):
        raise SoftTreesError(f"{location}: expected a dict with the column tokens and one of head, gold and heads")
    if row.get("heads") is not None:
        labels = {name: _decode_labels(row, name, features, location, names) for name, names in _UD_LABELS.items()}
        return {**row, **labels}
    converted = dict(row)
    if row.get("head") is not None and not row.get("gold"):
        converted["tokens"], converted["gold"] = _read_ud_annotation(row, features, location)
    # A gold row among projected ones has an empty distribution for each word.
    return converted | dict.fromkeys(SOFT_COLUMNS, [[]] * len(converted["tokens"] or ()))


def _decode_labels(
    row: Row, column: str, features: Mapping[str, Any], location: str, default_names: tuple[str, ...] = ()
) -> Any:
    """Return the nested lists in `row[column]` with each class id replaced by its name."""
    feature: Any = features.get(column)
    while hasattr(feature, "feature"):
        feature = feature.feature
    names = feature.names if isinstance(feature, ClassLabel) else default_names

    def decode_value(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return list(map(decode_value, value))
        if not isinstance(value, int):
            return value
        if value >= len(names):
            raise SoftTreesError(
                f"{location}: the class id {value} in {column} has no name; make the column a ClassLabel, "
                "and give the dataset's features to SoftTreeCollator if you build one"
            )
        return names[value] if value >= 0 else None

    return decode_value(row.get(column))


def _read_ud_annotation(row: Row, features: Mapping[str, Any], location: str) -> tuple[list[str], dict[str, Any]]:
    """Return the row's syntactic words and its `gold` cell."""
    tokens = row["tokens"]
    columns = {"head": row["head"]}
    for name in ("deprel", "upos", "lemmas", "feats"):
        columns[name] = _decode_labels(row, name, features, location) or [None] * len(tokens)
    for name, cells in columns.items():
        if len(cells) != len(tokens):
            raise SoftTreesError(f"{location}: {name} has {len(cells)} values for {len(tokens)} tokens; fix the row")
        columns[name] = [None if cell in _EMPTY_CELLS else cell for cell in cells]
    # Multiword ranges and empty nodes have no head, and head indices do not count them.
    word_indices = [index for index, head in enumerate(columns["head"]) if head is not None]
    heads = [columns["head"][index] for index in word_indices]
    is_in_range = all(str(head).isdecimal() and int(head) <= len(heads) for head in heads)
    omits_word = sum(map(bool, columns["deprel"])) > len(heads)
    if omits_word or not is_in_range or find_cycle(list(map(int, heads))):
        raise SoftTreesError(f"{location}: head {row['head']} is not a tree; give every word its head, with 0 as root")
    word_indices = word_indices or list(range(len(tokens)))
    cells = {name: [values[index] for index in word_indices] for name, values in columns.items()}
    feats = [_format_features(cell) or NO_FEATURES for cell in cells["feats"]] if any(cells["feats"]) else None
    gold = {"heads": list(map(int, heads)) or None, "relations": cells["deprel"], "upos": cells["upos"]}
    return [tokens[index] for index in word_indices], gold | {"lemmas": cells["lemmas"], "feats": feats}


def _format_features(cell: str | None) -> str | None:
    """Return CoNLL-U's form. Some UD datasets on the Hub store the `repr` of a dict."""
    if cell and cell.startswith("{"):
        return "|".join(f"{name}={value}" for name, value in ast.literal_eval(cell).items())
    return cell
