"""Decoding of input files. The sentences are model-written."""

import pytest

from softtrees import SoftTreesError
from softtrees.io.text import TextFile


@pytest.mark.parametrize(
    ("content", "line_number", "position"),
    [
        ("Rain fell.\nİyi\0 günler.\n", 2, 4),
        ("\ufeffRain\0\n", 1, 5),
        ("\0", 1, 1),
        ("Rain fell.\0\nWe left.\0\n", 1, 11),
        ("Rain fell.\n" + "\0" * 4096, 2, 1),
    ],
    ids=["inside line", "after byte order mark", "only content", "every line", "padding"],
)
def test_iter_lines_with_nul_byte_in_utf8_names_its_position(write_file, content, line_number, position):
    file = TextFile(write_file("a.txt", content.encode()))
    with pytest.raises(SoftTreesError, match=rf"a\.txt, line {line_number}: a NUL byte .* at character {position};"):
        list(file.iter_lines())


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["Rain fell.\n", "Шёл дождь.\n", "वर्षा हुई\n", "我们昨天离开了城市。\n"])
def test_iter_lines_with_utf16_reports_encoding(write_file, text, encoding):
    file = TextFile(write_file("a.txt", (text * 2).encode(encoding)))
    with pytest.raises(SoftTreesError, match="line 1: not UTF-8 text"):
        list(file.iter_lines())
