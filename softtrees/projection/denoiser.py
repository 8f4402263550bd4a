"""A small network that corrects projected trees, trained on languages that have treebanks.

Its input is the projected tree and the delexicalised features of `CorpusStatistics`, so it applies to any language.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import gelu, pad
from torch.nn.utils.rnn import pad_sequence

from softtrees.core.labels import UD_RELATIONS, UD_UPOS, ProjectedLabels
from softtrees.core.soft_tree import SoftTree
from softtrees.core.tag_layers import UPOS_LAYER
from softtrees.models.layers import ArcScorer, BiLstm, RelationScorer
from softtrees.models.outputs import LabeledTensor, ParserScores, TreeDistributions

_WORD_ORDER_RELATIONS = [UD_RELATIONS.ids[name] for name in ("case", "obj", "amod", "nmod", "nsubj", "aux")]
_ROLE_FEATURE_COUNT = len(UD_RELATIONS) + len(UD_UPOS) + 3
FEATURE_COUNT = 2 * _ROLE_FEATURE_COUNT + len(UD_RELATIONS) + len(_WORD_ORDER_RELATIONS) + 8  # For each word.
WEIGHTS_PATH = Path(__file__).resolve().parents[1] / "bundled" / "denoiser" / "model.safetensors"
_HIDDEN_SIZE, _ARC_SIZE, _LABEL_SIZE, _DROPOUT = 160, 64, 24, 0.1
_PATH_COUNT = 6


class CorpusStatistics:
    """Each word type's projected relations and tags over all of `trees`, and the language's word order."""

    def __init__(self, trees: Sequence[SoftTree]) -> None:
        self._ids: dict[str, int] = {}
        ids = [self._ids.setdefault(word.casefold(), len(self._ids)) for tree in trees for word in tree.words]
        self._counts = np.bincount(ids, minlength=len(self._ids) + 1)  # The last id stands for any unseen word.
        self._role_sums = np.zeros((len(self._counts), _ROLE_FEATURE_COUNT), dtype=np.float32)
        np.add.at(self._role_sums, ids, np.concatenate([_compute_role_features(tree) for tree in trees]))
        head_left_mass = sum(_is_head_left(tree) @ _compute_joint_probs(tree) for tree in trees)
        order = 2 * (head_left_mass + 1) / (self._role_sums[:, : len(UD_RELATIONS)].sum(0) + 2) - 1
        mass = sum(tree.mass.sum() for tree in trees) / len(ids)
        self._language_features = np.append(order[_WORD_ORDER_RELATIONS], 4 * mass - 2)
        self._word_count = len(ids)

    def extract_features(self, tree: SoftTree) -> np.ndarray:
        """Return [words, FEATURE_COUNT]. No feature identifies a word or a language."""
        ids = [self._ids.get(word.casefold(), -1) for word in tree.words]
        counts = self._counts[ids]
        columns = [
            _compute_role_features(tree),
            _sum_by_word(tree, 1, _compute_joint_probs(tree)).clip(max=1),
            self._role_sums[ids] / (counts[:, None] + 1),
            np.log1p(1000 * counts / self._word_count) / 2,
            1 / (counts + 1),
            list(map(_compute_shape_features, tree.words)),
            np.tile(self._language_features, (len(tree), 1)),
        ]
        return np.column_stack(columns).astype(np.float32)


def _compute_role_features(tree: SoftTree) -> np.ndarray:
    """Return each word's relations, tags, mass on heads to its left, total mass and number of dependents."""
    leftward = _sum_by_word(tree, 0, (_is_head_left(tree) * tree.arc_probs)[:, None])
    dependents = _sum_by_word(tree, 1, tree.arc_probs[:, None]).clip(max=3) / 2
    tags = tree.tags[UPOS_LAYER.name].to_dense(UD_UPOS)
    return np.column_stack([_sum_by_word(tree, 0, _compute_joint_probs(tree)), tags, leftward, tree.mass, dependents])


def _compute_joint_probs(tree: SoftTree) -> np.ndarray:
    return tree.arc_probs[:, None] * tree.relations.to_dense(UD_RELATIONS)


def _is_head_left(tree: SoftTree) -> np.ndarray:
    dependents, heads = tree.arcs.T
    return (heads > 0) & (heads < dependents)


def _sum_by_word(tree: SoftTree, end: int, by_arc: np.ndarray) -> np.ndarray:
    """Sum `by_arc` over the arcs in which each word is the dependent (`end` 0) or the head (`end` 1)."""
    sums = np.zeros((len(tree) + 1, by_arc.shape[1]), dtype=np.float32)
    np.add.at(sums, tree.arcs[:, end], by_arc)
    return sums[1:]


def _compute_shape_features(word: str) -> tuple[float, ...]:
    is_punctuation = not any(map(str.isalnum, word))
    return (
        is_punctuation,
        word in (",", "،", "、", "，"),
        word[:1].isdigit(),
        word[:1].isupper(),
        min(len(word), 12) / 6,
    )


