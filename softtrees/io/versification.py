"""Versification schemes, their detection, and the conversion of references between them."""

import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache
from importlib.resources import files
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from softtrees.core.sentence import Passage, get_passage_text
from softtrees.io.text import TextFile, read_xml
from softtrees.io.verses import BOOK_CODES, NEW_TESTAMENT_CODES, Reference, is_ebible_file, parse_reference

ENGLISH = "English"
ORIGINAL = "Original"
GREEK = "Greek"
# Paratext's Septuagint, Vulgate and two Russian schemes all number the Psalms as the Greek text does.
_SCHEME_BY_PARATEXT_ID = {"1": ORIGINAL, "2": GREEK, "3": GREEK, "4": ENGLISH, "5": GREEK, "6": GREEK}
_VERSE_RANGE = r"(\w{3}) +(\d{1,3}):(\d{1,3})[a-z]?(?:-(\d{1,3})[a-z]?)?"
# Verses that the English scheme divides differently, which usfmtc's table omits or maps to one of their two parts.
_ENGLISH_CORRECTIONS = """
    NUM 26:1 = NUM 25:19
    NUM 26:1 = NUM 26:1
    1SA 20:42 = 1SA 20:42
    1SA 20:42 = 1SA 21:1
    1KI 22:43 = 1KI 22:43-44
    1CH 12:4 = 1CH 12:4-5
    NEH 7:68 = NEH 7:0
    ISA 64:1 = ISA 63:19
    ACT 19:40-41 = ACT 19:40
    2CO 13:12-13 = 2CO 13:12
    2CO 13:14 = 2CO 13:13
"""
# The Psalms that the Greek text joins or divides. Russian editions offset 89:1-6 by one, so those verses are merged.
_GREEK_PSALM_DIVISIONS = """
    PSA 9:39 113:26 114:9 115:10 146:11 147:9
    PSA 9:22-39 = PSA 10:1-18
    PSA 89:1-6 = PSA 90:1-6
    PSA 89:2-6 = PSA 90:1-5
    PSA 113:1-8 = PSA 114:1-8
    PSA 113:9-26 = PSA 115:1-18
    PSA 114:1-9 = PSA 116:1-9
    PSA 115:1-10 = PSA 116:10-19
    PSA 146:1-11 = PSA 147:1-11
    PSA 147:1-9 = PSA 147:12-20
"""
LogLengths = dict[int, float]  # The logarithm of the character count of each verse of a chapter.
_LOG_RATIO_DEVIATION = 0.22  # Standard deviation of the log length ratio of a verse and its translation.
_MAX_VERSE_COST = 4.0  # Limits the influence of a single freely translated verse.
_MIN_EVIDENCE = 5.0  # The log likelihood ratio at which verse lengths decide for or against an offset.
_MAX_OFFSET = 3
_MIN_EVIDENCE_IF_UNFINISHED = 15.0  # A chapter that lacks more than _MAX_OFFSET verses is probably unfinished.


class Chapter(NamedTuple):
    book: str
    number: int


class Verse(NamedTuple):
    chapter: Chapter
    number: int


VerseMapping = dict[int, list[Verse]]  # For one chapter. A verse number that is absent maps to itself.


@dataclass(frozen=True)
class Scheme:
    lengths: dict[Chapter, int] = field(default_factory=dict)
    mappings: dict[Chapter, VerseMapping] = field(default_factory=dict)

    def merge(self, overrides: Scheme) -> Scheme:
        """Return this scheme with the chapter lengths and verse mappings of `overrides` taking precedence."""
        lengths, mappings = self.lengths | overrides.lengths, dict(self.mappings)
        for chapter, mapping in overrides.mappings.items():
            mappings[chapter] = mappings.get(chapter, {}) | mapping
            lengths[chapter] = max(lengths.get(chapter, 0), *mapping)
        return Scheme(lengths, mappings)


@dataclass(frozen=True)
class Declaration:
    """What a Bible states about its versification: the name of a standard scheme, and its deviations from it."""

    scheme_name: str | None = None
    overrides: Scheme = field(default_factory=Scheme)


LastVerses = dict[Chapter, int]  # The highest verse number in each chapter of one Bible.
# The Byzantine text appends ROM 16:25-27 to ROM 14, which renumbers no other verse.
_EXTENDED_CHAPTERS = Scheme({Chapter("ROM", 14): 26})


