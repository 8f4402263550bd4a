"""One target Bible, with the text of each of its verses in several source Bibles."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from softtrees.core.sentence import Passage, TextPair, get_passage_text, normalize_sent_id
from softtrees.exceptions import SoftTreesError
from softtrees.io.bibles import is_usfm_file, is_verse_lines_file
from softtrees.io.bitext import copy_without_warnings, find_translations
from softtrees.io.columns import ColumnSelector, PairColumnSelector
from softtrees.io.formats import read_pairs, read_passages
from softtrees.io.text import TextFile
from softtrees.io.verses import is_ebible_file, parse_reference

_SAMPLE_SIZE = 20  # The number of initial rows from which a table is recognised as a Bible.
_CROSS_REFERENCE = re.compile(r"\s*\([^()]*\d:\d[^()]*\)")  # Some editions print them in the verse, as in (Isa. 40:3).


def is_single_bible(file: TextFile, src: str | None, tgt: str) -> bool:
    """Return whether `file` has verses in `tgt` and, if `src` is given, no column of their translations in `src`."""
    file = copy_without_warnings(file)
    if src:
        with suppress(SoftTreesError):
            pairs = islice(read_pairs(file, PairColumnSelector(src, tgt)), 1, _SAMPLE_SIZE)
            # In a table of references and verses, the references are taken for the source side, after any header.
            if not _are_references([get_passage_text(pair.source) for pair in pairs if pair.source]):
                return False
    if is_usfm_file(file) or is_verse_lines_file(file) or is_ebible_file(file):
        return True
    with suppress(SoftTreesError):
        passages = list(islice(read_passages(file, ColumnSelector(tgt)), _SAMPLE_SIZE))
        is_plain_text = all(isinstance(passage.content, str) for passage in passages)
        return is_plain_text and _are_references([passage.id for passage in passages if passage.content])
    return False


def _are_references(values: Sequence[str | None]) -> bool:
    return bool(values) and all(map(parse_reference, values))


class ParallelBible:
    """The verses of a target Bible that at least one source has, as rows for `PooledStages`.

    The constructor reads every file, and keeps only the source verses that the target has.

    Args:
        target: The Bible in the language `tgt`.
        tgt: The target language code.
        sources: The source Bibles, by language code.
        limit: The maximum number of verses.
    """

    is_bible = True
    alignments = None

    def __init__(self, target: TextFile, tgt: str, sources: Mapping[str, TextFile], limit: int | None = None) -> None:
        self.files = [target]
        self.name = target.name
        passages = list(read_passages(target, ColumnSelector(tgt)))
        self._translations: dict[str, dict[Passage, str]] = {}
        for lang, file in sources.items():
            source_passages = list(read_passages(file, ColumnSelector(lang)))
            if not any(parse_reference(passage.id) for passage in source_passages):
                raise SoftTreesError(f"{file.name} has no verse references; remove it from --source-bibles")
            if translations := find_translations([file, target], [source_passages, passages]):
                self._translations[lang] = {
                    passage: _CROSS_REFERENCE.sub("", text) for passage, text in translations.items()
                }
        matched = {passage for translations in self._translations.values() for passage in translations}
        verses = [passage for passage in passages if passage in matched]
        if not verses:
            example = next((passage.id for passage in passages if passage.id), "")
            raise SoftTreesError(
                f"{target.name} has no verse in common with the source Bibles (it starts with {example!r}); name its "
                "books by their codes, such as MRK, and declare any unusual versification in custom.vrs"
            )
        if unmatched := [passage for passage in passages if passage.content and passage not in matched]:
            target.warn(
                f"left out {len(unmatched):,} of {len(passages):,} verses that no source Bible has or numbers alike, "
                f"such as {unmatched[0].id or f'line {unmatched[0].line}'}"
            )
        self._verses = verses[:limit]

    @property
    def source_languages(self) -> list[str]:
        return list(self._translations)

    def iter_pairs(self) -> Iterator[TextPair]:
        """Yield each verse with its first translation."""
        for row in self:
            yield TextPair(row["line"], next(filter(None, row["sources"].values()), ""), row["text"], id=row["sent_id"])

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for line, passage in enumerate(self._verses, 1):
            yield {
                "line": line,
                "sent_id": normalize_sent_id(passage.id),
                "text": get_passage_text(passage.content),
                "sources": {lang: translations.get(passage) for lang, translations in self._translations.items()},
            }
