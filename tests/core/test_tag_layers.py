import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from softtrees.core.tag_layers import IDENTITY_LEMMA_RULE, LemmaRuleIndex, apply_lemma_rule, derive_lemma_rule

words = st.text("abAßİé\u0301'", min_size=1, max_size=6)


@given(words, words)
@example("gesagt", "sagen")
@example("went", "go")
@example("PARIS", "Paris")
def test_derive_lemma_rule_any_pair_round_trips(word, lemma):
    rule = derive_lemma_rule(word, lemma)
    assert apply_lemma_rule(rule, word) == unicodedata.normalize("NFC", lemma)
    assert 1 in LemmaRuleIndex([IDENTITY_LEMMA_RULE, rule])(word)


def test_apply_lemma_rule_same_affixes_generalizes():
    assert apply_lemma_rule(derive_lemma_rule("Gesagt", "sagen"), "gefragt") == "fragen"


@pytest.mark.parametrize(
    ("word", "expected"), [("gefragt", [0, 2]), ("fragt", [2]), ("get", [2]), ("Was", [1, 2]), ("canvas", [2])]
)
def test_lemma_rule_index_word_returns_rules_with_its_affixes(word, expected):
    rules = [derive_lemma_rule("Gesagt", "sagen"), derive_lemma_rule("was", "be"), IDENTITY_LEMMA_RULE]
    assert sorted(LemmaRuleIndex(rules)(word)) == expected
