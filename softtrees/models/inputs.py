"""The tensors of a batch: its words, and the sparse targets of the loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from softtrees.core.labels import LabelSet
from softtrees.core.soft_tree import SoftTree
from softtrees.core.tag_layers import TAG_LAYERS
from softtrees.core.tree import Words

_CODEC = ("utf-32-le", "surrogatepass")
_ARC_FIELDS = ("arc_indices", "arc_weights", "relation_probs", "relation_weights", "entropies", "masses")


def encode_words(sentences: Sequence[Words]) -> dict[str, Tensor]:
    """Return the zero-padded `input_ids`, `word_ends` and `word_mask` that `SoftTreeParser.forward` takes.

    The ids are Unicode code points, since the parser reads each word's spelling as well as its subwords.
    """
    texts = ["".join(words) for words in sentences]
    input_ids = np.zeros((len(sentences), max(map(len, texts))), dtype=np.int32)
    word_counts = np.array([len(words) for words in sentences])
    word_mask = np.arange(word_counts.max()) < word_counts[:, None]
    word_lengths = np.zeros(word_mask.shape, dtype=np.int64)
    word_lengths[word_mask] = [len(word) for words in sentences for word in words]
    for row, text in zip(input_ids, texts, strict=True):
        row[: len(text)] = np.frombuffer(text.encode(*_CODEC), dtype="<i4")
    arrays = {"input_ids": input_ids, "word_ends": word_lengths.cumsum(1) * word_mask, "word_mask": word_mask}
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def decode_words(input_ids: Tensor, word_ends: Tensor, word_mask: Tensor) -> list[Words]:
    """Invert `encode_words`."""
    texts = [row.tobytes().decode(*_CODEC) for row in input_ids.cpu().numpy().astype("<i4")]
    return [
        tuple(text[start:end] for start, end in pairwise([0, *ends[:word_count]]))
        for text, ends, word_count in zip(texts, word_ends.tolist(), word_mask.sum(1).tolist(), strict=True)
    ]


class TagTargets(NamedTuple):
    indices: Tensor  # [entries, 3]: sentence, word and label
    probs: Tensor  # [entries]


class _PairTargets(NamedTuple):
    """One sentence's part of the `TreeTargets` fields."""

    arcs: np.ndarray  # [pairs, 2]: dependent and head, where the first word is 1
    arc_weights: np.ndarray
    relation_probs: np.ndarray
    relation_weights: np.ndarray


@dataclass(frozen=True)
class TreeTargets:
    """A batch of soft trees, as one entry for each pair of a dependent and a head that has a term in the loss."""

    arc_indices: Tensor  # [pairs, 3]: sentence, dependent and head, as indices into the arc scores
    arc_weights: Tensor  # [pairs]: P(head | dependent)
    relation_probs: Tensor  # [pairs, relations]: P(relation | arc)
    relation_weights: Tensor  # [pairs]: the weight of each pair's relation loss
    entropies: Tensor  # [batch]: `SoftTree.entropy`
    masses: Tensor  # [batch]: the sum of `SoftTree.mass`
    tags: Mapping[str, TagTargets]  # By layer.

    @classmethod
    def from_trees(
        cls,
        trees: Sequence[SoftTree],
        relation_labels: LabelSet,
        tag_labels: Mapping[str, LabelSet],
        *,
        every_pair: bool = False,
    ) -> TreeTargets:
        """Build the targets on the CPU. A label that is not in the given sets counts as not annotated.

        Args:
            trees: The batch.
            relation_labels: The model's relations.
            tag_labels: The model's labels for each word-level layer to train.
            every_pair: Weight the relations of all pairs equally (SubDP §3.4) in trees with independent labels.
                Otherwise a pair's relation loss is weighted by its arc's probability.
        """
        pairs = [
            _list_all_pairs(tree, relation_labels)
            if every_pair and tree.has_independent_labels
            else _PairTargets(tree.arcs, tree.arc_probs, tree.relations.to_dense(relation_labels), tree.arc_probs)
            for tree in trees
        ]
        arcs, arc_weights, relation_probs, relation_weights = zip(*pairs, strict=True)
        sentence_indices = np.repeat(np.arange(len(trees)), list(map(len, arcs)))
        return cls(
            arc_indices=torch.from_numpy(np.column_stack([sentence_indices, np.concatenate(arcs) - (1, 0)])),
            arc_weights=_concatenate_arrays(arc_weights),
            relation_probs=_concatenate_arrays(relation_probs),
            relation_weights=_concatenate_arrays(relation_weights),
            entropies=torch.tensor([tree.entropy for tree in trees], dtype=torch.float32),
            masses=torch.tensor([float(tree.mass.sum()) for tree in trees], dtype=torch.float32),
            tags={layer: _build_tag_targets(trees, layer, labels) for layer, labels in tag_labels.items()},
        )

    @classmethod
    def from_batch(cls, batch: Mapping[str, Any], device: torch.device) -> TreeTargets:
        """Invert `to_batch` and move the tensors to `device`. Other keys of `batch` are ignored."""
        tags = {
            layer: TagTargets(batch[f"{layer}_indices"].to(device), batch[f"{layer}_probs"].to(device))
            for layer in TAG_LAYERS
            if f"{layer}_indices" in batch
        }
        return cls(**{name: batch[name].to(device) for name in _ARC_FIELDS}, tags=tags)

    def to_batch(self) -> dict[str, Tensor]:
        """Return the fields as a flat dict, with `LAYER_indices` and `LAYER_probs` for each word-level layer."""
        batch = {name: getattr(self, name) for name in _ARC_FIELDS}
        for layer, (indices, probs) in self.tags.items():
            batch |= {f"{layer}_indices": indices, f"{layer}_probs": probs}
        return batch

    def weight_relations_by_arc(self) -> TreeTargets:
        """Return these targets with each pair's relation loss weighted by the probability of its arc."""
        return replace(self, relation_weights=self.arc_weights)


def _list_all_pairs(tree: SoftTree, labels: LabelSet) -> _PairTargets:
    """A pair that `tree` omits involves a null word, and has the uniform distribution (SubDP §3.3)."""
    relation_probs = np.full((len(tree), len(tree) + 1, len(labels)), 1 / len(labels), dtype=np.float32)
    relation_probs[tree.arcs[:, 0] - 1, tree.arcs[:, 1]] = tree.relations.to_dense(labels)
    is_pair = ~np.eye(len(tree), len(tree) + 1, 1, dtype=bool)
    return _PairTargets(
        arcs=np.argwhere(is_pair) + np.array([1, 0]),
        arc_weights=tree.to_arc_matrix()[is_pair],
        relation_probs=relation_probs[is_pair],
        relation_weights=np.ones(is_pair.sum(), dtype=np.float32),
    )


def _build_tag_targets(trees: Sequence[SoftTree], layer: str, labels: LabelSet) -> TagTargets:
    indices = [np.zeros((0, 3), dtype=np.int64)]
    probs = [np.zeros(0, dtype=np.float32)]
    for sentence_index, tree in enumerate(trees):
        if layer in tree.tags:
            word_indices, label_ids, label_probs = tree.tags[layer].get_nonzero_entries(labels)
            indices.append(np.column_stack([np.full(len(word_indices), sentence_index), word_indices, label_ids]))
            probs.append(label_probs)
    return TagTargets(_concatenate_arrays(indices), _concatenate_arrays(probs))


def _concatenate_arrays(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.concatenate(arrays))