class Certainty(Enum):
    CERTAIN = auto()
    UNCERTAIN = auto()  # The numbering must be confirmed from the text.
    NONSTANDARD = auto()  # The chapter has more verses than any scheme allows.


class Numbering(NamedTuple):
    """`mapping` is None if the chapter is compatible with several mappings."""

    mapping: VerseMapping | None
    certainty: Certainty


JoinKey = Verse | str  # A passage whose id is not a verse reference is joined by that id.
KeyedPassage = tuple[Passage, Sequence[JoinKey]]
# Editions omit, move or join the last verses of these chapters without renumbering the others.
_VARIABLE_ENDINGS = {Chapter(*chapter) for chapter in [("JHN", 7), ("ROM", 14), ("ROM", 16), ("3JN", 1), ("REV", 12)]}


class _Conversion(NamedTuple):
    """How the verses of one chapter become keys: by `mapping`, or else with unchanged numbers in `key_chapter`."""

    key_chapter: Chapter
    mapping: VerseMapping
    certainty: Certainty


class _ChapterComparison:
    """The verse lengths of one chapter on both sides, after conversion."""

    def __init__(self) -> None:
        self.name = ""
        self.certainties: set[Certainty] = set()
        self.lengths: tuple[dict[int, float], ...] = (defaultdict(float), defaultdict(float))

    def add_verse(self, side_index: int, number: int, length: float, certainty: Certainty) -> None:
        self.lengths[side_index][number] += length
        self.certainties.add(certainty)

    def is_matched(self, chapter: Chapter) -> bool:
        """A chapter that ends early is matched if it omits verses, and unmatched if it renumbers the later ones."""
        source, target = (
            {number: math.log(length) for number, length in side.items() if length} for side in self.lengths
        )
        if not source.keys() & target.keys():
            return True
        if Certainty.NONSTANDARD in self.certainties:
            return False
        if chapter in _VARIABLE_ENDINGS:
            return True
        excess = max(self.lengths[0]) - max(self.lengths[1])
        offsets = [offset if excess > 0 else -offset for offset in range(1, min(abs(excess), _MAX_OFFSET) + 1)]
        threshold = _MIN_EVIDENCE if abs(excess) <= _MAX_OFFSET else _MIN_EVIDENCE_IF_UNFINISHED
        if any(max(_score_offset(source, target, offset)) > threshold for offset in offsets):
            return False
        if Certainty.UNCERTAIN in self.certainties:
            return all(_score_offset(source, target, offset)[-1] < -_MIN_EVIDENCE for offset in (-2, -1, 1, 2))
        return True


def assign_join_keys(files: Sequence[TextFile], sides: Sequence[Sequence[Passage]]) -> list[list[KeyedPassage]]:
    """Return each side's passages with their keys. Two passages that share a key are translations of each other."""
    references = [[parse_reference(passage.id) for passage in side] for side in sides]
    if not all(map(any, references)):
        return [[(passage, [passage.id] if passage.id else []) for passage in side] for side in sides]
    book_codes = _identify_unknown_books(references)
    last_verses = [_find_last_verses(side_references, book_codes) for side_references in references]
    conversions = _choose_conversions(last_verses, _read_declarations(files))

    keyed_sides: list[list[KeyedPassage]] = [[], []]
    chapters: dict[Chapter, _ChapterComparison] = defaultdict(_ChapterComparison)
    for side_index, keyed_passages in enumerate(keyed_sides):
        for passage, reference in zip(sides[side_index], references[side_index], strict=True):
            if not reference:
                keyed_passages.append((passage, [passage.id] if passage.id else []))
                continue
            chapter = Chapter(book_codes.get(reference.book, reference.book), reference.chapter)
            key_chapter, mapping, certainty = conversions[side_index][chapter]
            verses = [
                verse for number in reference.verses for verse in mapping.get(number, [Verse(key_chapter, number)])
            ]
            keyed_passages.append((passage, list(dict.fromkeys(verses))))
            for verse in verses:
                comparison = chapters[verse.chapter]
                comparison.add_verse(
                    side_index, verse.number, len(get_passage_text(passage.content)) / len(verses), certainty
                )
                comparison.name = f"{reference.book_name} {reference.chapter}"

    unmatched = {
        chapter: comparison.name for chapter, comparison in chapters.items() if not comparison.is_matched(chapter)
    }
    if unmatched:
        files[1].warn(
            f"left out {len(unmatched):,} of {len(last_verses[1]):,} chapters, such as "
            f"{', '.join(list(unmatched.values())[:3])}, whose verse numbers cannot be matched with those of "
            f"{files[0].name}; declare the versification in Settings.xml or custom.vrs, or use another source Bible"
        )
    return [
        [
            (passage, keys)
            for passage, keys in side
            if not any(isinstance(key, Verse) and key.chapter in unmatched for key in keys)
        ]
        for side in keyed_sides
    ]


