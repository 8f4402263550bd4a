"""The dataset's Arrow features, and conversion between trees and columns.

The stages write labels as strings, so that their rows mean the same in any table. A stored dataset has label ids, as
`ClassLabel` features that record the names.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel, Features, List, Value

from softtrees.core.labels import ProjectedLabels
from softtrees.core.sentence import Token
from softtrees.core.soft_tree import SoftTree
from softtrees.core.tag_layers import UPOS_LAYER
from softtrees.core.tree import COLUMNS, Tree, Words
from softtrees.segmentation.segmenters import get_words

ROW_BATCH_SIZE = 2000  # Rows converted between Arrow and Python at a time.
SOFT_COLUMNS = ("heads", "arc_probs", "labels", "label_probs", "upos", "upos_probs")
_TEXT = Value("string")
_WORDS = List(_TEXT)
_ANNOTATION = {name: List(Value("int32")) if name == "heads" else _WORDS for name in COLUMNS}


def build_nested_array(values: np.ndarray | pa.Array, *list_sizes: np.ndarray) -> pa.Array:
    """Group `values` into nested lists. `list_sizes` has one array for each level, innermost first."""
    array = pa.array(values)
    for sizes in list_sizes:
        offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
        array = pa.ListArray.from_arrays(offsets, array)
    return array


def flatten_column(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, list[np.ndarray]]:
    """Return a nested column's leaf values, and its list sizes at each level, outermost first."""
    sizes = []
    while pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        sizes.append(pc.list_value_length(column).fill_null(0).to_numpy())
        column = pc.list_flatten(column)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column, sizes


