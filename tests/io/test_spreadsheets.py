"""Spreadsheets with merged cells. The sentences are model-written."""

import zipfile

import openpyxl
import pytest

from softtrees.io.formats import open_input, read_text
from tests.support.reading import read_text_pairs

HEADER = ["English", "Swahili"]
MERGED_PAIRS = [(None, "Rain. Sun.", "Mvua. Jua."), (None, "Sky.", "Anga.")]


@pytest.fixture
def write_workbook(tmp_path):
    def write_rows(rows, *cell_ranges, name="a.xlsx"):
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        for cell_range in cell_ranges:
            workbook.active.merge_cells(cell_range)
        workbook.save(tmp_path / name)
        return tmp_path / name

    return write_rows


@pytest.mark.parametrize(
    ("rows", "cell_ranges"),
    [
        ([HEADER, ["Rain. Sun.", "Mvua."], [None, "Jua."], ["Sky.", "Anga."]], ["A2:A3"]),
        ([HEADER, ["Rain.", "Mvua. Jua."], ["Sun."], ["Sky.", "Anga."]], ["B2:B3"]),
        ([HEADER, ["Rain. Sun.", "Mvua."], [None, "Jua."], [], ["Sky.", "Anga."]], ["A2:A4", "B3:B4", "A5:A9"]),
        ([HEADER, [], ["Rain. Sun.", "Mvua."], [None, "Jua."], ["Sky.", "Anga."]], ["A1:A2", "B1:B2", "A3:A4"]),
        ([[], [None, "Rain. Sun.", "Mvua."], [None, None, "Jua."], [None, "Sky.", "Anga."]], ["B2:B3"]),
        ([[*HEADER, "Notes"], ["Rain. Sun.", "Mvua. Jua.", "Check"], ["Sky.", "Anga."]], ["C2:C3"]),
    ],
)
def test_xlsx_with_merged_text_cell_merges_rows(write_workbook, rows, cell_ranges):
    assert read_text_pairs(write_workbook(rows, *cell_ranges)) == MERGED_PAIRS


def test_ods_with_merged_text_cell_merges_rows(tmp_path):
    def build_row(*texts, attributes="", first_tag="table-cell"):
        cell = '<table:{0} {1} office:value-type="string"><text:p>{2}</text:p></table:{0}>'
        row = cell.format(first_tag, attributes, texts[0]) + cell.format("table-cell", "", texts[1])
        return f'<table:table-row><table:table-cell table:number-columns-repeated="2"/>{row}</table:table-row>'

    rows = [
        '<table:table-row table:number-rows-repeated="3"><table:table-cell/></table:table-row>',
        build_row(*HEADER),
        build_row("Rain. Sun.", "Mvua.", attributes='table:number-rows-spanned="2"'),
        build_row("Hidden.", "Jua.", first_tag="covered-table-cell"),
        build_row("Sky.", "Anga."),
    ]
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {namespaces}><office:body><office:spreadsheet><table:table table:name="a">'
            f"{''.join(rows)}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert read_text_pairs(tmp_path / "a.ods") == MERGED_PAIRS


@pytest.mark.parametrize("has_ids", [False, True])
def test_xlsx_with_merged_text_and_second_file_merges_rows(write_workbook, write_file, has_ids):
    rows = [["English", "id"], ["Rain. Sun.", 1], [None, 2], ["Sky.", 3]]
    source = write_workbook([row[: 1 + has_ids] for row in rows], "A2:A3")
    target = write_file("b.txt", "1\tMvua.\n2\tJua.\n3\tAnga.\n" if has_ids else "Mvua.\nJua.\nAnga.\n")
    assert [pair[1:] for pair in read_text_pairs(source, target)] == [pair[1:] for pair in MERGED_PAIRS]
    assert list(read_text(open_input(source), "en")) == ["Rain. Sun.", "Sky."]


def test_xlsx_merged_id_applies_to_each_row(write_workbook):
    file = write_workbook([["id", *HEADER], ["s1", "Rain.", "Mvua."], [None, "Sun.", "Jua."]], "A2:A3")
    assert read_text_pairs(file) == [("s1", "Rain.", "Mvua."), ("s1.2", "Sun.", "Jua.")]
    assert list(read_text(open_input(file), "sw")) == ["Mvua. Jua."]


def test_xlsx_merged_verses_give_a_range(write_workbook, write_file):
    rows = [["Book", "Chapter", "Verse", "Text"], ["Ruth", 2, 1, "Rain. Sun."], [None, None, 2]]
    source = write_workbook(rows, "A2:A3", "B2:B3", "D2:D3")
    assert read_text_pairs(source, write_file("b.txt", "RUT 2:1 Mvua.\nRUT 2:2 Jua.\n")) == [
        ("RUT_2:1-2", "Rain. Sun.", "Mvua. Jua.")
    ]


def test_xlsx_repeated_header_of_single_column_is_skipped(write_workbook):
    file = write_workbook([["Swahili"], ["Mvua."], ["SWAHILI"], ["Jua."]])
    assert list(read_text(open_input(file), "sw")) == ["Mvua.", "Jua."]
