"""Sentence pairs from one or two files, with their alignments if a file provides them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import islice, takewhile, zip_longest
from typing import NamedTuple

from softtrees.core.sentence import Passage, PassageContent, Sentence, TextPair, get_passage_text, normalize_sent_id
from softtrees.core.tree import Alignment
from softtrees.exceptions import SoftTreesError
from softtrees.io.columns import PairColumnSelector
from softtrees.io.conllu import is_treebank
from softtrees.io.delimited import RecordPairs
from softtrees.io.formats import read_pairs, read_passages
from softtrees.io.text import TextFile, split_at_spaces
from softtrees.io.verses import RANGE_MARKER, merge_references, parse_reference
from softtrees.io.versification import JoinKey, KeyedPassage, assign_join_keys

PassageIndex = dict[JoinKey, list[KeyedPassage]]  # The passages that cover each verse, or that have each id.
_SAMPLE_SIZE = 20  # The number of initial rows from which the way of joining is detected.


class _LineCount(NamedTuple):
    """The line count of the input `name`, without and with its trailing blank lines."""

    name: str
    trimmed: int
    total: int


class Bitext:
    """The sentence pairs of a parallel corpus, which can be iterated repeatedly.

    The constructor reads every file to its end, so that invalid input raises before any model is loaded.

    Args:
        files: A file with both languages, or a source file and a target file.
        src: The source language code.
        tgt: The target language code.
        columns: The names or 1-based numbers of the source and target columns; detected if empty.
        alignments: A file with a line of 0-based `i-j` alignment links for each pair.
        limit: The maximum number of pairs.
    """

    def __init__(
        self,
        files: Sequence[TextFile],
        src: str,
        tgt: str,
        *,
        columns: Sequence[str | int] = (),
        alignments: TextFile | None = None,
        limit: int | None = None,
    ) -> None:
        self.files = files
        self.alignments = alignments
        self.columns = PairColumnSelector(src, tgt, () if isinstance(files[0], RecordPairs) else columns)
        self.name = " and ".join(file.name for file in files)
        self.size = self._count_pairs()
        if alignments:
            alignment_count = _count_lines(alignments.name, alignments.iter_lines())
            _check_same_length([_LineCount(self.name, self.size, self.size), alignment_count])
        self.size = min(self.size, limit or self.size)
        if alignments:
            for _ in self:  # Validates each alignment link.
                pass

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[TextPair]:
        merged_pairs = merge_range_pairs(self._read_pairs())
        pairs = _assign_unique_ids(takewhile(lambda pair: pair.line <= self.size, merged_pairs))
        return _attach_alignments(pairs, self.alignments) if self.alignments else pairs

    @property
    def has_source_trees(self) -> bool:
        return len(self.files) == 2 and is_treebank(self.files[0])

    @cached_property
    def is_bible(self) -> bool:
        """Whether the rows are verses: the first pairs all have verse references as their ids."""
        pair_ids = [pair.id for pair in islice(self._read_pairs(), _SAMPLE_SIZE) if pair.source or pair.target]
        return bool(pair_ids) and all(map(parse_reference, pair_ids))

    def _read_pairs(self) -> Iterator[TextPair]:
        if len(self.files) == 1:
            return read_pairs(self.files[0], self.columns)
        if self._has_translations:
            return join_with_translations(self._read_passages(0), read_pairs(self.files[1], self.columns), self.files)
        if self._has_ids:
            return join_by_id(self.files, [map(_fill_passage_id, self._read_passages(side)) for side in (0, 1)])
        return join_by_order(self._read_passages(0), self._read_passages(1))

    def _read_passages(self, side: int) -> Iterator[Passage]:
        return read_passages(self.files[side], self.columns.sides[side])

    def _count_pairs(self) -> int:
        """Return the number of pairs up to the last non-blank pair."""
        if len(self.files) == 1 or self._has_translations or self._has_ids:
            texts = (get_passage_text(pair.source) + get_passage_text(pair.target) for pair in self._read_pairs())
            return _count_lines(self.name, texts).trimmed
        sides = ((passage.content for passage in self._read_passages(side)) for side in (0, 1))
        line_counts = [_count_lines(file.name, contents) for file, contents in zip(self.files, sides, strict=True)]
        return _check_same_length(line_counts)

    @cached_property
    def _has_ids(self) -> bool:
        """Whether to join by id. A treebank's ids are used only if the second file has them too."""
        source_ids, target_ids = self._sample_ids(0), self._sample_ids(1)
        if bool(source_ids) == bool(target_ids):
            return bool(source_ids)
        side_with_ids = 0 if source_ids else 1
        counterpart_ids = (_fill_passage_id(passage).id for passage in self._read_passages(1 - side_with_ids))
        if (source_ids or target_ids).isdisjoint(counterpart_ids):
            self.files[side_with_ids].warn("the other file does not have its ids, so the two are paired in order")
            return False
        return True

    def _sample_ids(self, side: int) -> set[str | None]:
        return {passage.id for passage in islice(self._read_passages(side), _SAMPLE_SIZE)} - {None}

    @cached_property
    def _has_translations(self) -> bool:
        """Whether the second file is a table that repeats the first file's sentences, as `translate` writes it."""
        file = self.files[1]
        is_table = file.suffix in (".tsv", ".csv", ".jsonl", ".xlsx") or is_treebank(self.files[0])
        with suppress(SoftTreesError):  # Not such a table: the file is read as target text.
            rows = read_pairs(file, self.columns) if is_table else ()
            if first_row := next((row for row in rows if row.source), None):
                first_words = get_passage_text(first_row.source).split()
                if any(get_passage_text(source.content).split() == first_words for source in self._read_passages(0)):
                    return True
        if file.suffix not in (".tsv", ".txt", "") or not is_table:
            return False
        lines = list(islice(filter(str.strip, file.iter_lines()), _SAMPLE_SIZE))
        has_ids = any(passage.id for passage in islice(self._read_passages(1), _SAMPLE_SIZE))
        return bool(lines) and all(line.count("\t") == 1 for line in lines) and not has_ids


