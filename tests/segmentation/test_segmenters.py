"""Rule-based, bundled and trained segmenters."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from softtrees.core.sentence import Token
from softtrees.io.text import TextFile, split_at_spaces
from softtrees.segmentation.letters import Letters
from softtrees.segmentation.loading import read_multiwords, resolve_segmenter, split_lines
from softtrees.segmentation.segmenters import LearnedSegmenter, MultiwordSegmenter, get_words
from softtrees.segmentation.training import train_segmenter


def segment_text(text, lang, **options):
    """Return the sentences joined by ` | `, with their words joined by spaces."""
    segmenter = resolve_segmenter(lang, [text], **options)
    return " | ".join(" ".join(sentence.words) for sentence in split_lines([text], segmenter, lang, "a.txt"))


def parse_tokens(spaced):
    """Parse a notation in which `+` is between two tokens with no space, and `du=de,le` is a multiword token."""
    parts = [(part, chunk.endswith(part)) for chunk in spaced.split() for part in chunk.split("+")]
    return [Token(part.split("=")[0], tuple(part.split("=")[-1].split(",")), space) for part, space in parts]


@pytest.mark.parametrize(
    ("lang", "text", "words"),
    [
        ("en", "I can't, and she’s Ann's.", "I ca n't , and she ’s Ann 's ."),
        ("en-GB", "We cannot; they've left", "We can not ; they 've left"),
        ("en", "Mr. Li left the U.S. at 10:30...", "Mr. Li left the U.S. at 10:30 ..."),
        ("en", "(see https://example.org/a?b=1), a@example.org", "( see https://example.org/a?b=1 ) , a@example.org"),
        ("en", "a well-known $3.50", "a well - known $ 3.50"),
        ("en", "Dr. J. Smith came. So did I. Why?", "Dr. J. Smith came . | So did I . | Why ?"),
        ("fr", "L'homme du pont qu'il voit aujourd'hui", "L' homme de le pont qu' il voit aujourd'hui"),
        ("it", "dell'anno", "di l' anno"),
        ("de", "Am 5. Juni fuhr sie z. B. zum See.", "An dem 5. Juni fuhr sie z . B . zu dem See ."),
        ("hi", "मैं किताब पढ़ता हूँ।", "मैं किताब पढ़ता हूँ ।"),
        ("ko", "BBC는 3일에", "BBC는 3일에"),
        ("zh", "我們是學生。", "我們 是 學生 。"),
        ("th", "ฉันกินข้าว", "ฉัน กิน ข้าว"),
    ],
)
def test_segmenter_bundled_language_matches_treebank_conventions(lang, text, words):
    assert segment_text(text, lang) == words


@pytest.mark.parametrize(
    ("lang", "text", "words"),
    [
        ("quc", "Xul ri tz'i' pa ri ja'.", "Xul ri tz'i' pa ri ja' ."),
        ("ha", "'Ya'yan sun tafi.", "'Ya'yan sun tafi ."),
        ("moh", "Ó:nen ki: wà:ke ní:.", "Ó:nen ki: wà:ke ní: ."),
        ("ktz", "Mi n!aan ko !ore. Ha g!a!", "Mi n!aan ko !ore . | Ha g!a !"),
        ("krl", "Häi sanoi: ota 30:llä.", "Häi sanoi : ota 30:llä ."),
        ("cy", "Mae'n dweud 'nos da' eto.", "Mae'n dweud ' nos da ' eto ."),
        ("am", "ሰውየው መጣ፡፡ ሴቷ ሄደች፡፡", "ሰውየው መጣ ፡፡ | ሴቷ ሄደች ፡፡"),
        ("hy", "Նա գնաց: Ես եկա:", "Նա գնաց : | Ես եկա :"),
        ("bo", "ང་འགྲོ། ཁོ་ཡོང་།", "ང་ འགྲོ ། | ཁོ་ ཡོང་ །"),
        ("km", "ខ្ញុំ\u200bទៅ\u200bផ្ទះ។", "ខ្ញុំ\u200b ទៅ\u200b ផ្ទះ ។"),
        ("ckb", "\u200fمن هاتم.\u200f", "\u200fمن هاتم .\u200f"),
    ],
)
def test_segmenter_unknown_orthography_detects_letters_and_terminators(lang, text, words):
    assert segment_text(text, lang) == words


def test_letters_unpaired_apostrophe_is_letter():
    lines = ["Xub'ij: ‘Chatzu ri ja’.’", "K'o ri ja’ chila’.", "‘Jo chi ri ja’’, kacha."] * 20
    words = get_words(resolve_segmenter("quc", lines).tokenize("‘Ri ja’ chila’.’"))
    assert words == ("‘", "Ri", "ja’", "chila’", ".", "’")


def test_letters_paired_apostrophes_are_quotation_marks():
    quoted = [f"He wrote 'the {word}' and said: the {word} one, {word}." for word in ("red", "blue", "green", "old")]
    assert Letters.from_text(quoted * 20) == Letters()


def test_segmenter_explicit_letters_stay_in_words():
    assert segment_text("Ha ka? ko.", "xx", letters="?") == "Ha ka? ko ."
    assert segment_text("I can't.", "en", letters="'") == "I can't ."


def test_train_segmenter_gold_tokens_learns_clitics_multiwords_and_abbreviations():
    gold = ["Mae+'r ci yma+.", "Roedd=yr,oedd y ci yno+.", "Gweler tud. Un yma+."]
    segmenter = train_segmenter(LearnedSegmenter("cy"), list(map(parse_tokens, gold)))
    assert segmenter.tokenize("Aeth o'r cwch.") == parse_tokens("Aeth o+'r cwch+.")
    assert segmenter.tokenize("roedd hi") == parse_tokens("roedd=yr,oedd hi")
    assert list(segmenter.split_sentences("Darllen tud. Dau. Aeth hi.")) == ["Darllen tud. Dau. ", "Aeth hi."]
    assert pickle.loads(pickle.dumps(segmenter)) == segmenter


def test_train_segmenter_small_sample_preserves_initial_behavior():
    segmenter = train_segmenter(resolve_segmenter("en"), [parse_tokens("A well-known dog+.")])
    assert get_words(segmenter.tokenize("He isn't well-known.")) == ("He", "is", "n't", "well-known", ".")


@given(
    st.text(st.sampled_from("ab'’-.:!@1 nt我\u200b\u0301") | st.characters(codec="utf-8")),
    st.sampled_from(["en", "vi", "zh", "<b>"]),
)
def test_segmenter_arbitrary_text_preserves_characters(text, lang):
    text += " a"
    segmenter = resolve_segmenter(lang, [text])
    predicted_tokens = segmenter.tokenize(text)
    assert all(all(token.words) for token in predicted_tokens)
    assert "".join(form + " " * space for form, _, space in predicted_tokens).split() == text.split()
    assert "".join(segmenter.split_sentences(text)).split() == text.split()


def test_split_at_spaces_pretokenized_text_splits_only_at_ascii_spaces():
    assert split_at_spaces("a,  10\u00a0000 \u3000 b") == ("a,", "10\u00a0000", "\u3000", "b")


def test_read_multiwords_table_round_trips_through_treebank(write_file):
    table = read_multiwords(TextFile(write_file("table.tsv", "du\tde le\r\n\n")))
    [sentence] = split_lines(["Du pain."], MultiwordSegmenter(LearnedSegmenter(), table), "oc", "a.txt")
    assert list(sentence.iter_tokens()) == [("Du", ("De", "le"), True), ("pain", ("pain",), False), (".", (".",), True)]
    assert read_multiwords(TextFile(write_file("a.conllu", "".join(sentence.lines)))) == table
