"""Training of a segmenter on gold tokens, from which it learns clitics, multiword tokens and abbreviations."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from softtrees.core.sentence import Sentence, Token
from softtrees.core.tree import Words
from softtrees.io.text import split_chunks
from softtrees.segmentation.boundaries import (
    BoundaryCandidate,
    build_multiword_candidate,
    build_space_candidate,
    iter_word_candidates,
)
from softtrees.segmentation.segmenters import CLASSIFIER_FIELDS, LearnedSegmenter, Weights, align_spacing, iter_chunks

ExampleCounts = Counter[tuple[BoundaryCandidate, bool]]  # The frequency of each (candidate, gold label).
MAX_TRAINING_SENTENCES = 1500


@dataclass(frozen=True)
class SegmenterTrainingConfig:
    """Hyperparameters of the boundary classifiers.

    Attributes:
        epochs: Passes of dual coordinate descent.
        full_pass_interval: Epochs between passes over all examples. The others visit only support vectors.
        max_dual_value: The SVM's C: how far one occurrence of an example may move its score.
        small_sample_size: The number of distinct examples below which `small_sample_margin` applies.
        small_sample_margin: The margin of examples that contradict the rules, widened so that they generalize.
        min_weight: The magnitude up to which a weight is pruned.
    """

    epochs: int = 12
    full_pass_interval: int = 3
    max_dual_value: float = 4
    small_sample_size: int = 1000
    small_sample_margin: float = 3
    min_weight: float = 0.015


TRAINING_CONFIG = SegmenterTrainingConfig()


def train_segmenter(
    initial: LearnedSegmenter, sentences: Sequence[Sequence[Token]], config: SegmenterTrainingConfig = TRAINING_CONFIG
) -> LearnedSegmenter:
    """Return `initial` with the smallest change of weights that reproduces the gold tokens of `sentences`."""
    example_counts = (
        *_count_word_examples(initial, sentences),
        _count_space_examples(sentences),
        _count_sentence_examples(initial, sentences),
    )
    weights: dict = {
        name: _fit_classifier(getattr(initial, name), counts, config)
        for name, counts in zip(CLASSIFIER_FIELDS, example_counts, strict=True)
    }
    fitted = replace(initial, **weights)
    return replace(fitted, multiwords={**initial.multiwords, **_find_multiword_exceptions(fitted, sentences)})


def get_gold_tokens(sentence: Sentence) -> list[Token]:
    """Return the tokens of `sentence` with the spacing of its `# text`, since many files omit `SpaceAfter`."""
    tokens = list(sentence.iter_tokens())
    matches_text = "".join(sentence.text.split()) == "".join(sentence.surface_text.split())
    return align_spacing(sentence.text, tokens) if matches_text else tokens


def count_majority_splits(tokens: Iterable[Token]) -> dict[str, Words]:
    """Return the most frequent split of each token form into words, all in lowercase."""
    split_counts: defaultdict[str, Counter[Words]] = defaultdict(Counter)
    for form, words, _ in tokens:
        split_counts[form.lower()][tuple(word.lower() for word in words)] += 1
    return {form: counts.most_common(1)[0][0] for form, counts in split_counts.items()}


def detokenize(tokens: Sequence[Token]) -> str:
    """Return the text that `tokens` spell, with normalized spaces."""
    return " ".join(split_chunks("".join(form + " " * space_after for form, _, space_after in tokens)))


def _count_word_examples(
    segmenter: LearnedSegmenter, sentences: Sequence[Sequence[Token]]
) -> tuple[ExampleCounts, ExampleCounts]:
    """Count the examples of the word-start classifier and of the multiword classifier."""
    chunk_counts = Counter(chunk for tokens in sentences for chunk in _iter_gold_chunks(tokens))
    word_examples, multiword_examples = ExampleCounts(), ExampleCounts()
    for (chunk, next_shape, gold_starts), count in chunk_counts.items():
        is_multiword = dict(gold_starts)
        for offset, candidate in iter_word_candidates(chunk, next_shape, segmenter.letters):
            word_examples[candidate, offset in is_multiword] += count
            if offset in is_multiword:
                multiword_examples[build_multiword_candidate(candidate), is_multiword[offset]] += count
    return word_examples, multiword_examples


def _iter_gold_chunks(tokens: Sequence[Token]) -> Iterator[tuple[str, str, tuple[tuple[int, bool], ...]]]:
    """Yield each chunk, the shape of the next, and (offset, is inside a multiword token) for its word starts."""
    is_multiword = {}  # By word start, in offsets that exclude spaces.
    token_start = 0
    for form, words, _ in tokens:
        is_multiword[token_start] = False
        if len(words) > 1 and "".join(words).lower() == form.lower():
            is_multiword |= {token_start + offset: True for offset in accumulate(map(len, words[:-1]))}
        token_start += len("".join(split_chunks(form)))
    chunk_start = 0
    for chunk, next_shape in iter_chunks(detokenize(tokens)):
        offsets = (offset for offset in range(1, len(chunk)) if chunk_start + offset in is_multiword)
        yield chunk, next_shape, tuple((offset, is_multiword[chunk_start + offset]) for offset in offsets)
        chunk_start += len(chunk)


def _count_space_examples(sentences: Sequence[Sequence[Token]]) -> ExampleCounts:
    """Count the examples of the inner-space classifier, which has none unless a token contains a space."""
    tokens = [token for sentence in sentences for token in sentence]
    examples = Counter(
        (build_space_candidate(*pair), True) for token in tokens for pair in pairwise(split_chunks(token.form))
    )
    if examples:
        examples.update(
            (build_space_candidate(split_chunks(before.form)[-1], split_chunks(after.form)[0]), False)
            for before, after in pairwise(tokens)
            if before.space_after and before.form.strip() and after.form.strip()
        )
    return examples


def _count_sentence_examples(segmenter: LearnedSegmenter, sentences: Sequence[Sequence[Token]]) -> ExampleCounts:
    """Count the examples of the sentence-end classifier, with each sentence followed by a copy of its start."""
    return Counter(
        (candidate, end > len(text))
        for text in map(detokenize, sentences)
        for end, candidate in segmenter.iter_sentence_candidates(f"{text} {text[:20]}")
        if end <= len(text) + 1
    )


def _find_multiword_exceptions(
    segmenter: LearnedSegmenter, sentences: Sequence[Sequence[Token]]
) -> Mapping[str, Words]:
    """Return the majority gold split of each token that `segmenter` delimits correctly but splits differently."""
    gold = count_majority_splits(token for tokens in sentences for token in tokens)
    predicted = count_majority_splits(token for tokens in sentences for token in segmenter.tokenize(detokenize(tokens)))
    return {form: gold[form] for form, words in predicted.items() if gold.get(form, words) != words}


def _fit_classifier(initial_weights: Weights, counts: ExampleCounts, config: SegmenterTrainingConfig) -> Weights:
    """Fit a linear SVM by dual coordinate descent (Hsieh et al., 2008).

    It is regularized toward `initial_weights`, whereas library implementations regularize toward zero.
    """
    weights = dict(initial_weights)
    examples = list(counts.items())
    rng = random.Random(0)
    dual_values = [0.0] * len(examples)
    override_margin = config.small_sample_margin if len(examples) < config.small_sample_size else 1
    for epoch in range(config.epochs):
        is_full_pass = epoch % config.full_pass_interval == 0
        active_indices = [index for index, dual_value in enumerate(dual_values) if dual_value or is_full_pass]
        for index in rng.sample(active_indices, len(active_indices)):
            (candidate, label), count = examples[index]
            sign = 1 if label else -1
            margin = 1 if label == candidate.rule_label else override_margin
            violation = margin - sign * candidate.compute_score(weights)
            step = min(max(dual_values[index] + violation, 0), config.max_dual_value * count) - dual_values[index]
            if step:
                dual_values[index] += step
                for feature in candidate.features:
                    weights[feature] = weights.get(feature, 0) + sign * step / len(candidate.features)
    return {feature: round(weight, 2) for feature, weight in sorted(weights.items()) if abs(weight) > config.min_weight}
