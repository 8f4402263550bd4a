"""Scores on sentences that the parser was trained on. The `model` fixture was trained on `treebank`."""

import json
import shutil

import pytest

import softtrees
from softtrees import SoftTreeParser, SoftTreeTrainer, SoftTreeTrainingArguments
from softtrees.core.tree import Tree
from softtrees.models.configuration import LearnedSentences
from tests.support import tiny
from tests.support.hub import USER

LEARNED_TREES = tiny.generate_trees(5)
UNSEEN_TREES = [tree for tree in tiny.generate_trees(12, seed=7) if tree not in tiny.generate_trees(80)]


@pytest.fixture
def unseen_file(write_file):
    return write_file("unseen.conllu", tiny.format_conllu(UNSEEN_TREES))


@pytest.fixture
def mixed_file(write_file):
    return write_file("mixed.conllu", tiny.format_conllu(LEARNED_TREES + UNSEEN_TREES))


@pytest.fixture
def model_without_hashes(model, tmp_path):
    directory = shutil.copytree(model, tmp_path / "earlier")
    config = json.loads((directory / "config.json").read_text())
    del config["gold_sentence_hashes"], config["gold_file_hashes"]
    (directory / "config.json").write_text(json.dumps(config))
    return directory


def test_learned_sentences_other_word_boundaries_match():
    assert ("do", "n't", "go") in LearnedSentences.from_sentences([("don't", "go")])


@pytest.mark.parametrize("from_text", [False, True])
def test_evaluate_partly_learned_file_scores_the_rest(undertrained_model, mixed_file, unseen_file, from_text):
    scores = softtrees.evaluate(mixed_file, model=undertrained_model, from_text=from_text)
    expected = softtrees.evaluate(unseen_file, model=undertrained_model, from_text=from_text)
    assert scores == {**expected, "excluded_sentences": 5}
    assert "without 5 training sentences" in str(scores)


def test_evaluate_wholly_learned_file_is_marked(model, treebank):
    assert "scored on training data" in str(softtrees.evaluate(treebank, model=model))
    assert json.loads(str(softtrees.evaluate(treebank, model=model, json=True)))["is_training_data"]


def test_evaluate_mean_with_a_learned_file_is_marked(model, treebank, unseen_file):
    scores = softtrees.evaluate([treebank, unseen_file], model=model)
    assert scores["is_training_data"]
    assert "is_training_data" not in scores["treebanks"][str(unseen_file)]


def test_evaluate_model_without_hashes_is_marked_by_file_hash(model_without_hashes, treebank, unseen_file):
    assert softtrees.evaluate(treebank, model=model_without_hashes)["is_training_data"]
    assert "is_training_data" not in softtrees.evaluate(unseen_file, model=model_without_hashes)


def test_evaluate_pushed_model_is_marked(model, treebank, hub):
    SoftTreeParser.from_pretrained(model).push_to_hub("with-hashes")
    assert softtrees.evaluate(treebank, model=f"{USER}/with-hashes")["is_training_data"]


def test_evaluate_model_saved_by_trainer_is_marked(model, unseen_file, tmp_path):
    arguments = SoftTreeTrainingArguments(tmp_path / "run", max_steps=1, save_strategy="no")
    trainer = SoftTreeTrainer(
        SoftTreeParser.from_pretrained(model), arguments, train_dataset=tiny.build_dataset(UNSEEN_TREES)
    )
    trainer.train()
    trainer.save_model()
    assert softtrees.evaluate(unseen_file, model=tmp_path / "run")["is_training_data"]


@pytest.mark.parametrize("source", ["init", "distil"])
@pytest.mark.parametrize("role", ["test", "dev"])
def test_train_inherited_sentences_are_excluded_from_card(model, dataset, mixed_file, tmp_path, source, role):
    result = softtrees.train(data=dataset, max_updates=2, out=tmp_path / "new", **{source: model, role: mixed_file})
    assert [accuracy["sentences"] for accuracy in result.record["accuracy"]] == [len(UNSEEN_TREES)]


def test_train_init_without_hashes_gives_no_score_on_its_data(model_without_hashes, dataset, treebank, tmp_path):
    options = {"init": model_without_hashes, "dev": treebank, "test": treebank, "max_updates": 2}
    assert "accuracy" not in softtrees.train(data=dataset, out=tmp_path / "new", **options).record


def test_train_wholly_learned_dev_does_not_choose_the_checkpoint(model, treebank, unseen_file, tmp_path):
    result = softtrees.train(data=unseen_file, init=model, dev=treebank, max_updates=21, out=tmp_path / "new")
    assert result.record["validation"] == {}


def run_transfer(model, target_trees, test_file, write_file, output_directory):
    source = write_file("source.txt", "".join(" ".join(tree.words) + "\n" for tree in target_trees))
    bitext = [source, write_file("target.conllu", tiny.format_conllu(target_trees))]
    options = {"parser": model, "test": test_file, "max_updates": 2, "out": output_directory}
    return softtrees.transfer(src="en", tgt="de", bitext=bitext, **options)


def test_transfer_test_file_as_target_side_is_marked(model, unseen_file, write_file, tmp_path):
    result = run_transfer(model, UNSEEN_TREES, unseen_file, write_file, tmp_path / "run")
    assert result.scores["is_training_data"]
    assert "is_training_data" not in result.direct_scores
    assert "scored on training data" in str(result)


def test_transfer_partly_learned_test_scores_both_parsers_on_the_rest(model, unseen_file, write_file, tmp_path):
    target_trees = UNSEEN_TREES[:3] + [Tree(tree.words) for tree in UNSEEN_TREES[3:]]
    result = run_transfer(model, target_trees, unseen_file, write_file, tmp_path / "run")
    expected_word_count = sum(len(tree.words) for tree in UNSEEN_TREES[3:])
    assert result.scores["words"] == expected_word_count
    assert result.direct_scores["words"] == expected_word_count
