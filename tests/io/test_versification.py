import pytest

from softtrees import SoftTreesError
from softtrees.io.bibles import list_ebible_references
from softtrees.io.formats import open_input
from softtrees.io.verses import EBIBLE_LINE_COUNT
from tests.support.reading import read_text_pairs


@pytest.fixture
def write_project(tmp_path):
    """Write a Paratext project whose verse text is its own reference, and return its directory."""

    def write_files(name, book, last_verses, scheme_id=None, custom_vrs=None):
        directory = tmp_path / name
        directory.mkdir(exist_ok=True)
        lines = [f"\\id {book}"]
        for chapter, last_verse in last_verses.items():
            lines += [f"\\c {chapter}", "\\p"]
            lines += [f"\\v {verse} {name} {chapter}:{verse}" for verse in range(1, last_verse + 1)]
        (directory / f"{book}.SFM").write_text("\n".join(lines))
        if scheme_id:
            settings = f"<ScriptureText><Versification>{scheme_id}</Versification></ScriptureText>"
            (directory / "Settings.xml").write_text(settings)
        if custom_vrs:
            (directory / "custom.vrs").write_text(custom_vrs)
        return directory

    return write_files


def read_source_by_id(source, target):
    return {pair_id: source_text for pair_id, source_text, _ in read_text_pairs(source, target)}


def make_verse_lines(chapter, texts):
    return "".join(f"{chapter}:{verse} {text}\n" for verse, text in enumerate(texts, 1))


def make_varied_texts(count):
    return ["la " * (5, 20, 9, 40, 14)[index % 5] + "la" for index in range(count)]


def test_declared_schemes_with_unfinished_psalm_convert_references(write_project):
    source, target = write_project("en", "PSA", {3: 3}, 4), write_project("de", "PSA", {3: 4}, 1)
    assert read_source_by_id(source, target) == {"PSA_3:2": "en 3:1", "PSA_3:3": "en 3:2", "PSA_3:4": "en 3:3"}


def test_declared_scheme_with_single_book_file_is_read_from_its_directory(write_project):
    source, target = write_project("en", "PSA", {3: 2}, 4), write_project("de", "PSA", {3: 2}, 1)
    assert read_source_by_id(source / "PSA.SFM", target / "PSA.SFM") == {"PSA_3:2": "en 3:1"}


@pytest.mark.parametrize(
    ("book", "source_lengths", "target_lengths", "pair_id", "expected"),
    [
        ("PSA", {3: 8}, {3: 9}, "PSA_3:9", "en 3:8"),
        ("PSA", {51: 21}, {51: 19}, "PSA_51:1", "en 51:3"),
        ("MAL", {3: 18, 4: 6}, {3: 24}, "MAL_3:19", "en 4:1"),
        ("JOL", {2: 32, 3: 21}, {2: 27, 3: 5, 4: 21}, "JOL_3:1", "en 2:28"),
        ("EXO", {7: 25, 8: 32, 21: 36, 22: 31}, {7: 29, 8: 28, 21: 36, 22: 31}, "EXO_8:1", "en 8:5"),
        ("EXO", {7: 25, 8: 32, 21: 36, 22: 31}, {7: 29, 8: 28, 21: 36, 22: 31}, "EXO_22:1", "en 22:1"),
        ("1SA", {20: 42, 21: 15}, {20: 42, 21: 16}, "1SA_20:42-21:1", "en 20:42"),
        ("2CO", {13: 14}, {13: 13}, "2CO_13:13", "en 13:14"),
        ("2CO", {13: 14}, {13: 14}, "2CO_13:13", "en 13:13"),
        ("PSA", {22: 31, 23: 6, 24: 10}, {22: 6, 23: 10}, "PSA_22:1", "en 23:1"),
    ],
)
@pytest.mark.parametrize("scheme_id", [None, 4])  # English is Paratext's default, and often left unchanged.
def test_chapter_lengths_of_another_scheme_convert_references(
    write_project, book, source_lengths, target_lengths, pair_id, expected, scheme_id
):
    source, target = write_project("en", book, source_lengths), write_project("de", book, target_lengths, scheme_id)
    assert read_source_by_id(source, target)[pair_id] == expected


@pytest.mark.parametrize("scheme_id", [2, 3, 5, 6])
def test_declared_greek_psalms_convert_chapter_numbers(write_project, scheme_id):
    source, target = write_project("en", "PSA", {22: 31, 23: 6}), write_project("ru", "PSA", {22: 2}, scheme_id)
    assert read_source_by_id(source, target) == {"PSA_22:1": "en 23:1", "PSA_22:2": "en 23:2"}


