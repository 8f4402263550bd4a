import re
import unicodedata
from pathlib import Path

import pytest

import softtrees
from softtrees import SoftTreesError
from softtrees.annotation.status import AnnotationStatus, classify_annotation
from softtrees.training.corpus import build_corpora
from softtrees.training.inputs import read_inputs
from tests.support import tiny
from tests.support.annotating import (
    SAVE_TRANSFORMS,
    correct_relations,
    map_rows,
    set_cell,
    simulate_inception,
    split_blocks,
    strip_comments,
)
from tests.support.checks import read_sentences

OLD_EXPORT = (Path(__file__).parents[1] / "fixtures" / "format-1" / "exported.conllu").read_text(encoding="utf-8")


@pytest.fixture
def classify_text(write_file):
    return lambda text, **options: [
        classify_annotation(sentence, **options) for sentence in read_sentences(write_file("file.conllu", text))
    ]


@pytest.fixture
def exported_blocks(dataset):
    return split_blocks(softtrees.export(dataset))


@pytest.fixture
def single_token_blocks(project):
    """The export in a language that has no multiword tokens."""
    return split_blocks(softtrees.export(project(tgt="gsw", max_pairs=2).path))


@pytest.fixture
def parsed_blocks(model, write_file):
    text = write_file("de.txt", "\n".join(line.split("\t")[1] for line in tiny.SAMPLE_BITEXT.read_text().splitlines()))
    return split_blocks(softtrees.parse(text, model=model, least_certain_first=True))


def count_trainable(annotations):
    return sum(annotation.is_trainable for annotation in annotations)


@pytest.mark.parametrize("save_method", sorted(SAVE_TRANSFORMS.keys() - {"no comments", "INCEpTION"}))
@pytest.mark.parametrize("source", ["exported_blocks", "parsed_blocks"])
def test_classify_annotation_any_save_method_makes_only_edits_gold(request, classify_text, source, save_method):
    first, second, *remaining_blocks = request.getfixturevalue(source)
    assert (
        count_trainable(classify_text(SAVE_TRANSFORMS[save_method]("".join([first, second, *remaining_blocks])))) == 0
    )
    annotations = classify_text(
        SAVE_TRANSFORMS[save_method](
            "".join([correct_relations(first), set_cell(second, 1, 7, "vocative"), *remaining_blocks])
        )
    )
    assert sorted(annotation.gold.has_all_heads for annotation in annotations if annotation.is_trainable) == [
        False,
        True,
    ]


def test_classify_annotation_single_edit_makes_only_that_arc_gold(exported_blocks, classify_text):
    [annotation] = classify_text(set_cell(exported_blocks[1], 2, 7, "vocative"))
    assert [word for word, head in enumerate(annotation.gold.heads, 1) if head is not None] == [2]
    assert annotation.gold.relations[1] == "vocative"
    assert not annotation.gold.has_annotation("upos")


def test_classify_annotation_edited_lemma_or_feature_is_gold(exported_blocks, classify_text):
    lemma, feature = classify_text(
        set_cell(exported_blocks[0], 2, 2, "Kind") + set_cell(exported_blocks[1], 2, 5, "Number=Sing")
    )
    assert lemma.gold.lemmas[:3] == (None, "Kind", None)
    assert not lemma.gold.has_annotation("heads")
    assert feature.gold.feats[:3] == ("_", "Number=Sing", "_")


@pytest.mark.parametrize(
    "approval",
    ["# status = Approved", "# status = guess\n# validated_by = linguist", "# status = guess\n# tags = ASAP, DONE"],
)
def test_classify_annotation_approved_prediction_is_gold(exported_blocks, classify_text, approval):
    [annotation] = classify_text(exported_blocks[0].replace("# status = guess", approval))
    assert annotation.gold.has_all_heads
    assert not classify_text(exported_blocks[0].replace("# status = guess", "# status = guess\n# tags = NOT DONE"))[
        0
    ].is_trainable


def test_build_corpora_export_after_reprojection_is_not_gold(project, write_file):
    stripped = write_file("fixed.conllu", simulate_inception(softtrees.export(project().path)))
    reprojected = project(matching="itermax", one_to_one=True).path
    softtrees.export(reprojected)
    assert build_corpora(read_inputs([reprojected, stripped]))["de"].gold_sentence_count == 0
    assert build_corpora(read_inputs([reprojected], approved=[stripped]))["de"].gold_sentence_count == 40


