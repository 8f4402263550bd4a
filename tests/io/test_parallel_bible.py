import pytest

from softtrees import SoftTreesError
from softtrees.io.parallel_bible import ParallelBible, is_single_bible
from softtrees.io.text import TextFile
from tests.support.bibles import format_ebible, format_usfm, format_verse_lines, generate_verses

VERSES = generate_verses(4)
CSV_ROWS = "".join(f"{reference},{text}\n" for reference, text in VERSES.items())
SINGLE_BIBLES = {
    "mark.usfm": format_usfm(VERSES),
    "lines.tsv": format_verse_lines(VERSES),
    "ebible.txt": format_ebible(VERSES),
    "named.csv": "ref,wo\n" + CSV_ROWS,
    "generic.csv": "reference,text\n" + CSV_ROWS,
    "columns.csv": "Book,Chapter,Verse,Text\n" + CSV_ROWS.replace("MRK 1:", "MRK,1,"),
}
PAIR_FILES = {
    "plain.tsv": "".join(f"{text}\t{text}\n" for text in VERSES.values()),
    "verses.csv": "ref,en,wo\n" + "".join(f"{reference},{text},{text}\n" for reference, text in VERSES.items()),
    "ebible.tsv": format_ebible({reference: f"{text}\t{text}" for reference, text in VERSES.items()}),
}


@pytest.fixture
def join_bibles(write_file):
    def join_verses(target, **sources):
        files = {lang: TextFile(write_file(f"{lang}.tsv", format_verse_lines(sources[lang]))) for lang in sources}
        return list(ParallelBible(TextFile(write_file("wo.tsv", format_verse_lines(target))), "wo", files))

    return join_verses


@pytest.mark.parametrize("src", [None, "en"])
@pytest.mark.parametrize("name", SINGLE_BIBLES)
def test_is_single_bible_each_form_is_true(write_file, name, src):
    assert is_single_bible(TextFile(write_file(name, SINGLE_BIBLES[name])), src, "wo")


@pytest.mark.parametrize("name", PAIR_FILES)
def test_is_single_bible_file_of_pairs_is_false_without_warning(write_file, name, caplog):
    assert not is_single_bible(TextFile(write_file(name, PAIR_FILES[name])), "en", "wo")
    assert caplog.messages == []


def test_parallel_bible_differing_verse_ranges_keeps_the_target_verses(join_bibles):
    rows = join_bibles(
        {"MRK 1:1": "Benn.", "MRK 1:2": "Ñaar.", "MRK 1:3-4": "Ñett, ñeent."},
        en={"MRK 1:1-2": "One, two.", "MRK 1:3": "Three.", "MRK 1:4": "Four."},
        fr={"MRK 1:1": "Un.", "MRK 1:2": "Deux.", "MRK 1:3": "Trois."},
    )
    assert [(row["text"], row["sources"]) for row in rows] == [
        ("Benn.", {"en": "One, two.", "fr": "Un."}),
        ("Ñaar.", {"en": "One, two.", "fr": "Deux."}),
        ("Ñett, ñeent.", {"en": "Three. Four.", "fr": None}),
    ]


def test_parallel_bible_cross_reference_is_removed_only_from_a_source(join_bibles):
    [row] = join_bibles({"MRK 1:1": "Benn (Esa. 40:3)."}, en={"MRK 1:1": "One (the first). (Isa. 40:3)"})
    assert row["sources"]["en"] == "One (the first)."
    assert row["text"] == "Benn (Esa. 40:3)."


def test_parallel_bible_verse_in_no_source_warns_once(join_bibles, caplog):
    rows = join_bibles({"MRK 1:1": "Benn.", "LUK 1:1": "Ñaar."}, en=VERSES, fr=VERSES)
    assert len(rows) == 1
    [message] = caplog.messages
    assert "left out 1 of 2 verses that no source Bible has or numbers alike, such as LUK 1:1" in message


def test_parallel_bible_no_common_verse_raises(join_bibles):
    with pytest.raises(SoftTreesError, match="no verse in common with the source Bibles"):
        join_bibles({"LUK 1:1": "Benn."}, en=VERSES)


def test_parallel_bible_repeated_target_verse_raises(write_file):
    source = TextFile(write_file("en.tsv", format_verse_lines(VERSES)))
    target = TextFile(write_file("wo.tsv", format_verse_lines(VERSES) + "MRK 1:2\tÑaar.\n"))
    with pytest.raises(SoftTreesError, match="line 5: MRK 1:2 comes twice"):
        ParallelBible(target, "wo", {"en": source})
