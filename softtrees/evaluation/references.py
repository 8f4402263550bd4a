"""The reference trees of an evaluation, and their alignment with predictions.

The alignment is that of the CoNLL 2018 shared task. Words match if they cover the same characters. Around a multiword
token, whose words have no character offsets, the longest common subsequence of lower-case forms matches.
"""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from softtrees.annotation.status import classify_annotation
from softtrees.core.sentence import Sentence, compute_text_key
from softtrees.core.tree import Tree, strip_subtype
from softtrees.evaluation.scores import AlignedSpan, ScoredWord, align_identical_words
from softtrees.exceptions import SoftTreesError
from softtrees.io.conllu import read_treebank
from softtrees.io.text import TextFile

Analysis = tuple[Sentence, Tree]  # A sentence's tokens, and the annotation to score.
logger = logging.getLogger(__name__)


class GoldFile:
    """A validated treebank, in which only trees that are approved or were never predictions are scored.

    Args:
        to_parse: Whether to reject sentences that are too long to parse.
        all_approved: Whether to treat every prediction in `file` as approved.
    """

    def __init__(self, file: TextFile, *, to_parse: bool = True, all_approved: bool = False) -> None:
        self.file = file
        self.sentence_count = 0
        self.relations = set[str]()
        self._all_approved = all_approved
        self._prediction_count = 0
        has_gold_heads = False
        for sentence in read_treebank(file):
            if to_parse:
                sentence.check_length()
            self.sentence_count += 1
            if self._is_prediction(sentence):
                self._prediction_count += 1
                continue
            self.relations.update(strip_subtype(relation) for relation in sentence.tree.relations if relation)
            has_gold_heads |= sentence.tree.has_annotation("heads")
        if not has_gold_heads and self._prediction_count:
            raise SoftTreesError(
                f"{file.name}: nothing to score, since its {self._prediction_count:,} trees are predictions that "
                "nobody has approved; approve some, or add --all-approved to evaluate if you checked them all"
            )
        if not has_gold_heads:
            raise SoftTreesError(f"{file.name}: nothing to score, since no word has a head; give an annotated treebank")
        if self._prediction_count:
            logger.warning(f"{file.name}: left out {self._prediction_count:,} predictions that nobody has approved")

    def __iter__(self) -> Iterator[Analysis]:
        for sentence in read_treebank(self.file):
            is_excluded = self._prediction_count and self._is_prediction(sentence)
            yield sentence, Tree(sentence.words) if is_excluded else sentence.tree

    def check_predictions(self, prediction_file: TextFile) -> None:
        """Reject the output of a `parse` run that copied this file's gold trees, which would all be scored correct."""
        if not self._prediction_count:
            return
        statuses = {classify_annotation(sentence).status.is_prediction for sentence in read_treebank(prediction_file)}
        if len(statuses) > 1:
            raise SoftTreesError(
                f"{prediction_file.name} holds gold trees that parse left unchanged, beside its predictions; "
                "run parse with --reparse, or give evaluate the --model"
            )

    def _is_prediction(self, sentence: Sentence) -> bool:
        return classify_annotation(sentence, approved=self._all_approved).status.is_prediction


class _WordSpan(NamedTuple):
    """A word, and the character offsets of its token."""

    word_index: int
    start: int
    end: int
    in_multiword: bool
    form: str


@dataclass
class _SentenceBuffer:
    """One input's sentences since the last sentence boundary that both inputs have."""

    text: str = ""  # Without whitespace.
    words: list[ScoredWord] = field(default_factory=list)
    spans: list[_WordSpan] = field(default_factory=list)
    locations: list[tuple[Sentence, int]] = field(default_factory=list)  # Each word's sentence, and its id there.

    def add_sentence(self, sentence: Sentence, tree: Tree) -> None:
        self.words += build_scored_words(tree, offset=len(self.words))
        self.locations += [(sentence, word_id) for word_id in range(1, len(tree.words) + 1)]
        for token in sentence.iter_tokens():
            start = len(self.text)
            self.text += compute_text_key([token.form])
            for word in token.words:
                self.spans.append(_WordSpan(len(self.spans), start, len(self.text), len(token.words) > 1, word.lower()))

    def locate_word(self, character_offset: int) -> tuple[Sentence, int]:
        return self.locations[next(span.word_index for span in self.spans if span.end > character_offset)]


def build_scored_words(tree: Tree, offset: int = 0) -> list[ScoredWord]:
    """Return the words of `tree` for scoring, with `offset` added to every head but the root."""
    heads = (head and head + offset for head in tree.heads)
    return list(map(ScoredWord, heads, tree.relations, tree.upos, tree.feats, tree.lemmas, strict=True))


