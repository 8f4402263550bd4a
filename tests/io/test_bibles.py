import pytest

from softtrees import SoftTreesError
from softtrees.io.bibles import is_verse_lines_file
from softtrees.io.columns import ColumnSelector
from softtrees.io.formats import open_input, read_passages
from softtrees.io.text import TextFile
from softtrees.io.verses import EBIBLE_LINE_COUNT
from tests.support.reading import read_bitext, read_text_pairs

ENGLISH = r"""\id RUT A story
\h Story
\mt1 The Story
\ip An introduction.
\c 1
\s1 The flood
\r (Genesis 7)
\p
\v 1 The \w rain|lemma="rain"\w* fell.\f + \fr 1:1 \ft Or snow.\f*
\v 2 The \add big\add* river
\s1 Later
\q1 rose.\x - \xo 1:2 \xt Gen 7:1\x* \fig A river|src="a.png"\fig*
\v 3 \wj We \+nd left\+nd*.\wj*
\c 2
\d A song.
\q1
\v 1a The sun
\v 1b came.
"""
SWAHILI = "RUT 2:1 Jua lilitokea.\nRUT 1:1 Mvua ilinyesha.\nRUT 1:2-3 Mto ulijaa, tukaondoka.\n"
EXPECTED_PAIRS = [
    ("RUT_1:1", "The rain fell.", "Mvua ilinyesha."),
    ("RUT_1:2-3", "The big river rose. We left.", "Mto ulijaa, tukaondoka."),
    ("RUT_2:1", "The sun came.", "Jua lilitokea."),
]
HEADER = "\\id RUT\n\\c 1\n\\p\n\\v 1 "
LINE_FORMATS = [
    "Mat|1|{}| {}", "Mat|1|{}|{}", "Gen 1.{} {}", "Gen. 1:{} {}", "Gen.1.{} {}", "1 John 1,{} {}", "1. Mose 1,{} {}",
    "MAT_1:{} {}", "MAT_1_{} {}", "MAT 1 {} {}", "Mat1:{} {}", "[Mat 1:{}] {}", "Mat 1:{}: {}", "Mat:1:{}:{}",
    "Mat;1;{};{}", "Mat\t1\t{}\t{}", "4000100{} {}", "मत्ती 1:{} {}", "மத்தேயு 1:{} {}", "马太福音1：{} {}",
    "\u200fمَتَّى ١:{} {}", "Song of Songs 1:{} {}", "Ng'ombe 1:{} {}",
]  # fmt: skip


def read_verses(path):
    return {passage.id: passage.content for passage in read_passages(open_input(path), ColumnSelector("en"))}


def make_usx(body):
    return f'<usx><book code="RUT"/><chapter number="1"/><para style="p"><verse number="1"/>{body}</para></usx>'


@pytest.mark.parametrize("name", ["en.usfm", "08RUT.SFM", "en.txt"])
def test_usfm_with_notes_and_headings_joins_verse_text_by_reference(write_file, name):
    assert (
        read_text_pairs(write_file(name, "\ufeff" + ENGLISH.replace("\n", "\r\n")), write_file("sw.txt", SWAHILI))
        == EXPECTED_PAIRS
    )


def test_bible_with_no_break_spaces_keeps_every_verse(write_file):
    english, swahili = ENGLISH.replace("\\v 2 ", "\\v\xa02\xa0"), SWAHILI.replace("RUT ", "RUT\xa0")
    assert read_text_pairs(write_file("en.usfm", english), write_file("sw.vpl", swahili)) == EXPECTED_PAIRS


def test_usx_with_notes_and_headings_keeps_verse_text(write_file):
    usx = """<usx version="3.0"><book code="RUT" style="id">x</book><chapter number="1"/><para style="s">Flood</para>
    <para style="p"><verse number="1"/>The rain<note style="f">Or snow.</note> fell.<verse eid="RUT 1:1"/></para>
    </usx>"""
    assert read_text_pairs(write_file("en.usx", usx), write_file("sw.vpl", SWAHILI)) == EXPECTED_PAIRS[:1]


