"""Shortcuts that read files into comparable values."""

from softtrees.core.sentence import get_passage_text
from softtrees.io.bitext import Bitext
from softtrees.io.formats import open_input


def read_bitext(*paths, src="en", tgt="sw", **options):
    return list(Bitext([open_input(path) for path in paths], src, tgt, **options))


def read_text_pairs(*paths, **options):
    """Return (id, source text, target text) for each pair in which neither text is empty."""
    texts = [
        (pair.id, get_passage_text(pair.source), get_passage_text(pair.target))
        for pair in read_bitext(*paths, **options)
    ]
    return [pair for pair in texts if all(pair[1:])]


def get_cells(sentence, *columns):
    return [
        tuple(sentence.lines[i].rstrip("\n").split("\t")[column] for column in columns) for i in sentence.word_lines
    ]
