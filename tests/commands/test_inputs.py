"""Commands that are given a loaded parser or a `Dataset` in place of a path."""

import pytest
from datasets import ClassLabel, Dataset, DatasetDict, List

import softtrees
from softtrees import SoftTreesError
from softtrees.core.labels import UD_UPOS
from tests.support import tiny
from tests.support.checks import read_sentences

TREES = [tree for tree in tiny.generate_trees(12, seed=7) if tree not in tiny.generate_trees(80)]
MULTIWORD_SENTENCE = (
    "# sent_id = a\n# text = Zum Haus!\n"
    "1-2\tZum\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "1\tZu\tzu\tADP\t_\t_\t3\tcase\t_\t_\n"
    "2\tdem\tder\tDET\t_\t_\t3\tdet\t_\t_\n"
    "3\tHaus\tHaus\tNOUN\t_\t_\t0\troot\t_\tSpaceAfter=No\n"
    "4\t!\t!\tPUNCT\t_\t_\t3\tpunct\t_\t_\n\n"
)


@pytest.fixture
def gold_file(write_file):
    return write_file("gold.conllu", tiny.format_conllu(TREES))


@pytest.fixture
def ud_dataset():
    rows = [{"tokens": t.words, "head": list(map(str, t.heads)), "deprel": t.relations, "upos": t.upos} for t in TREES]
    return Dataset.from_list(rows).cast_column("upos", List(ClassLabel(names=list(UD_UPOS))))


@pytest.fixture
def other_parser(undertrained_model):
    return softtrees.SoftTreeParser.from_pretrained(undertrained_model)


def test_evaluate_parser_object_equals_its_directory(other_parser, undertrained_model, gold_file):
    assert softtrees.evaluate(gold_file, model=other_parser) == softtrees.evaluate(gold_file, model=undertrained_model)


def test_evaluate_parser_trained_in_memory_marks_training_data(other_parser, gold_file, tmp_path):
    gold = softtrees.load_treebank(gold_file)
    arguments = softtrees.SoftTreeTrainingArguments(tmp_path / "run", max_steps=1, save_strategy="no")
    softtrees.SoftTreeTrainer(other_parser, arguments, train_dataset=gold).train()
    assert softtrees.evaluate(gold, model=other_parser)["is_training_data"]


def test_evaluate_datasets_equal_their_file(undertrained_model, gold_file, ud_dataset):
    expected = softtrees.evaluate(gold_file, model=undertrained_model)
    scores = softtrees.evaluate([softtrees.load_treebank(gold_file), ud_dataset], model=undertrained_model)
    assert scores["treebanks"] == {"gold[0]": expected, "gold[1]": expected}


@pytest.mark.parametrize("from_text", [False, True])
def test_evaluate_released_parquet_equals_its_conllu(parser, write_file, tmp_path, from_text):
    softtrees.export(write_file("a.conllu", MULTIWORD_SENTENCE), approved=True, lang="de", out=tmp_path / "release")
    [conllu_path] = (tmp_path / "release").glob("*.conllu")
    [parquet_path] = (tmp_path / "release").glob("data/*.parquet")
    scores = softtrees.evaluate(Dataset.from_parquet(str(parquet_path)), model=parser, from_text=from_text)
    assert scores == softtrees.evaluate(conllu_path, model=parser, from_text=from_text)


def test_evaluate_dataset_as_predictions_is_scored(gold_file, ud_dataset):
    assert softtrees.evaluate(gold_file, pred=ud_dataset.with_format("numpy"))["las"] == 100


def test_evaluate_from_text_without_text_column_raises(parser, ud_dataset):
    with pytest.raises(SoftTreesError, match="gold, row 0: from_text needs a text cell"):
        softtrees.evaluate(ud_dataset, model=parser, from_text=True)


def test_parse_text_column_with_parser_object_equals_paths(parser, model, write_file):
    dataset = Dataset.from_dict({"text": ["The dog\nreads. It sleeps.", None, "A man\tsells a book."]})
    file = write_file("a.txt", "The dog reads. It sleeps.\n\nA man sells a book.\n")
    assert softtrees.parse(dataset, model=parser) == softtrees.parse(file, model=model)


def test_parse_text_column_resembling_markup_is_plain_text(parser):
    assert "# text = <html>" in softtrees.parse(Dataset.from_dict({"text": ["<html>"]}), model=parser)


def test_parse_tokens_column_keeps_words_and_text(parser, write_file):
    dataset = Dataset.from_dict({"tokens": [["New York", "sleeps", "."]], "text": ["New York sleeps."]})
    [sentence] = read_sentences(write_file("a.conllu", softtrees.parse(dataset, model=parser)))
    assert sentence.words == ("New York", "sleeps", ".")
    assert sentence.surface_text == "New York sleeps."
    assert sentence.tree.heads == parser.parse([sentence.words])[0].heads


def test_export_parser_object_equals_its_directory(dataset, other_parser, undertrained_model):
    assert softtrees.export(dataset, model=other_parser) == softtrees.export(dataset, model=undertrained_model)


@pytest.mark.parametrize("name", ["parse", "evaluate", "export"])
def test_command_model_of_wrong_type_raises(name, gold_file):
    with pytest.raises(SoftTreesError, match="model has type dict"):
        getattr(softtrees, name)(gold_file, model={})


def test_parse_parser_object_on_different_device_raises(parser, gold_file):
    with pytest.raises(SoftTreesError, match=r"call model\.to\('mps'\)"):
        softtrees.parse(gold_file, model=parser, device="mps")


@pytest.mark.parametrize("name", ["parse", "evaluate"])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (7, "has type int"),
        (DatasetDict(test=Dataset.from_dict({"tokens": [["a"]]})), "select one of its splits: test"),
        (Dataset.from_dict({"sentence": ["a"]}), "has no tokens"),
        (Dataset.from_dict({"tokens": []}), "has no rows"),
        (Dataset.from_dict({"tokens": ["a b"]}), "give a list of strings"),
        (Dataset.from_dict({"tokens": [["a"], []]}), "row 1"),
        (Dataset.from_dict({"tokens": [["a"]], "head": [[5]]}), "row 0"),
    ],
)
def test_command_invalid_input_raises(parser, name, value, expected):
    with pytest.raises(SoftTreesError, match=expected):
        getattr(softtrees, name)(value, model=parser)
