from dataclasses import replace

import numpy as np
import pytest
from datasets import DatasetDict, concatenate_datasets, load_dataset

import softtrees
from softtrees.core.soft_tree import SoftTree
from softtrees.core.tree import Tree
from softtrees.training.corpus import build_corpora, merge_sources
from softtrees.training.inputs import read_inputs
from tests.support import tiny
from tests.support.annotating import correct_relations, set_cell, split_blocks, strip_comments

LINES = tiny.SAMPLE_BITEXT.read_text(encoding="utf-8").splitlines(keepends=True)


def count_rows(*data):
    [corpus] = build_corpora(read_inputs(data)).values()
    return [sum(map(len, parts)) for parts in (corpus.gold, corpus.partial, corpus.projected + corpus.validation)]


def test_build_corpora_complete_correction_replaces_row_and_partial_edit_is_added(dataset, write_file):
    first, second, *rest = split_blocks(softtrees.export(dataset))
    assert count_rows(
        dataset, write_file("a.conllu", "".join([correct_relations(first), set_cell(second, 1, 3, "INTJ"), *rest]))
    ) == [
        1,
        1,
        39,
    ]


def test_build_corpora_respelled_correction_replaces_row(dataset, write_file):
    first = split_blocks(softtrees.export(dataset))[0]
    assert count_rows(dataset, write_file("a.conllu", correct_relations(first).replace("Kinder", "Kindlein"))) == [
        1,
        0,
        39,
    ]


def test_build_corpora_target_side_gold_is_not_held_out(project, write_file):
    trees = tiny.generate_trees(12)
    annotated = [*trees[:3], replace(trees[3], heads=(trees[3].heads[0], *[None] * (len(trees[3].words) - 1)))]
    target = write_file("de.conllu", tiny.format_conllu([*annotated, *(tree.select_columns(()) for tree in trees[4:])]))
    [corpus] = build_corpora(
        read_inputs([project(bitext=[write_file("en.txt", "the dog reads\n" * 12), target]).path])
    ).values()
    assert corpus.gold_sentence_count == 4
    assert sum(map(len, corpus.gold)) == 3
    assert sum(map(len, corpus.validation)) == 1
    [partial_tree] = [tree for rows in corpus.projected for tree, gold in zip(rows, rows.has_gold, strict=True) if gold]
    assert partial_tree.to_arc_matrix()[0, trees[3].heads[0]] == 1 == pytest.approx(partial_tree.mass[0])
    assert partial_tree.to_argmax_tree().upos == trees[3].upos


def test_build_corpora_language_comes_from_prefix_dataset_or_file_name(dataset, treebank):
    corpora = build_corpora(read_inputs([dataset, treebank, f"xx={treebank}", {"yy": treebank}]))
    assert list(corpora) == ["de", "en", "xx", "yy"]


def test_build_corpora_ambiguous_file_prefix_takes_dataset_language(dataset, treebank, write_file):
    corrections = write_file(
        "my_fixes.conllu", strip_comments(correct_relations(split_blocks(softtrees.export(dataset))[0]))
    )
    for file in (corrections, write_file("my_gold.conllu", treebank.read_text())):
        assert list(build_corpora(read_inputs([dataset, file]))) == ["de"]
    assert list(build_corpora(read_inputs([dataset, write_file("my_x-ud-test.conllu", treebank.read_text())]))) == [
        "de",
        "my",
    ]


def test_merge_sources_disagreeing_trees_are_weighted_by_mass():
    words = ("a", "b", "c")
    first_tree = SoftTree.from_tree(Tree(words, (2, 0, None), ("det", "root", None), ("DET", "NOUN", None)))
    second_tree = SoftTree.from_tree(Tree(words, (3, 0, 2), ("nsubj", "root", "obj"), ("PRON", "NOUN", "X")))
    merged = SoftTree.merge_sources(
        [
            replace(first_tree, arc_probs=first_tree.arc_probs * 0.6),
            replace(second_tree, arc_probs=second_tree.arc_probs * 0.2),
        ]
    )
    assert np.allclose(merged.to_arc_matrix(), [[0, 0, 0.51, 0.17], [0.68, 0, 0, 0], [0, 0, 0.2, 0]])
    assert merged.to_argmax_tree().relations == ("det", "root", "obj")
    assert merged.to_argmax_tree().upos[1:] == ("NOUN", "X")


def test_merge_sources_sentence_in_two_datasets_occurs_once(project, dataset, undertrained_model):
    second = project(src="nl", parser=undertrained_model, max_pairs=10).path
    corpus = build_corpora(read_inputs([dataset, second]))["de"]
    merged = merge_sources(corpus)
    trees = {tree.words: tree for rows in merged.projected for tree in rows}
    assert sum(map(len, corpus.projected)) == 45
    assert sum(map(len, merged.projected)) == 36
    assert len(trees) == 36
    assert all((trees[tree.words].mass > tree.mass - 1e-4).all() for rows in corpus.projected for tree in rows)


def gather_sentences(*data):
    [corpus] = build_corpora(read_inputs(data)).values()
    training = [words for rows in corpus.projected for words in rows.sentences]
    return training, [words for rows in corpus.validation for words in rows.sentences]


@pytest.mark.parametrize("is_concatenated", [False, True])
def test_build_corpora_second_source_with_dropped_pair_gives_each_sentence_one_split(
    dataset, project, write_file, is_concatenated
):
    bitext = write_file("second.tsv", "".join(["\t" + LINES[0].split("\t")[1], *LINES[1:]]))
    data = [dataset, project(src="nl", bitext=bitext).path]
    if is_concatenated:
        loaded = [load_dataset(str(path)) for path in data]
        data = [DatasetDict({split: concatenate_datasets([splits[split] for splits in loaded]) for split in loaded[0]})]
    training, validation = gather_sentences(*data)
    assert set(training).isdisjoint(validation)
    assert len(set(validation)) == 4
    assert len(training) + len(validation) == 79


def test_build_corpora_sentence_in_both_splits_is_only_trained_on(project, write_file):
    training, validation = gather_sentences(
        project(bitext=write_file("repeated.tsv", "".join([*LINES, LINES[1]]))).path
    )
    assert set(training).isdisjoint(validation)
    assert len(training) == 37
    assert len(validation) == 3
