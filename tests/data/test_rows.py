import pyarrow as pa
import pytest
from datasets import ClassLabel, Features, List, load_dataset

from softtrees import SoftTreesError
from softtrees.core.labels import UD_RELATIONS
from softtrees.data.features import build_soft_columns
from softtrees.data.rows import TreeTable

ROW = {
    "tokens": ["a", "b"],
    "heads": [[2], [0, 1]],
    "arc_probs": [[1.0], [0.5, 0.25]],
    "labels": [[[3]], [[34], [1, 2]]],
    "label_probs": [[[1.0]], [[1.0], [0.5, 0.5]]],
    "upos": [[1], []],
    "upos_probs": [[1.0], []],
}


def build_tree_table(*rows):
    return TreeTable.from_rows(pa.Table.from_pylist(list(rows)), "rows", {"format_version": 1})


def test_build_soft_columns_round_trip_keeps_rows():
    trees = build_tree_table(ROW, ROW)
    assert trees[1].to_arc_matrix().tolist() == [[0, 0, 1], [0.5, 0.25, 0]]
    soft_rows = pa.table(build_soft_columns(list(trees), trees.labels)).to_pylist()
    assert [{"tokens": ["a", "b"], **row} for row in soft_rows] == [ROW, ROW]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("heads", [[3], [0, 1]], "heads is out of range"),
        ("heads", [[-1], [0, 1]], "heads is out of range"),
        ("heads", [[None], [0, 1]], "heads is out of range"),
        ("heads", [[1], [0, 1]], "its own head"),
        ("heads", [[2], [0, 0]], "listed twice"),
        ("heads", [[2]], "do not match"),
        ("arc_probs", [[float("nan")], [0.5, 0.25]], "NaN"),
        ("arc_probs", [[1.0], [0.75, 0.5]], "sum past 1"),
        ("labels", [[[37]], [[34], [1, 2]]], "labels is out of range"),
        ("label_probs", [[[1.0]], [[1.0], [0.5]]], "do not match"),
        ("upos_probs", [[float("inf")], []], "sum past 1"),
        ("tokens", [], "1 to 1,000 words"),
        ("tokens", ["a", None], "null"),
    ],
)
def test_validate_rows_invalid_row_is_named(column, value, message):
    with pytest.raises(SoftTreesError, match=f"row 1: .*{message}"):
        build_tree_table(ROW, ROW | {column: value}, ROW)


def test_from_rows_reordered_labels_match_by_name(dataset):
    train = load_dataset(str(dataset))["train"]
    last_id = len(UD_RELATIONS) - 1
    reversed_train = train.map(
        lambda row: {"labels": [[[last_id - label for label in arc] for arc in word] for word in row["labels"]]},
        features=Features(train.features | {"labels": List(List(List(ClassLabel(names=list(UD_RELATIONS[::-1])))))}),
    )
    assert reversed_train[0]["labels"] != train[0]["labels"]
    expected = TreeTable.from_rows(train, "rows")[0].relations.to_dense(UD_RELATIONS)
    actual = TreeTable.from_rows(reversed_train, "rows")[0].relations.to_dense(UD_RELATIONS)
    assert (actual == expected).all()


def test_from_rows_label_ids_without_names_raises():
    with pytest.raises(SoftTreesError, match="numbers with no names"):
        TreeTable.from_rows(pa.Table.from_pylist([ROW]), "rows")


@pytest.mark.parametrize(
    ("options", "has_independent_labels", "is_baseline"),
    [({}, False, False), ({"recipe": "paper"}, True, False), ({"method": "hard"}, False, True)],
)
def test_from_rows_loaded_dataset_recovers_recipe_and_method(project, options, has_independent_labels, is_baseline):
    train = load_dataset(str(project(**options).path))["train"]
    for variant in (train, train.remove_columns(["recipe", "method"])):  # Format 1 had no such columns.
        rows = TreeTable.from_rows(variant, "rows")
        assert rows[0].has_independent_labels == has_independent_labels
        assert rows.is_baseline == is_baseline