def test_bitext_with_overlapping_verse_ranges_merges_them(write_file):
    english = write_file("en.vpl", "JHN 1:1-2 a b\nJHN 1:3 c\nJHN 1:4 d\n")
    swahili = write_file("sw.vpl", "JOH 1:1 A\nJOH 1:2-3 B C\nJOH 1:4 D\n")
    assert read_text_pairs(english, swahili) == [("JOH_1:1-3", "a b c", "A B C"), ("JOH_1:4", "d", "D")]


def test_book_directory_with_unpaired_verse_warns_and_duplicate_book_raises(write_file, tmp_path, caplog):
    (tmp_path / "en").mkdir()
    write_file("en/01GEN.SFM", "\\id GEN\n\\c 1\n\\p\n\\v 1 Alone.\n")
    write_file("en/08RUT.SFM", ENGLISH)
    write_file("en/Settings.xml", "<ScriptureText/>")
    assert read_text_pairs(tmp_path / "en", write_file("sw.vpl", SWAHILI), limit=2) == EXPECTED_PAIRS[:2]
    assert caplog.text.count("left out 1 of 5 verses") == 1
    write_file("en/copy.usfm", ENGLISH)
    with pytest.raises(SoftTreesError, match="both hold RUT"):
        read_text_pairs(tmp_path / "en", tmp_path / "sw.vpl")


def test_bitext_with_range_markers_merges_into_previous_pair(write_file):
    english, swahili = write_file("en.txt", "a\nb\nc\n\nd\n"), write_file("sw.txt", "A B C\n<range>\n<range>\n\nD\n")
    assert read_text_pairs(english, swahili) == [(None, "a b c", "A B C"), (None, "d", "D")]


def test_ebible_file_with_all_lines_has_references(write_file):
    lines = [""] * EBIBLE_LINE_COUNT
    lines[23_213:23_215] = ["A B", "<range>"]
    lines[31_169] = "Z"
    english = write_file("en.vpl", "MAT 1:1 a\nMAT 1:2 b\nREV 22:21 z\n")
    actual_pairs = read_text_pairs(english, write_file("sw.txt", "\n".join(lines) + "\n"))
    assert actual_pairs == [("MAT_1:1-2", "a b", "A B"), ("REV_22:21", "z", "Z")]


def test_verse_lines_with_time_of_day_is_plain_text(write_file):
    assert (
        read_text_pairs(write_file("a", "At 10:30 we left.\n"), write_file("b", "Saa 4:30 tuliondoka.\n"))[0][1]
        == "At 10:30 we left."
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.usfm", "\\id RUT\n\\c 1\n\\p\n\\v 1 a \\f + \\ft note\n\\v 2 b\n", r"line 4: \\f runs into the next verse"),
        ("a.usfm", "\\id RUT\n\\c 1\n\\p\n\\v 1 a\n\\v 1 b\n", "line 5: RUT 1:1 comes twice"),
        ("a.usfm", "\\id RUT\n\\c 1\n\\p\n\\v 1Rain\n", "line 4: '1Rain' is not a verse number"),
        ("a.usfm", "\\c 1\n\\v 1 a\n", "line 1: no book is named"),
        ("a.vpl", "RUT 1:1 a\nand more\n", "line 2: no reference"),
        ("a.vpl", "Ruthu 1:1 a\n", "no verse or id in common"),
    ],
)
def test_bible_with_invalid_content_raises_with_cause(write_file, name, content, message):
    with pytest.raises(SoftTreesError, match=message):
        read_text_pairs(write_file(name, content), write_file("sw.vpl", SWAHILI))


