"""The oracles implement the paper's equations literally, including the null word."""

import random
from itertools import product

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from softtrees.core.labels import UD_RELATIONS, UD_UPOS, ProjectedLabels
from softtrees.core.soft_tree import SoftTree
from softtrees.models.outputs import TreeDistributions
from softtrees.projection.equations import find_aligned_pairs, project_independently, project_jointly
from tests.support import tiny

given_pair_sizes = given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 10**6))


def create_random_case(source_length, target_length, seed):
    generator = torch.Generator().manual_seed(seed)
    shapes = [
        (source_length, source_length + 1),
        (source_length, source_length + 1, len(UD_RELATIONS)),
        (source_length, len(UD_UPOS)),
    ]
    source = TreeDistributions(
        *((3 * torch.randn(1, *shape, generator=generator)).softmax(-1) for shape in shapes), ProjectedLabels()
    )
    return source, (torch.rand(1, source_length, target_length, generator=generator) < 0.45).float()


def build_paper_matrix(alignment):
    """Return N(Δ(alignment)), with the roots first and the null words last."""
    matrix = np.zeros((alignment.shape[0] + 2, alignment.shape[1] + 2))
    matrix[1:-1, 1:-1], matrix[0, 0] = alignment, 1
    matrix[:, -1] = matrix.sum(1) == 0
    return matrix / matrix.sum(1, keepdims=True)


@given_pair_sizes
def test_equations_random_alignment_equal_nested_loops(source_length, target_length, seed):
    source, alignment = create_random_case(source_length, target_length, seed)
    forward, backward = build_paper_matrix(alignment[0].numpy()), build_paper_matrix(alignment[0].T.numpy())
    arcs, labels = (
        np.zeros((source_length + 2, source_length + 2)),
        np.full((source_length + 2, source_length + 2, 37), 1 / 37),
    )
    arcs[1:-1, :-1], arcs[-1, -1], labels[1:-1, :-1] = source.arcs[0], 1, source.relations[0]
    independent = project_independently(source, alignment)
    joint_result = project_jointly(source, alignment)
    aligned_mask = find_aligned_pairs(alignment)

    for p, q in product(range(1, target_length + 1), range(target_length + 1)):
        arc, label, joint = 0, np.zeros(37), np.zeros(37)
        for i, j in product(range(source_length + 2), repeat=2) if p != q else ():
            arc += backward[p, i] * arcs[i, j] * forward[j, q]
            label += backward[p, i] * labels[i, j] * backward[q, j]
            joint += backward[p, i] * arcs[i, j] * labels[i, j] * forward[j, q]
        np.testing.assert_allclose([independent.arcs[0, p - 1, q], joint_result.arcs[0, p - 1, q]], arc, atol=1e-6)
        np.testing.assert_allclose(joint_result.joint[0, p - 1, q], joint, atol=1e-6)
        if p != q:
            np.testing.assert_allclose(
                independent.relations[0, p - 1, q] if aligned_mask[0, p - 1, q] else 1 / 37, label, atol=1e-6
            )


@given_pair_sizes
def test_project_jointly_random_alignment_mass_is_at_most_1(source_length, target_length, seed):
    [tree] = project_jointly(*create_random_case(source_length, target_length, seed)).to_pruned_trees(
        [("w",) * target_length]
    )
    assert tree.mass.max() <= 1 + 1e-6
    assert (tree.arc_probs[:, None] * tree.relations.probs)[tree.relations.probs > 0].min(initial=1) > 0.00099


@given_pair_sizes
def test_project_jointly_permuted_target_permutes_result(source_length, target_length, seed):
    source, alignment = create_random_case(source_length, target_length, seed)
    order = random.Random(seed).sample(range(target_length), target_length)
    expected = project_jointly(source, alignment).joint[:, order][:, :, [0, *(word + 1 for word in order)]]
    torch.testing.assert_close(project_jointly(source, alignment[:, :, order]).joint, expected)


@given(st.integers(1, 12), st.integers())
def test_project_jointly_identity_alignment_returns_source_tree(word_count, seed):
    tree = SoftTree.from_tree(tiny.generate_random_tree(["w"] * word_count, random.Random(seed)))
    source = TreeDistributions.from_trees([tree], ProjectedLabels(), torch.device("cpu"))
    [projected] = project_jointly(source, torch.eye(word_count)[None]).to_pruned_trees([tree.words])
    assert projected.to_argmax_tree() == tree.to_argmax_tree()
    assert projected.arc_probs.tolist() == [1] * word_count
