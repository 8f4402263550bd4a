"""Datasets and models that earlier releases saved. The fixtures are never regenerated."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
import torch
from transformers import AutoModel

import softtrees
from softtrees import SoftTreeParser, SoftTreesError
from softtrees.data.features import SOFT_COLUMNS, build_soft_columns
from softtrees.data.loading import open_dataset
from tests.support.checks import read_rows, read_sentences, read_weights

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")


def test_open_dataset_format_1_keeps_every_column(write_file):
    stored = open_dataset(FORMAT_1 / "dataset")
    expected = read_rows(FORMAT_1 / "dataset")
    opened = [
        pa.table(build_soft_columns([split[row]], split.labels)).to_pylist()[0]
        for split, row in stored.get_ordered_rows()
    ]
    assert opened == [{column: row[column] for column in SOFT_COLUMNS} for row in expected]
    assert [
        {name: split.get_cell(name, row) for name in expected[0]} for split, row in stored.get_ordered_rows()
    ] == expected
    exported = read_sentences(write_file("a.conllu", softtrees.export(FORMAT_1 / "dataset", model=FORMAT_1 / "model")))
    for actual, original in zip(exported, read_sentences(FORMAT_1 / "exported.conllu"), strict=True):
        assert actual.words == original.words
        assert actual.base_id == original.base_id
        assert all(actual.comments[key] == original.comments[key] for key in ("text", "text_source"))


def test_export_dataset_without_predictions_uses_bundled_parser(bundled_parsers, write_file):
    exported = read_sentences(write_file("a.conllu", softtrees.export(FORMAT_1 / "dataset")))
    assert exported[0].tree.relations[0] == "det"  # As it was projected.
    assert all(sentence.tree.has_all_heads for sentence in exported)
    assert all("dep" not in sentence.tree.relations[1:2] for sentence in exported)


@pytest.mark.parametrize("load", [SoftTreeParser.from_pretrained, AutoModel.from_pretrained])
def test_from_pretrained_format_1_keeps_weights_and_parses(load, tmp_path):
    load(FORMAT_1 / "model").save_pretrained(tmp_path / "again")
    assert json.loads((tmp_path / "again" / "config.json").read_text())["format_version"] == 2
    torch.testing.assert_close(
        read_weights(tmp_path / "again")["relations.form.weight"],
        read_weights(FORMAT_1 / "model")["labels.form.weight"].float(),
    )
    expected = [sentence.tree for sentence in read_sentences(FORMAT_1 / "parsed.conllu")]
    assert len({relation for tree in expected for relation in tree.relations}) > 2
    for directory in (FORMAT_1 / "model", tmp_path / "again"):
        parsed = SoftTreeParser.from_pretrained(directory).parse([tree.words for tree in expected])
        assert [tree.with_columns(confidence=None) for tree in parsed] == expected


def test_train_format_1_inputs_are_accepted(tmp_path):
    result = softtrees.train(
        data=[FORMAT_1 / "dataset", FORMAT_1 / "exported.conllu"], init=FORMAT_1 / "model", epochs=2, out=tmp_path
    )
    assert result.record["steps"] == 2
    assert result.record["gold_sentences"] == 0


def test_open_dataset_and_parse_format_2_match_stored_output(write_file):
    stored = open_dataset(FORMAT_2 / "dataset")
    expected = read_rows(FORMAT_2 / "dataset")
    assert [
        {name: split.get_cell(name, row) for name in expected[0]} for split, row in stored.get_ordered_rows()
    ] == expected
    assert softtrees.export(FORMAT_2 / "dataset").replace("~guess", "") == (FORMAT_2 / "exported.conllu").read_text()
    text = write_file("a.txt", "".join(sentence.text + "\n" for sentence in read_sentences(FORMAT_2 / "parsed.conllu")))
    assert (
        softtrees.parse(text, model=FORMAT_2 / "model").replace("~guess", "")
        == (FORMAT_2 / "parsed.conllu").read_text()
    )


@pytest.mark.parametrize(
    ("directory", "file", "load"),
    [("dataset", "en-de/softtrees.json", open_dataset), ("model", "config.json", SoftTreeParser.from_pretrained)],
)
def test_load_newer_format_asks_to_upgrade(tmp_path, directory, file, load):
    copy = shutil.copytree(FORMAT_1 / directory, tmp_path / directory)
    (copy / file).write_text(json.dumps(json.loads((copy / file).read_text()) | {"format_version": 3}))
    with pytest.raises(SoftTreesError, match="upgrade softtrees"):
        load(copy)
