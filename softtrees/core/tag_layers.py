"""Word-level annotation as label sets: UPOS, features, lemma edit rules and relation subtypes."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from softtrees.core.labels import LabelSet
from softtrees.core.tree import NO_FEATURES, Column, Tree

_CASE_FUNCTIONS: dict[str, Callable[[str], str]] = {"lower": str.lower, "title": str.capitalize, "same": str}
_WHOLE_WORD = "word"  # The `case` of a rule whose lemma has no character in common with its word.
_MAX_COMPARED_LENGTH = 100


class _LemmaRule(NamedTuple):
    """An edit from a word to its lemma. Its label is its fields joined by tabs, which no CoNLL-U word contains."""

    case: str
    old_prefix: str = ""
    new_prefix: str = ""
    old_suffix: str = ""
    new_suffix: str = ""

    @classmethod
    def from_label(cls, label: str) -> _LemmaRule:
        return cls(*label.split("\t"))

    def to_label(self) -> str:
        return "\t".join(self)


IDENTITY_LEMMA_RULE = _LemmaRule("same").to_label()


@lru_cache(maxsize=100_000)
def derive_lemma_rule(word: str, lemma: str) -> str:
    """Return the label of the rule that keeps the longest common substring of `word` and `lemma`."""
    word = unicodedata.normalize("NFC", word)
    lemma = unicodedata.normalize("NFC", lemma)
    case = next(name for name, change_case in _CASE_FUNCTIONS.items() if change_case(lemma) == lemma)
    cased_word = _CASE_FUNCTIONS[case](word)
    if cased_word == lemma:
        return _LemmaRule(case).to_label()
    matcher = SequenceMatcher(None, cased_word[:_MAX_COMPARED_LENGTH], lemma[:_MAX_COMPARED_LENGTH])
    word_offset, lemma_offset, length = matcher.find_longest_match()
    if not length:
        return _LemmaRule(_WHOLE_WORD, old_suffix=word.lower(), new_suffix=lemma).to_label()
    return _LemmaRule(
        case,
        old_prefix=cased_word[:word_offset],
        new_prefix=lemma[:lemma_offset],
        old_suffix=cased_word[word_offset + length :],
        new_suffix=lemma[lemma_offset + length :],
    ).to_label()


@lru_cache(maxsize=100_000)
def apply_lemma_rule(label: str, word: str) -> str:
    """Return the lemma that the rule `label` gives for `word`."""
    rule = _LemmaRule.from_label(label)
    if rule.case == _WHOLE_WORD:
        return rule.new_suffix
    cased_word = _CASE_FUNCTIONS[rule.case](unicodedata.normalize("NFC", word))
    stem = cased_word.removeprefix(rule.old_prefix).removesuffix(rule.old_suffix)
    return rule.new_prefix + stem + rule.new_suffix


class LemmaRuleIndex:
    """Looks up the rules that apply to a word: it has their old prefix and suffix, and a stem between them."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._rules_by_suffix: defaultdict[tuple[str, str], list[tuple[str, int]]] = defaultdict(list)
        for index, label in enumerate(labels):
            rule = _LemmaRule.from_label(label)
            self._rules_by_suffix[rule.case, rule.old_suffix].append((rule.old_prefix, index))
        self._max_suffix_length = max(len(suffix) for _, suffix in self._rules_by_suffix)

    def __call__(self, word: str) -> np.ndarray:
        """Return the indices in `labels` of the rules that apply to `word`."""
        word = unicodedata.normalize("NFC", word)
        indices = [index for _, index in self._rules_by_suffix.get((_WHOLE_WORD, word.lower()), ())]
        for case, change_case in _CASE_FUNCTIONS.items():
            cased_word = change_case(word)
            for stem_end in range(max(1, len(cased_word) - self._max_suffix_length), len(cased_word) + 1):
                for prefix, index in self._rules_by_suffix.get((case, cased_word[stem_end:]), ()):
                    if len(prefix) < stem_end and cased_word.startswith(prefix):
                        indices.append(index)
        return np.array(indices, dtype=np.int64)


class TagLayer:
    """A layer whose labels are the unchanged values of the `Tree` column `column`, which is `name` by default."""

    def __init__(self, name: str, column: str | None = None) -> None:
        self.name = name
        self.column = column or name

    def get_labels(self, tree: Tree) -> Column:
        """Return each word's label."""
        return tree.get_column(self.column)

    def decode_label(self, word: str, label: str) -> str:
        """Return the column's value for a `word` that has `label`."""
        return label

    def select_labels(self, tree: Tree, scores: np.ndarray, labels: LabelSet) -> list[str]:
        """Return the column for a `tree` whose arcs are decoded, from `scores` of shape [words, labels]."""
        best_indices = scores.argmax(1).tolist()
        return [self.decode_label(word, labels[index]) for word, index in zip(tree.words, best_indices, strict=True)]

    def split_label(self, label: str) -> Sequence[str]:
        """Return the components of `label`. Labels with a common component share its weights."""
        return [label]

    def build_candidate_lookup(self, labels: LabelSet) -> Callable[[str], np.ndarray] | None:
        """Return a function from a word to the indices of its valid `labels`, or `None` if all are always valid."""
        return None

    def get_initial_labels(self) -> Sequence[str]:
        """Return the labels that every parser with this layer has."""
        return []


class FeatureLayer(TagLayer):
    """A label is a word's whole feature set, so that the parser predicts only sets that were annotated."""

    def get_labels(self, tree: Tree) -> Column:
        return tuple(feats and "|".join(sorted(feats.split("|"), key=str.lower)) for feats in tree.feats)

    def split_label(self, label: str) -> Sequence[str]:
        return label.split("|")

    def get_initial_labels(self) -> Sequence[str]:
        return [NO_FEATURES]


class LemmaLayer(TagLayer):
    """A label is an edit rule from the word to its lemma, so that it generalises to other words."""

    def get_labels(self, tree: Tree) -> Column:
        pairs = zip(tree.words, tree.lemmas, strict=True)
        return tuple(lemma and derive_lemma_rule(word, lemma) for word, lemma in pairs)

    def decode_label(self, word: str, label: str) -> str:
        return apply_lemma_rule(label, word)

    def split_label(self, label: str) -> Sequence[str]:
        rule = _LemmaRule.from_label(label)
        prefix_edit = f"^{rule.old_prefix}\t{rule.new_prefix}"
        return [rule.case, prefix_edit, f"-{rule.old_suffix}", f"+{rule.new_suffix}", label]

    def build_candidate_lookup(self, labels: LabelSet) -> Callable[[str], np.ndarray]:
        return LemmaRuleIndex(labels)

    def get_initial_labels(self) -> Sequence[str]:
        return [IDENTITY_LEMMA_RULE]


class SubtypeLayer(TagLayer):
    """A label is a full relation, such as `nmod:poss`. The arc determines `nmod`, and this layer the subtype."""

    def select_labels(self, tree: Tree, scores: np.ndarray, labels: LabelSet) -> list[str]:
        relations = []
        for relation, word_scores in zip(map(str, tree.relations), scores.tolist(), strict=True):
            candidates = labels.ids_by_universal_relation.get(relation)
            relations.append(labels[max(candidates, key=word_scores.__getitem__)] if candidates else relation)
        return relations


UPOS_LAYER = TagLayer("upos")  # The only layer that is projected: the others are language-specific.
SUBTYPE_LAYER = SubtypeLayer("subtypes", "relations")
TAG_LAYERS = {layer.name: layer for layer in (UPOS_LAYER, FeatureLayer("feats"), LemmaLayer("lemmas"), SUBTYPE_LAYER)}
