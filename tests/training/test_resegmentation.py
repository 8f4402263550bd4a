import numpy as np
import pytest
from datasets import Dataset, load_dataset

import softtrees
from softtrees.core.soft_tree import SoftTree
from softtrees.core.tree import Tree
from softtrees.data.loading import open_dataset
from softtrees.io.conllu import read_treebank
from softtrees.io.text import TextFile
from softtrees.training.corpus import build_corpora
from softtrees.training.inputs import read_inputs
from softtrees.training.resegmentation import train_segmenters

BITEXT = "The dog sleeps.\tMae'r ci'n cysgu.\nThe cat is here.\tMae'r gath yma.\nIt was the boat.\tRoedd o'r cwch.\n"
GOLD = """\
# text = Roedd i'r dre.
1-2	Roedd	_	_	_	_	_	_	_	_
1	Yr	_	PART	_	_	2	advmod	_	_
2	oedd	_	VERB	_	_	0	root	_	_
3	i	_	ADP	_	_	5	case	_	_
4	'r	_	DET	_	_	5	det	_	_
5	dre	_	NOUN	_	_	2	obl	_	_
6	.	_	PUNCT	_	_	2	punct	_	_

"""


def read_joined_words(path):
    return [" ".join(sentence.words) for sentence in read_treebank(TextFile(path))]


@pytest.fixture
def welsh(project, write_file):
    return project(tgt="cy", bitext=write_file("en-cy.tsv", BITEXT)).path, write_file("gold.conllu", GOLD)


def test_train_segmenters_gold_boundaries_resegment_projected_trees(welsh, model):
    inputs = read_inputs(welsh)
    [before] = build_corpora(inputs)["cy"].projected
    [after] = train_segmenters(softtrees.SoftTreeParser.from_pretrained(model), inputs, build_corpora(inputs))[
        "cy"
    ].projected
    assert after.sentences[1] == ("Yr", "oedd", "o", "'r", "cwch", ".")
    assert np.allclose(after[1].mass, [0, *before[1].mass[:2], 0, *before[1].mass[2:]], atol=1e-5)


def test_trained_segmenter_is_used_by_export_parse_and_pushed_model(welsh, model, write_file, tmp_path, hub):
    softtrees.export(welsh[0], out=(exported := tmp_path / "work.conllu"))
    annotated = exported.read_text().replace("Confidence", "Note=mine|Confidence", 1)
    exported.write_text(annotated)
    trained = softtrees.train(data=welsh, init=model, max_updates=2, out=tmp_path / "model", push="welsh").path
    softtrees.export(welsh[0], model=trained, out=exported)
    assert read_joined_words(exported) == ["Mae'r ci'n cysgu .", "Mae 'r gath yma .", "Yr oedd o 'r cwch ."]
    assert "Note=mine" in exported.read_text()
    assert (
        softtrees.train(data=[welsh[0], exported], epochs=0, init=model, out=tmp_path / "b").record["gold_sentences"]
        == 0
    )

    softtrees.parse(write_file("a.txt", "Mae'r gath yma."), model=trained, out=tmp_path / "a.conllu")
    assert read_joined_words(tmp_path / "a.conllu") == ["Mae 'r gath yma ."]
    [tree] = softtrees.SoftTreeParser.from_pretrained("tester/welsh").parse("Mae'r gath yma.")
    assert " ".join(tree.words) == "Mae 'r gath yma ."


def test_train_dataset_letters_are_saved_with_model(project, write_file, model, tmp_path):
    trees = project(tgt="quc", bitext=write_file("a.tsv", "Water.\tRi ja?.\nA dog.\tJun tzi?.\n"), letters="?").path
    trained = softtrees.train(data=load_dataset(str(trees)), init=model, max_updates=1, out=tmp_path / "model").path
    assert "\tna?\t" in softtrees.parse(write_file("a.txt", "Ri na? ri."), model=trained)


def test_dataset_multiword_tokens_survive_export(project, write_file):
    trees = project(tgt="fr", bitext=write_file("a.tsv", "Bread of the day.\tLe pain du jour.\n")).path
    assert open_dataset(trees).splits["train"].sentences == [("Le", "pain", "de", "le", "jour", ".")]
    assert "3-4\tdu\t" in softtrees.export(trees)


def test_remap_words_joined_words_take_head_of_longest():
    tree = SoftTree.from_tree(
        Tree(("e", "mail", "came"), (2, 3, 0), ("compound", "nsubj", "root"), ("X", "NOUN", "VERB"))
    )
    joined = tree.remap_words(("email", "came"), [0, 0, 1]).to_argmax_tree()
    assert joined.heads == (2, 0)
    assert joined.relations == ("nsubj", "root")
    assert joined.upos == ("NOUN", "VERB")


VERSES = {
    "en": ["Anna saw Otto in Bonn. Paul met Emma in Kiel.", "Anna saw Otto in Bonn. Paul met Emma in Kiel.", "Yes."],
    "de": ["Anna sah Otto in Bonn. Paul traf Emma in Kiel.", "Paul traf Emma in Kiel. Anna sah Otto in Bonn.", "Ja."],
    "sent_id": ["a", "b", "c"],
}


def test_project_multi_sentence_verse_is_split_where_alignment_is_monotonic(project, model):
    pairs = Dataset.from_dict(VERSES)
    result = project(bitext=pairs)
    rows = [
        [split.get_cell(name, row) for name in ("line", "sent_id", "text")]
        for split, row in open_dataset(result.path).get_ordered_rows()
    ]
    assert rows[:3] == [
        [1, "a.1", "Anna sah Otto in Bonn."],
        [1, "a.2", "Paul traf Emma in Kiel."],
        [2, "b", VERSES["de"][1]],
    ]
    assert "Divided 1 " in str(result)
    stages = softtrees.Stages(src="en", tgt="de", parser=model).fit(pairs)
    for data in (pairs, pairs.to_iterable_dataset()):
        mapped = list(data.map(stages, batched=True, remove_columns=["en"]))
        assert [row["text"] for row in mapped] == [text for *_, text in rows]
        assert mapped[1]["de"] == VERSES["de"][0]
        assert "en" not in mapped[1]