def flatten_to_numpy(column: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the result of `flatten_column`, with the values as a NumPy array."""
    values, sizes = flatten_column(column)
    return values.to_numpy(zero_copy_only=False), sizes


def get_parent_indices(sizes: np.ndarray) -> np.ndarray:
    """Return the index of the list that contains each item, for consecutive lists of these `sizes`."""
    return np.repeat(np.arange(len(sizes)), sizes)


def replace_columns(table: pa.Table, columns: dict[str, pa.Array]) -> pa.Table:
    """Return `table` with `columns` added, replacing those of the same names."""
    return pa.table({name: table[name] for name in table.column_names} | columns)


def build_features(labels: ProjectedLabels | None = None) -> Features:
    """Build the dataset's features: with `ClassLabel`s for `labels`, or with string labels if it is `None`."""
    relation = ClassLabel(names=list(labels.relations)) if labels else _TEXT
    tag = ClassLabel(names=list(labels.upos)) if labels else _TEXT
    return Features(
        line=Value("int64"),
        sent_id=_TEXT,
        lang=_TEXT,
        source_lang=_TEXT,
        recipe=_TEXT,
        method=_TEXT,
        text=_TEXT,
        source_text=_TEXT,
        conllu=_TEXT,
        source_conllu=_TEXT,
        tokens=_WORDS,
        source_tokens=_WORDS,
        multiwords=List({"first": Value("int32"), "last": Value("int32"), "form": _TEXT}),
        letters={"first": _TEXT, "inside": _TEXT, "last": _TEXT},
        alignment=List(List(Value("int32"))),
        link_probs=List(Value("float32")),
        heads=List(List(Value("int32"))),
        arc_probs=List(List(Value("float32"))),
        labels=List(List(List(relation))),
        label_probs=List(List(List(Value("float32")))),
        upos=List(List(tag)),
        upos_probs=List(List(Value("float32"))),
        gold=_ANNOTATION,
        guess=_ANNOTATION | {"confidence": List(Value("float32"))},
    )


SCHEMA = build_features().arrow_schema


def build_column(name: str, values: Sequence[Any]) -> pa.Array:
    """Convert `values` to the Arrow type of the column `name`."""
    return pa.array(values, SCHEMA.field(name).type)


def build_word_columns(sentences: Sequence[Sequence[Token]]) -> dict[str, pa.Array]:
    """Build the `tokens` and `multiwords` columns from each sentence's tokens."""
    return {
        "tokens": build_column("tokens", [get_words(tokens) for tokens in sentences]),
        "multiwords": build_column("multiwords", [_find_multiword_spans(tokens) for tokens in sentences]),
    }


def _find_multiword_spans(tokens: Sequence[Token]) -> list[dict[str, int | str]]:
    last_word_ids = accumulate(len(token.words) for token in tokens)
    return [
        {"first": last_id - len(token.words) + 1, "last": last_id, "form": token.form}
        for token, last_id in zip(tokens, last_word_ids, strict=True)
        if len(token.words) > 1
    ]


def build_annotation_column(name: str, trees: Sequence[Tree | None]) -> pa.Array:
    """Build the annotation column `name`, which is `gold` or `guess`. Unannotated fields and trees are null."""
    return build_column(name, [_serialize_annotation(tree) for tree in trees])


def _serialize_annotation(tree: Tree | None) -> dict[str, Any] | None:
    if not (tree and tree.has_annotation(*COLUMNS)):
        return None
    annotation = {column: tree.get_column(column) for column in COLUMNS if tree.has_annotation(column)}
    return annotation | {"confidence": tree.confidence}


def read_annotation_tree(words: Words, annotation: Mapping[str, list | None] | None) -> Tree | None:
    """Return the tree in a cell of the `gold` or `guess` column, or `None` if the cell is null."""
    if not annotation:
        return None
    return Tree(words).with_columns(**{name: tuple(values) for name, values in annotation.items() if values})


def build_soft_columns(trees: Sequence[SoftTree], labels: ProjectedLabels) -> dict[str, pa.Array]:
    """Build the `SOFT_COLUMNS` of `trees`, most probable first, with each label as its index in `labels`."""
    lengths = np.array([len(tree) for tree in trees])
    offsets = np.cumsum(lengths) - lengths
    word_indices = np.concatenate([tree.arcs[:, 0] - 1 + offset for tree, offset in zip(trees, offsets, strict=True)])
    arc_probs = _clip_sums_to_one(np.concatenate([tree.arc_probs for tree in trees]), word_indices)
    arc_order = np.lexsort((-arc_probs, word_indices))
    heads = np.concatenate([tree.arcs[:, 1] for tree in trees])[arc_order].astype(np.int32)
    arcs_per_word = np.bincount(word_indices, minlength=lengths.sum())

    dense_relations = np.concatenate([tree.relations.to_dense(labels.relations) for tree in trees])[arc_order]
    relations, relation_probs, relations_per_arc = _to_sparse(dense_relations)
    dense_upos = np.concatenate([tree.tags[UPOS_LAYER.name].to_dense(labels.upos) for tree in trees])
    upos, upos_probs, tags_per_word = _to_sparse(dense_upos)
    return {
        "heads": build_nested_array(heads, arcs_per_word, lengths),
        "arc_probs": build_nested_array(arc_probs[arc_order], arcs_per_word, lengths),
        "labels": build_nested_array(relations, relations_per_arc, arcs_per_word, lengths),
        "label_probs": build_nested_array(relation_probs, relations_per_arc, arcs_per_word, lengths),
        "upos": build_nested_array(upos, tags_per_word, lengths),
        "upos_probs": build_nested_array(upos_probs, tags_per_word, lengths),
    }


def decode_label_columns(columns: pa.Table | Mapping[str, pa.Array], labels: ProjectedLabels) -> dict[str, pa.Array]:
    """Return the `labels` and `upos` columns with label ids replaced by names."""
    decoded = {}
    for column_name, label_names in _build_label_arrays(labels).items():
        label_ids, list_sizes = flatten_column(columns[column_name])
        decoded[column_name] = build_nested_array(label_names.take(label_ids), *reversed(list_sizes))
    return decoded


def encode_label_columns(columns: pa.Table, labels: ProjectedLabels) -> dict[str, pa.Array]:
    """Return the `labels` and `upos` columns with label names replaced by ids."""
    encoded = {}
    for column_name, label_names in _build_label_arrays(labels).items():
        values, list_sizes = flatten_column(columns[column_name])
        label_ids = pc.index_in(values.cast(pa.string()), label_names)
        encoded[column_name] = build_nested_array(label_ids, *reversed(list_sizes))
    return encoded


def extend_labels_from_table(table: pa.Table, labels: ProjectedLabels) -> ProjectedLabels:
    """Return `labels` extended with the label names that occur in `table`."""

    def list_names(column_name: str) -> list[str]:
        values, _ = flatten_column(table[column_name])
        return sorted(filter(None, values.unique().to_pylist()))

    return ProjectedLabels(labels.relations.union(list_names("labels")), labels.upos.union(list_names("upos")))


def _build_label_arrays(labels: ProjectedLabels) -> dict[str, pa.Array]:
    return {"labels": pa.array(labels.relations, pa.string()), "upos": pa.array(labels.upos, pa.string())}


def _to_sparse(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's nonzero column indices by descending probability, their values, and their count per row."""
    row_indices, column_indices = matrix.nonzero()
    probs = _clip_sums_to_one(matrix[row_indices, column_indices], row_indices)
    order = np.lexsort((-probs, row_indices))
    return column_indices[order], probs[order], np.bincount(row_indices, minlength=len(matrix))


def _clip_sums_to_one(probs: np.ndarray, distribution_indices: np.ndarray) -> np.ndarray:
    """Rescale each distribution whose sum exceeds 1 through rounding error."""
    sums = np.bincount(distribution_indices, probs)[distribution_indices]
    return (probs / np.where(sums > 1, sums * (1 + 1e-7), 1)).astype(np.float32)
