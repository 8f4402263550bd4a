"""Fuzz the readers. Each mutated file must be read losslessly or raise SoftTreesError, without a crash or a hang.

python -m benchmarks.fuzz [--seconds 60] [--seed 0]
"""

import argparse
import io
import logging
import random
import sys
import tempfile
import time
import traceback
import zipfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import openpyxl

from softtrees import SoftTreesError
from softtrees.core.tree import Tree
from softtrees.io.bitext import Bitext
from softtrees.io.conllu import is_treebank, read_treebank
from softtrees.io.formats import read_sentences
from softtrees.io.text import TextFile
from softtrees.segmentation.loading import read_multiwords, split_lines
from softtrees.segmentation.segmenters import LearnedSegmenter
from tests.io import test_bibles, test_bitext, test_cldf, test_conllu, test_flextext, test_tables

MAX_READ_SECONDS = 2
INSERTED_STRINGS = [
    *"\t\n\r \"',;|#_-.=0129{}[]<>&*:\\\ufeff\u2028\u00a0²٣",
    *("|||", "\n\n", "9" * 5000, "\\ud800", "en", "1-9", "3-1", "\\v ", "\\c ", "\\f ", "\\id ", "&#10;", "&#9;"),
]
USX = """<usx version="3.0"><book code="RUT" style="id"/><chapter number="1" style="c"/><para style="p">
<verse number="1" style="v"/>Rain<note style="f">Or snow.</note>.<verse number="2-3" style="v"/>Sun.</para></usx>"""
CLDF = test_cldf.HEADER + "a,sw,Mbwa alilala.,mbwa\\ta-li-lala,dog\\t3SG-PST-sleep,The dog slept.\n"


def build_workbook() -> bytes:
    book = openpyxl.Workbook()
    data = io.BytesIO()
    for row in (("id", "English", "Swahili"), (1, "It rained.", "Mvua ilinyesha."), (2.5, "Sun.", "Jua.")):
        book.active.append(row)
    book.save(data)
    return data.getvalue()


def build_seed_files() -> list[tuple[str, str | bytes, str]]:
    """Return the name, content and target language of each seed file."""
    swahili: list[tuple[str, str | bytes]] = [
        ("a.usfm", test_bibles.ENGLISH),
        ("a.usx", USX),
        ("verses.txt", test_bibles.SWAHILI),
        ("references.txt", "Ruth 1:1 Mvua ilinyesha.\nRuth 1:2-3 Mto ulijaa.\n1 John 2:1 Jua.\n"),
        ("verses.csv", "Book,Chapter,Verse,English,Swahili\nRuth,1,1,Rain.,Mvua.\n,,2,Sun.,Jua.\n,2,1,Sky.,Anga.\n"),
        ("a.flextext", test_flextext.FLEX),
        ("examples.csv", CLDF),
        ("a.tmx", test_tables.TMX.format("utf-8")),
        ("a.xlsx", build_workbook()),
        *(("a.conllup", text) for text in test_conllu.CONLLU_PLUS.values()),
    ]
    turkish = [
        *test_bitext.CONTENT_BY_FILE_NAME.items(),
        *(("a.conllu", text) for text in test_conllu.LINE_LAYOUTS.values()),
        ("links", "0-0 1-1\n0-0\n"),
    ]
    return [(name, content, "sw") for name, content in swahili] * 4 + [(name, text, "tr") for name, text in turkish]


def mutate_bytes(data: bytes, rng: random.Random) -> bytes:
    """Apply random edits to `data`. A zip archive's members are usually edited, to get past its checksums."""
    if zipfile.is_zipfile(io.BytesIO(data)) and rng.random() < 0.8:
        buffer = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(data)) as original, zipfile.ZipFile(buffer, "w") as mutated:
            for name in original.namelist():
                member = original.read(name)
                mutated.writestr(name, mutate_bytes(member, rng) if "sheet" in name else member)
        return buffer.getvalue()
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(data) + 1)
        inserted = rng.choice(
            [rng.choice(INSERTED_STRINGS).encode()] * 6 + [b"", rng.randbytes(1), data[start : start + 20] * 2]
        )
        data = data[:start] + inserted + data[start + rng.choice([0, 0, 1, 2, 9]) :]
    return data


def check_round_trip(path: Path, lang: str) -> None:
    """Read `path` as `parse` does, write it with dummy trees, and check that the output reads back."""
    file = TextFile(path)
    sentences = list(read_sentences(file, lang, lambda lines: split_lines(lines, LearnedSegmenter(lang), lang, "a")))
    if sentences and is_treebank(file) and not sentences[0].layout:  # CoNLL-U Plus may gain columns for the tree.
        assert "".join(map(str, sentences)) == "".join(file.iter_raw_lines())
    assert all(isinstance(sentence.text, str) for sentence in sentences)
    expected, blocks = [], []
    for sentence in sentences:
        labels = ("X",) * len(sentence.words)
        tree = sentence.restrict_to_layout(Tree(sentence.words, tuple(range(len(labels))), labels, labels))
        expected.append((tree.words, tree.heads))
        blocks.append(str(sentence.with_tree(tree).with_comments(status="guess")))
    output_path = path.with_name("output.conllu")
    output_path.write_bytes("".join(blocks).encode())
    try:
        assert [(sentence.words, sentence.tree.heads) for sentence in read_treebank(TextFile(output_path))] == expected
    except SoftTreesError as error:
        raise AssertionError(f"{output_path.name} cannot be read back") from error


READERS: list[Callable[[Path, str], object]] = [
    check_round_trip,
    lambda path, lang: repr(list(Bitext([TextFile(path)], "en", lang))).encode(),
    lambda path, lang: repr(list(Bitext([TextFile(path)] * 2, "en", lang))).encode(),
    lambda path, lang: list(Bitext([TextFile(path)] * 2, "en", lang, alignments=TextFile(path))),
    lambda path, _: read_multiwords(TextFile(path)),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    deadline = time.monotonic() + options.seconds
    rng = random.Random(options.seed)
    files = build_seed_files()
    outcomes = Counter[str]()
    failure_sites = set()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as directory:
        while time.monotonic() < deadline:
            name, content, lang = rng.choice(files)
            path = Path(directory, name)
            path.write_bytes(mutate_bytes(content if isinstance(content, bytes) else content.encode(), rng))
            for reader in READERS:
                start = time.process_time()
                try:
                    reader(path, lang)
                    assert time.process_time() - start < MAX_READ_SECONDS, "too slow"
                    outcomes["read"] += 1
                except SoftTreesError:
                    outcomes["rejected"] += 1
                except Exception as error:
                    outcomes["failed"] += 1
                    frame = traceback.extract_tb(error.__traceback__)[-1]
                    site = (name, frame.filename, frame.lineno)
                    if site not in failure_sites:
                        failure_sites.add(site)
                        print(name, path.read_bytes()[:1500], traceback.format_exc(-3), sep="\n")
    print(dict(outcomes))
    sys.exit(bool(failure_sites))


if __name__ == "__main__":
    main()