def join_by_order(sources: Iterable[Passage], targets: Iterable[Passage]) -> Iterator[TextPair]:
    """Pair passages by position, padding the shorter side with blank passages."""
    for position, (source, target) in enumerate(zip_longest(sources, targets, fillvalue=Passage(0, "")), 1):
        yield TextPair(position, source.content, target.content, id=target.id or source.id)


def join_by_id(files: Sequence[TextFile], sides: Sequence[Iterable[Passage]]) -> Iterator[TextPair]:
    """Pair passages by id, in source order and under the target's ids.

    Verses that either side combines into a range are merged on both sides.
    """
    passage_lists = [list(side) for side in sides]
    keyed_sides = assign_join_keys(files, passage_lists)
    indexes = list(map(_build_index, files, keyed_sides, strict=True))
    source_index, target_index = indexes
    if not source_index.keys() & target_index.keys():
        examples = " and ".join(repr(next((row.id for row in side if row.id), "")) for side in passage_lists)
        is_complete = list(map(len, keyed_sides)) == list(map(len, passage_lists))
        remedy = "give the same books, named in the same way" if is_complete else "declare their versification"
        problem = f"have no verse or id in common (they start with {examples})"
        raise SoftTreesError(f"{files[0].name} and {files[1].name} {problem}; {remedy}")
    visited: set[JoinKey] = set()
    paired: set[JoinKey] = set()
    pair_count = 0
    for key in source_index:
        if key not in visited:
            keys = _find_connected_keys(key, indexes)
            visited.update(keys)
            if all(connected_key in index for connected_key in keys for index in indexes):
                paired.update(keys)
                pair_count += 1
                sources, targets = (_find_passages(keys, index) for index in indexes)
                pair_id = merge_references(target.id for target in targets) if len(targets) > 1 else targets[0].id
                yield TextPair(pair_count, _merge_contents(sources), _merge_contents(targets), id=pair_id)
    for file, index in zip(files, indexes, strict=True):
        if unpaired := [key for key in index if key not in paired]:
            example = _find_passages(unpaired[:1], index)[0].id
            file.warn(f"left out {len(unpaired):,} of {len(index):,} verses or rows with no partner, such as {example}")


