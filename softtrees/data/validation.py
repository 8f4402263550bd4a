"""Migrating a table of trees to the current format, and validating its rows."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from datasets import ClassLabel, Features

from softtrees.core.labels import LabelSet, ProjectedLabels
from softtrees.core.tree import COLUMNS, MAX_WORDS
from softtrees.data.features import (
    ROW_BATCH_SIZE,
    SOFT_COLUMNS,
    build_features,
    encode_label_columns,
    extend_labels_from_table,
    flatten_column,
    flatten_to_numpy,
    get_parent_indices,
    replace_columns,
)
from softtrees.exceptions import SoftTreesError
from softtrees.recipes import DEFAULT_RECIPE, HARD_PROJECTION, METHODS, PAPER_RECIPE, RECIPES, SUBDP

_PRUNING_THRESHOLD = 0.0009  # The default recipe of format 1 lists no arc and relation less probable than 0.001.
_SUM_TOLERANCE = 1e-3

# For each rule, the indices of the rows that violate it, and its message. A rule may assume that earlier ones hold.
type Violations = Iterator[tuple[np.ndarray, str]]


def migrate_table(
    table: pa.Table, features: Features, provenance: Mapping[str, Any], name: str
) -> tuple[pa.Table, ProjectedLabels]:
    """Convert `table` to the current format. A table with only gold trees gets no soft columns.

    Args:
        table: Rows of any format version, or the output of the stages.
        features: The features that `table` declares.
        provenance: The stored record, or an empty mapping.
        name: The name of the table in error messages.

    Returns:
        The table with label ids and without dropped rows, and the label sets that the ids index.
    """
    column_names = set(table.column_names)
    is_gold_only = "gold" in column_names and "heads" not in column_names
    required_columns = ("tokens",) if is_gold_only else ("tokens", *SOFT_COLUMNS)
    if missing_columns := [column for column in required_columns if column not in column_names]:
        raise SoftTreesError(f"{name} has no {missing_columns[0]} column; give a dataset written by softtrees project")
    try:
        if "line" not in column_names:
            table = table.append_column("line", pa.array(np.arange(1, len(table) + 1)))
        if "dropped" in column_names:
            table = table.filter(table["dropped"].is_null())
        labels = ProjectedLabels()
        if not is_gold_only and pa.types.is_integer(flatten_column(table["labels"].slice(0, 0))[0].type):
            labels = _read_label_sets(features, provenance, name)
        elif not is_gold_only:
            labels = extend_labels_from_table(table, labels)
            table = replace_columns(table, encode_label_columns(table, labels))

        fields = build_features(labels).arrow_schema
        schema = pa.schema(field for field in fields if not (is_gold_only and field.name in SOFT_COLUMNS))
        defaults = {"lang": "und", "source_lang": "und", **_infer_recipe_and_method(table, provenance)}
        default_columns = {
            field.name: pa.repeat(pa.scalar(defaults.get(field.name), field.type), len(table))
            for field in schema
            if field.name not in table.column_names
        }
        return replace_columns(table, default_columns).select(schema.names).cast(schema), labels
    except pa.ArrowException:
        raise SoftTreesError(f"{name}: the columns are not of a soft-tree dataset's types; project again") from None


def _read_label_sets(features: Features, provenance: Mapping[str, Any], name: str) -> ProjectedLabels:
    """Return the names of the label ids. Tools that save a table again may drop its `ClassLabel` features."""
    relation_feature = _get_leaf_feature(features["labels"])
    upos_feature = _get_leaf_feature(features["upos"])
    if isinstance(relation_feature, ClassLabel) and isinstance(upos_feature, ClassLabel):
        return ProjectedLabels(LabelSet(relation_feature.names), LabelSet(upos_feature.names))
    if "labels" in provenance:
        return ProjectedLabels(LabelSet(provenance["labels"]["relations"]), LabelSet(provenance["labels"]["upos"]))
    if provenance.get("format_version") == 1:
        return ProjectedLabels()
    raise SoftTreesError(
        f"{name}: its labels are numbers with no names; cast them to the dataset's ClassLabel features"
    )


def _get_leaf_feature(feature: Any) -> Any:
    while hasattr(feature, "feature"):
        feature = feature.feature
    return feature


def _infer_recipe_and_method(table: pa.Table, provenance: Mapping[str, Any]) -> dict[str, str]:
    """Read both from `provenance`, or infer them from the probabilities: a format 1 `Dataset` records neither."""
    if "recipe" in provenance and "method" in provenance:
        return {"recipe": provenance["recipe"], "method": provenance["method"]}
    if "heads" not in table.column_names or "recipe" in table.column_names:
        return {"recipe": DEFAULT_RECIPE.name, "method": SUBDP.name}
    arc_probs, _ = flatten_to_numpy(table["arc_probs"])
    relation_probs, _ = flatten_to_numpy(table["label_probs"])
    is_unpruned = (arc_probs < _PRUNING_THRESHOLD).any() or (relation_probs < _PRUNING_THRESHOLD).any()
    return {
        "recipe": (PAPER_RECIPE if is_unpruned else DEFAULT_RECIPE).name,
        "method": (HARD_PROJECTION if (arc_probs == 1).all() else SUBDP).name,
    }


def validate_rows(table: pa.Table, labels: ProjectedLabels, name: str) -> None:
    """Raise a `SoftTreesError` that names an invalid row of `table`, if there is any."""
    for start in range(0, len(table), ROW_BATCH_SIZE):
        for row_indices, message in _find_violations(table.slice(start, ROW_BATCH_SIZE), labels):
            if len(row_indices):
                raise SoftTreesError(f"{name}, row {start + row_indices[0]}: {message}; correct or remove the row")


def _find_violations(table: pa.Table, labels: ProjectedLabels) -> Violations:
    words, (lengths,) = flatten_to_numpy(table["tokens"])
    yield np.flatnonzero((lengths < 1) | (lengths > MAX_WORDS)), f"a sentence needs 1 to {MAX_WORDS:,} words"
    yield get_parent_indices(lengths)[words == None], "a token is null"  # noqa: E711
    for name, choices in (("recipe", RECIPES), ("method", METHODS)):
        is_valid = np.isin(table[name].to_pylist(), list(choices))
        yield np.flatnonzero(~is_valid), f"the {name} is none of {', '.join(choices)}"
    for name in ("gold", "guess"):
        yield from _find_annotation_violations(table[name], name, lengths)
    if "heads" in table.column_names:
        yield from _find_distribution_violations(table, labels, lengths)


def _find_annotation_violations(annotation: pa.ChunkedArray, name: str, lengths: np.ndarray) -> Violations:
    for field_name in COLUMNS:
        _, (sizes,) = flatten_to_numpy(pc.struct_field(annotation, field_name))
        yield np.flatnonzero((sizes > 0) & (sizes != lengths)), f"{name} does not match the words"
    heads, (sizes,) = flatten_to_numpy(pc.struct_field(annotation, "heads"))
    row_indices = get_parent_indices(sizes)
    is_invalid = (heads < 0) | (heads > lengths[row_indices]) | (heads == _compute_word_ids(sizes))
    yield row_indices[is_invalid], f"a head in {name} is out of range"


def _find_distribution_violations(table: pa.Table, labels: ProjectedLabels, lengths: np.ndarray) -> Violations:
    _, (_, arcs_per_word) = flatten_to_numpy(table["heads"])
    for name, probs_name in (("heads", "arc_probs"), ("labels", "label_probs"), ("upos", "upos_probs")):
        values, value_sizes = flatten_to_numpy(table[name])
        probs, prob_sizes = flatten_to_numpy(table[probs_name])
        expected_sizes = [lengths, arcs_per_word, value_sizes[-1]] if name == "labels" else [lengths, value_sizes[-1]]

        # After this loop, `item_rows` has the row of each value, and `distribution_rows` that of each innermost list.
        item_rows = np.arange(len(table))
        for expected, value_size, prob_size in zip(expected_sizes, value_sizes, prob_sizes, strict=True):
            is_mismatched = (value_size != expected) | (prob_size != expected)
            yield item_rows[is_mismatched], f"{name} and {probs_name} do not match the words or arcs"
            distribution_rows = item_rows
            item_rows = np.repeat(item_rows, expected)

        limit = {"heads": lengths[item_rows] + 1, "labels": len(labels.relations), "upos": len(labels.upos)}[name]
        yield item_rows[~((values >= 0) & (values < limit))], f"a value in {name} is out of range"
        yield item_rows[~(probs >= 0)], f"{probs_name} holds NaN or a negative number"
        distribution_indices = get_parent_indices(value_sizes[-1])
        sums = np.bincount(distribution_indices, probs, len(distribution_rows))
        yield distribution_rows[sums > 1 + _SUM_TOLERANCE], f"{probs_name} sum past 1"
        keys = np.sort((distribution_indices << 20) + values.astype(np.int64))
        yield item_rows[1:][keys[1:] == keys[:-1]], f"a value in {name} is listed twice"
        if name == "heads":
            yield item_rows[values == _compute_word_ids(lengths)[distribution_indices]], "a word is its own head"


def _compute_word_ids(lengths: np.ndarray) -> np.ndarray:
    """Return each word's 1-based position in its sentence."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths) + 1