def test_bitext_with_single_bible_raises(write_file):
    with pytest.raises(SoftTreesError, match="holds one language"):
        read_text_pairs(write_file("en.usfm", ENGLISH))


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("वर्षा हुई | नदी बढ़ी ||", "वर्षा हुई | नदी बढ़ी ||"),
        (r"\wj Go | Stay |\wj*", "Go | Stay |"),
        ('\\w Rain|rain\\w* fell | \\w We|lemma="we"\\w* left \\|', "Rain fell | We left |"),
        ('\\zaln-s |x-strong="H1"\\*\\w Rain|x-n="1"\\w*\\zaln-e\\* fell.', "Rain fell."),
        ('\\w Rain|lemma="rain" fell.', "Rain fell."),
        (r"\add Rain \nd fell.", "Rain fell."),
        (r"Rain \zred fell\zred*.", "Rain fell."),
        ("Rain\n\\s5\nfell.", "Rain fell."),
        ("Rain\n\\s5 fell.", "Rain fell."),
        ("Rain \\s5 Fell.", "Rain Fell."),
        ("Rain\n\\ts\\*\nfell.", "Rain fell."),
        ("Rain\n\\rem Check this.\nfell.", "Rain fell."),
        ("Rain\n\\pb\nfell.", "Rain fell."),
        ("Rain\n\\q7 fell.", "Rain fell."),
        ("Rain // fell~here.", "Rain fell\xa0here."),
        ("Rain\n\\esb\n\\p On rain.\n\\esbe\n\\p fell.", "Rain fell."),
        ("Rain\n\\s A flood\\f + \\ft Unclosed\n\\p fell.", "Rain fell."),
        ("Rain fell.\n\\zchunk", "Rain fell."),
    ],
)
def test_parse_usfm_with_markup_keeps_exactly_the_verse_text(write_file, markup, expected):
    verses = read_verses(write_file("a.usfm", f"{HEADER}{markup}\n\\v 2 We left.\n"))
    assert verses == {"RUT 1:1": expected, "RUT 1:2": "We left."}


@pytest.mark.parametrize("marker", ["mte9", "mt5", "ms4", "s5", "s6", "sd5", "is3", "imte3", "toc4", "r1"])
def test_parse_usfm_with_any_heading_level_skips_the_heading(write_file, marker):
    assert read_verses(write_file("a.usfm", f"{HEADER}Rain fell.\n\\{marker} The End\n")) == {"RUT 1:1": "Rain fell."}


def test_parse_usfm_without_space_before_numbers_finds_chapters_and_verses(write_file):
    verses = read_verses(write_file("a.sfm", "\\id RUT\n\\c1\n\\p\n\\v1 a\n\\v2-3 b\n\\c3\n\\v1 c\n"))
    assert verses == {"RUT 1:1": "a", "RUT 1:2-3": "b", "RUT 3:1": "c"}


@pytest.mark.parametrize(
    ("markup", "message"),
    [
        (r"Rain\fm \f + \ft Note.\f* fell.", r"line 4: \\fm is not closed"),
        (r"Rain\x - \xt Gen 7:1 fell.", r"line 4: \\x is not closed"),
        (r"Rain\f + \ft Note. fell\f + \ft Note.\f*.", r"line 4: \\f is not closed"),
        (r"Rain \rq Gen 7:1 fell.", r"line 4: \\rq is not closed"),
        (r"\vp 2 Rain fell.", r"line 4: \\vp is not closed"),
        (r"\w Rain|rain fell.", r"line 4: \\w is not closed"),
        (r"Rain \ft Note.\f* fell.", r"line 4: \\ft is outside a note"),
        ("Rain\n\\esb\n\\p fell.", r"line 5: \\esb is not closed"),
        ("Rain\n\\pfell down.", r"line 5: unknown marker \\pfell"),
        ("Rain\n\\s A flood\n\\zp fell.", r"line 6: unknown marker \\zp"),
        ("Rain\n\\s1\nfell.", r"line 5: the text after \\s1 may be a heading"),
        ("Rain\n\\c 2Ruth", "line 5: '2Ruth' is not a chapter number"),
    ],
)
def test_parse_usfm_with_ambiguous_markup_names_marker_and_line(write_file, markup, message):
    with pytest.raises(SoftTreesError, match=message):
        read_verses(write_file("a.usfm", f"{HEADER}{markup}\n\\p\n\\v 2 We left.\n"))


