"""The layers of the parser: character n-gram embeddings, the BiLSTM, the biaffine scorers and the taggers.

Scorers and taggers are initialized to zero, and their weights' first axis is the label, so a new label is a new row.
"""

import unicodedata
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from softtrees.core.labels import LabelSet
from softtrees.core.tag_layers import TagLayer
from softtrees.core.tree import Words
from softtrees.models.outputs import LabeledTensor

NGRAM_BUCKET_COUNT = 16_384
_NGRAM_EMBEDDING_SIZE = 64
_NGRAM_GAIN = 20  # An n-gram occurs in few batches, so its embedding needs a larger effective learning rate.
_MAX_AFFIX_LENGTH = 16  # Characters read at each end of a long word.
_DISTANCE_BOUNDARIES = (0, 1, 2, 3, 4, 5, 7, 10, 14, 20, 30, 50)
_DISTANCE_BUCKET_COUNT = 2 * len(_DISTANCE_BOUNDARIES) + 1
_DISTANCE_GAIN = 10  # These weights are looked up, not multiplied by a wide vector, so they would learn slowly.
_MASKED_LOGIT = -1e4


class CharacterNgramEmbedding(nn.Module):
    """The mean embedding of a word, its character 2- to 4-grams and its capitalization, initialized to zero.

    Training drops each feature with probability `dropout`, since only some features of an unseen word are known.
    """

    def __init__(self, bucket_count: int, output_size: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.vectors = nn.EmbeddingBag(
            bucket_count, _NGRAM_EMBEDDING_SIZE, _weight=torch.zeros(bucket_count, _NGRAM_EMBEDDING_SIZE)
        )
        self.output = nn.Linear(_NGRAM_EMBEDDING_SIZE, output_size, bias=False)

    def forward(self, sentences: Sequence[Words]) -> Tensor:
        max_length = max(map(len, sentences))
        padded_sentences = [(*words, *[""] * (max_length - len(words))) for words in sentences]
        hashes = [_hash_ngrams(word) for words in padded_sentences for word in words]
        device = self.output.weight.device
        buckets = torch.as_tensor(np.concatenate(hashes) % self.vectors.num_embeddings, device=device)
        offsets = torch.as_tensor(np.cumsum([0, *map(len, hashes[:-1])]), device=device)
        if self.training and self.dropout:
            kept_indices = torch.rand(len(buckets), device=device).ge(self.dropout).nonzero()[:, 0]
            buckets = buckets[kept_indices]
            offsets = torch.searchsorted(kept_indices, offsets)
        return self.output(_NGRAM_GAIN * self.vectors(buckets, offsets)).view(len(sentences), max_length, -1)


@lru_cache(maxsize=100_000)
def _hash_ngrams(word: str) -> np.ndarray:
    """Return the hashes of the distinct features of `word`: itself, its n-grams, and "A" if it is capitalized."""
    truncated = word if len(word) <= 2 * _MAX_AFFIX_LENGTH else word[:_MAX_AFFIX_LENGTH] + word[-_MAX_AFFIX_LENGTH:]
    delimited = f"<{unicodedata.normalize('NFC', truncated.lower())}>"
    features = [delimited]
    for size in (2, 3, 4):
        features += (delimited[start : start + size] for start in range(len(delimited) - size + 1))
    if word[:1].isupper():
        features.append("A")
    hashes = [zlib.crc32(feature.encode(errors="replace")) for feature in dict.fromkeys(features)]
    return np.array(hashes, dtype=np.int64)


class SharedDropout(nn.Module):
    """Dropout with one mask for all words of a sentence."""

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.probability = probability

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training or not self.probability:
            return inputs
        keep_mask = torch.rand(len(inputs), 1, inputs.shape[-1], device=inputs.device) >= self.probability
        return inputs * (keep_mask / (1 - self.probability)).to(inputs.dtype)


class BiLstm(nn.Module):
    """A bidirectional LSTM on padded batches, whose results do not depend on the padding.

    Packed sequences would do the same, but on a CPU they replace oneDNN's fused kernel with a far slower loop.
    """

    def __init__(self, hidden_size: int, layer_count: int, dropout: float) -> None:
        super().__init__()
        self.rightward = nn.ModuleList(
            nn.LSTM(hidden_size, hidden_size // 2, batch_first=True) for _ in range(layer_count)
        )
        self.leftward = nn.ModuleList(
            nn.LSTM(hidden_size, hidden_size // 2, batch_first=True) for _ in range(layer_count)
        )
        self.dropout = SharedDropout(dropout)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        batch_size, max_length, _ = states.shape
        positions = torch.arange(max_length, device=states.device)
        reversed_positions = torch.where(positions < lengths[:, None], lengths[:, None] - 1 - positions, positions)
        reversed_indices = (
            reversed_positions + max_length * torch.arange(batch_size, device=states.device)[:, None]
        ).flatten()

        def reverse_sequences(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, reversed_indices).view(values.shape)

        for rightward, leftward in zip(self.rightward, self.leftward, strict=True):
            forward_states = _run_lstm(rightward, states)
            backward_states = reverse_sequences(_run_lstm(leftward, reverse_sequences(states)))
            outputs = torch.cat([forward_states, backward_states], -1)
            states = states + self.dropout(outputs.to(states.dtype))
        return states


def _run_lstm(lstm: nn.Module, states: Tensor) -> Tensor:
    if states.device.type == "cpu":
        return lstm(states)[0]
    # Under bf16 autocast, cuDNN would compute in fp16, where small gradients underflow.
    with torch.autocast(states.device.type, enabled=False):
        return lstm(states.float())[0]


class ArcScorer(nn.Module):
    """SubDP's equation 1, plus a term for the dependent and the distance to the head."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.form = _zero_parameters(nn.Linear(size, size))
        self.distance = _zero_parameters(nn.Linear(size, _DISTANCE_BUCKET_COUNT))

    def forward(self, dependents: Tensor, heads: Tensor) -> Tensor:
        distance_buckets = _compute_distance_buckets(dependents).expand(len(dependents), -1, -1)
        biaffine_scores = self.form(dependents) @ heads.mT
        return biaffine_scores + self.distance(dependents).gather(2, distance_buckets)  # [batch, dependent, head]


class RelationScorer(nn.Module):
    """SubDP's equation 3, plus a bias for the relation and the distance to the head."""

    def __init__(self, size: int, labels: LabelSet) -> None:
        super().__init__()
        self.labels = labels
        self.form = _zero_parameters(nn.Linear(size, len(labels) * size))
        self.dependent = _zero_parameters(nn.Linear(size, len(labels)))
        self.distance = nn.Parameter(torch.zeros(len(labels), _DISTANCE_BUCKET_COUNT))

    def forward(self, dependents: Tensor, heads: Tensor) -> RelationTerms:
        forms = self.form(dependents).unflatten(-1, (len(self.labels), -1))
        return RelationTerms(forms, heads, self.dependent(dependents), _DISTANCE_GAIN * self.distance.T, self.labels)


@dataclass(frozen=True)
class RelationTerms:
    """The terms of the relation logits. Decoding sums them only for the selected heads."""

    forms: Tensor  # [batch, words, relations, size]
    heads: Tensor  # [batch, 1 + words, size]
    by_dependent: Tensor  # [batch, words, relations]
    by_distance: Tensor  # [distance buckets, relations]
    labels: LabelSet

    @cached_property
    @torch.enable_grad()  # The loss reads the same tensor, even if it was first computed under `no_grad`.
    def values(self) -> Tensor:
        """The logits for every head, as [batch, dependent, head, relations]."""
        products = (self.forms.flatten(1, 2) @ self.heads.mT).view(*self.forms.shape[:3], -1)
        by_distance = nn.functional.embedding(_compute_distance_buckets(self.forms), self.by_distance)
        return (products + self.by_dependent[..., None]).mT + by_distance.to(products.dtype)

    def gather_heads(self, heads: Tensor) -> Tensor:
        """Return the logits for `heads` of shape [batch, words], as [batch, words, relations]."""
        head_states = self.heads.gather(1, heads[..., None].expand(-1, -1, self.heads.shape[-1]))
        distance_buckets = _compute_distance_buckets(self.forms).gather(1, heads.T).T
        return (
            (head_states[:, :, None] @ self.forms.mT)[:, :, 0] + self.by_dependent + self.by_distance[distance_buckets]
        )


class Tagger(nn.Module):
    """Scores one layer's labels for each word. A label's score is the sum of its parts' scores."""

    def __init__(self, size: int, layer: TagLayer, labels: LabelSet) -> None:
        super().__init__()
        self.layer = layer
        self.labels = labels
        self.parts = LabelSet().union(part for label in labels for part in layer.split_label(label))
        self.weight = nn.Parameter(torch.zeros(len(self.parts), size))
        self.bias = nn.Parameter(torch.zeros(len(labels)))
        self._membership: Tensor | None = None
        candidate_lookup = layer.build_candidate_lookup(labels)
        self._get_candidates = candidate_lookup and lru_cache(maxsize=100_000)(candidate_lookup)

    def forward(self, states: Tensor, sentences: Sequence[Words]) -> LabeledTensor:
        if self._membership is None or self._membership.device != states.device:
            self._membership = self._build_membership_matrix().to(states.device)
        factors = [states.flatten(0, 1), self.weight.T.to(states.dtype), self._membership.T.to(states.dtype)]
        scores = torch.linalg.multi_dot(factors).unflatten(0, states.shape[:2]) + self.bias  # [batch, words, labels]
        if self._get_candidates:
            candidate_ids = [self._get_candidates(word) for words in sentences for word in words]
            word_positions = np.argwhere(np.arange(states.shape[1]) < np.array([[len(words)] for words in sentences]))
            excluded_mask = np.ones(scores.shape, dtype=bool)
            excluded_mask[*word_positions.repeat(list(map(len, candidate_ids)), 0).T, np.concatenate(candidate_ids)] = (
                False
            )
            scores = scores.masked_fill(torch.as_tensor(excluded_mask, device=states.device), _MASKED_LOGIT)
        return LabeledTensor(scores.log_softmax(-1), self.labels)

    def _build_membership_matrix(self) -> Tensor:
        """Return a [labels, parts] matrix that is 1 where a label has a part."""
        membership = np.zeros((len(self.labels), len(self.parts)), dtype=np.float32)
        for row, label in zip(membership, self.labels, strict=True):
            row[[self.parts.ids[part] for part in self.layer.split_label(label)]] = 1
        return torch.from_numpy(membership)


@torch.no_grad()
def resize_output_layer[Scorer: nn.Module](new_layer: Scorer, old_layer: nn.Module) -> Scorer:
    """Copy the weights of `old_layer` into the first rows of `new_layer`, which has more labels, and return it."""
    for new_parameter, old_parameter in zip(new_layer.parameters(), old_layer.parameters(), strict=True):
        new_parameter[: len(old_parameter)] = old_parameter
    return new_layer


def _compute_distance_buckets(dependents: Tensor) -> Tensor:
    """Return the bucket of each signed distance, as [dependent, head]. The root has the middle bucket."""
    heads = torch.arange(dependents.shape[1] + 1, device=dependents.device)
    offsets = (heads - heads[1:, None]) * (heads > 0)
    boundaries = torch.tensor(_DISTANCE_BOUNDARIES, device=dependents.device)
    return len(_DISTANCE_BOUNDARIES) + offsets.sign() * torch.bucketize(offsets.abs(), boundaries)


def _zero_parameters(linear: nn.Linear) -> nn.Linear:
    for parameter in linear.parameters():
        nn.init.zeros_(parameter)
    return linear
