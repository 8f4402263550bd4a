import pickle

import pytest
import torch
from datasets import Dataset, load_dataset

import softtrees
from softtrees import SoftTreeParser, SoftTreesError
from softtrees.data.rows import TreeTable
from softtrees.projection.refinement import Refiner


@pytest.fixture
def trees(dataset):
    return load_dataset(str(dataset), split="train")


@pytest.fixture
def refiner(model, trees):
    return Refiner(SoftTreeParser.from_pretrained(model)).fit(trees)


def test_map_unchanged_parser_reads_cache(refiner, trees, monkeypatch):
    refined = trees.map(refiner, batched=True)
    monkeypatch.setattr(refiner.parser, "map_scores", None)
    assert trees.map(refiner, batched=True).cache_files == refined.cache_files


def test_map_changed_weights_or_round_recomputes_rows(refiner, trees):
    initial = trees.map(refiner, batched=True)["arc_probs"][:]
    assert initial != trees["arc_probs"][:]
    assert trees.map(refiner, batched=True, fn_kwargs={"round_index": 1})["arc_probs"][:] != initial
    with torch.no_grad():
        refiner.parser.root.add_(1)
    assert trees.map(refiner, batched=True)["arc_probs"][:] != initial


def test_map_parser_with_more_labels_than_dataset_keeps_them(refiner, trees):
    refiner.parser.add_labels(["extra"], {"upos": ["EXTRA"]})
    refiner.parser.taggers["upos"].apply(lambda module: [weight.data.zero_() for weight in module.parameters()])
    refined = trees.map(refiner, batched=True, batch_size=8, fn_kwargs={"round_index": 1})
    assert "EXTRA" in TreeTable.from_rows(refined, "refined").labels.upos


@pytest.mark.parametrize("batch_size", [1, 1000])
@pytest.mark.parametrize("is_streaming", [False, True])
def test_map_dropped_row_keeps_position(model, refiner, batch_size, is_streaming):
    pairs = Dataset.from_dict({"en": ["", "the dog reads"], "de": ["Ja.", "der Hund liest"]})
    trees = pairs.map(softtrees.Stages(src="en", tgt="de", parser=model).fit(pairs), batched=True)
    trees = trees.to_iterable_dataset() if is_streaming else trees
    dropped, kept = trees.map(refiner, batched=True, batch_size=batch_size)
    assert dropped["heads"] is None
    assert len(kept["heads"]) == 3


def test_refiner_invalid_use_raises(refiner, trees, treebank):
    with pytest.raises(SoftTreesError, match="call fit"):
        trees.map(Refiner(refiner.parser), batched=True)
    with pytest.raises(SoftTreesError, match="round_index is 2"):
        trees.map(refiner, batched=True, fn_kwargs={"round_index": 2})
    with pytest.raises(SoftTreesError, match="batched=True"):
        trees.map(refiner)
    with pytest.raises(SoftTreesError, match="without num_proc"):
        pickle.loads(pickle.dumps(refiner))(trees[:2])
    with pytest.raises(SoftTreesError, match="no projected trees"):
        refiner.fit(softtrees.load_treebank(treebank))
    with pytest.raises(SoftTreesError, match="several languages"):
        refiner.fit(trees.map(lambda _, index: {"lang": "de" if index else "nl"}, with_indices=True))
