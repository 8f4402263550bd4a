"""The dependency tree: one sentence's words and their annotation."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

MAX_WORDS = 1000
ARC_COLUMNS = ("heads", "relations")
WORD_COLUMNS = ("upos", "feats", "lemmas")
COLUMNS = ARC_COLUMNS + WORD_COLUMNS
NO_FEATURES = "_"
Words = tuple[str, ...]
Column = tuple[str | None, ...]
Alignment = tuple[tuple[int, int], ...]  # Each link is a source word index and a target word index.


@dataclass(frozen=True)
class Tree:
    """A sentence's annotation, with one value for each word in each column.

    `None` marks a value that is not annotated, and an omitted column is filled with `None`.

    Attributes:
        heads: The id of each word's head. Words count from 1, and 0 is the root.
        relations: Dependency relations, with their subtypes.
        feats: CoNLL-U feature strings. `_` marks a word that is annotated as having no features.
        confidence: In a prediction, the probability of each word's head and relation.
    """

    words: Words
    heads: tuple[int | None, ...] = ()
    relations: Column = ()
    upos: Column = ()
    feats: Column = ()
    lemmas: Column = ()
    confidence: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        for name in COLUMNS:
            object.__setattr__(self, name, tuple(getattr(self, name) or [None] * len(self.words)))

    def get_column(self, name: str) -> tuple:
        return getattr(self, name)

    def with_columns(self, **columns: Any) -> Tree:
        return replace(self, **columns)

    def select_columns(self, names: Iterable[str]) -> Tree:
        """Return a tree of the same words that has only the columns `names`."""
        return Tree(self.words).with_columns(**{name: self.get_column(name) for name in names})

    def fill_missing(self, fallback: Tree) -> Tree:
        """Return this tree with the values of `fallback` where it has `None`, and with the confidence of `fallback`."""
        columns = {}
        for name in COLUMNS:
            pairs = zip(self.get_column(name), fallback.get_column(name), strict=True)
            columns[name] = [fallback_value if value is None else value for value, fallback_value in pairs]
        return self.with_columns(confidence=fallback.confidence, **columns)

    def has_annotation(self, *names: str) -> bool:
        """Return whether any word is annotated in any of the columns `names`."""
        return any(value is not None for name in names for value in self.get_column(name))

    @property
    def has_all_heads(self) -> bool:
        """Whether every word has a head."""
        return None not in self.heads


def strip_subtype(relation: str) -> str:
    """Return `relation` without its subtype: `nmod` for `nmod:poss`."""
    return relation.partition(":")[0]


def find_cycle(heads: Sequence[int | None]) -> list[int]:
    """Return the word ids of one cycle, or an empty list. `heads[0]` is the head of word 1."""
    reached_from = [0] * (len(heads) + 1)
    for start in range(1, len(heads) + 1):
        path: list[int] = []
        word: int | None = start
        while word and not reached_from[word]:
            reached_from[word] = start
            path.append(word)
            word = heads[word - 1]
        if word and reached_from[word] == start:
            return path[path.index(word) :]
    return []
