import csv

import pytest

from softtrees import SoftTreesError
from softtrees.io.delimited import TableWriter
from tests.support.reading import read_text_pairs

ROWS = [("=1+1 is two", "- Ndiyo"), ('"Yes, go."', '"Nenda"'), ('@me, say "hi"', "+255"), ("Rain", "Mvua")]


def write_table(path):
    table = TableWriter(path, "en", "sw")
    path.write_bytes((table.header + "".join(table.format_row(*row) for row in ROWS)).encode())
    return table


@pytest.mark.parametrize("name", ["a.tsv", "a.csv", "a.jsonl"])
def test_table_writer_output_with_or_without_source_round_trips(tmp_path, write_file, name):
    path = tmp_path / name
    table = write_table(path)
    sources = [source for source, _ in ROWS]
    for files in ([path], [write_file("en.txt", "\n".join(["Dropped", *sources])), path]):
        assert [(source.strip(), target.strip()) for _, source, target in read_text_pairs(*files)] == ROWS
    assert table.is_plausible_first_line(path.read_bytes().decode().splitlines(keepends=True)[0], sources)
    assert not table.is_plausible_first_line("my notes\n", sources)


@pytest.mark.parametrize(("name", "separator"), [("a.tsv", "\t"), ("a.csv", ",")])
def test_table_writer_with_formula_prefix_escapes_cell(tmp_path, name, separator):
    write_table(tmp_path / name)
    rows = csv.reader((tmp_path / name).read_text("utf-8").splitlines(), delimiter=separator)
    assert not any(cell[0] in "=+-@" for row in rows for cell in row)


def test_table_writer_with_unsupported_suffix_raises(tmp_path):
    with pytest.raises(SoftTreesError, match=r"does not write \.xlsx"):
        TableWriter(tmp_path / "a.xlsx", "en", "sw")


@pytest.mark.parametrize(
    ("content", "source"),
    [
        ('"Yes, it rains."\t"Ndiyo, inanyesha."\nNo\tLa\n', "Yes, it rains."),
        ('"It\nrains."\tMvua\nNo\tLa\n', "It rains."),
    ],
)
def test_tsv_with_spreadsheet_quoting_removes_quotation_marks(write_file, content, source):
    assert [pair[1] for pair in read_text_pairs(write_file("a.txt", content))] == [source, "No"]


def test_tsv_without_spreadsheet_quoting_keeps_quotation_marks(write_file):
    assert read_text_pairs(write_file("a.tsv", '"Yes, go."\tNdiyo, nenda.\n'))[0][1] == '"Yes, go."'
    assert len(read_text_pairs(write_file("a.tsv", '"Go\tNenda\nnow"\tsasa\n'))) == 2
