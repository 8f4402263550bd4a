import csv
import gzip
import io
import json
import unicodedata

import pytest

from softtrees import SoftTreesError
from softtrees.io.bitext import Bitext
from softtrees.io.columns import PairColumnSelector
from softtrees.io.text import TextFile
from softtrees.projection.pairs import PairSegmenter
from softtrees.segmentation.loading import resolve_segmenter
from tests.support import tiny

PAIRS = [('"Well, yes; go', "Evet, git"), ("He said no", "Hayır dedi"), ("Good", "İyi")]
EXPECTED = [
    (1, ('"', "Well", ",", "yes", ";", "go"), ("Evet", ",", "git")),
    (2, ("He", "said", "no"), ("Hayır", "dedi")),
    (3, ("Good",), ("İyi",)),
]
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)


def read_tokenized_pairs(*paths, src="en", tgt="tr", **options):
    pairs = Bitext([TextFile(path) for path in paths], src, tgt, **options)
    segmenter = PairSegmenter(PairColumnSelector(src, tgt), resolve_segmenter(src), resolve_segmenter(tgt))
    split = ((pair.line, *segmenter.split_into_words(pair.source, pair.target)) for pair in pairs)
    return [(line, source, target) for line, source, target in split if source and target]


def format_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


CONTENT_BY_FILE_NAME = {
    "plain.tsv": TSV,
    "crlf.tsv": TSV.replace("\n", "\r\n"),
    "bom.tsv": "\ufeff" + TSV,
    "unended.txt": TSV.rstrip(),
    "blank-tail.tsv": TSV + "\n\t\n  \n",
    "packed.tsv.gz": gzip.compress(TSV.encode(), mtime=0),
    "header.tsv": "EN\tTR\n" + TSV,
    "names.tsv": "English\tTürkçe\n" + TSV,
    "titled.tsv": "My sentences\t\n\t\nen\ttr\n" + TSV,
    "empty-column.tsv": TSV.replace("\n", "\t\n"),
    "quoted.tsv": format_csv([("en", "tr"), *PAIRS], delimiter="\t", quoting=csv.QUOTE_ALL),
    "excel.txt": format_csv(PAIRS, delimiter="\t"),
    "bars.txt": TSV.replace("\t", " ||| "),
    "codes.csv": format_csv([("en", "tr"), *PAIRS]),
    "bare.csv": format_csv(PAIRS),
    "roles.csv": format_csv([("Source", "Target"), *PAIRS]),
    "long-codes.csv": format_csv([("eng_Latn", "tr-TR"), *PAIRS]),
    "excel.csv": "\ufeffsep=;\r\n" + format_csv([("English", "Turkish"), *PAIRS], delimiter=";"),
    "reordered.csv": format_csv([("id", "turkish", "english"), *((7, target, source) for source, target in PAIRS)]),
    "flat.jsonl": "".join(json.dumps({"tr": target, "en": source}) + "\n" for source, target in PAIRS),
    "nested.jsonl": "".join(
        json.dumps({"translation": {"en": source, "tr": target}}) + "\n" for source, target in PAIRS
    ),
}


@pytest.mark.parametrize("name", CONTENT_BY_FILE_NAME)
def test_bitext_in_any_format_gives_same_pairs(write_file, name):
    assert read_tokenized_pairs(write_file(name, CONTENT_BY_FILE_NAME[name])) == EXPECTED


def test_bitext_with_unequal_trailing_blank_lines_gives_same_pairs(write_file):
    sources, targets = zip(*PAIRS, strict=True)
    assert (
        read_tokenized_pairs(write_file("a", "\r\n".join(sources)), write_file("b", "\n".join(targets) + "\n\n\n"))
        == EXPECTED
    )


def test_bitext_with_unlisted_language_name_in_header_finds_columns(write_file):
    assert read_tokenized_pairs(write_file("a.csv", "Mbyá,English\nava,man\n"), tgt="gun") == [(1, ("man",), ("ava",))]


def test_bitext_with_language_name_in_data_row_keeps_row(write_file):
    assert len(read_tokenized_pairs(write_file("a.tsv", "Hello\tMerhaba\nEnglish\tDil\n"))) == 2
    assert read_tokenized_pairs(write_file("a.tsv", "Hi\tनमस्ते\n"), tgt="hi") == [(1, ("Hi",), ("नमस्ते",))]
    assert read_tokenized_pairs(write_file("a.tsv", "Turkish\tTürk\n")) == [(1, ("Turkish",), ("Türk",))]


def test_bitext_with_source_and_translation_table_reads_source_once(write_file):
    assert read_tokenized_pairs(write_file("a.txt", "a\nb\n"), write_file("b.tsv", "b\ty\n")) == [(2, ("b",), ("y",))]


def test_bitext_with_quoted_speech_in_tsv_keeps_quotation_marks(write_file):
    assert read_tokenized_pairs(write_file("a.tsv", '"Go"\t"Git"\nNo\tHayır\n'))[0][1:] == (
        ('"', "Go", '"'),
        ('"', "Git", '"'),
    )


