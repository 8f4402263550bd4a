import pytest

from softtrees import SoftTreesError
from tests.support import tiny
from tests.support.checks import read_rows

CROSSED_LINKS = {(1, 2), (2, 1)}


def read_links(dataset):
    """Return each row's set of links with a probability above 0.5."""
    return [
        {tuple(link) for link, prob in zip(row["alignment"], row["link_probs"], strict=True) if prob > 0.5}
        for row in read_rows(dataset)
    ]


def test_combined_aligner_unknown_language_beats_simalign(project, write_file):
    lines, gold_links = tiny.generate_unseen_bitext(300)
    bitext = write_file("a.tsv", "".join(lines))

    def compute_recall(result):
        matches = (predicted & gold for predicted, gold in zip(read_links(result.path), gold_links, strict=True))
        return sum(map(len, matches)) / sum(map(len, gold_links))

    combined = project(bitext=bitext)
    assert compute_recall(combined) > 0.85
    assert "The encoder does not know this language" in str(combined)
    assert compute_recall(project(bitext=bitext, matching="argmax")) < 0.4


def test_combined_aligner_lexicon_entries_are_aligned(project, write_file):
    bitext = write_file("a.tsv", "dogs walked\tᏣᎳ ᎦᏬ\n")
    lexicon = write_file("words.csv", "de,English\nᎦᏬ,dogs\nᏣᎳ,to walk\n")
    assert read_links(project(bitext=bitext).path) != [CROSSED_LINKS]
    assert read_links(project(bitext=bitext, lexicon=lexicon).path) == [CROSSED_LINKS]


def test_combined_aligner_glosses_are_aligned(project, write_file):
    empty_fields = "\t_" * 7
    conllu = f"1\tᏣᎳ{empty_fields}\tGloss=walk-PST\n2\tᎦᏬ{empty_fields}\tGloss=dogs.NOM\n"
    bitext = [write_file("en.txt", "dogs walked\n"), write_file("de.conllu", conllu)]
    assert read_links(project(bitext=bitext).path) == [CROSSED_LINKS]


def test_project_lexicon_with_simalign_matching_raises(project, write_file):
    with pytest.raises(SoftTreesError, match="uses no --lexicon"):
        project(lexicon=write_file("words.tsv", "dog\tHund\n"), recipe="paper")
