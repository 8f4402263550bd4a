"""CLDF examples. The sentences are model-written."""

import pytest

from softtrees import SoftTreesError
from softtrees.core.sentence import FORM, MISC
from softtrees.io.formats import open_input, read_text
from tests.support.reading import get_cells, read_bitext, read_text_pairs

GLOSSED_HEADER = "ID,Primary_Text,Analyzed_Word,Gloss,Translated_Text\n"
META_HEADER = "ID,Primary_Text,Translated_Text,Meta_Language_ID\n"
HEADER = "ID,Language_ID,Primary_Text,Analyzed_Word,Gloss,Translated_Text\n"


@pytest.mark.parametrize(
    ("text", "items", "glosses", "expected"),
    [
        ("Çocuğu gördüm", "çocuk -u gör -dü -m", "child -ACC see -PST -1SG", ["child-ACC", "see-PST-1SG"]),
        ("Watoto walicheza", "wa- toto wa- li- chez -a", "2- child 3PL- PST- play -FV", ["2-child", "3PL-PST-play-FV"]),
        ("Dámelo ya", "da =me =lo ya", "give =1SG =3SG now", ["give=1SG=3SG", "now"]),
        ("L'ami dort", "le= ami dor -t", "DEF= friend sleep -3SG", ["DEF=friend", "sleep-3SG"]),
        ("Çocuğu da gördüm", "çocuk -u =da gör -düm", "child -ACC =too see -PST", ["child-ACC", "too", "see-PST"]),
        ("Evde kaldı", "ev -de kal -dı", "house LOC stay PST", ["house-LOC", "stay-PST"]),
        ("Evde kaldı", "ev-de kal-dı", "house -LOC stay -PST", ["house-LOC", "stay-PST"]),
        ("Ev yandı", "ev - yan -dı", "house -NOM burn -PST", ["house-NOM", "burn-PST"]),
        ("Ev - bahçe", "ev - bahçe", "house - garden", ["house", None, "garden"]),
    ],
)
def test_cldf_morpheme_items_join_their_word(write_file, text, items, glosses, expected):
    analysis = f"{items},{glosses}".replace(" ", r"\t")
    [pair] = read_bitext(write_file("examples.csv", f"{GLOSSED_HEADER}1,{text},{analysis},Yes.\n"))
    assert pair.target.get_misc_values("Gloss") == expected


def test_cldf_morpheme_items_give_joined_segmentation(write_file):
    [pair] = read_bitext(
        write_file("examples.csv", f"{GLOSSED_HEADER}1,Evdeyim,ev -de =yim,house -LOC =1SG,I am home.\n")
    )
    assert pair.target.get_misc_values("MSeg") == ["ev-de=yim"]


@pytest.mark.parametrize(
    ("english", "french"), [("eng", "fra"), ("stan1293", "stan1290"), ("English", "French"), ("", "fr"), ("7", "8")]
)
def test_cldf_different_meta_language_is_excluded(write_file, caplog, english, french):
    write_file("languages.csv", "ID,ISO639P3code\n7,eng\n8,fra\n")
    file = write_file("examples.csv", f"{META_HEADER}a,Jua,Soleil,{french}\nb,Mvua,Rain,{english}\n")
    assert read_text_pairs(file) == [("b", "Rain", "Mvua")]
    assert f"left out 1 of 2 examples whose Meta_Language_ID is {french}" in caplog.text
    assert read_text_pairs(file, src="fr") == [("a", "Soleil", "Jua")]
    assert list(read_text(open_input(file), "sw")) == ["Jua", "Mvua"]


def test_cldf_no_translation_in_source_language_raises(write_file):
    with pytest.raises(SoftTreesError, match=r"no translations in en \(Meta_Language_ID is fra\)"):
        read_text_pairs(write_file("examples.csv", f"{META_HEADER}a,Jua,Soleil,fra\n"))


def test_cldf_single_unknown_meta_language_warns(write_file, caplog):
    assert read_text_pairs(write_file("examples.csv", f"{META_HEADER}a,Jua,Sun,meta1\n")) == [("a", "Sun", "Jua")]
    assert "meta1 is not a known language" in caplog.text


@pytest.mark.parametrize(
    "row", ["Jua,*", "Jua,??", "Jua,#", "Jua,ungrammatical", "*Jua,", "? Jua,", "?Jua,", "#Jua,", "Jua (*la),"]
)
def test_cldf_judged_example_is_excluded(write_file, caplog, row):
    file = write_file(
        "examples.csv", f"ID,Translated_Text,Primary_Text,Grammaticality_Judgement\na,Sun,{row}\nb,Rain?,Mvua?,ok\n"
    )
    assert read_text_pairs(file) == [("b", "Rain?", "Mvua?")]
    assert "left out 1 of 2 examples marked as ungrammatical or questionable, such as a" in caplog.text
    assert list(read_text(open_input(file), "sw")) == ["Mvua?"]


def test_cldf_question_mark_as_glottal_stop_is_kept(write_file):
    assert len(read_text_pairs(write_file("examples.csv", f"{META_HEADER}a,?ana,I,\nb,sa?al,He asked,\n"))) == 2


def test_cldf_repeated_header_is_skipped(write_file):
    file = write_file(
        "examples.csv", "ID,Primary_Text,Translated_Text\na,Jua,Sun\nid,translated_text,primary_text\nb,Rain,Mvua\n"
    )
    assert read_text_pairs(file) == [("a", "Sun", "Jua"), ("b", "Rain", "Mvua")]


@pytest.mark.parametrize(
    ("text", "analysed", "glosses", "expected"),
    [
        ("Cysgodd y ci.", "Cysg-odd\ty\tci", "sleep-PST\tDEF\tdog", ["Cysgodd sleep-PST", "y DEF", "ci dog", "."]),
        ("Aeth e!", r"mynd-odd\te!", r"go-PST\the", ["Aeth go-PST", "e he", "!"]),
        ("Mae'r ci", "mae\t=r\tci", "is\tDEF\tdog", ["Mae'r is=DEF", "ci dog"]),
        ("Xutij ja'.", "x-u-tij\tja'", "drank\twater", ["Xutij drank", "ja' water", "."]),
    ],
)
def test_cldf_with_different_analysis_keeps_primary_text_spelling(write_file, text, analysed, glosses, expected):
    [pair] = read_bitext(write_file("examples.csv", f"{HEADER}e1,x,{text},{analysed},{glosses},Yes.\n"))
    glossed_words = [
        " ".join([form, *(item[6:] for item in misc.split("|") if item.startswith("Gloss="))])
        for form, misc in get_cells(pair.target, FORM, MISC)
    ]
    assert pair.id == "e1"
    assert pair.source == "Yes."
    assert pair.target.text == text
    assert glossed_words == expected


def test_cldf_with_title_and_semicolons_is_read(write_file):
    [pair] = read_bitext(
        write_file("a.csv", "My examples\nid; primary text; gloss; translated text\n1; Mvua; rain; Rain\n")
    )
    assert pair.id == "1"
    assert pair.source == "Rain"
    assert get_cells(pair.target, FORM, MISC) == [("Mvua", "Gloss=rain")]


def test_cldf_with_several_languages_reads_only_target(write_file):
    examples = write_file("examples.csv", f"{HEADER}1,7,ci,,,dog\n2,8,mbwa,,,dog\n")
    with pytest.raises(SoftTreesError, match=r"which of its languages \(7, 8\) is sw"):
        read_text_pairs(examples)
    write_file("languages.csv", "ID,ISO639P3code\n7,cym\n8,swh\n")
    assert read_text_pairs(examples) == [("2", "dog", "mbwa")]
