import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import softtrees
from softtrees import SoftTreesError
from tests.support import tiny
from tests.support.checks import read_sentences

EDGE_CASES = (
    "#no space\n# sent_id = s1\n"
    "0.1\tE\t_\t_\t_\t_\t_\t_\t0:root\t_\n"
    "1-2\tdu\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "1\t10 000\t_\tNUM\t_\t_\t2\tnummod:gov\t_\tA=b\n"
    "2\t_\t_\t_\t_\t_\t0\troot\t_\t_\n"
    "3\t#tag\t_\tX\t_\t_\t_\t_\t_\t_\n"
    "\n"
    "1\tYes\t_\tINTJ\t_\t_\t0\troot\t_\t_\n"
    "\n"
)
LINE_LAYOUTS = {
    "clean": EDGE_CASES,
    "windows": "\ufeff" + EDGE_CASES.replace("\n", "\r\n"),
    "unclosed": EDGE_CASES.rstrip(),
    "doubled": "\n" + EDGE_CASES.replace("\n\n", "\n\n\n"),
    "spreadsheet": EDGE_CASES.replace("\n\n", "\n\t\t\t\n"),
    "closing comment": EDGE_CASES + "# the end\n",
}
CONLLU_PLUS = {
    "fewer": "# global.columns = ID FORM UPOS HEAD DEPREL MISC\n"
    "1\tDogs\tNOUN\t2\tnsubj\t_\n2\tbark\tVERB\t0\troot\t_\n\n",
    "reordered": "\ufeff# global.columns = FORM MY:NOTE ID HEAD DEPREL\r\n"
    "Dogs\tx\t1\t2\tnsubj\r\nbark\t_\t2\t0\troot\r\n",
}


@pytest.mark.parametrize("variant", LINE_LAYOUTS)
def test_read_treebank_with_any_line_layout_preserves_sentences_and_bytes(write_file, variant):
    first, second = treebank = read_sentences(write_file("a.conllu", LINE_LAYOUTS[variant]))
    assert first.words == ("10 000", "_", "#tag")
    assert second.words == ("Yes",)
    assert first.tree.heads == (2, 0, None)
    assert first.tree.relations == ("nummod:gov", "root", None)
    assert "".join(line for sentence in treebank for line in sentence.lines) == LINE_LAYOUTS[variant]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\t2\tnummod", "\t9\tnummod", r"line 5 \(sentence s1\): the head '9' is out of range"),
        ("\t2\tnummod", "\t-1\tnummod", "out of range"),
        ("_\t0\troot\t_\t_\n3", "_\t1\troot\t_\t_\n3", "line 5 .*cycle"),
        ("3\t#tag", "4\t#tag", "line 7 .*where 3 is next"),
        ("1-2\tdu", "1-4\tdu", "line 4 .*range 1-4 ends past"),
        ("1-2\tdu", "2-3\tdu", "line 4 .*range 2-3 is invalid"),
        ("1-2\tdu", "1-1\tdu", "line 4 .*range 1-1 is invalid"),
        ("2\t_\t", "2-3\tdes" + "\t_" * 8 + "\n2\t_\t", "line 6 .*range 2-3 is invalid"),
        ("0.1\tE", "2.1\tE", "line 3 .*empty node 2.1"),
        ("\tA=b", "", "line 5 .*9 tab-separated columns"),
        ("_\n\n1\tYes", "_\n1\tYes", "blank line between sentences"),
    ],
)
def test_read_treebank_with_invalid_row_names_line_and_sentence(write_file, old, new, message):
    with pytest.raises(SoftTreesError, match=message):
        read_sentences(write_file("a.conllu", EDGE_CASES.replace(old, new)))


def test_read_treebank_with_blank_features_distinguishes_empty_from_unannotated(write_file):
    first, second = read_sentences(write_file("a.conllu", EDGE_CASES.replace("NUM\t_\t_", "NUM\t_\tNumType=Card")))
    assert first.tree.feats == ("NumType=Card", "_", "_")
    assert second.tree.feats == (None,)


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0\t\r\n"), min_size=1), min_size=1),
    st.integers(),
)
def test_read_treebank_with_random_trees_round_trips(tmp_path_factory, words, seed):
    tree = tiny.generate_random_tree(words, random.Random(seed))
    path = tmp_path_factory.mktemp("trip") / "a.conllu"
    path.write_bytes(tiny.format_conllu([tree, tree]).encode())
    assert [sentence.tree for sentence in read_sentences(path)] == [tree, tree]


@pytest.mark.parametrize("variant", CONLLU_PLUS)
def test_conllu_plus_after_parse_keeps_layout(write_file, model, variant):
    [sentence] = read_sentences(file := write_file("a.txt", CONLLU_PLUS[variant]))
    assert sentence.words == ("Dogs", "bark")
    assert sentence.tree.heads == (2, 0)
    assert str(sentence) == CONLLU_PLUS[variant]
    [parsed] = read_sentences(write_file("out.conllup", softtrees.parse(file, model=model)))
    assert parsed.words == sentence.words
    assert parsed.layout == sentence.layout


def test_to_conllu_with_extra_columns_moves_them_to_misc(write_file):
    [sentence] = read_sentences(write_file("a.conllup", CONLLU_PLUS["reordered"]))
    assert sentence.to_conllu().splitlines()[0] == "1\tDogs\t_\t_\t_\t_\t2\tnsubj\t_\tMY:NOTE=x"


def test_conllu_plus_without_tree_columns_gains_them(write_file, model):
    parsed = softtrees.parse(write_file("a.conllup", "# global.columns = ID FORM\n1\tRain\n\n"), model=model)
    assert parsed.startswith("# global.columns = ID FORM HEAD DEPREL\n")
    assert parsed.endswith("\n1\tRain\t0\troot\n\n")


def test_conllu_plus_with_missing_cell_raises(write_file):
    with pytest.raises(SoftTreesError, match=r"line 2: 5 tab-separated columns where global\.columns names 6"):
        read_sentences(write_file("a.conllup", CONLLU_PLUS["fewer"].replace("\tNOUN", "")))