def find_translations(files: Sequence[TextFile], sides: Sequence[Sequence[Passage]]) -> dict[Passage, str]:
    """Return the non-blank source text that contains the translation of each target passage.

    Unlike `join_by_id`, this never merges target passages, and does not warn of those that the source lacks.
    """
    keyed_sides = assign_join_keys([files[0], copy_without_warnings(files[1])], sides)
    source_index, _ = map(_build_index, files, keyed_sides, strict=True)  # Indexing rejects a repeated verse.
    return {
        passage: text
        for passage, keys in keyed_sides[1]
        if keys
        and all(key in source_index for key in keys)
        and (text := get_passage_text(_merge_contents(_find_passages(keys, source_index))))
    }


def copy_without_warnings(file: TextFile) -> TextFile:
    """Return a copy of `file` that logs nothing, for a reading whose problems may not apply to the run."""
    silent_file = copy(file)
    silent_file.warn = lambda problem: None  # type: ignore[method-assign]
    return silent_file


def join_with_translations(
    sources: Iterable[Passage], rows: Iterable[TextPair], files: Sequence[TextFile]
) -> Iterator[TextPair]:
    """Pair `sources` with the `rows` that `translate` wrote, which lack the sentences that its filters dropped."""
    rows = (row for row in rows if row.source or row.target)
    pending_row = next(rows, None)
    for position, source in enumerate(sources, 1):
        if pending_row and get_passage_text(pending_row.source).split() == get_passage_text(source.content).split():
            yield TextPair(position, source.content, pending_row.target, id=source.id)
            pending_row = next(rows, None)
        else:
            yield TextPair(position, source.content, "")
    if pending_row:
        problem = f"its first column is not a later sentence of {files[0].name}"
        raise files[1].make_error(
            pending_row.line, f"{problem}; translate that file again, or head a column of ids with id"
        )


def merge_range_pairs(pairs: Iterable[TextPair]) -> Iterator[TextPair]:
    """Merge each pair that has `<range>` on either side into the previous pair."""
    previous_pair: TextPair | None = None
    for pair in pairs:
        if RANGE_MARKER not in (get_passage_text(pair.source).strip(), get_passage_text(pair.target).strip()):
            if previous_pair:
                yield previous_pair
            previous_pair = pair
        elif previous_pair:
            previous_pair = replace(
                previous_pair,
                source=_append_content(previous_pair.source, pair.source),
                target=_append_content(previous_pair.target, pair.target),
            )
    if previous_pair:
        yield previous_pair


def _append_content(content: PassageContent, continuation: PassageContent) -> PassageContent:
    continuation_text = get_passage_text(continuation)
    if continuation_text.strip() in (RANGE_MARKER, ""):
        return content
    return f"{get_passage_text(content)} {continuation_text}".strip()


def _build_index(file: TextFile, keyed_passages: Iterable[KeyedPassage]) -> PassageIndex:
    index: PassageIndex = defaultdict(list)
    for passage, keys in keyed_passages:
        for key in keys:
            if any(indexed.id == passage.id for indexed, _ in index[key]):
                raise file.make_error(passage.line, f"{passage.id} comes twice; renumber or remove one")
            index[key].append((passage, keys))
    return dict(index)


def _find_connected_keys(start: JoinKey, indexes: Sequence[PassageIndex]) -> list[JoinKey]:
    """Return the keys that verse ranges on either side connect to `start`."""
    keys = [start]
    for key in keys:  # The list grows as it is read.
        for index in indexes:
            for _, passage_keys in index.get(key, ()):
                keys += [passage_key for passage_key in passage_keys if passage_key not in keys]
    return keys


