"""Summaries, warnings, cards and pages name a row by its reference or id."""

import re

import pyarrow as pa
import pytest

import softtrees
from softtrees.core.tree import Tree
from softtrees.data.rows import get_row_names
from tests.support import tiny


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"sent_id": "MRK_5:32"}, "MRK 5:32"),
        ({"sent_id": "1_John_2:3-4.2"}, "1 John 2:3-4.2"),
        ({"sent_id": "fox_tale_7"}, "fox_tale_7"),
        ({"sent_id": "12"}, "id 12"),
        ({"conllu": "# sent_id = tale-3\r\n# text = a\r\n"}, "tale-3"),
        ({"source_conllu": "# sent_id = news-9\n"}, "news-9"),
        ({}, "line 4"),
    ],
)
def test_get_row_names_prefers_id_to_line(cells, expected):
    row = {"line": 4, "sent_id": None, "conllu": None, "source_conllu": None} | cells
    assert get_row_names(pa.Table.from_pylist([row])) == [expected]


def test_project_bible_names_verses_everywhere(project, write_file):
    lines = [" ".join(tree.words) for tree in tiny.generate_trees(140)]
    sides = {"en.txt": lines[:-1], "de.txt": lines[:70] + lines[71:]}
    bitext = [
        write_file(name, "".join(f"MRK 5:{verse} {text}\n" for verse, text in enumerate(texts, 1)))
        for name, texts in sides.items()
    ]
    result = project(bitext=bitext)
    card = (result.path / "README.md").read_text()
    assert result.provenance["is_bible"]
    assert re.search(r"^Least mass: MRK 5:\d+, MRK 5:\d+", str(result), re.M)
    assert re.search(r"From about MRK 5:\d+ the sides seem out of step", str(result))
    assert len(re.findall(r"^\| MRK 5&#58;\d+ \|", card, re.M)) == 5
    assert softtrees.view(result.path, start=32).figures[0].title.startswith("MRK 5:32, projected mass")


def test_card_markup_in_relation_and_id_stays_text(project, write_file):
    tree = Tree(("the", "dog"), (2, 0), ("<img/src=x>", "root"), ("DET", "NOUN"))
    source = write_file("en.conllu", tiny.format_conllu([tree]).replace("sent_id = 1", "sent_id = <b>[a](b)"))
    result = project(
        bitext=[source, write_file("de.txt", "der Hund\n")], parser="gold", alignments=write_file("a", "0-0 1-1\n")
    )
    card = (result.path / "README.md").read_text()
    assert not re.search(r"<img|<b>|\[a\]", card)
    assert "&#60;img/src=x&#62; 1" in card
