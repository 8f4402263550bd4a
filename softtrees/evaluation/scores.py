"""The metrics of UD's official scorer. Each is an F1 score, which equals accuracy if the words are identical.

This file needs only the standard library, so that it can be published beside the metric.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, NotRequired, TypedDict

IGNORED_TAGS = {"none": (), "punct": ("PUNCT",), "punct+sym": ("PUNCT", "SYM")}
METRIC_NAMES = ("uas", "las", "upos", "feats", "lemmas", "words_f1")
_RELATION_PREFIX = "las "  # Distinguishes the counts of one relation from those of a metric.
_SCORED_FEATURES = frozenset(
    "Abbr Animacy Aspect Case Definite Degree Evident Foreign Gender Mood NumType Number Person Polarity Polite Poss "
    "PronType Reflex Tense VerbForm Voice".split()
)


class ScoredWord(NamedTuple):
    """A word's annotation. `head` counts from 1 within its `AlignedSpan`. `None` marks a value as not annotated."""

    head: int | None
    relation: str | None
    upos: str | None
    feats: str | None = None
    lemma: str | None = None


class AlignedSpan(NamedTuple):
    """The gold and predicted words of one span of text. `matches` holds pairs of their indices, from 0."""

    gold: Sequence[ScoredWord]
    predicted: Sequence[ScoredWord]
    matches: Sequence[tuple[int, int]]


class RelationScores(TypedDict):
    words: int
    precision: float | None
    recall: float | None
    f1: float | None


class AttachmentResult(TypedDict):
    uas: float | None
    las: float | None
    upos: float | None
    feats: float | None
    lemmas: float | None
    words_f1: float | None
    words: int
    unannotated: list[str]
    relations: NotRequired[dict[str, RelationScores]]


def align_identical_words(gold: Sequence[ScoredWord], predicted: Sequence[ScoredWord]) -> AlignedSpan:
    return AlignedSpan(gold, predicted, list(zip(range(len(gold)), range(len(predicted)), strict=True)))


def compute_attachment_scores(
    spans: Iterable[AlignedSpan], ignore: str = "none", relations: bool = False
) -> AttachmentResult:
    """Compute each metric from 0 to 100, ignoring relation subtypes.

    UPOS, UAS and LAS count the words that have the gold annotation they need, and are `None` if there are none.
    Features and lemmas count every word, as the official scorer does, and are listed in `unannotated` if the gold has
    none.

    Args:
        ignore: A key of `IGNORED_TAGS`. Words with those gold UPOS tags are not scored.
        relations: Whether to add precision, recall and F1 for each relation.
    """
    counts = _MatchCounts(IGNORED_TAGS[ignore])
    for span in spans:
        counts.add_span(span)

    def compute_metric(name: str) -> float | None:
        return counts.compute_f1(name) if counts.gold[name] else None

    scores = AttachmentResult(
        uas=compute_metric("uas"),
        las=compute_metric("las"),
        upos=compute_metric("upos"),
        feats=compute_metric("feats"),
        lemmas=compute_metric("lemmas"),
        words_f1=compute_metric("words_f1"),
        words=counts.gold["uas"],
        unannotated=sorted(counts.unannotated),
    )
    if relations:
        scores["relations"] = {
            key.removeprefix(_RELATION_PREFIX): RelationScores(
                words=counts.gold[key],
                precision=_compute_percentage(counts.correct[key], counts.predicted[key]),
                recall=_compute_percentage(counts.correct[key], counts.gold[key]),
                f1=counts.compute_f1(key),
            )
            for key in sorted(counts.gold | counts.predicted)
            if key.startswith(_RELATION_PREFIX)
        }
    return scores


class _MatchCounts:
    """The number of gold, predicted and correct words for each metric and each relation."""

    def __init__(self, ignored_tags: Sequence[str]) -> None:
        self.ignored_tags = ignored_tags
        self.gold = Counter[str]()
        self.predicted = Counter[str]()
        self.correct = Counter[str]()
        self.unannotated = {"feats", "lemmas"}

    def add_span(self, span: AlignedSpan) -> None:
        matched_words = {gold_index: span.predicted[predicted_index] for gold_index, predicted_index in span.matches}
        predicted_to_gold_id: dict[int | None, int] = {0: 0}
        for gold_index, predicted_index in span.matches:
            predicted_to_gold_id[predicted_index + 1] = gold_index + 1

        for index, gold_word in enumerate(span.gold):
            if gold_word.upos in self.ignored_tags:
                continue
            if gold_word.feats:
                self.unannotated.discard("feats")
            if gold_word.lemma:
                self.unannotated.discard("lemmas")
            self.gold.update(_list_counted_keys(gold_word, gold_word))
            if predicted_word := matched_words.get(index):
                self.predicted.update(_list_counted_keys(gold_word, predicted_word))
                mapped_word = predicted_word._replace(head=predicted_to_gold_id.get(predicted_word.head))
                self.correct.update(_list_correct_keys(gold_word, mapped_word))

        for word_id, word in enumerate(span.predicted, 1):
            if word_id not in predicted_to_gold_id and word.upos not in self.ignored_tags:
                self.predicted.update((*METRIC_NAMES, _get_relation_key(word)))

    def compute_f1(self, key: str) -> float | None:
        return _compute_percentage(2 * self.correct[key], self.gold[key] + self.predicted[key])


def _list_counted_keys(gold: ScoredWord, word: ScoredWord) -> list[str]:
    """Return the metrics and the relation that `word` counts towards, which depends on what `gold` annotates."""
    keys = ["words_f1", "feats", "lemmas"]
    if gold.upos is not None:
        keys.append("upos")
    if gold.head is not None:
        keys += ["uas", "las", _get_relation_key(word)] if gold.relation else ["uas"]
    return keys


def _list_correct_keys(gold: ScoredWord, predicted: ScoredWord) -> list[str]:
    has_correct_head = gold.head == predicted.head
    has_correct_arc = has_correct_head and _get_relation_key(gold) == _get_relation_key(predicted)
    is_correct = {
        "words_f1": True,
        "upos": gold.upos == predicted.upos,
        "feats": _get_scored_features(gold) == _get_scored_features(predicted),
        "lemmas": not gold.lemma or _normalize_lemma(gold) == _normalize_lemma(predicted),
        "uas": has_correct_head,
        "las": has_correct_arc,
        _get_relation_key(gold): has_correct_arc,
    }
    return [key for key in _list_counted_keys(gold, gold) if is_correct[key]]


def _get_relation_key(word: ScoredWord) -> str:
    return _RELATION_PREFIX + (word.relation or "_").partition(":")[0]


def _get_scored_features(word: ScoredWord) -> list[str]:
    features = (word.feats or "").split("|")
    return sorted(feature for feature in features if feature.partition("=")[0] in _SCORED_FEATURES)


def _normalize_lemma(word: ScoredWord) -> str:
    return unicodedata.normalize("NFC", word.lemma or "")


def _compute_percentage(count: int, total: int) -> float | None:
    return 100 * count / total if total else None
