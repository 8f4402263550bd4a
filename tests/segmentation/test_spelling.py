import unicodedata

import pytest

from softtrees import SoftTreesError
from softtrees.io.text import TextFile
from softtrees.segmentation.spelling import (
    Speller,
    SpellingRules,
    count_word_types,
    learn_bitext_rules,
    learn_encoder_rules,
)

# Model-written words of no language.
BITEXT_WORDS = (
    "kalano kemisa takuri bokela nikamo rukote camelu corina pacoti lucana mecaro sicalo bitanu remalo solime narito"
).split()
CHAIN_SHIFT = str.maketrans({"k": "q", "c": "k"})
BITEXT_COUNTS = count_word_types([BITEXT_WORDS])


def add_tones(word):
    return word.replace("a", "à").replace("o", "oː")


def test_learn_bitext_rules_same_spelling_learns_none():
    assert not learn_bitext_rules(count_word_types([[*BITEXT_WORDS, "kalanu", "tomari"]]), BITEXT_COUNTS)


def test_learn_bitext_rules_chain_shift_restores_every_word():
    text = [word.translate(CHAIN_SHIFT) for word in BITEXT_WORDS]
    rules = learn_bitext_rules(count_word_types([text]), BITEXT_COUNTS)
    assert list(map(rules.rewrite_word, text)) == BITEXT_WORDS


def test_learn_bitext_rules_prefix_is_not_deleted():
    assert not learn_bitext_rules(count_word_types([[f"pa{word}" for word in BITEXT_WORDS]]), BITEXT_COUNTS)


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_learn_encoder_rules_tone_marks_are_deleted(form):
    text = [unicodedata.normalize(form, word.replace("a", "à")) for word in BITEXT_WORDS]
    assert learn_encoder_rules(count_word_types([text]), BITEXT_COUNTS).rules == (("\u0300", ""),)


def test_learn_encoder_rules_small_total_gain_gives_no_rules():
    unknown_words = [f"{word}{suffix}" for word in BITEXT_WORDS for suffix in "bdfghjlmn"]
    text_counts = count_word_types([[f"{word}ː" for word in BITEXT_WORDS], unknown_words])
    assert not learn_encoder_rules(text_counts, BITEXT_COUNTS)


def test_learn_encoder_rules_marks_in_the_vocabulary_are_kept():
    text_counts = count_word_types([list(map(add_tones, BITEXT_WORDS))])
    assert not learn_encoder_rules(text_counts, text_counts + BITEXT_COUNTS)


@pytest.mark.parametrize(("word", "expected"), [("Qàːq", "Kak"), ("ː", "ː"), (":", ":"), ("be\u0301", "be\u0301")])
def test_rewrite_word_keeps_case_punctuation_and_untouched_words(word, expected):
    rules = SpellingRules((("q", "k"), ("\u0300", ""), ("ː", ""), (":", "")))
    assert rules.rewrite_word(word) == expected


def test_speller_sentence_in_the_bitext_spelling_is_unchanged():
    speller = Speller.from_bitext(SpellingRules((("q", "k"), ("k", "c"))), BITEXT_COUNTS)
    restored = Speller.from_record(speller.to_record())
    assert restored.respell(("kalano", "takuri")) == ("kalano", "takuri")
    assert restored.respell(("qalano", "kamelu")) == ("kalano", "camelu")


def test_from_file_printed_rules_are_read_back(write_file):
    rules = SpellingRules((("q", "k"), ("\u0300", ""), ("ʼ", "'"), ("e\u0301", "ee")))
    assert SpellingRules.from_file(TextFile(write_file("rules.txt", str(rules)))) == rules


def test_from_file_typed_rules_are_read(write_file):
    file = TextFile(write_file("rules.txt", "\ufeff# Old spelling\r\nQ > k\r\n\r\nː ->\r\nki→qui,  # Before i\r\n"))
    assert SpellingRules.from_file(file).rules == (("q", "k"), ("ː", ""), ("ki", "qui"))


@pytest.mark.parametrize(("text", "message"), [("q > k\nq k", "line 2: 'q k' is not"), ("q > k, q > c", "second rule")])
def test_from_file_invalid_rule_names_the_line(write_file, text, message):
    with pytest.raises(SoftTreesError, match=message):
        SpellingRules.from_file(TextFile(write_file("rules.txt", text)))
