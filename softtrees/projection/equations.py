"""SubDP's projection (§3.2 and §3.3), on padded batches.

`alignment` is [batch, source words, target words], the probability that two words are aligned. The paper's null word
gets no row or column here: whatever it would receive is the mass that the results lack.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from softtrees.alignment.links import SoftAlignment
from softtrees.models.outputs import TreeDistributions

_BLOCK_ELEMENTS = 2**22  # The size of an intermediate tensor, which sets how many relations are projected at once.


def build_alignment_matrix(
    alignments: Sequence[SoftAlignment], source_length: int, target_length: int, device: torch.device
) -> Tensor:
    """Return the link probabilities as a zero-padded [batch, source_length, target_length] tensor."""
    matrices = np.zeros((len(alignments), source_length + 1, target_length + 1), dtype=np.float32)
    for matrix, alignment in zip(matrices, alignments, strict=True):
        source_ids, target_ids = np.array(list(alignment), dtype=int).reshape(-1, 2).T
        matrix[source_ids, target_ids] = list(alignment.values())
    return torch.as_tensor(matrices[:, 1:, 1:], device=device)


def normalize_rows(alignment: Tensor) -> Tensor:
    """Normalise the rows that sum to more than 1. What any other row lacks is null mass."""
    return alignment / alignment.sum(-1, keepdim=True).clamp(min=1)


def add_roots(alignment: Tensor) -> Tensor:
    """Add the two roots, at index 0 and aligned to each other."""
    padded = torch.nn.functional.pad(alignment, (1, 0, 1, 0))
    padded[:, 0, 0] = 1
    return padded


def project_arcs(source: Tensor, alignment: Tensor) -> Tensor:
    """Apply equation 4, A(t→s) · P · A(s→t), to each class on the last axis of `source`. Self-loops are dropped."""
    dependent_weights = normalize_rows(alignment.mT)
    head_weights = normalize_rows(add_roots(alignment)).mT
    return _zero_self_loops(_contract_source_axes(dependent_weights, source, head_weights))


def project_relations(source: Tensor, alignment: Tensor) -> Tensor:
    """Apply the label equation of §3.3: dependent and head each average over the source words aligned to them."""
    dependent_weights = normalize_rows(alignment.mT)
    head_weights = normalize_rows(add_roots(alignment).mT)
    return _zero_self_loops(_contract_source_axes(dependent_weights, source, head_weights))


def find_aligned_pairs(alignment: Tensor) -> Tensor:
    """Return a [batch, dependent, head] mask of the distinct target words, or word and root, that are both aligned."""
    aligned = add_roots(alignment).sum(1) > 0
    return _zero_self_loops((aligned[:, 1:, None] & aligned[:, None, :])[..., None])[..., 0]


def project_jointly(source: TreeDistributions, alignment: Tensor) -> TreeDistributions:
    """Apply equation 4 to P(head, relation | word), so that a relation stays with its arc (the default recipe)."""
    arcs = project_arcs(source.arcs[..., None], alignment)[..., 0]
    relations = arcs.new_empty(*arcs.shape, source.relations.shape[-1])
    block_size = max(1, _BLOCK_ELEMENTS // max(arcs.numel(), source.arcs.numel()))
    for source_block, block in zip(
        source.relations.split(block_size, -1), relations.split(block_size, -1), strict=True
    ):
        block[:] = project_arcs(source.arcs[..., None] * source_block, alignment) / arcs[..., None].clamp(min=1e-30)
    return replace(source, arcs=arcs, relations=relations, upos=normalize_rows(alignment.mT) @ source.upos)


def project_independently(source: TreeDistributions, alignment: Tensor) -> TreeDistributions:
    """Project arcs and relations separately (the paper's recipe)."""
    arcs = project_arcs(source.arcs[..., None], alignment)[..., 0]
    return replace(
        source,
        arcs=arcs,
        relations=project_relations(source.relations, alignment),
        upos=normalize_rows(alignment.mT) @ source.upos,
    )


def _contract_source_axes(dependents: Tensor, source: Tensor, heads: Tensor) -> Tensor:
    """Return the sum over i and j of dependents[p, i] · source[i, j, class] · heads[q, j]."""
    by_dependent = _multiply_sparse(dependents, source)  # [batch, p, j, classes]
    return _multiply_sparse(heads, by_dependent.transpose(1, 2)).transpose(1, 2)  # [batch, p, q, classes]


def _multiply_sparse(weights: Tensor, values: Tensor) -> Tensor:
    """Return the product of `weights` [batch, m, n] and `values` [batch, n, ...] as [batch, m, ...].

    Only nonzero weights cost time. A word has few alignment links, so equation 4 is quadratic in the word count,
    where a dense product is cubic.
    """
    batch_indices, row_indices, column_indices = weights.nonzero(as_tuple=True)
    nonzero_counts = (weights != 0).sum(-1).flatten()
    product = torch.nn.functional.embedding_bag(
        batch_indices * weights.shape[2] + column_indices,
        values.reshape(values.shape[0] * values.shape[1], -1),
        offsets=nonzero_counts.cumsum(0) - nonzero_counts,
        mode="sum",
        per_sample_weights=weights[batch_indices, row_indices, column_indices],
    )
    return product.view(*weights.shape[:2], *values.shape[2:])


def _zero_self_loops(pairs: Tensor) -> Tensor:
    pairs.diagonal(1, 1, 2).zero_()
    return pairs
