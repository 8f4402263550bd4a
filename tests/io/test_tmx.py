"""Translation memories. The sentences are model-written."""

from xml.sax.saxutils import escape

import pytest

from softtrees import SoftTreesError
from tests.support.reading import read_text_pairs


@pytest.fixture
def write_tmx(write_file):
    def write_units(*units):
        variant = '<tuv xml:lang="{}"><seg>{}</seg></tuv>'
        body = "".join(f"<tu>{''.join(variant.format(*item) for item in unit.items())}</tu>" for unit in units)
        return write_file("a.tmx", f"<tmx><body>{body}</body></tmx>")

    return write_units


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        ("Rain<ph>&lt;br /&gt;</ph>fell.", "Rain fell."),
        ('Rain<ph type="lb"/>fell.', "Rain fell."),
        (r"Rain<ut>\line </ut>fell.", "Rain fell."),
        ('Rain.<ph x="1"/>Sun<ph x="2"/>.', "Rain. Sun."),
        ("Rain<ept>&lt;/li&gt;</ept><bpt>&lt;li&gt;</bpt>Sun", "Rain Sun"),
        ('Rain<it pos="end">&lt;/p&gt;</it>Sun', "Rain Sun"),
        ("Rain<br/>fell.", "Rain fell."),
        ("Rain <ph>&amp;amp;</ph> sun", "Rain & sun"),
        ("<bpt>&lt;b&gt;</bpt>R<ept>&lt;/b&gt;</ept>ain<ph>&lt;i&gt;</ph>y", "Rainy"),
        ("Rain<ph>&amp;shy;</ph>fall", "Rainfall"),
        ("下雨<ph>&lt;br/&gt;</ph>了", "下雨了"),
        ("비가<ph>&lt;br/&gt;</ph>온다", "비가 온다"),
    ],
)
def test_tmx_inline_element_keeps_word_boundaries(write_tmx, segment, expected):
    assert read_text_pairs(write_tmx({"en": segment, "sw": "Mvua"})) == [(None, expected, "Mvua")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<g id="4">Rain</g> fell.<x id="5"/>', "Rain fell."),
        ("<p>Rain<br>fell <a href='a?b=c'>here</a>.</p>", "Rain fell here."),
        ("<f0>Rain</f0> &amp; <1>sun</1>", "Rain & sun"),
        ("If a < b and c > d", "If a < b and c > d"),
        ("If a<b and c>d", "If a<b and c>d"),
        ("Press <Enter> or <B> at R&D", "Press <Enter> or <B> at R&D"),
    ],
)
def test_tmx_escaped_tags_are_removed_and_literals_kept(write_tmx, text, expected):
    assert read_text_pairs(write_tmx({"en": escape(text), "sw": "Mvua"})) == [(None, expected, "Mvua")]


@pytest.mark.parametrize("tags", [("en", "en-US", "eng"), ("en-GB", "EN_us", "en-AU")])
def test_tmx_mixed_language_tags_are_read_together(write_tmx, tags):
    file = write_tmx({tags[0]: "Rain", "sw": "Mvua"}, {tags[1]: "Sun", "sw-KE": "Jua"}, {tags[2]: "Sky", "swh": "Anga"})
    assert read_text_pairs(file) == [(None, "Rain", "Mvua"), (None, "Sun", "Jua"), (None, "Sky", "Anga")]


def test_tmx_two_regions_in_same_unit_require_full_code(write_tmx, caplog):
    file = write_tmx({"en-GB": "Colour", "en-US": "Color", "sw": "Rangi"}, {"en-US": "Sun", "sw": "Jua"})
    with pytest.raises(SoftTreesError, match=r"languages \(en-gb, en-us\) is en"):
        read_text_pairs(file)
    assert read_text_pairs(file, src="en-GB") == [(None, "Colour", "Rangi")]
    assert "left out 1 units whose language is en-us, not en-gb" in caplog.text


def test_tmx_different_script_is_excluded(write_tmx, caplog):
    file = write_tmx({"en": "Rain", "sr": "Киша"}, {"en": "Sun", "sr-Latn": "Sunce"})
    assert read_text_pairs(file, tgt="sr") == [(None, "Rain", "Киша")]
    assert "sr-latn" in caplog.text


def test_tmx_regional_variants_can_be_the_two_sides(write_tmx):
    file = write_tmx({"pt": "Comboio", "pt-BR": "Trem"}, {"pt-BR": "Sol"})
    assert read_text_pairs(file, src="pt", tgt="pt-BR") == [(None, "Comboio", "Trem")]