def test_bitext_with_blank_side_keeps_later_pairs_and_line_numbers(write_file):
    assert read_tokenized_pairs(write_file("a", "a\n\nc\nd\n"), write_file("b", "x\ny\nz\n\n")) == [
        (1, ("a",), ("x",)),
        (3, ("c",), ("z",)),
    ]


@pytest.mark.parametrize("separator", ["\u2028", "\x0c", "\r", "\x85"])
def test_bitext_with_unicode_line_separator_does_not_split_line(write_file, separator):
    assert read_tokenized_pairs(write_file("a", f"a{separator}b\nc\n"), write_file("b", "x\ny\n"))[1] == (
        2,
        ("c",),
        ("y",),
    )


def test_bitext_with_decomposed_characters_preserves_spelling(write_file):
    word = unicodedata.normalize("NFD", "Yorùbá")
    assert read_tokenized_pairs(write_file("a.tsv", f"a\t{word} ʻokina\n"))[0][2] == (word, "ʻokina")


def test_bitext_with_treebank_on_either_side_keeps_tokenization(write_file):
    trees = tiny.generate_trees(2)
    treebank, text = write_file("a.conllu", tiny.format_conllu(trees)), write_file("b.txt", "x y\nz\n")
    assert [source for _, source, _ in read_tokenized_pairs(treebank, text)] == [tree.words for tree in trees]
    assert [target for *_, target in read_tokenized_pairs(text, treebank)] == [tree.words for tree in trees]


def test_bitext_with_partly_translated_treebank_skips_missing_sentences(write_file):
    trees = tiny.generate_trees(3)
    table = write_file("b.tsv", f"{' '.join(trees[0].words)}\tx\n{' '.join(trees[2].words)}\tz\n")
    assert read_tokenized_pairs(write_file("a.conllu", tiny.format_conllu(trees)), table) == [
        (1, trees[0].words, ("x",)),
        (3, trees[2].words, ("z",)),
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", b"a\tb\nc\t\xfd\n", r"a\.tsv, line 2: not UTF-8"),
        ("a.tsv", "a\tb\n".encode("utf-16-le"), "line 1: not UTF-8"),
        ("a.tsv", "a\tb\rc\td\re\tf\r", "carriage return"),
        ("a.tsv", "a\tb\nc\td\te\n", "line 2: 3 columns"),
        ("a.tsv", "My title\na\tb\nc\td\n", "line 1: one column"),
        ("a.tsv", "a\tb\nen\ttr\nc\td\n", "line 2: a header below line 1"),
        ("a.tsv", "fr\tde\na\tb\n", "the header names fr, de"),
        ("a.csv", 'en,tr\n"a,b\nc,d\n', "line 2: a stray quotation mark"),
        ("a.csv", "en,tr\na, b,c\n", "line 2: 3 columns"),
        ("a.txt", "one, two\nthree, four\n", "cannot tell the two sides apart"),
        ("a.jsonl", '{"en": "a", "tr": "b"}\n{"en": "a"\n', "line 2: not valid JSON"),
        ("a.jsonl", '{"en": "a", "tr": 3}\n', "line 1: expected text"),
        ("a.tsv.gz", gzip.compress(TSV.encode(), mtime=0)[:-9], "incomplete gzip file"),
    ],
)
def test_bitext_with_invalid_file_raises_with_cause(write_file, name, content, message):
    with pytest.raises(SoftTreesError, match=message):
        read_tokenized_pairs(write_file(name, content))


def test_bitext_with_line_above_size_limit_raises(write_file):
    with pytest.raises(SoftTreesError, match="line 1: longer than the limit"):
        read_tokenized_pairs(write_file("a.tsv.gz", gzip.compress(b"a" * 20_000_000, 1)))


def test_bitext_with_unequal_line_counts_raises_with_both_counts(write_file):
    with pytest.raises(SoftTreesError, match=r"has 3 but .* has 2"):
        read_tokenized_pairs(write_file("a", "a\nb\nc\n"), write_file("b", "x\ny\n"))


@pytest.mark.parametrize(
    ("links", "message"),
    [("0-0\n0-1\n", "line 2: the link 0-1 is out of range"), ("0-0\n", "line 2 has no partner"), ("0:0\n\n", "line 1")],
)
def test_bitext_with_invalid_alignments_raises(write_file, links, message):
    with pytest.raises(SoftTreesError, match=message):
        read_tokenized_pairs(write_file("a.tsv", "a, b\tx\nc\ty\n"), alignments=TextFile(write_file("links", links)))


@pytest.mark.parametrize(("row_id", "expected"), [("MRK 1:1", True), ("story1.7", False), ("", False)])
def test_is_bible_with_verse_references_as_ids_is_true(write_file, row_id, expected):
    table = write_file("a.tsv", f"id\ten\ttr\n{row_id}\tGood\tİyi\n")
    assert Bitext([TextFile(table)], "en", "tr").is_bible is expected