def align_analyses(references: Iterable[Analysis], predictions: Iterable[Analysis]) -> Iterator[AlignedSpan]:
    """Yield the aligned words between each two sentence boundaries that both inputs have.

    Raises:
        SoftTreesError: If the two inputs do not have the same text.
    """
    references, predictions = iter(references), iter(predictions)
    for reference, prediction in zip_longest(references, predictions):
        if reference and prediction and reference[0].words == prediction[0].words:
            yield align_identical_words(build_scored_words(reference[1]), build_scored_words(prediction[1]))
            continue
        gold, predicted = _SentenceBuffer(), _SentenceBuffer()
        if reference:
            gold.add_sentence(*reference)
        if prediction:
            predicted.add_sentence(*prediction)
        while gold.text != predicted.text:
            _check_same_text(gold, predicted)
            if len(predicted.text) < len(gold.text):
                _extend_buffer(predicted, predictions, gold)
            else:
                _extend_buffer(gold, references, predicted)
        matches = list(_match_words(deque(gold.spans), deque(predicted.spans)))
        yield AlignedSpan(gold.words, predicted.words, matches)


def _check_same_text(gold: _SentenceBuffer, predicted: _SentenceBuffer) -> None:
    if gold.text.startswith(predicted.text) or predicted.text.startswith(gold.text):
        return
    offset = next(index for index, character in enumerate(gold.text) if character != predicted.text[index])
    gold_sentence, gold_word_id = gold.locate_word(offset)
    sentence, word_id = predicted.locate_word(offset)
    raise sentence.make_error(
        f"word {word_id} is {sentence.words[word_id - 1]!r} where {gold_sentence.file} has "
        f"{gold_sentence.words[gold_word_id - 1]!r}; parse the same text, in the same order",
        word_id,
    )


def _extend_buffer(shorter: _SentenceBuffer, analyses: Iterator[Analysis], longer: _SentenceBuffer) -> None:
    """Add the next of `analyses` to `shorter`. If there is none, report the first word that only `longer` has."""
    analysis = next(analyses, None)
    if analysis is None:
        sentence, word_id = longer.locate_word(len(shorter.text))
        raise sentence.make_error("the other file ends before this sentence does; give both the same text", word_id)
    shorter.add_sentence(*analysis)


def _match_words(gold: deque[_WordSpan], predicted: deque[_WordSpan]) -> Iterator[tuple[int, int]]:
    while gold and predicted:
        if gold[0].in_multiword or predicted[0].in_multiword:
            yield from _match_common_subsequence(*_pop_multiword_span(gold, predicted))
        elif (gold[0].start, gold[0].end) == (predicted[0].start, predicted[0].end):
            yield gold.popleft().word_index, predicted.popleft().word_index
        else:
            min(gold, predicted, key=lambda queue: queue[0].start).popleft()


def _pop_multiword_span(gold: deque[_WordSpan], predicted: deque[_WordSpan]) -> tuple[list[_WordSpan], list[_WordSpan]]:
    """Remove from both queues, and return, the words of the next multiword token and all words that overlap it."""
    multiword_queue, opposite_queue = (gold, predicted) if gold[0].in_multiword else (predicted, gold)
    if not opposite_queue[0].in_multiword and opposite_queue[0].start < multiword_queue[0].start:
        opposite_queue.popleft()
    end = multiword_queue[0].end
    gold_words: list[_WordSpan] = []
    predicted_words: list[_WordSpan] = []

    def is_next_word_inside(queue: deque[_WordSpan]) -> bool:
        return bool(queue) and (queue[0].start < end if queue[0].in_multiword else queue[0].end <= end)

    while is_next_word_inside(gold) or is_next_word_inside(predicted):
        is_gold_next = bool(gold) and (not predicted or gold[0].start <= predicted[0].start)
        queue, words = (gold, gold_words) if is_gold_next else (predicted, predicted_words)
        word = queue.popleft()
        words.append(word)
        if word.in_multiword:
            end = max(end, word.end)
    return gold_words, predicted_words


def _match_common_subsequence(gold: Sequence[_WordSpan], predicted: Sequence[_WordSpan]) -> Iterator[tuple[int, int]]:
    """Yield the word indices of a longest common subsequence of the forms."""
    lengths = np.zeros((len(gold) + 1, len(predicted) + 1), dtype=int)  # For `gold[i:]` and `predicted[j:]`.
    for i, j in reversed(list(np.ndindex(len(gold), len(predicted)))):
        if gold[i].form == predicted[j].form:
            lengths[i, j] = lengths[i + 1, j + 1] + 1
        else:
            lengths[i, j] = max(lengths[i + 1, j], lengths[i, j + 1])
    i = j = 0
    while lengths[i, j]:
        if gold[i].form == predicted[j].form:
            yield gold[i].word_index, predicted[j].word_index
            i += 1
            j += 1
        elif lengths[i + 1, j] == lengths[i, j]:
            i += 1
        else:
            j += 1
