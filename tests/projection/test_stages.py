from itertools import chain

import pytest
from datasets import Dataset, load_dataset

import softtrees
from softtrees import SoftTreesError, Stages
from softtrees.alignment.configuration import AlignmentConfig
from softtrees.core.labels import UD_RELATIONS
from tests.support import tiny
from tests.support.checks import read_rows

COMPARED_COLUMNS = ("text", "tokens", "alignment", "heads", "lang")


@pytest.fixture
def pairs(tmp_path):
    options = {"delimiter": "\t", "column_names": ["English", "de"], "cache_dir": tmp_path}
    return load_dataset("csv", data_files=str(tiny.SAMPLE_BITEXT), split="train", **options)


@pytest.fixture
def stages(model, pairs):
    return Stages(src="en", tgt="de", parser=model).fit(pairs)


def select_columns(dataset_rows):
    return [{name: row[name] for name in COMPARED_COLUMNS} for row in dataset_rows]


def test_stages_mapped_in_turn_equal_command_rows(pairs, stages, dataset):
    trees = pairs
    for stage in (stages.segment, stages.align, stages.project):
        trees = trees.map(stage, batched=True, batch_size=7)
    assert select_columns(trees) == select_columns(read_rows(dataset))
    assert trees[0]["labels"][0][0] == [UD_RELATIONS[label] for label in read_rows(dataset)[0]["labels"][0][0]]
    assert trees[0]["English"] == pairs[0]["English"]


def test_stages_streaming_arrow_and_remove_columns_work(pairs, stages, dataset):
    expected = select_columns(read_rows(dataset))
    assert select_columns(pairs.to_iterable_dataset().map(stages, batched=True, batch_size=16)) == expected
    assert select_columns(pairs.with_format("arrow").map(stages, batched=True).with_format(None)) == expected
    assert "de" not in pairs.map(stages, batched=True, remove_columns=pairs.column_names).column_names


def test_stages_unbatched_map_raises(pairs, stages):
    with pytest.raises(SoftTreesError, match="batched=True"):
        pairs.map(stages)


def test_stages_unfitted_map_raises(pairs, model):
    with pytest.raises(SoftTreesError, match="call fit"):
        pairs.map(Stages(src="en", tgt="de", parser=model), batched=True)


def test_stages_fingerprint_changes_only_with_fit(pairs, stages, model, monkeypatch):
    first = pairs.map(stages, batched=True)
    refitted, reseeded = (Stages(src="en", tgt="de", parser=model).fit(pairs, seed) for seed in (0, 1))
    monkeypatch.delattr(Stages, "align")
    assert pairs.map(refitted, batched=True)._fingerprint == first._fingerprint
    with pytest.raises(AttributeError, match="align"):
        pairs.map(reseeded, batched=True)


def test_train_and_export_mapped_dataset_skip_dropped_rows(stages, model, tmp_path):
    texts = [{"en": "", "de": "leer"}, {"en": "the dog", "de": "der Hund"}, {"en": "a man", "de": None}]
    trees = Dataset.from_dict({"translation": texts}).map(stages, batched=True, batch_size=1)
    assert trees["dropped"] == ["blank", None, "blank"]
    assert softtrees.train(data=trees, init=model, epochs=2, out=tmp_path / "model").record["data"][0]["sentences"] == 1
    assert softtrees.export(trees).count("# sent_id = de-000002") == 1
    assert softtrees.export(trees).count("# sent_id") == 1


def test_project_stage_given_words_and_alignment_are_used(model):
    columns = {
        "source_tokens": [["the", "dog", "reads"]],
        "tokens": [["liest", "Hund"]],
        "alignment": [[[2, 2], [3, 1]]],
    }
    stages = Stages(src="en", tgt="de", parser=model, given_links=True)
    assert [heads[0] for heads in Dataset.from_dict(columns).map(stages.project, batched=True)[0]["heads"]] == [0, 1]
    with pytest.raises(SoftTreesError, match="count linked words from 1"):
        Dataset.from_dict(columns | {"alignment": [[[0, 1]]]}).map(stages.project, batched=True)


def test_project_dataset_as_bitext_equals_file(pairs, project, dataset):
    assert read_rows(project(bitext=pairs).path) == read_rows(dataset)
    assert len(read_rows(project(bitext=pairs.to_iterable_dataset(), max_pairs=5).path)) == 5
    with pytest.raises(SoftTreesError, match="no columns for en and de"):
        project(bitext=pairs.rename_column("English", "first"))


def test_stages_alignment_config_sets_link_threshold(pairs, stages, model):
    config = AlignmentConfig(min_link_probability=0.9)
    strict_stages = Stages(src="en", tgt="de", parser=model, alignment_config=config).fit(pairs)
    assert min(chain(*pairs.map(stages, batched=True)["link_probs"])) < 0.89
    assert min(chain(*pairs.map(strict_stages, batched=True)["link_probs"])) > 0.89


def test_fit_dataset_over_pair_limit_samples_evenly(pairs, model):
    config = AlignmentConfig(max_fit_pairs=15)
    sampled = Stages(src="en", tgt="de", parser=model, alignment_config=config).fit(pairs)
    expected = Stages(src="en", tgt="de", parser=model).fit(pairs.select(range(0, 40, 3)))
    assert sampled.statistics.forward[1].source_vocabulary == expected.statistics.forward[1].source_vocabulary
