"""Word alignment by SimAlign's method (Jalili Sabet et al., 2020), in batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence

from softtrees.alignment.links import SentencePair, SoftAlignment
from softtrees.models.cache import PairEncoder
from softtrees.models.encoder import Encoding
from softtrees.utils.batching import map_batches


@dataclass(frozen=True)
class SimilarityAligner:
    """Aligns words by the cosine similarity of their subwords in one `layer` of an encoder."""

    pair_encoder: PairEncoder
    layer: int
    matching: str = "argmax"

    def __call__(self, pairs: Sequence[SentencePair]) -> list[SoftAlignment]:
        return self._map_cosines(pairs, self._match_words)

    def compute_word_cosines(self, pairs: Sequence[SentencePair]) -> list[np.ndarray]:
        """Return a [source, target] matrix for each pair, with the maximum cosine over the two words' subwords."""

        def pool_subwords(cosines: np.ndarray, source: Encoding, target: Encoding) -> np.ndarray:
            return np.maximum.reduceat(np.maximum.reduceat(cosines, source.starts, 0), target.starts, 1)

        return self._map_cosines(pairs, pool_subwords)

    def embed_sentences(self, pairs: Sequence[SentencePair]) -> list[np.ndarray]:
        """Return each side's mean-pooled sentence vectors, centred on that side's mean and scaled to unit length."""
        embeddings = []
        for encodings in self._encode_pairs(pairs):
            vectors = torch.stack([self._get_layer_states(encoding).mean(0) for encoding in encodings]).float()
            embeddings.append(normalize(vectors - vectors.mean(0), dim=-1).cpu().numpy())
        return embeddings

    def _map_cosines[Result](
        self, pairs: Sequence[SentencePair], function: Callable[[np.ndarray, Encoding, Encoding], Result]
    ) -> list[Result]:
        """Call `function` with each pair's [source subwords, target subwords] cosines and its two encodings."""
        sources, targets = self._encode_pairs(pairs)

        def stack_unit_vectors(encodings: Sequence[Encoding], indices: list[int]) -> Tensor:
            states = [self._get_layer_states(encodings[index]) for index in indices]
            return normalize(pad_sequence(states, batch_first=True).float(), dim=-1)

        def process_batch(indices: list[int]) -> list[Result]:
            padded_cosines = stack_unit_vectors(sources, indices) @ stack_unit_vectors(targets, indices).mT
            results = []
            for index, cosines in zip(indices, padded_cosines.cpu().numpy(), strict=True):
                source, target = sources[index], targets[index]
                results.append(function(cosines[: source.ends[-1], : target.ends[-1]], source, target))
            return results

        lengths = [int(max(source.ends[-1], target.ends[-1])) for source, target in zip(sources, targets, strict=True)]
        return map_batches(process_batch, lengths, sources[0].states.device)

    def _encode_pairs(self, pairs: Sequence[SentencePair]) -> tuple[list[Encoding], list[Encoding]]:
        sources = self.pair_encoder.sources([pair.source for pair in pairs])
        targets = self.pair_encoder.targets([pair.target for pair in pairs])
        return sources, targets

    def _get_layer_states(self, encoding: Encoding) -> Tensor:
        return encoding.states[self.pair_encoder.encoder.layers.index(self.layer)]

    def _match_words(self, cosines: np.ndarray, source: Encoding, target: Encoding) -> SoftAlignment:
        """Align two words if any of their subwords are aligned."""
        from simalign import SentenceAligner  # Importing it takes seconds, and the default matching does not need it.

        similarity = (cosines + 1) / 2
        if self.matching == "argmax":
            matches = np.multiply(*SentenceAligner.get_alignment_matrix(similarity))
        elif self.matching == "itermax":
            matches = SentenceAligner.iter_max(similarity)
        else:
            matches = SentenceAligner.get_max_weight_match(similarity)
        source_subwords, target_subwords = matches.nonzero()
        source_ids = (source.ends.searchsorted(source_subwords, side="right") + 1).tolist()
        target_ids = (target.ends.searchsorted(target_subwords, side="right") + 1).tolist()
        return dict.fromkeys(sorted(zip(source_ids, target_ids, strict=True)), 1.0)