def test_build_corpora_lost_checksums_warns(exported_blocks, dataset, write_file, caplog):
    stripped = write_file(
        "fixed.conllu", simulate_inception(correct_relations(exported_blocks[0]) + exported_blocks[1])
    )
    assert build_corpora(read_inputs([dataset, stripped]))["de"].gold_sentence_count == 0
    assert "left out 2 predictions whose checksums are lost" in caplog.text
    assert "--approved" in caplog.text
    with pytest.raises(SoftTreesError, match="nothing to train on"):
        build_corpora(read_inputs([stripped]))


def test_classify_annotation_split_word_makes_only_its_parts_gold(single_token_blocks, classify_text):
    def shift_indices(row):
        return [str(int(cell) + (int(cell) > 4)) if index in (0, 6) else cell for index, cell in enumerate(row)]

    split = re.sub(
        r"(?m)^4\tim(\t.*\n)",
        r"4\tin\g<1>5\tdem\t_\tDET\t_\t_\t6\tdet\t_\t_\n",
        map_rows(single_token_blocks[0], shift_indices),
    )
    [annotation] = classify_text(split)
    assert [
        word for word, head in zip(annotation.gold.words, annotation.gold.heads, strict=True) if head is not None
    ] == [
        "in",
        "dem",
    ]


def test_classify_annotation_joined_or_cut_sentences_are_not_gold(single_token_blocks, classify_text):
    def offset_indices(row):
        return [str(int(cell) + 6) if index in (0, 6) and cell != "0" else cell for index, cell in enumerate(row)]

    first, second = single_token_blocks
    rows = re.sub("#.*\n", "", map_rows(second, offset_indices))
    joined_checksums = re.sub("(guess_checksum = .*)", r"\1 " + re.search("guess_checksum = (.*)", second)[1], first)
    cut = map_rows(
        re.sub(r"(?m)^[3-9]\t.*\n", "", first),
        lambda row: [*row[:6], "0", "root", *row[8:]] if int(row[6]) > 2 else row,
    )
    assert count_trainable(classify_text(first[:-1] + rows + joined_checksums[:-1] + rows + cut)) == 0


def test_classify_annotation_treebank_after_parse_stays_original(treebank, model, classify_text):
    softtrees.parse(treebank, model=model, confidence=True)
    assert {annotation.status for annotation in classify_text(treebank.read_text())} == {AnnotationStatus.ORIGINAL}


def test_classify_annotation_parsed_conllu_has_only_edited_tree_as_gold(treebank, model, classify_text):
    first, *remaining_blocks = split_blocks(softtrees.parse(treebank, model=model))
    assert count_trainable(classify_text(correct_relations(first) + "".join(remaining_blocks))) == 1


def test_classify_annotation_legacy_export_placeholders_are_not_gold(classify_text):
    assert {annotation.status for annotation in classify_text(unicodedata.normalize("NFD", OLD_EXPORT))} == {
        AnnotationStatus.PREDICTED
    }
    first = split_blocks(OLD_EXPORT)[0]
    edited, fully_edited = classify_text(set_cell(first, 1, 7, "nmod") + correct_relations(first))
    assert edited.status == AnnotationStatus.UNVERIFIABLE
    assert fully_edited.gold.has_all_heads
    assert fully_edited.gold.upos[:2] == ("DET", None)


@pytest.mark.parametrize("annotated", ["no word", "1"])
@pytest.mark.parametrize("kept_comments", [("sent_id", "text"), ("nothing",)])
def test_parse_after_export_gives_same_output(project, model, write_file, kept_comments, annotated):
    blank = map_rows(
        tiny.format_conllu(tiny.generate_trees(3)), lambda row: row if row[0] == annotated else [*row[:2], *"_" * 8]
    )
    path = write_file("blank.conllu", strip_comments(blank, but=kept_comments))
    before = softtrees.parse(path, model=model)
    softtrees.export(project(bitext=[write_file("source.conllu", blank), path]).path)
    assert softtrees.parse(path, model=model) == before
