"""Spelling rules through the commands."""

import pytest

import softtrees
from softtrees import SoftTreeParser, SoftTreesError
from softtrees.commands.review import ReviewArguments, open_review_app
from tests.support import tiny
from tests.support.checks import read_sentences

TREES = tiny.generate_trees(40, seed=5)
SENTENCES = [" ".join(tree.words) for tree in TREES]
WARNING = "looks differently spelled"


def add_length_marks(text):
    return "".join(f"{letter}ː" if letter in "aeiou" else letter for letter in text)


@pytest.fixture(scope="module")
def text_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("spelling") / "text.txt"
    path.write_text(add_length_marks("\n".join(SENTENCES)), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def transfer_options(text_path, model):
    bitext = text_path.with_name("pairs.tsv")
    bitext.write_text("".join(f"{sentence}\t{sentence}\n" for sentence in SENTENCES))
    return {"src": "en", "tgt": "xx", "bitext": bitext, "parser": model, "max_updates": 2}


@pytest.fixture(scope="module")
def transferred(text_path, transfer_options):
    return softtrees.transfer(**transfer_options, text=text_path, out=text_path.with_name("respelled"))


@pytest.fixture(scope="module")
def transferred_without_text(text_path, transfer_options):
    return softtrees.transfer(**transfer_options, out=text_path.with_name("plain"))


def test_transfer_with_text_prints_the_rules(transferred):
    assert "Spelling rules: ː → ∅\n" in str(transferred)


def test_parse_with_rules_gives_the_trees_of_the_bitext_spelling(transferred, text_path, write_file, caplog):
    parsed = read_sentences(write_file("a.conllu", softtrees.parse(text_path, model=transferred.model.path)))
    expected = SoftTreeParser.from_pretrained(transferred.model.path).parse([tree.words for tree in TREES])
    assert [sentence.tree.relations for sentence in parsed] == [tree.relations for tree in expected]
    assert [sentence.text for sentence in parsed] == list(map(add_length_marks, SENTENCES))
    assert WARNING not in caplog.text


def test_parse_without_rules_names_the_remedy(transferred_without_text, text_path, caplog):
    softtrees.parse(text_path, model=transferred_without_text.model.path)
    assert f"{WARNING}: it has ː" in caplog.text
    assert "--text" in caplog.text


def test_evaluate_with_rules_from_the_encoder_recovers_the_score(model, text_path, write_file, tmp_path, caplog):
    plain = write_file("plain.conllu", tiny.format_conllu(TREES))
    marked_trees = [tree.with_columns(words=tuple(map(add_length_marks, tree.words))) for tree in TREES]
    marked = write_file("marked.conllu", tiny.format_conllu(marked_trees))
    trained = softtrees.train(init=model, text=text_path, out=tmp_path / "model")
    scores = softtrees.evaluate(marked, model=model)
    assert WARNING in caplog.text
    respelled_scores = softtrees.evaluate(marked, model=trained.path)
    assert scores["las"] < respelled_scores["las"]
    assert respelled_scores["las"] == pytest.approx(softtrees.evaluate(plain, model=model)["las"], abs=1)


@pytest.mark.parametrize(("content", "expected"), [("q > k", "q → k"), ("", "")])
def test_train_with_spelling_file_replaces_the_rules(transferred, text_path, write_file, tmp_path, content, expected):
    options = {"init": transferred.model.path, "text": text_path, "out": tmp_path / "model"}
    trained = softtrees.train(**options, spelling=write_file("rules.txt", content))
    assert str(SoftTreeParser.from_pretrained(trained.path).get_speller().rules) == expected


@pytest.mark.parametrize(("lang", "expected"), [("xx", "ː → ∅"), ("de", "")])
def test_train_from_parser_with_rules_keeps_them_for_its_language(transferred, treebank, tmp_path, lang, expected):
    trained = softtrees.train(init=transferred.model.path, data=f"{lang}={treebank}", max_updates=1, out=tmp_path / "m")
    assert trained.record["spelling_rules"] == expected


def test_train_text_with_several_languages_is_refused(model, treebank, text_path, tmp_path):
    with pytest.raises(SoftTreesError, match="for one language"):
        softtrees.train(
            init=model, data=[f"xx={treebank}", f"de={treebank}"], text=f"xx={text_path}", out=tmp_path / "m"
        )


def test_review_learns_rules_from_its_input(transferred_without_text, text_path, tmp_path):
    model = transferred_without_text.model.path
    with open_review_app(ReviewArguments(text_path, model=model, order="text", out=tmp_path / "a.conllu")) as app:
        tree = app.session.tree
        assert str(app.session.trainer.latest.parser.get_speller().rules) == "ː → ∅"
    [expected] = SoftTreeParser.from_pretrained(model).parse([TREES[0].words])
    assert tree.words == tuple(map(add_length_marks, TREES[0].words))
    assert tree.relations == expected.relations


def test_transfer_with_invalid_rule_fails_before_projection(transfer_options, write_file, tmp_path):
    with pytest.raises(SoftTreesError, match="is not a rule"):
        softtrees.transfer(**transfer_options, spelling=write_file("rules.txt", "q k"), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
