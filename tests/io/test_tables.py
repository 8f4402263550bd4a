import openpyxl
import pytest
from datasets import Dataset

import softtrees
from softtrees import SoftTreesError
from softtrees.io.formats import open_input, read_text
from softtrees.projection.stages import Stages
from tests.support.checks import read_sentences
from tests.support.reading import read_bitext, read_text_pairs

ROWS = "Mvua ilinyesha.,It rained.\nMto ulijaa.,The river rose.\n"
EXPECTED_PAIRS = [(None, "It rained.", "Mvua ilinyesha."), (None, "The river rose.", "Mto ulijaa.")]
NUMBERED_PAIRS = [(str(number), *pair[1:]) for number, pair in enumerate(EXPECTED_PAIRS, 1)]
TMX = """<?xml version="1.0" encoding="{}"?><!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx version="1.4"><body>
<tu tuid="1"><tuv xml:lang="sw"><seg>Mvua ilinyesha.</seg></tuv>
  <tuv xml:lang="EN-GB"><note>Check</note><seg>It <bpt i="1">&lt;b></bpt><hi>rained</hi><ept i="1">x</ept>.</seg></tuv>
</tu>
<tu><tuv xml:lang="en-GB"><seg>Alone.</seg></tuv></tu>
</body></tmx>"""
VERSE_PAIRS = [("1JN_1:1", "Rain.", "Mvua."), ("1JN_1:2", "Sun.", "Jua."), ("1JN_2:1", "Sky.", "Anga.")]
SWAHILI_USFM = "\\id 1JN\n\\c 1\n\\p\n\\v 1 Mvua.\n\\v 2 Jua.\n\\c 2\n\\p\n\\v 1 Anga.\n"