def _find_passages(keys: Sequence[JoinKey], index: PassageIndex) -> list[Passage]:
    passages = {passage.id: passage for key in keys for passage, _ in index[key]}
    return sorted(passages.values(), key=lambda passage: passage.line)


def _merge_contents(passages: Sequence[Passage]) -> PassageContent:
    """Concatenate a verse range. A blank verse makes the result blank, since its translation would be missing."""
    if len(passages) == 1:
        return passages[0].content
    texts = [get_passage_text(passage.content).strip() for passage in passages]
    return " ".join(texts) if all(texts) else ""


def _fill_passage_id(passage: Passage) -> Passage:
    """Use the `sent_id` of a treebank sentence as the id of a `passage` that has none."""
    if passage.id or not isinstance(passage.content, Sentence):
        return passage
    return replace(passage, id=passage.content.base_id)


def _assign_unique_ids(pairs: Iterable[TextPair]) -> Iterator[TextPair]:
    """Normalise each id to a valid `sent_id`, and append the occurrence number to a repeated id."""
    id_counts = Counter[str]()
    for pair in pairs:
        pair_id = normalize_sent_id(pair.id)
        if pair_id:
            id_counts[pair_id] += 1
            if id_counts[pair_id] > 1:
                unique_id = f"{pair_id}.{id_counts[pair_id]}"
                if isinstance(pair.target, Sentence) and pair.target.comments.get("sent_id") == pair_id:
                    pair = replace(pair, target=pair.target.with_comments(sent_id=unique_id))
                pair_id = unique_id
        yield replace(pair, id=pair_id)


def _attach_alignments(pairs: Iterable[TextPair], file: TextFile) -> Iterator[TextPair]:
    lines = enumerate(file.iter_lines(), 1)
    for pair in pairs:
        text = next(line for line_number, line in lines if line_number == pair.line)
        alignment = _parse_alignment(file, pair.line, text, _count_words(pair.source), _count_words(pair.target))
        yield replace(pair, links=alignment)


def _count_words(content: PassageContent) -> int:
    return len(content.words if isinstance(content, Sentence) else split_at_spaces(content))


def _count_lines(name: str, contents: Iterable[PassageContent]) -> _LineCount:
    trimmed = total = 0
    for total, content in enumerate(contents, 1):
        if isinstance(content, Sentence) or content.strip():
            trimmed = total
    return _LineCount(name, trimmed, total)


def _check_same_length(line_counts: Sequence[_LineCount]) -> int:
    """Return the pair count. Raise if an input has fewer lines, counting its trailing blank lines."""
    pair_count = max(count.trimmed for count in line_counts)
    min_total = min(count.total for count in line_counts)
    if min_total < pair_count:
        listing = " but ".join(f"{count.name} has {count.trimmed}" for count in line_counts)
        problem = f"line {min_total + 1} has no partner: {listing} lines or sentences"
        raise SoftTreesError(f"{problem}; give one for each pair, in the same order")
    return pair_count


def _parse_alignment(file: TextFile, line_number: int, text: str, source_length: int, target_length: int) -> Alignment:
    """Parse the 0-based `i-j` links in `text` into 1-based word indices."""
    links = set()
    for item in text.split():
        if not (link := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", item)):
            raise file.make_error(
                line_number, f"{item[:20]!r} is not a link; write i-j, source first and counted from 0"
            )
        if int(link[1]) >= source_length or int(link[2]) >= target_length:
            sizes = f"{source_length} source and {target_length} target words"
            raise file.make_error(
                line_number, f"the link {item} is out of range for {sizes}; count from 0, source first"
            )
        links.add((int(link[1]) + 1, int(link[2]) + 1))
    return tuple(sorted(links))
