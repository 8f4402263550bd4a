import logging
import shutil

import pytest

import softtrees
from softtrees.core.tree import Tree
from softtrees.hub.parsers import BUNDLED_PARSERS, choose_default_parser, locate_parser
from softtrees.io.text import TextFile
from tests.support import tiny

ENGLISH_TEXT = "My aunt sells fish at the market, and she is home by noon.\n"
DUTCH_TEXT = "Mijn tante is vandaag op de markt, waar ze verse vis aan haar oude buren in het dorp verkoopt.\n"


@pytest.mark.parametrize(
    ("name", "text", "lang", "expected"),
    [
        ("story.txt", ENGLISH_TEXT, None, "english"),
        ("story.txt", "\ufeffThe dog sleeps.", None, "english"),
        ("story.txt", DUTCH_TEXT, None, "multilingual"),
        ("story.txt", "我的阿姨在市场卖鱼。", None, "multilingual"),
        ("story.txt", "", None, "multilingual"),
        ("table.csv", "en,nl\nThe dog sleeps.,De hond slaapt.\n", None, "english"),
        ("story.txt", ENGLISH_TEXT, "pcm", "multilingual"),
        ("story.txt", "Dogs bark.", "en-GB", "english"),
        ("en_signs-ud-test.txt", "Dogs bark.", None, "english"),
        ("pcm_talk-ud-test.txt", ENGLISH_TEXT, None, "multilingual"),
        ("story.conllu", tiny.format_conllu([Tree(tuple(ENGLISH_TEXT.split()))]), None, "english"),
        (
            "story.conllu",
            f"# text_en = {ENGLISH_TEXT}" + tiny.format_conllu([Tree(("Xaj", "bi"))]),
            None,
            "multilingual",
        ),
    ],
)
def test_choose_default_parser_by_input_returns_its_parser(write_file, name, text, lang, expected):
    assert choose_default_parser(TextFile(write_file(name, text)), lang) == expected


def test_evaluate_without_model_chooses_a_parser_for_each_file(
    model, undertrained_model, write_file, monkeypatch, caplog
):
    monkeypatch.setitem(BUNDLED_PARSERS, "english", model)
    monkeypatch.setitem(BUNDLED_PARSERS, "multilingual", undertrained_model)
    trees = tiny.generate_trees(20, seed=7)
    english_file = write_file("english.conllu", tiny.format_conllu(trees))
    non_english_file = write_file("other.conllu", tiny.format_conllu(trees).replace("the", "bi"))
    with caplog.at_level(logging.INFO, "softtrees"):
        scores = softtrees.evaluate([english_file, non_english_file])["treebanks"]
    assert scores[str(english_file)] == softtrees.evaluate(english_file, model=model)
    assert scores[str(non_english_file)] == softtrees.evaluate(non_english_file, model=undertrained_model)
    assert "using the multilingual parser, since the text does not look like English" in caplog.text


def test_locate_parser_subfolder_of_directory_returns_the_subdirectory(model, tmp_path):
    shutil.copytree(model, tmp_path / "runs" / "first")
    assert locate_parser(tmp_path, subfolder="runs/first").directory == tmp_path / "runs" / "first"


def test_locate_parser_subfolder_of_repo_downloads_only_the_subdirectory(hub, model):
    files = {f"{subfolder}/{path.name}": path.read_bytes() for subfolder in "ab" for path in model.glob("[!.]*")}
    repo = hub.add_repo("model", "maker/nested", False, files)
    location = locate_parser("maker/nested", subfolder="a")
    assert [path.name for path in location.directory.parent.iterdir()] == ["a"]
    assert location.revision == repo.get_commit_id()