@cache
def load_standard_schemes() -> dict[str, Scheme]:
    """The Greek scheme has the Psalms only."""
    original, english = (_read_vrs(Path(str(files("usfmtc") / name))) for name in ("org.vrs", "eng.vrs"))
    greek = Scheme({chapter: length for chapter, length in original.lengths.items() if chapter.book == "PSA"})
    for number in (*range(10, 113), *range(116, 146)):
        chapter, original_chapter = Chapter("PSA", number), Chapter("PSA", number + 1)
        greek.lengths[chapter] = length = original.lengths[original_chapter]
        greek.mappings[chapter] = {verse: [Verse(original_chapter, verse)] for verse in range(length + 1)}
    return {
        ENGLISH: english.merge(_parse_vrs(_ENGLISH_CORRECTIONS)),
        ORIGINAL: original,
        GREEK: greek.merge(_parse_vrs(_GREEK_PSALM_DIVISIONS)),
    }


def find_declaration_files(directory: Path) -> list[Path]:
    """Return the versification files of the Paratext project or Digital Bible Library bundle in `directory`."""
    names = ("settings.xml", "versification.vrs", "custom.vrs")
    paths = {path.name.lower(): path for path in directory.iterdir()}
    return [paths[name] for name in names if name in paths]


def read_declaration(paths: list[Path]) -> Declaration:
    scheme_name, overrides = None, Scheme()
    for path in paths:
        if path.suffix.lower() == ".xml":
            paratext_id = read_xml(TextFile(path)).findtext("Versification", "").strip()
            scheme_name = _SCHEME_BY_PARATEXT_ID.get(paratext_id)
        else:
            overrides = overrides.merge(_read_vrs(path))
            if path.name.lower() == "versification.vrs":  # A complete scheme, stated relative to the Original.
                scheme_name = ORIGINAL
    return Declaration(scheme_name, overrides)


def detect_numberings(last_verses: LastVerses, declaration: Declaration) -> dict[Chapter, Numbering]:
    overrides = _EXTENDED_CHAPTERS.merge(declaration.overrides)
    schemes = {name: scheme.merge(overrides) for name, scheme in load_standard_schemes().items()}
    books: dict[str, LastVerses] = defaultdict(dict)
    for chapter, last_verse in last_verses.items():
        books[chapter.book][chapter] = last_verse
    numberings: dict[Chapter, Numbering] = {}
    for book, book_last_verses in books.items():
        # Editions divide the New Testament in either way, whichever scheme their project declares.
        declared_name = None if book in NEW_TESTAMENT_CODES else declaration.scheme_name
        numberings.update(_detect_in_book(book, book_last_verses, schemes, declared_name))
    return numberings


def identify_book(name: str, sides: list[LastVerses]) -> str:
    """Return the code of the book whose chapter lengths fit the book called `name`, or else `name`."""
    chapters = [(chapter.number, last) for side in sides for chapter, last in side.items() if chapter.book == name]
    match_counts = {
        code: sum(last in _list_lengths(Chapter(code, number)) for number, last in chapters) for code in BOOK_CODES
    }
    best_code, second_code = sorted(match_counts, key=match_counts.__getitem__, reverse=True)[:2]
    # A single chapter length occurs in many books by chance.
    is_clear = match_counts[best_code] > max(match_counts[second_code], len(chapters) / 2)
    return best_code if is_clear and len(set(chapters)) > 1 else name


def _read_vrs(path: Path) -> Scheme:
    file = TextFile(path)
    try:
        return _parse_vrs(file.read_bytes().decode("utf-8-sig", errors="replace"))
    except SyntaxError as error:
        remedy = "write chapter lengths as PSA 3:9 and mappings as PSA 3:1-8 = PSA 3:2-9"
        raise file.make_error(error.lineno or 1, f"invalid versification line; {remedy}") from None


