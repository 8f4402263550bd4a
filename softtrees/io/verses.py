"""Verse references, book codes, and the conventions of the eBible corpus."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache, partial
from itertools import islice
from typing import NamedTuple

import regex

from softtrees.core.sentence import PassageContent
from softtrees.io.text import MAX_LINE_BYTES, TextFile

_ENGLISH_NAMES = """
    GEN:Genesis EXO:Exodus LEV:Leviticus NUM:Numbers DEU:Deuteronomy JOS:Joshua JDG:Judges RUT:Ruth 1SA:1Samuel
    2SA:2Samuel 1KI:1Kings 2KI:2Kings 1CH:1Chronicles 2CH:2Chronicles EZR:Ezra NEH:Nehemiah EST:Esther JOB:Job
    PSA:Psalms PRO:Proverbs ECC:Ecclesiastes SNG:SongOfSongs ISA:Isaiah JER:Jeremiah LAM:Lamentations EZK:Ezekiel
    DAN:Daniel HOS:Hosea JOL:Joel AMO:Amos OBA:Obadiah JON:Jonah MIC:Micah NAM:Nahum HAB:Habakkuk ZEP:Zephaniah
    HAG:Haggai ZEC:Zechariah MAL:Malachi MAT:Matthew MRK:Mark LUK:Luke JHN:John ACT:Acts ROM:Romans 1CO:1Corinthians
    2CO:2Corinthians GAL:Galatians EPH:Ephesians PHP:Philippians COL:Colossians 1TH:1Thessalonians 2TH:2Thessalonians
    1TI:1Timothy 2TI:2Timothy TIT:Titus PHM:Philemon HEB:Hebrews JAS:James 1PE:1Peter 2PE:2Peter 1JN:1John 2JN:2John
    3JN:3John JUD:Jude REV:Revelation
"""
_NAME_BY_CODE = dict(entry.split(":") for entry in _ENGLISH_NAMES.upper().split())
# Names that are not a unique prefix of an English name, from eBible.org and OSIS.
_ALIASES = {
    "SOL": "SNG", "SONGOFSOLOMON": "SNG", "PHI": "PHP", "PHIL": "PHP", "PHLM": "PHM", "PS": "PSA", "1KGS": "1KI",
    "2KGS": "2KI", "REVELATIONOFJOHN": "REV",
}  # fmt: skip
BOOK_CODES = tuple(_NAME_BY_CODE)
NEW_TESTAMENT_CODES = BOOK_CODES[BOOK_CODES.index("MAT") :]
_BOOK_WORD = r"\p{L}[\p{L}\p{M}\p{Cf}'’-]*+"
VERSE_NUMBER_PATTERN = r"\d{1,3}[a-z]?(?:[-–,]\d{1,3}[a-z]?)*"
REFERENCE_PATTERN = (
    rf"(?P<book>(?:\d\.?[\s_]?)?{_BOOK_WORD}(?:\.?[\s_](?:\d\s)?{_BOOK_WORD}){{0,5}}(?:\s?\d(?=\s\d+:))?|[A-Z]\d[A-Z])"
    r"[\s\p{Cf}._|:,;/-]*(?P<chapter>\d{1,3})\p{Cf}*(?P<separator>\s?[:：|]\s?|[.,;_/\s-])\p{Cf}*"
    rf"(?P<verses>{VERSE_NUMBER_PATTERN})"
)
_STANDARD_REFERENCE = regex.compile(rf"(?P<book>.*\p{{L}}.*) (?P<chapter>\d{{1,3}}):(?P<verses>{VERSE_NUMBER_PATTERN})")
_ANY_REFERENCE = regex.compile(REFERENCE_PATTERN)
_PLACEHOLDER = regex.compile(
    r"\P{L}*+(TODO|TO DO|(?i:tb[ad]|x{3,}|n/a|untranslated|not (yet )?translated|omitted|missing))?\P{L}*+"
)
EBIBLE_LINE_COUNT = 41_899
RANGE_MARKER = "<range>"  # The line's verse is included in the previous verse.


class Reference(NamedTuple):
    """`book_name` is spelled as in the input; `verses` holds every verse number that the reference covers."""

    book_name: str
    chapter: int
    verses: range

    @property
    def book(self) -> str:
        return normalize_book_name(self.book_name)


@cache
def normalize_book_name(name: str) -> str:
    """Return the USFM code for `name`; for an unknown name, return it in upper case without spaces and periods."""
    name = re.sub(r"^\s*(I{1,3})\s", lambda match: str(len(match[1])), name)  # As in "II Kings".
    name = re.sub(r"[\s._]", "", unicodedata.normalize("NFC", name)).upper()
    if name in _NAME_BY_CODE:
        return name
    codes = [code for code, english_name in _NAME_BY_CODE.items() if english_name.startswith(name)]
    return codes[0] if len(codes) == 1 and len(name) >= 3 else _ALIASES.get(name, name)


def is_known_book(name: str) -> bool:
    return normalize_book_name(name) in _NAME_BY_CODE


@lru_cache(maxsize=1024)
def parse_reference(passage_id: str | None) -> Reference | None:
    """Parse `Book 1:2`. Other spellings, such as `Gen.1.2`, require a known book, which excludes `story1.2`."""
    match = _STANDARD_REFERENCE.fullmatch(passage_id or "")
    if not match:
        match = _ANY_REFERENCE.fullmatch(passage_id or "")
        if not match or not is_known_book(match["book"]):
            return None
    numbers = [int(number) for number in regex.findall(r"\d+", match["verses"])]
    return Reference(match["book"], int(match["chapter"]), range(numbers[0], max(numbers) + 1))


def merge_references(passage_ids: Iterable[str | None]) -> str:
    """Return one reference that spans all of `passage_ids`, with the book name of the first."""
    references = list(filter(None, map(parse_reference, passage_ids)))
    positions = sorted({(reference.chapter, verse) for reference in references for verse in reference.verses})
    (first_chapter, first_verse), (last_chapter, last_verse) = positions[0], positions[-1]
    start = f"{references[0].book_name} {first_chapter}:{first_verse}"
    if last_chapter != first_chapter:
        return f"{start}-{last_chapter}:{last_verse}"
    return start if last_verse == first_verse else f"{start}-{last_verse}"


def clear_placeholder(content: PassageContent, passage_id: str | None) -> PassageContent:
    """Return an empty string if the passage is a verse whose text is a placeholder, such as `...` or `TODO`."""
    is_placeholder = isinstance(content, str) and _PLACEHOLDER.fullmatch(content) and parse_reference(passage_id)
    return "" if is_placeholder else content


def is_ebible_file(file: TextFile) -> bool:
    """Return whether `file` has the eBible line count and many blank lines; no translation has every verse."""
    with file.open() as stream:
        lines = iter(partial(stream.readline, MAX_LINE_BYTES), b"")
        is_blank = [not line.strip() for line in islice(lines, EBIBLE_LINE_COUNT + 1)]
    return len(is_blank) == EBIBLE_LINE_COUNT and sum(is_blank) > 1000
