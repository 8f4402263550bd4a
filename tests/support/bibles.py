"""Synthetic Bibles, in languages that are ciphers of a toy English."""

import random
import string

from softtrees.io.bibles import list_ebible_references
from softtrees.io.verses import EBIBLE_LINE_COUNT
from tests.support.tiny import LEXICON


def generate_verses(count, seed=0):
    """Return toy English sentences by reference, from the start of Mark."""
    rng = random.Random(seed)
    references = [reference for reference in list_ebible_references() if reference.startswith("MRK")][:count]
    tags = ("DET", "ADJ", "NOUN", "VERB", "DET", "NOUN")
    return {
        reference: " ".join(rng.choice(LEXICON[tag]) for tag in tags).capitalize() + "." for reference in references
    }


def encipher_verses(verses, shift, *, reverse=False):
    """Return `verses` with each letter shifted and, with `reverse`, the words of each verse in reverse order."""
    letters = string.ascii_lowercase[shift:] + string.ascii_lowercase[:shift]
    table = str.maketrans(string.ascii_letters, letters + letters.upper())
    if reverse:
        verses = {key: " ".join(text.lower()[:-1].split()[::-1]).capitalize() + "." for key, text in verses.items()}
    return {reference: text.translate(table) for reference, text in verses.items()}


def format_verse_lines(verses):
    return "".join(f"{reference}\t{text}\n" for reference, text in verses.items())


def format_ebible(verses):
    lines = [verses.get(reference, "") for reference in list_ebible_references()]
    return "\n".join(lines) + "\n" * (EBIBLE_LINE_COUNT - len(lines) + 1)


def format_usfm(verses):
    """Format verses of the first chapter of Mark."""
    return "\\id MRK\n\\c 1\n\\p\n" + "".join(f"\\v {key.split(':')[1]} {text}\n" for key, text in verses.items())