def test_parse_usx_with_unclosed_annotation_names_marker_and_verse(write_file):
    with pytest.raises(SoftTreesError, match=r"\\fm in RUT 1:1 is not closed"):
        read_verses(write_file("a.usx", make_usx('Rain<char style="fm" closed="false"> fell.</char>')))


@pytest.mark.parametrize("placeholder", ["...", "…", "-", "—", "[…]", "***", "(1)", "?", "TODO", "xxx", "[omitted]"])
@pytest.mark.parametrize(
    ("name", "template"),
    [("a.usfm", HEADER + "{}"), ("a.usx", make_usx("{}")), ("a.txt", "RUT 1:1 {}"), ("a.csv", "id,en\nRUT 1:1,{}")],
)
def test_read_passages_with_placeholder_returns_blank_verse(write_file, name, template, placeholder):
    assert read_verses(write_file(name, template.format(placeholder))) == {"RUT 1:1": ""}


def test_bitext_table_with_placeholder_clears_only_verses(write_file):
    table = write_file("a.tsv", "id\ten\tsw\nRUT 1:1\tRain.\t...\nnote1\tWell...\t...\n")
    assert [pair.target for pair in read_bitext(table)] == ["", "..."]


def test_bitext_with_placeholder_inside_range_has_blank_side(write_file):
    source, target = (
        write_file("en.vpl", "RUT 1:1-2 Rain fell. We left.\n"),
        write_file("sw.vpl", "RUT 1:1 Mvua.\nRUT 1:2 ...\n"),
    )
    assert [pair.target for pair in read_bitext(source, target)] == [""]


@pytest.mark.parametrize("line_format", LINE_FORMATS)
def test_verse_lines_with_any_reference_spelling_are_joined_by_verse(write_file, line_format):
    source = write_file(
        "en.txt", "\n".join(map(line_format.format, (1, 2, 3), ("One.", "Two.", "Three."), strict=True))
    )
    target = write_file(
        "sw.txt", "\n".join(map(line_format.format, (1, 3, 4), ("Moja.", "Tatu.", "Nne."), strict=True))
    )
    assert [pair[1:] for pair in read_text_pairs(source, target)] == [("One.", "Moja."), ("Three.", "Tatu.")]


def test_verse_lines_with_english_name_and_devanagari_digits_match_book_code(write_file):
    source, target = write_file("en.txt", "Matthew 1:1 a\nMatthew 1:2 b\n"), write_file("hi.txt", "MAT १:२ B\n")
    assert read_text_pairs(source, target) == [("MAT_१:२", "b", "B")]


def test_verse_lines_with_combining_marks_in_unknown_book_name_raise(write_file):
    source, target = write_file("en.txt", "Luke 1:1 a\nLuke 1:2 b\n"), write_file("hi.txt", "लूका 1:1 क\nलूका 1:2 ख\n")
    with pytest.raises(SoftTreesError, match="named in the same way"):
        read_text_pairs(source, target)


def test_verse_lines_without_book_name_raise(write_file):
    with pytest.raises(SoftTreesError, match="line 1: no reference such as GEN 1:1"):
        read_text_pairs(write_file("en.txt", "1:1 a\n1:2 b\n"), write_file("sw.txt", "1:1 A\n1:3 C\n"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "It costs 1,50 here.\nIt costs 1,80 there.\n"),
        ("a.txt", "10:30 We left.\n10:45 We came back.\n"),
        ("a.tsv", "story1.1\tRain.\nstory1.2\tSun.\n"),
        ("a.csv", "MAT 1:1,Rain.,Mvua.\nMAT 1:2,Sun.,Jua.\n"),
        ("a.tsv", "id\ttext\n" + "".join(f"MAT 1:{verse}\tRain.\n" for verse in range(1, 20))),
        ("a.txt", "id|en|sw\n" + "".join(f"MAT 1:{verse}|Rain.|Mvua.\n" for verse in range(1, 20))),
    ],
)
def test_is_verse_lines_file_with_prose_or_table_is_false(write_file, name, content):
    assert not is_verse_lines_file(TextFile(write_file(name, content)))
