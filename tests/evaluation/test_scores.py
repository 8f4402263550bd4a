import json
import random

import evaluate
import pytest
from udtools import udeval

import softtrees
from softtrees import SoftTreesError
from softtrees.core.sentence import Sentence, Token
from softtrees.core.tree import Tree
from softtrees.evaluation import attachment_scores
from tests.support import tiny
from tests.support.checks import OFFICIAL_METRIC_NAMES, run_python

GOLD = Tree(("a", "b", "$", "."), (2, 0, 2, 2), ("nmod:poss", "root", "obj", "punct"), ("NOUN", "NOUN", "SYM", "PUNCT"))
PREDICTED = Tree(GOLD.words, (2, 0, 2, 3), ("nmod", "root", "obl", "punct"), GOLD.upos)
COLUMN_VALUES = {
    "relations": ["acl", "acl:x", "obj"],
    "upos": ["X", "ADJ"],
    "lemmas": ["a", "b", None],
    "feats": ["_", "Case=Nom", "Case=Nom|Custom=Yes"],
}


@pytest.fixture
def gold_file(write_file):
    return write_file("gold.conllu", tiny.format_conllu([GOLD]))


@pytest.fixture
def prediction_file(write_file):
    return write_file("predicted.conllu", tiny.format_conllu([PREDICTED]))


def generate_treebank(text, rng):
    """Split `text` into random sentences, tokens and multiword tokens, and annotate them at random."""
    blocks = []
    while text:
        tokens = []
        while text and (not tokens or rng.random() < 0.8):
            length = rng.choice([1, 2, 2, 2])
            form, text = text[:length], text[length:]
            is_multiword = rng.random() < 0.2
            tokens.append(Token(form, tuple(rng.choices("abA", k=rng.choice([2, 3]))) if is_multiword else (form,)))
        sentence = Sentence.from_tokens(tokens, {})
        columns = {name: rng.choices(values, k=len(sentence.words)) for name, values in COLUMN_VALUES.items()}
        blocks.append(str(sentence.with_tree(tiny.generate_random_tree(sentence.words, rng).with_columns(**columns))))
    return "".join(blocks)


@pytest.mark.parametrize("seed", range(5))
def test_evaluate_different_segmentation_equals_official_scorer(write_file, seed):
    rng = random.Random(seed)
    text = "".join(rng.choices("ab", k=1500))
    gold_path = write_file("gold", generate_treebank(text, rng))
    prediction_path = write_file("predicted", generate_treebank(text, rng))
    expected = udeval.evaluate(udeval.load_conllu_file(str(gold_path)), udeval.load_conllu_file(str(prediction_path)))
    scores = softtrees.evaluate(gold_path, pred=prediction_path)
    for name, official_name in OFFICIAL_METRIC_NAMES.items():
        assert scores[name] == pytest.approx(100 * expected[official_name].f1), name


def test_evaluate_from_text_scores_words_and_warns_of_missing_labels(model, write_file, caplog):
    gold = Sentence.from_tokens([Token("the", ("the",)), Token("dog", ("dog",), False), Token("s", ("s",))], {})
    file = write_file("a.conllu", str(gold.with_tree(Tree(gold.words, (2, 0, 2), ("det", "root", "dobj")))))
    scores = softtrees.evaluate(file, model=model, from_text=True)
    assert scores["words_f1"] == 40
    assert scores["unannotated"] == ["feats", "lemmas"]
    assert "does not have these labels of" in caplog.text


@pytest.mark.parametrize(
    ("ignore", "uas", "las", "word_count"),
    [("none", 75, 50, 4), ("punct", 100, 200 / 3, 3), ("punct+sym", 100, 100, 2)],
)
def test_evaluate_ignored_tags_are_not_scored(gold_file, prediction_file, ignore, uas, las, word_count):
    scores = softtrees.evaluate(gold_file, pred=prediction_file, ignore=ignore)
    assert scores["uas"] == pytest.approx(uas)
    assert scores["las"] == pytest.approx(las)
    assert scores["words"] == word_count


def test_evaluate_several_treebanks_reports_rows_mean_and_worst(gold_file, prediction_file):
    scores = softtrees.evaluate([gold_file, prediction_file], pred=[prediction_file] * 2, relations=True)
    assert scores["las"] == 75
    assert scores["worst"]["treebank"] == str(gold_file)
    relation_scores = scores["treebanks"][str(gold_file)]["relations"]
    assert relation_scores["obj"] == {"words": 1, "precision": None, "recall": 0, "f1": 0}
    row_names = [line.split()[0] for line in str(scores).splitlines()[1:5]]
    assert row_names == [str(gold_file), str(prediction_file), "mean", "worst"]


def test_attachment_scores_loaded_by_evaluate_library_computes_scores():
    references, predictions = (
        [{"head": tree.heads, "deprel": tree.relations, "upos": tree.upos}] for tree in (GOLD, PREDICTED)
    )
    metric = evaluate.load(attachment_scores.__file__)
    scores = metric.compute(predictions=predictions, references=references, ignore="punct")
    assert scores["uas"] == 100
    assert scores["words"] == 3


def test_evaluate_different_text_names_the_word(gold_file, prediction_file, write_file):
    changed_file = write_file("changed.conllu", prediction_file.read_text().replace("\tb\t", "\tB\t"))
    with pytest.raises(SoftTreesError, match=r"line 4 .*word 2 is 'B' where .* has 'b'"):
        softtrees.evaluate(gold_file, pred=changed_file)


def test_evaluate_truncated_predictions_raises(prediction_file, write_file):
    with pytest.raises(SoftTreesError, match="ends before this sentence"):
        softtrees.evaluate(write_file("two.conllu", tiny.format_conllu([GOLD, GOLD])), pred=prediction_file)


def test_evaluate_unannotated_gold_raises(prediction_file, write_file):
    with pytest.raises(SoftTreesError, match="nothing to score"):
        softtrees.evaluate(write_file("blank.conllu", "1\ta" + "\t_" * 8), pred=prediction_file)


def test_evaluate_prediction_file_imports_no_heavy_library(gold_file, prediction_file):
    code = (
        "import sys; from softtrees.cli import main; main(sys.argv[1:])\n"
        "imported = {'torch', 'transformers', 'datasets', 'pyarrow', 'huggingface_hub.hf_api'} & sys.modules.keys()\n"
        "assert not imported, imported"
    )
    process = run_python("-c", code, "evaluate", gold_file, "--pred", prediction_file, "--json")
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout)["las"] == 50