def _parse_vrs(text: str) -> Scheme:
    """Parse Paratext's .vrs format. usfmtc's parser misreads the partial chapter lists of a custom.vrs."""
    scheme = Scheme()
    for line_number, raw_line in enumerate(text.split("\n"), 1):
        line = raw_line.strip().removeprefix("#!").partition("#")[0].strip().removeprefix("&")
        if match := re.fullmatch(rf"{_VERSE_RANGE}\s*=\s*{_VERSE_RANGE}", line):
            verses, original_verses = _expand_range(*match.groups()[:4]), _expand_range(*match.groups()[4:])
            for index in range(max(len(verses), len(original_verses))):  # The shorter range repeats its last verse.
                verse, original_verse = (side[min(index, len(side) - 1)] for side in (verses, original_verses))
                scheme.mappings.setdefault(verse.chapter, {}).setdefault(verse.number, []).append(original_verse)
        elif re.fullmatch(r"\w{3}(\s+\d+:\d+)+(\s+END)?", line):
            for number, length in re.findall(r"(\d+):(\d+)", line):
                scheme.lengths[Chapter(line[:3].upper(), int(number))] = int(length)
        elif line and line[0] not in "-*":  # Excluded verses and verse segments do not affect the numbering.
            raise SyntaxError(line, (None, line_number, None, None))
    return scheme


def _expand_range(book: str, chapter: str, first: str, last: str | None) -> list[Verse]:
    numbers = range(int(first), max(int(first), int(last or 0)) + 1)
    return [Verse(Chapter(book.upper(), int(chapter)), number) for number in numbers]


def _detect_in_book(
    book: str, last_verses: LastVerses, schemes: dict[str, Scheme], declared_name: str | None
) -> Iterator[tuple[Chapter, Numbering]]:
    scores = {name: _score_scheme(scheme, last_verses) for name, scheme in schemes.items()}
    greek_margin = scores[GREEK] - max(scores[ENGLISH], scores[ORIGINAL])
    is_greek = book == "PSA" and greek_margin >= (-1 if declared_name == GREEK else 2)
    names = [GREEK] if is_greek else [ENGLISH, ORIGINAL]
    best_score = max(scores[name] for name in names)
    best_names = [name for name in names if scores[name] == best_score]
    best_name = best_names[0] if len(best_names) == 1 else None
    is_tabulated = any(chapter.book == book for chapter in schemes[ORIGINAL].lengths)
    for chapter, last_verse in last_verses.items():
        if not is_tabulated:
            yield chapter, Numbering({}, Certainty.CERTAIN)
            continue
        linked = {chapter: last_verse}
        if book != "PSA":
            neighbors = _find_linked_chapters(chapter, schemes)
            linked |= {neighbor: last_verses[neighbor] for neighbor in neighbors if neighbor in last_verses}
        compatible = [
            name
            for name in names
            if all(last <= schemes[name].lengths.get(linked_chapter, 0) for linked_chapter, last in linked.items())
        ]
        exact = [
            name
            for name in compatible
            if all(last == schemes[name].lengths[linked_chapter] for linked_chapter, last in linked.items())
        ]
        if not compatible:
            yield chapter, Numbering(None, Certainty.NONSTANDARD)
            continue
        # Outside the Psalms there is no table for the Greek schemes, so a chapter of unusual length is suspect.
        is_suspect = not exact and (declared_name == GREEK) != is_greek
        # The Greek schemes differ among themselves by single verses.
        is_suspect |= is_greek and last_verse == schemes[GREEK].lengths[chapter] - 1
        if declared_name in compatible:
            candidates = [str(declared_name)]
        elif book == "PSA" and best_name in compatible:
            candidates = [str(best_name)]
            is_suspect |= bool(exact) and best_name not in exact
        else:
            candidates = exact or compatible
            candidates = [best_name] if best_name in candidates else candidates
            is_suspect |= not exact and book == "PSA" and last_verse == schemes[GREEK].lengths.get(chapter)
        mappings = [schemes[name].mappings.get(chapter, {}) for name in candidates]
        is_unique = all(mapping == mappings[0] for mapping in mappings)
        is_disputed = not is_unique and any(verse <= last_verse for mapping in mappings for verse in mapping)
        certainty = Certainty.UNCERTAIN if is_suspect or is_disputed else Certainty.CERTAIN
        yield chapter, Numbering(mappings[0] if is_unique else None, certainty)


def _list_lengths(chapter: Chapter) -> list[int | None]:
    return [scheme.lengths.get(chapter) for scheme in load_standard_schemes().values()]


