import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from softtrees import SoftTreeCollator, SoftTreeParser
from softtrees.core.labels import UD_RELATIONS, UD_UPOS, LabelSet, ProjectedLabels
from softtrees.core.soft_tree import SoftTree
from softtrees.core.tree import Tree
from softtrees.models.loss import compute_agreement, compute_tag_loss, compute_tree_loss
from softtrees.models.outputs import LabeledTensor, ParserScores, TreeDistributions, blend_distributions
from softtrees.projection.refinement import AgreementStatistics
from softtrees.recipes import DEFAULT_RECIPE, BlendWeights
from softtrees.training.collator import collate_targets
from tests.support import tiny

CPU = torch.device("cpu")
GOLD = Tree(("a", "b", "c"), (2, 0, 2), ("det", "root", "obj"), ("DET", "NOUN", "NOUN"))


def build_scores(fill):
    tags = {"upos": LabeledTensor(fill(1, 3, 17).log_softmax(-1), UD_UPOS)}
    return ParserScores.from_logits([GOLD.words], fill(1, 3, 4), LabeledTensor(fill(1, 3, 4, 37), UD_RELATIONS), tags)


UNIFORM = build_scores(torch.zeros)


def compute_loss(tree, scores=UNIFORM, **options):
    return compute_tree_loss(scores, collate_targets([tree], scores, **options)).item()


def to_distributions(tree):
    return TreeDistributions.from_trees([SoftTree.from_tree(tree)], ProjectedLabels(), CPU)


def test_tree_loss_gold_partial_and_soft_trees_is_weighted_by_mass():
    partial = replace(GOLD, heads=(2, None, 2), relations=("det", None, None), upos=(None, None, "NOUN"))
    half = replace(SoftTree.from_tree(GOLD), arc_probs=np.full(3, 0.5, dtype=np.float32))
    assert compute_loss(SoftTree.from_tree(GOLD)) == pytest.approx(3 * math.log(3 * 37))
    assert compute_loss(SoftTree.from_tree(partial)) == pytest.approx(2 * math.log(3) + math.log(37))
    assert compute_loss(half) == pytest.approx(compute_loss(SoftTree.from_tree(GOLD)) / 2)
    assert compute_tag_loss(UNIFORM, collate_targets([SoftTree.from_tree(partial)], UNIFORM)) == pytest.approx(
        math.log(17)
    )


def test_tree_loss_every_pair_applies_only_to_independent_labels():
    gold = SoftTree.from_tree(GOLD)
    assert compute_loss(replace(gold, has_independent_labels=True), every_pair=True) == pytest.approx(
        3 * math.log(3) + 9 * math.log(37)
    )
    assert compute_loss(gold, every_pair=True) == compute_loss(gold)


def test_tree_loss_perfect_parser_with_null_mass_equals_entropy():
    torch.manual_seed(0)
    scores = build_scores(torch.randn)
    predicted = TreeDistributions.from_scores(scores)
    [tree] = replace(predicted, arcs=0.3 * predicted.arcs).to_dense_trees([GOLD.words], predicted.arcs > 0)
    assert compute_loss(tree, scores) == pytest.approx(tree.entropy, abs=1e-4)


def test_agreement_wrong_relation_is_not_counted():
    scores = to_distributions(replace(GOLD, relations=("det", "root", "obl"))).to_scores([GOLD.words])
    assert compute_agreement(scores, collate_targets([SoftTree.from_tree(GOLD)], scores)) == 2


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_loss_single_word_without_mass_has_finite_gradients(model, precision):
    parser = SoftTreeParser.from_pretrained(model, precision=precision)
    trees = [SoftTree.from_tree(Tree(words)) for words in (("a",), ("a", "b"))]
    loss = parser(**SoftTreeCollator(parser)(trees)).loss
    assert loss == 0
    assert all(gradient.isfinite().all() for gradient in torch.autograd.grad(loss, list(parser.parameters())))


@pytest.mark.parametrize("fill", [0, 0.5, 1])
def test_blend_distributions_null_mass_is_filled_by_fraction(fill):
    [gold] = tiny.generate_trees(1)
    unaligned = replace(gold, heads=(None, *gold.heads[1:]))
    [tree] = blend_distributions(
        to_distributions(unaligned), to_distributions(gold), BlendWeights(0.5, 0.5, fill)
    ).to_pruned_trees([gold.words])
    assert tree.mass == pytest.approx([fill] + [1] * (len(tree) - 1), abs=0.03)


def test_blend_distributions_powers_apply_to_predictions():
    def build_word(arcs, relations):
        labels = ProjectedLabels(LabelSet("ab"), LabelSet("X"))
        return TreeDistributions(torch.tensor([[arcs]]), torch.tensor([[[relations] * 2]]), torch.ones(1, 1, 1), labels)

    blended = blend_distributions(
        build_word([0.5, 0.5], [0.5, 0.5]), build_word([0.64, 0.36], [0.9, 0.1]), BlendWeights(0.5, 2, 0)
    )
    assert blended.arcs.flatten().tolist() == pytest.approx([0.5 * 0.8, 0.5 * 0.6])
    assert blended.relations[0, 0, 0].tolist() == pytest.approx([81 / 82, 1 / 82], abs=1e-3)


def test_fill_fraction_higher_agreement_or_confidence_increases():
    statistics = (
        AgreementStatistics(0.2, 0.3),
        AgreementStatistics(0.5, 0.3),
        AgreementStatistics(0.9, 0.3),
        AgreementStatistics(0.2, 0.9),
    )
    low, middle, high, confident = (
        fit.compute_blend_weights(DEFAULT_RECIPE.refinements[0], DEFAULT_RECIPE.interpolation).fill_fraction
        for fit in statistics
    )
    assert low < middle < high
    assert confident == high
