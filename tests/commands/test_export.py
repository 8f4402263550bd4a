import pytest

import softtrees
from softtrees import SoftTreeParser, SoftTreesError
from softtrees.training.inputs import read_inputs
from tests.support.annotating import correct_relations, set_cell, simulate_inception, split_blocks
from tests.support.checks import assert_valid_tree, read_sentences, run_python

GLOSSED = (
    "# sent_id = tale.3\n# text = Zum  Haus!\n# speaker = A\n"
    "1-2\tZum\t_\t_\t_\t_\t_\t_\t_\t_\n"
    "1\tZu\tzu\tADP\tAPPR\t_\t_\t_\t_\tGloss=to\n"
    "2\tdem\tder\tDET\t_\tCase=Dat\t3\tdet:def\t_\tGloss=the.DAT\n"
    "3\tHaus\t_\t_\t_\t_\t_\t_\t_\tGloss=house|SpaceAfter=No\n"
    "4\t!\t!\tPUNCT\t_\t_\t_\t_\t_\t_\n\n"
)


def split_rows(text):
    return [line.split("\t") for line in text.splitlines() if "\t" in line]


def count_gold_sentences(path):
    return len(read_inputs([path])[0].splits["train"])


def test_export_unaligned_words_have_parser_predictions(project, write_file, tmp_path):
    trees = project(
        bitext=write_file("a.tsv", "a b\tthe old dog reads a book .\n"), alignments=write_file("links", "\n")
    ).path
    [sentence] = read_sentences(write_file("a.conllu", softtrees.export(trees)))
    assert sentence.tree.relations == ("det", "amod", "nsubj", "root", "det", "obj", "punct")
    assert sentence.tree.upos[:3] == ("DET", "ADJ", "NOUN")


def test_export_raw_text_is_preserved_and_passes_validator(project, write_file, tmp_path):
    softtrees.export(
        project(bitext=write_file("a.tsv", "Yes, a dog.\tJa,  ein (Hund).\n")).path, out=tmp_path / "a.conllu"
    )
    [sentence] = read_sentences(tmp_path / "a.conllu")
    assert sentence.text == "Ja,  ein (Hund)."
    assert sentence.surface_text == "Ja, ein (Hund)."
    assert sentence.comments["text_source"] == "Yes, a dog."
    process = run_python("-m", "udtools.cli", "--lang", "ud", "--level", "2", tmp_path / "a.conllu")
    assert process.returncode == 0, process.stderr


@pytest.mark.parametrize("use_model", [False, True])
def test_export_annotated_target_preserves_annotation(project, model, write_file, use_model):
    trees = project(bitext=[write_file("en.txt", "To the house!\n"), write_file("de.conllu", GLOSSED)]).path
    text = softtrees.export(trees, model=model if use_model else None)
    assert_valid_tree(read_sentences(write_file("out.conllu", text))[0].tree)
    assert text.startswith(GLOSSED.partition("1-2")[0].replace("tale.3", "tale.3~guess"))
    for input_row, output_row in zip(split_rows(GLOSSED), split_rows(text), strict=True):
        for input_cell, output_cell in zip(input_row[:9], output_row[:9], strict=True):
            assert input_cell in ("_", output_cell)
        assert input_row[9] == "_" or output_row[9].endswith(input_row[9])


def test_export_with_model_writes_its_predictions(dataset, undertrained_model, write_file):
    exported = read_sentences(write_file("a.conllu", softtrees.export(dataset, model=undertrained_model)))
    expected = SoftTreeParser.from_pretrained(undertrained_model).parse([sentence.words for sentence in exported])
    assert [sentence.tree.heads for sentence in exported] == [tree.heads for tree in expected]


@pytest.mark.parametrize("command", ["export", "parse"])
def test_export_second_run_updates_predictions_and_keeps_edits(dataset, undertrained_model, write_file, command):
    first, second, *rest = split_blocks(softtrees.export(dataset))
    original_blocks = [*rest[::-1], correct_relations(first), set_cell(second, 1, 2, "mein")]
    file = write_file("fixed.conllu", "".join(original_blocks))
    if command == "export":
        softtrees.export(dataset, model=undertrained_model, out=file)
    else:
        write_file("fixed.conllu", softtrees.parse(file, model=undertrained_model))
    expected_trees = {
        sentence.generated_id: sentence.tree
        for sentence in read_sentences(write_file("new.conllu", softtrees.export(dataset, model=undertrained_model)))
    }
    assert split_blocks(file.read_text())[-2:] == original_blocks[-2:]
    assert all(sentence.tree == expected_trees[sentence.generated_id] for sentence in read_sentences(file)[:-2])
    assert split_blocks(file.read_text())[0] != original_blocks[0]
    assert count_gold_sentences(file) == 2


def test_export_over_corrections_or_unrelated_file_raises(dataset, model, treebank, write_file, tmp_path):
    out = tmp_path / "fixed.conllu"
    for _ in range(2):
        softtrees.export(dataset, out=out)
    edited = correct_relations(out.read_text())
    out.write_text(edited)
    with pytest.raises(SoftTreesError, match="not an unedited result"):
        softtrees.export(dataset, out=out)
    assert out.read_text() == edited
    for unrelated_file in (write_file("gold.conllu", treebank.read_text()), write_file("notes.txt", "mine")):
        with pytest.raises(SoftTreesError, match="not an export of this dataset"):
            softtrees.export(dataset, model=model, out=unrelated_file)


def test_export_over_predictions_without_checksums_changes_nothing(dataset, undertrained_model, write_file):
    expected = simulate_inception(correct_relations(softtrees.export(dataset)))
    path = write_file("stripped.conllu", expected)
    softtrees.export(dataset, model=undertrained_model, out=path)
    assert path.read_text() == expected