def test_custom_vrs_with_mapping_converts_references(write_project):
    source = write_project("en", "MRK", {8: 38, 9: 50})
    target = write_project("de", "MRK", {8: 39, 9: 49}, 4, "# Ours\nMRK 8:39 = MRK 9:1\nMRK 9:1-49 = MRK 9:2-50\n")
    assert read_source_by_id(source, target)["MRK_9:1"] == "en 9:2"


def test_custom_vrs_with_invalid_line_names_the_line(write_project):
    with pytest.raises(SoftTreesError, match=r"custom\.vrs, line 2: invalid versification"):
        read_text_pairs(
            write_project("en", "MRK", {1: 2}), write_project("de", "MRK", {1: 2}, 4, "MRK 1:45\nMRK 1 is 2\n")
        )


def test_digest_with_changed_settings_changes(write_project):
    english_digest = open_input(write_project("de", "PSA", {3: 4}, 4)).compute_digest()
    assert open_input(write_project("de", "PSA", {3: 4}, 1)).compute_digest() != english_digest


@pytest.mark.parametrize("chapter", ["PSA 3", "Psalms 3", "Zaburi 3"])
def test_verse_lines_of_another_scheme_convert_references(write_file, chapter):
    source = write_file("en.txt", make_verse_lines(chapter, "abcdefgh"))
    target = write_file("sw.txt", make_verse_lines(chapter, "TABCDEFGH"))
    assert [source_text + target_text for _, source_text, target_text in read_text_pairs(source, target)][::7] == [
        "aA",
        "hH",
    ]


def test_table_with_reference_ids_converts_references(write_file):
    source = write_file("en.csv", "id,en\n" + "".join(f"Ps.3.{verse},en {verse}\n" for verse in range(1, 9)))
    target = write_file("sw.csv", "id,sw\n" + "".join(f"Ps.3.{verse},sw {verse}\n" for verse in range(1, 10)))
    assert read_text_pairs(source, target)[0] == ("Ps.3.2", "en 1", "sw 2")


def test_ebible_file_with_unfinished_psalm_uses_original_scheme(write_file, write_project):
    lines = [""] * EBIBLE_LINE_COUNT
    lines[list_ebible_references().index("PSA 3:2")] = "A"
    target = write_file("sw.txt", "\n".join(lines) + "\n")
    assert read_source_by_id(write_project("en", "PSA", {3: 8}), target) == {"PSA_3:2": "en 3:1"}


@pytest.mark.parametrize(
    ("book", "source_lengths", "target_lengths"),
    [("MRK", {1: 2, 4: 41}, {1: 2, 4: 42}), ("PSA", {1: 2, 3: 8}, {1: 2, 3: 11}), ("PSA", {1: 2, 3: 3}, {1: 2, 3: 4})],
)
def test_chapter_of_unknown_numbering_is_omitted_and_counted(
    write_project, caplog, book, source_lengths, target_lengths
):
    source, target = write_project("en", book, source_lengths), write_project("de", book, target_lengths)
    assert list(read_source_by_id(source, target)) == [f"{book}_1:1", f"{book}_1:2"]
    assert "left out 1 of 2 chapters" in caplog.text


def test_chapter_renumbered_after_omitted_verse_is_omitted(write_file):
    texts = make_varied_texts(27)
    source = write_file("en.txt", "MAT 1:1 a\n" + make_verse_lines("MAT 17", texts))
    target = write_file("sw.txt", "MAT 1:1 A\n" + make_verse_lines("MAT 17", texts[:20] + texts[21:]))
    assert read_text_pairs(source, target) == [("MAT_1:1", "a", "A")]


@pytest.mark.parametrize(
    ("chapter", "source_count", "target_count"),
    [("MRK 16", 20, 8), ("MRK 4", 41, 40), ("LUK 1", 80, 3), ("ROM 14", 26, 23), ("PSA 23", 6, 3), ("PSA 18", 50, 12)],
)
def test_chapter_without_its_last_verses_is_paired(write_file, chapter, source_count, target_count):
    source = write_file("en.txt", make_verse_lines(chapter, make_varied_texts(source_count)))
    target = write_file("sw.txt", make_verse_lines(chapter, make_varied_texts(target_count)))
    assert len(read_text_pairs(source, target)) == target_count