@pytest.fixture
def write_sheets(tmp_path):
    def save_workbook(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return save_workbook


@pytest.mark.parametrize(
    ("name", "code"),
    [("Bengali", "bn"), ("Farsi", "fa"), ("Chichewa", "ny"), ("Mandarin", "zh"), ("Slovene", "sl"), ("K’iche’", "quc")],
)
def test_table_header_with_alternative_language_name_finds_column(write_file, name, code):
    assert read_text_pairs(write_file("a.csv", f"{name},Notes,English\nx,n,y\n"), tgt=code) == [(None, "y", "x")]


@pytest.mark.parametrize("header", ["Kiunguja cha mjini,English", "Swahili,Free translation", "Text,Translation (en)"])
def test_table_header_with_single_known_name_finds_both_columns(write_file, header):
    assert read_text_pairs(write_file("a.csv", f"{header}\n{ROWS}")) == EXPECTED_PAIRS


@pytest.mark.parametrize("header", ["Text,Free translation", "Texto,Traducción", "Vernacular,Gloss"])
def test_table_header_without_language_names_requires_columns(write_file, header):
    file = write_file("a.csv", f"{header}\n{ROWS}")
    with pytest.raises(SoftTreesError, match=r"line 1: cannot tell which of the columns .* --columns"):
        read_text_pairs(file)
    assert read_text_pairs(file, columns=header.split(",")[::-1]) == EXPECTED_PAIRS
    assert read_text_pairs(file, columns=(2, 1)) == EXPECTED_PAIRS


def test_table_without_header_accepts_only_column_numbers(write_file):
    assert read_text_pairs(write_file("a.csv", ROWS), columns=("2", "1")) == EXPECTED_PAIRS
    with pytest.raises(SoftTreesError, match="no columns a and b among"):
        read_text_pairs(write_file("a.csv", ROWS), columns=("a", "b"))


def test_dataset_with_named_columns_selects_them(model, project, write_file):
    rows = Dataset.from_dict({"ref": ["a 1"], "mine": ["Mvua"], "theirs": ["Rain"]})
    stages = Stages(src="en", tgt="sw", parser=model, columns=("theirs", "mine"))
    row = rows.map(stages.segment, batched=True)[0]
    assert row["sent_id"] == "a_1"
    assert row["source_tokens"] == ["Rain"]
    assert row["tokens"] == ["Mvua"]
    [exported] = read_sentences(
        write_file("a.conllu", softtrees.export(project(bitext=rows, columns=("theirs", "mine")).path))
    )
    assert exported.comments["sent_id"] == "a_1~guess"
    assert exported.words == ("Mvua",)


@pytest.mark.parametrize(("suffix", "header"), [("tsv", ""), ("txt", "# A note\n"), ("csv", "ID\tText\n")])
def test_tables_with_ids_are_joined_by_id(write_file, suffix, header):
    texts = ("1\tIt rained.\n2\tThe river rose.\n3\tAlone.\n", "2\tMto ulijaa.\n1\tMvua ilinyesha.\n")
    files = [
        write_file(f"{index}.{suffix}", (header + text).replace("\t", "," if suffix == "csv" else "\t"))
        for index, text in enumerate(texts)
    ]
    assert read_text_pairs(*files) == NUMBERED_PAIRS


def test_table_with_treebank_is_joined_by_sent_id(write_file):
    trees = "".join(
        f"# sent_id = s{index}\n1\t{word}" + "\t_" * 8 + "\n\n" for index, word in enumerate(["Rain", "Sun"])
    )
    assert read_text_pairs(write_file("a.conllu", trees), write_file("b.tsv", "s1\tJua\n")) == [("s1", "Sun", "Jua")]


def test_table_with_duplicate_id_appends_occurrence_number(write_file):
    assert [pair[0] for pair in read_text_pairs(write_file("a.tsv", "t1\ta\tb\nt1\tc\td\n"))] == ["t1", "t1.2"]


def test_table_with_indonesian_column_has_no_ids(write_file):
    assert (
        read_text_pairs(write_file("a.csv", "en,id,sw\nIt rained.,Hujan turun.,Mvua ilinyesha.\n"))
        == EXPECTED_PAIRS[:1]
    )


def test_table_with_ids_on_single_side_keeps_them_and_warns(write_file, caplog):
    assert (
        read_text_pairs(write_file("a.txt", "It rained.\n"), write_file("b.tsv", "1\tMvua ilinyesha.\n"))
        == NUMBERED_PAIRS[:1]
    )
    assert "paired in order" in caplog.text


def test_xlsx_with_several_sheets_selects_them_by_header(write_sheets, caplog):
    first = [["My sentences"], [], ["No.", "Kiswahili", "English"], [1, "Mvua ilinyesha.", "It\nrained."]]
    second = [["en", "sw", "id"], ["The river rose.", "Mto ulijaa.", 2]]
    assert read_text_pairs(write_sheets(first=first, notes=[["Ask Juma"]], second=second)) == NUMBERED_PAIRS
    assert "(notes)" in caplog.text
    with pytest.raises(SoftTreesError, match="which sheet to read, of first, second"):
        read_text_pairs(write_sheets(first=[["a", "b"]], second=[["c", "d"]]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_tmx_in_any_encoding_removes_formatting(write_file, encoding):
    assert read_text_pairs(write_file("a.tmx", TMX.format(encoding).encode(encoding))) == NUMBERED_PAIRS[:1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tmx", '<!DOCTYPE tmx [<!ENTITY a "b">]><tmx>&a;</tmx>', "declares XML entities"),
        ("a.tmx", "<tmx>\n<body></tmx>", "line 2: invalid XML"),
        ("a.tmx", TMX.format("utf-8").replace('"sw"', '"fr"'), r"which of its languages \(en-gb, fr\) is sw"),
        ("a.xlsx", "a\tb\n", "cannot be read as a spreadsheet"),
        ("a.xlsx", b"PK\5\6\0\0\0\0\1\0\1\0\xff\xff\0\0\0\0\0\0\0\0", "cannot be read as a spreadsheet"),
        ("a.tsv", "1\tIt rained.\n2\tThe river rose.\n", "ids and one language"),
    ],
)
def test_table_with_invalid_content_raises_with_cause(write_file, name, content, message):
    with pytest.raises(SoftTreesError, match=message):
        read_text_pairs(write_file(name, content))


def test_size_limit_with_compressed_file_counts_uncompressed_bytes(write_file, write_sheets, monkeypatch):
    monkeypatch.setattr("softtrees.io.text.MAX_IN_MEMORY_BYTES", 10_000)
    for file in (write_sheets(first=[["a" * 20_000, "b"]]), write_file("a.tmx", f"<tmx>{' ' * 10_000}</tmx>")):
        with pytest.raises(SoftTreesError, match="limit of 10,000 bytes"):
            read_text_pairs(file)


@pytest.mark.parametrize(
    "second_part",
    [
        "English,Swahili\nSun.,Jua.",
        "\ufeffENGLISH , swahili\nSun.,Jua.",
        "en,sw\nSun.,Jua.",
        "Swahili,English\nJua.,Sun.",
        "\nSecond story\n\nEnglish,Swahili\nSun.,Jua.",
        "Second story,\nEnglish,Swahili\nSun.,Jua.",
        "No.,English,Swahili\n,Sun.,Jua.",
    ],
)
def test_table_repeated_header_is_skipped(write_file, second_part):
    file = write_file("a.csv", f"English,Swahili\nRain.,Mvua.\n{second_part}\n")
    assert [(pair.source, pair.target) for pair in read_bitext(file)] == [("Rain.", "Mvua."), ("Sun.", "Jua.")]


@pytest.mark.parametrize(
    "content",
    [
        "id,Text\n1,Mvua.\nSecond story\nID,TEXT\n2,Jua.\n",
        "Item,Text\n1,Mvua.\nItem,Text\n2,Jua.\n",
        "First story,\nSwahili,English\nMvua.,Rain.\nSecond story,\nSwahili,English\nJua.,Sun.\n",
        "Swahili,English\nMvua.,\nEnglish,Swahili\nSun.,Jua.\n",
    ],
)
def test_table_repeated_header_is_skipped_in_monolingual_text(write_file, content):
    assert list(read_text(open_input(write_file("a.csv", content)), "sw")) == ["Mvua.", "Jua."]


def test_table_repeated_header_is_skipped_with_named_columns(write_file):
    file = write_file("a.csv", "Mine,Theirs\nMvua.,Rain.\nMine,Theirs\nJua.,Sun.\n")
    assert read_text_pairs(file, columns=("Theirs", "Mine")) == [(None, "Rain.", "Mvua."), (None, "Sun.", "Jua.")]


def test_table_row_that_names_languages_is_kept(write_file):
    file = write_file("a.csv", "source,target,from,to\nRain,Mvua,en,sw\nEnglish,Kiingereza,en,sw\n")
    assert read_text_pairs(file) == [(None, "Rain", "Mvua"), (None, "English", "Kiingereza")]


@pytest.mark.parametrize(
    "content",
    [
        "Book,Chapter,Verse,Text\n1 John,1,1,Rain.\n1 John,1,2,Sun.\n1 John,2,1,Sky.\n",
        "id,book_id,book_name,chapter,verse,text\n7,62,I John,1,1,Rain.\n8,62,I John,1,2,Sun.\n9,62,I John,2,1,Sky.\n",
        "Book,Chapter,Verse number,Verse\n1JN,01,01,Rain.\n,,02,Sun.\n,02,01,Sky.\n",
        "1 John,1,1,Rain.\n1 John,1,2,Sun.\n1 John,2,1,Sky.\n",
    ],
)
def test_table_reference_columns_match_usfm_verses(write_file, content):
    file = write_file("a.csv", content)
    assert read_text_pairs(file, write_file("b.usfm", SWAHILI_USFM)) == VERSE_PAIRS
    assert list(read_text(open_input(file), "en")) == ["Rain.", "Sun.", "Sky."]


@pytest.mark.parametrize("header", ["Book\tChapter\tVerse\tEnglish\tSwahili\n", ""])
def test_table_reference_columns_give_ids_of_pairs(write_file, header):
    rows = "1 John\t1\t1\tRain.\tMvua.\n1 John\t1\t2\tSun.\tJua.\n1 John\t2\t1\tSky.\tAnga.\n"
    assert read_text_pairs(write_file("a.tsv", header + rows)) == VERSE_PAIRS


def test_table_without_book_column_is_joined_by_chapter_and_verse(write_file):
    source = write_file("a.csv", "Chapter,Verse,Text\n1,1,Rain.\n2,1,Sun.\n")
    target = write_file("b.csv", "Chapter,Verse,Text\n2,1,Jua.\n1,1,Mvua.\n")
    assert read_text_pairs(source, target) == [("1:1", "Rain.", "Mvua."), ("2:1", "Sun.", "Jua.")]


def test_table_text_without_verse_number_raises(write_file):
    file = write_file("a.csv", "Book,Chapter,Verse,Text\nRuth,1,1,Rain.\nRuth,1,,Sun.\n")
    with pytest.raises(SoftTreesError, match="line 3: the row has no id"):
        list(read_text(open_input(file), "en"))
