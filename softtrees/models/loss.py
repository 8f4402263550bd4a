"""The partial soft cross-entropy (SubDP §3.4), for gold, partly annotated and projected trees alike."""

import torch
from torch import Tensor

from softtrees.models.inputs import TreeTargets
from softtrees.models.outputs import ParserScores


def compute_total_loss(scores: ParserScores, targets: TreeTargets) -> Tensor:
    """Return the training objective: the tree loss plus the tag loss, summed over the batch."""
    return compute_tree_loss(scores, targets).sum() + compute_tag_loss(scores, targets)


def compute_tree_loss(scores: ParserScores, targets: TreeTargets) -> Tensor:
    """Return equation 5 for each sentence: arc loss plus relation loss. Null mass has no term, and so no gradient."""
    pair_indices = tuple(targets.arc_indices.T)
    arc_terms = targets.arc_weights * scores.arcs[pair_indices]
    relation_log_probs = scores.relations.values[pair_indices].float().log_softmax(-1)  # [pairs, relations]
    relation_terms = targets.relation_weights * (targets.relation_probs * relation_log_probs).sum(-1)
    sentence_sums = torch.zeros(len(scores.arcs), device=arc_terms.device)
    return -sentence_sums.index_add(0, pair_indices[0], arc_terms + relation_terms)


def compute_tag_loss(scores: ParserScores, targets: TreeTargets) -> Tensor | int:
    """Return the cross-entropy, summed over the batch and over the word-level layers that both arguments have."""
    return -sum(
        (targets.tags[layer].probs * log_probs.values[tuple(targets.tags[layer].indices.T)]).sum()
        for layer, log_probs in scores.tags.items()
        if layer in targets.tags
    )


@torch.no_grad()
def compute_divergences(scores: ParserScores, targets: TreeTargets) -> Tensor:
    """Return [batch, 2]: KL divergence and mass. Unlike cross-entropy, their ratio does not grow with noisy targets."""
    cross_entropies = compute_tree_loss(scores, targets.weight_relations_by_arc())
    return torch.stack([cross_entropies - targets.entropies, targets.masses], 1)


def compute_agreement(scores: ParserScores, targets: TreeTargets) -> Tensor:
    """Sum the target mass on each word's most probable head and relation. On gold trees that is LAS's numerator."""
    sentences, dependents, heads = targets.arc_indices.T
    best_relations = scores.relations.values[sentences, dependents, heads].argmax(-1, keepdim=True)
    relation_probs = targets.relation_probs.gather(-1, best_relations)[:, 0]
    is_best_head = scores.arcs.argmax(-1)[sentences, dependents] == heads
    return (targets.arc_weights * relation_probs * is_best_head).sum()
