"""Fitting a parser's spelling rules to a user's text, and detecting text that needs them."""

import logging
from collections.abc import Iterable
from itertools import islice

from softtrees.core.tree import Words
from softtrees.models.modeling import SoftTreeParser
from softtrees.segmentation.spelling import (
    Speller,
    SpellingRules,
    count_word_types,
    format_letters,
    learn_bitext_rules,
    learn_encoder_rules,
)

logger = logging.getLogger(__name__)
_CHECKED_SENTENCE_COUNT = 500
_MIN_UNSEEN_LETTER_FRACTION = 0.03  # Of the words. Foreign names stay below it.


def fit_speller(
    parser: SoftTreeParser, text: Iterable[Words], bitext: Iterable[Words], rules: SpellingRules | None = None
) -> Speller:
    """Return the speller for `parser`. A parser without an encoder learns no rules.

    Args:
        text: Sentences in the user's spelling. If there are none, the parser's rules are kept.
        bitext: The target sentences of the projected trees. Without them, rules lead to the encoder's vocabulary.
        rules: The user's rules, which replace learning.
    """
    text_counts = count_word_types(text)
    bitext_counts = count_word_types(bitext)
    current = parser.get_speller()
    if rules is None:
        if not (text_counts and parser.encoder):
            rules = current.rules
        elif bitext_counts:
            rules = learn_bitext_rules(text_counts, bitext_counts)
        elif current.word_hashes:  # They lead to the bitext of an earlier run, which the encoder cannot replace.
            rules = current.rules
        else:
            rules = learn_encoder_rules(text_counts, parser.encoder.tokenizer)
    if bitext_counts:
        return Speller.from_bitext(rules, bitext_counts)
    return Speller(rules, current.word_hashes, current.alphabet)


def warn_about_spelling(parser: SoftTreeParser, sentences: Iterable[Words], name: str) -> None:
    """Log a warning if the first `sentences` of the input `name` look differently spelled from what `parser` knows."""
    if not parser.encoder:
        return
    speller = parser.get_speller()
    word_counts = count_word_types(islice(sentences, _CHECKED_SENTENCE_COUNT))
    if speller.alphabet:
        letters = speller.find_unseen_letters(word_counts, _MIN_UNSEEN_LETTER_FRACTION)
        reason = "which the parser's bitext lacks"
    else:
        rules = learn_encoder_rules(word_counts, parser.encoder.tokenizer).rules
        letters = [source for source, _ in rules if speller.rules.rewrite_normalized(source) == source]
        reason = "and the encoder knows more of its words without them"
    if letters:
        logger.warning(
            f"Warning: {name} looks differently spelled: it has {format_letters(letters)}, {reason}. "
            "Give it to train or transfer as --text, to learn spelling rules."
        )