class ProjectionDenoiser(nn.Module):
    """Maps projected trees with UD's labels to normalised distributions. Attribute names are weight keys."""

    def __init__(self) -> None:
        super().__init__()
        relation_count = len(UD_RELATIONS)
        self.words, self.root = nn.Linear(FEATURE_COUNT, _HIDDEN_SIZE), nn.Parameter(torch.zeros(_HIDDEN_SIZE))
        self.lower, self.upper = BiLstm(_HIDDEN_SIZE, 1, _DROPOUT), BiLstm(_HIDDEN_SIZE, 1, _DROPOUT)
        self.neighbours = nn.Linear(2 * _HIDDEN_SIZE, _HIDDEN_SIZE)
        self.roles = nn.Linear(_HIDDEN_SIZE, 2 * _ARC_SIZE + 2 * _LABEL_SIZE)
        self.arcs, self.relations = ArcScorer(_ARC_SIZE), RelationScorer(_LABEL_SIZE, UD_RELATIONS)
        self.tags = nn.Linear(_HIDDEN_SIZE, len(UD_UPOS))
        # From the relations projected between two words, in both directions, to each true relation and to the arc.
        self.reading = nn.Linear(2 * relation_count, relation_count + 1, bias=False)
        self.trust = nn.Linear(_HIDDEN_SIZE, 2 * _PATH_COUNT + 1)
        with torch.no_grad():  # The initial output follows the projection.
            self.reading.weight.zero_()[:relation_count, :relation_count] = torch.eye(relation_count)
            self.trust.weight.zero_()
            self.trust.bias.zero_()[[0, -1]] = 1

    @classmethod
    def from_bundled_weights(cls, device: torch.device) -> ProjectionDenoiser:
        with torch.random.fork_rng([]):
            denoiser = cls()
        denoiser.load_state_dict(load_file(WEIGHTS_PATH))
        return denoiser.to(device).eval()

    def forward(self, trees: Sequence[SoftTree], statistics: Sequence[CorpusStatistics]) -> ParserScores:
        """Score `trees`. `statistics` has, for each tree, the statistics of its corpus."""
        device = self.root.device
        projected = TreeDistributions.from_trees(trees, ProjectedLabels(), device)
        features = [
            torch.from_numpy(corpus.extract_features(tree)) for tree, corpus in zip(trees, statistics, strict=True)
        ]
        arcs = pad(projected.arcs, (0, 0, 1, 0))  # [batch, 1 + words, 1 + words]
        lengths = torch.tensor([len(tree) + 1 for tree in trees], device=device)

        words = gelu(self.words(2 * pad_sequence(features, batch_first=True).to(device)))
        states = self.lower(torch.cat([self.root.to(words.dtype).expand(len(trees), 1, -1), words], 1), lengths)
        context = torch.cat([arcs @ states, arcs.mT @ states / 2], -1)  # Each word's projected head and dependents.
        states = self.upper(states + gelu(self.neighbours(context)), lengths)

        as_dependent, as_head, in_relation = self.trust(states).split([_PATH_COUNT, _PATH_COUNT, 1], -1)
        path_scores = (_compute_path_features(arcs) * (as_dependent[:, :, None] + as_head[:, None])).sum(-1)[:, 1:]
        joint = projected.joint
        bidirectional = torch.cat([joint, pad(joint[:, :, 1:].transpose(1, 2), (0, 0, 1, 0))], -1)
        arc_evidence = self.reading(4 * bidirectional.sqrt())  # [batch, dependent, head, relations + 1]
        sizes = [_ARC_SIZE] * 2 + [_LABEL_SIZE] * 2
        arc_dependent, arc_head, relation_dependent, relation_head = gelu(self.roles(states)).split(sizes, -1)
        relations = self.relations(relation_dependent[:, 1:], relation_head).values
        tags = self.tags(states[:, 1:]).float() + 3 * projected.upos
        return ParserScores.from_logits(
            [tree.words for tree in trees],
            self.arcs(arc_dependent[:, 1:], arc_head) + path_scores + arc_evidence[..., -1],
            LabeledTensor(relations + arc_evidence[..., :-1] * in_relation[:, 1:, None], UD_RELATIONS),
            {UPOS_LAYER.name: LabeledTensor(tags.log_softmax(-1), UD_UPOS)},
        )


def _compute_path_features(arcs: Tensor) -> Tensor:
    """Return [batch, word, word, path]: the log-scaled mass of the head, dependent, grandparent and other paths."""
    grandparents = arcs @ arcs
    paths = [arcs, arcs.mT, grandparents, grandparents.mT, arcs @ arcs.mT, grandparents @ arcs.mT]
    return torch.log1p(20 * torch.stack(paths, -1))