def _score_scheme(scheme: Scheme, last_verses: LastVerses) -> int:
    """Count the chapters of exactly the scheme's length, minus the longer ones. A shorter one may be unfinished."""
    differences = [last_verse - scheme.lengths.get(chapter, 0) for chapter, last_verse in last_verses.items()]
    return differences.count(0) - sum(difference > 0 for difference in differences)


def _find_linked_chapters(chapter: Chapter, schemes: dict[str, Scheme]) -> Iterator[Chapter]:
    """Yield the chapters around `chapter` whose boundaries differ between the English and Original schemes."""

    def has_mapped_verse(start: Chapter, end: Chapter) -> bool:
        mapping = schemes[ENGLISH].mappings.get(start, {})
        return any(verse.chapter == end for verses in mapping.values() for verse in verses)

    for step in (-1, 1):
        current, neighbor = chapter, Chapter(chapter.book, chapter.number + step)
        while has_mapped_verse(current, neighbor) or has_mapped_verse(neighbor, current):
            yield neighbor
            current, neighbor = neighbor, Chapter(chapter.book, neighbor.number + step)


def _identify_unknown_books(references: Sequence[Sequence[Reference | None]]) -> dict[str, str]:
    """Map the book names that both sides share and that are not English, such as SALMOS, to book codes."""
    last_verses = [_find_last_verses(side_references, {}) for side_references in references]
    unknown_books = {chapter.book for chapter in last_verses[0].keys() & last_verses[1].keys()} - set(BOOK_CODES)
    book_codes = {name: identify_book(name, last_verses) for name in unknown_books}
    # A code must not be shared with another book, whose verses would then be merged with this one's.
    used_codes = [*{chapter.book for side in last_verses for chapter in side}, *book_codes.values()]
    return {name: code for name, code in book_codes.items() if used_codes.count(code) == 1}


def _find_last_verses(references: Sequence[Reference | None], book_codes: dict[str, str]) -> LastVerses:
    last_verses: LastVerses = {}
    for reference in filter(None, references):
        chapter = Chapter(book_codes.get(reference.book, reference.book), reference.chapter)
        last_verses[chapter] = max(last_verses.get(chapter, 0), reference.verses[-1])
    return last_verses


def _read_declarations(files: Sequence[TextFile]) -> list[Declaration]:
    paths = [file.sidecar_paths for file in files]
    if paths[0] == paths[1]:  # A directory with both Bibles does not show which one its settings describe.
        paths = [[], []]
    return [
        Declaration(ORIGINAL) if not file_paths and is_ebible_file(file) else read_declaration(file_paths)
        for file, file_paths in zip(files, paths, strict=True)
    ]


def _choose_conversions(
    last_verses: Sequence[LastVerses], declarations: Sequence[Declaration]
) -> list[dict[Chapter, _Conversion]]:
    numberings = list(map(detect_numberings, last_verses, declarations, strict=True))
    conversions: list[dict[Chapter, _Conversion]] = [{}, {}]
    for side_index, opposite_index in ((0, 1), (1, 0)):
        for chapter, (mapping, certainty) in numberings[side_index].items():
            key_chapter, opposite = chapter, numberings[opposite_index].get(chapter)
            if opposite and (mapping is None or opposite.mapping is None or mapping == opposite.mapping):
                # Equal numberings need no conversion. The suffix separates their keys from converted ones.
                if mapping or opposite.mapping:
                    key_chapter, mapping = Chapter(f"{chapter.book} unconverted", chapter.number), {}
                if last_verses[0][chapter] == last_verses[1][chapter]:
                    certainty = Certainty.CERTAIN
            conversions[side_index][chapter] = _Conversion(key_chapter, mapping or {}, certainty)
    return conversions


def _score_offset(source: LogLengths, target: LogLengths, offset: int) -> list[float]:
    """Return the log likelihood ratio that target verse n translates source verse n + `offset` rather than verse n.

    Element i is for the hypothesis that the offset holds for the last i verses, so the last is for the whole chapter.
    """
    mean_log_ratio = statistics.fmean(target[number] - source[number] for number in source.keys() & target.keys())

    def compute_cost(source_number: int, target_number: int) -> float:
        deviation = (target[target_number] - source[source_number] - mean_log_ratio) / _LOG_RATIO_DEVIATION
        return min(deviation**2 / 2, _MAX_VERSE_COST)

    numbers = sorted((number for number in target if number in source and number + offset in source), reverse=True)
    return list(
        accumulate(
            (compute_cost(number, number) - compute_cost(number + offset, number) for number in numbers), initial=0.0
        )
    )
