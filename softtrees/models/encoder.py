"""Subword tokenization and contextual encoding of sentences, by any Hub encoder with a fast tokenizer."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from tokenizers import Tokenizer
from torch import Tensor
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel
from transformers.utils import logging

from softtrees.core.tree import MAX_WORDS, Words
from softtrees.exceptions import SoftTreesError
from softtrees.utils.batching import map_batches
from softtrees.utils.devices import ComputeConfig, limit_kernel_caches

MAX_SUBWORDS = 4 * MAX_WORDS
_MAX_WORD_LENGTH = 10_000  # Characters. A tokenizer allocates hundreds of bytes for each character of a word.
_MAX_POSITIONS = 512
_OVERHEAD_BYTES = 4096  # For each subword or word: the text, the trees and the tables.

# Maps rows of subword ids and layer indices to one [subwords of all rows, hidden] tensor for each layer.
type ForwardFunction = Callable[[Sequence[list[int]], Sequence[int]], list[Tensor]]


@dataclass(frozen=True, eq=False)
class Encoding:
    """The hidden states of one sentence, which both the parser and the aligner read."""

    states: Tensor  # [layers, subwords, hidden]
    ends: np.ndarray  # [words]: the index after each word's last subword

    @property
    def starts(self) -> np.ndarray:
        return np.concatenate([[0], self.ends[:-1]])


EncodeFunction = Callable[[Sequence[Words]], list[Encoding]]  # An `Encoder`, or a cache of its output.


class SubwordTokenizer:
    """Maps each word to subword ids, independently of its context.

    Attributes:
        prefix_ids: The special tokens that precede a sequence.
        suffix_ids: The special tokens that follow a sequence.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.tokenizer = tokenizer
        probe = tokenizer.encode("a")
        text_positions = [position for position, is_special in enumerate(probe.special_tokens_mask) if not is_special]
        self.prefix_ids = probe.ids[: text_positions[0]]
        self.suffix_ids = probe.ids[text_positions[-1] + 1 :]
        added_tokens = tokenizer.get_added_tokens_decoder()
        self._special_tokens = {token_id: token.content for token_id, token in added_tokens.items() if token.special}
        unknown_ids = (token_id for token_id, token in self._special_tokens.items() if "unk" in token.lower())
        self.unknown_id = next(unknown_ids, 0)
        self._split_word_cached = lru_cache(maxsize=100_000)(self._split_word)

    @classmethod
    def from_directory(cls, directory: Path) -> SubwordTokenizer:
        if (directory / "tokenizer.json").exists():  # Loads seconds faster than `AutoTokenizer`.
            return cls(Tokenizer.from_file(str(directory / "tokenizer.json")))
        if not any(directory.glob("vocab.*")) and not any(directory.glob("*.model")):
            raise SoftTreesError(f"{directory} has no tokenizer; save the encoder's tokenizer there too")
        return cls(transformers.AutoTokenizer.from_pretrained(directory, trust_remote_code=False).backend_tokenizer)

    def tokenize_words(self, words: Words) -> list[list[int]]:
        """Return each word's subword ids. Above `MAX_SUBWORDS` in total, long words are truncated in the middle."""
        ids_by_word = list(map(self._split_word_cached, words))
        if sum(map(len, ids_by_word)) <= MAX_SUBWORDS:
            return ids_by_word
        half_length = max(1, MAX_SUBWORDS // len(words) // 2)
        return [ids if len(ids) <= 2 * half_length else ids[:half_length] + ids[-half_length:] for ids in ids_by_word]

    def compute_unknown_rate(self, sentences: Sequence[Words]) -> float:
        """Return the fraction of the subwords of `sentences` that are the unknown token."""
        ids = [subword_id for words in sentences for subword_id in chain.from_iterable(self.tokenize_words(words))]
        return ids.count(self.unknown_id) / max(len(ids), 1)

    def __contains__(self, word: object) -> bool:
        """Whether `word` is one known subword, in lower case or capitalised."""
        spellings = (self._split_word_cached(variant) for variant in (str(word), str(word).capitalize()))
        return any(len(ids) == 1 and ids[0] != self.unknown_id for ids in spellings)

    def _split_word(self, word: str) -> list[int]:
        if len(word) > _MAX_WORD_LENGTH:
            word = word[: _MAX_WORD_LENGTH // 2] + word[-_MAX_WORD_LENGTH // 2 :]
        word = unicodedata.normalize("NFC", word)
        ids = self._encode_text(" " + word)  # Byte-level tokenizers mark the start of a word by its space.
        # Literal text such as <s> is encoded by character, never as a special token.
        if any(self._special_tokens[token_id] in word for token_id in ids if token_id in self._special_tokens):
            ids = list(chain.from_iterable(map(self._encode_text, word)))
        return ids or [self.unknown_id]

    def _encode_text(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids


@dataclass(frozen=True)
class _Window:
    sentence_index: int
    input_ids: list[int]
    output_positions: range  # The positions whose states are used; the others are context.


class Encoder:
    """Encodes sentences with a transformer, in overlapping windows if they exceed its maximum length.

    Args:
        network: The transformer, truncated after the last of `layers`.
        tokenizer: Its tokenizer.
        layers: The indices of the hidden states to return; 0 is the embeddings.
        dtype: The dtype of the returned states, and of the computation unless `forward` is given.
        forward: A replacement for the `forward` method of `network`.
    """

    def __init__(
        self,
        network: PreTrainedModel,
        tokenizer: SubwordTokenizer,
        layers: Sequence[int],
        dtype: torch.dtype,
        forward: ForwardFunction | None = None,
    ) -> None:
        limit_kernel_caches()
        self.network = network
        self.tokenizer = tokenizer
        self.layers = tuple(layers)
        self.dtype = dtype
        self._forward = forward or PaddedForward(network, dtype)
        embedding_count = getattr(network.config, "max_position_embeddings", _MAX_POSITIONS)
        max_positions = min(_MAX_POSITIONS, embedding_count - get_position_offset(network))
        self.window_size = max_positions - len(tokenizer.prefix_ids) - len(tokenizer.suffix_ids)

    def __call__(self, sentences: Sequence[Words]) -> list[Encoding]:
        tokenized_sentences = [self.tokenizer.tokenize_words(words) for words in sentences]
        windows: list[_Window] = []
        for sentence_index, ids_by_word in enumerate(tokenized_sentences):
            windows += self._split_windows(sentence_index, list(chain.from_iterable(ids_by_word)))
        window_states = map_batches(
            lambda batch: self._encode_windows([windows[index] for index in batch]),
            [len(window.input_ids) for window in windows],
            self.network.device,
        )
        states_by_sentence: list[list[Tensor]] = [[] for _ in sentences]
        for window, states in zip(windows, window_states, strict=True):
            states_by_sentence[window.sentence_index].append(states)
        encodings = []
        for parts, ids_by_word in zip(states_by_sentence, tokenized_sentences, strict=True):
            states = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
            encodings.append(Encoding(states, np.cumsum([len(ids) for ids in ids_by_word])))
        return encodings

    def _split_windows(self, sentence_index: int, ids: list[int]) -> Iterator[_Window]:
        """Yield windows whose outputs partition `ids`, each with a quarter window of context on its inner sides."""
        context_size = self.window_size // 4
        output_start = 0
        while output_start < len(ids):
            start = max(0, min(output_start - context_size, len(ids) - self.window_size))
            end = start + self.window_size
            output_end = len(ids) if end >= len(ids) else end - context_size
            input_ids = self.tokenizer.prefix_ids + ids[start:end] + self.tokenizer.suffix_ids
            offset = len(self.tokenizer.prefix_ids) - start
            yield _Window(sentence_index, input_ids, range(output_start + offset, output_end + offset))
            output_start = output_end

    def _encode_windows(self, windows: list[_Window]) -> Sequence[Tensor]:
        """Return the states at each window's `output_positions`, as [layers, subwords, hidden]."""
        positions: list[int] = []
        offset = 0
        for window in windows:
            positions += (offset + position for position in window.output_positions)
            offset += len(window.input_ids)
        output_indices = torch.as_tensor(positions, device=self.network.device)
        hidden_states = self._forward([window.input_ids for window in windows], self.layers)
        states = torch.stack([layer.index_select(0, output_indices).to(self.dtype) for layer in hidden_states])
        return states.split([len(window.output_positions) for window in windows], dim=1)


class RespellingEncoder(Encoder):
    """An encoder that applies `respell` to each sentence first. It has the weights of `base`, without a copy."""

    def __init__(self, base: Encoder, respell: Callable[[Words], Words]) -> None:
        super().__init__(base.network, base.tokenizer, base.layers, base.dtype)
        self.base = base
        self.respell = respell

    def __call__(self, sentences: Sequence[Words]) -> list[Encoding]:
        return self.base(list(map(self.respell, sentences)))


@dataclass(frozen=True)
class PaddedForward:
    """A `ForwardFunction` that calls `network` on a padded batch. It supports any encoder and device, and training."""

    network: PreTrainedModel
    dtype: torch.dtype

    def __call__(self, rows: Sequence[list[int]], layers: Sequence[int]) -> list[Tensor]:
        device = self.network.device
        lengths = np.array([len(row) for row in rows])
        mask = np.arange(lengths.max()) < lengths[:, None]
        padded_ids = np.full(mask.shape, self.network.config.pad_token_id or 0)
        padded_ids[mask] = np.concatenate(rows)
        input_ids = torch.as_tensor(padded_ids, device=device)
        attention_mask = torch.as_tensor(mask, device=device)
        unpadded_indices = torch.as_tensor(np.flatnonzero(mask), device=device)
        with ComputeConfig(device, self.dtype).autocast():
            outputs = self.network(input_ids=input_ids, attention_mask=attention_mask, output_hidden_states=True)
        return [outputs.hidden_states[layer].flatten(0, 1).index_select(0, unpadded_indices) for layer in layers]


def estimate_memory(words: Words, *encoders: Encoder | None) -> int:
    """Estimate the bytes needed to process the sentence `words`, including its states from each of `encoders`."""
    byte_count = 0
    for encoder in filter(None, encoders):
        state_bytes = len(encoder.layers) * encoder.network.config.hidden_size * encoder.dtype.itemsize
        subword_count = sum(map(len, encoder.tokenizer.tokenize_words(words)))
        byte_count += (state_bytes + _OVERHEAD_BYTES) * subword_count
    return byte_count or _OVERHEAD_BYTES * len(words)


def get_alignment_layer(layer_count: int) -> int:
    """Return the layer at two thirds of `layer_count`, rounded up, as SimAlign uses layer 8 of 12."""
    return -(-2 * layer_count // 3)


def get_position_offset(network: PreTrainedModel) -> int:
    """Return the first position id. RoBERTa's positions start after its padding index."""
    return getattr(getattr(network, "embeddings", None), "padding_idx", -1) + 1


def load_transformer(directory: Path, layer_count: int) -> PreTrainedModel:
    """Load the first `layer_count` layers of the encoder in `directory`."""
    config = read_encoder_config(directory)
    config.num_hidden_layers = layer_count
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:layer_count]
    with suppress_loading_reports(directory):
        network, loading_info = AutoModel.from_pretrained(
            directory, config=config, dtype=torch.float32, use_safetensors=True, output_loading_info=True
        )
    if any("pooler" not in key for key in loading_info["missing_keys"]):
        raise SoftTreesError(f"{directory} lacks some of the encoder's weights; fetch it again")
    return remove_pooler(network)


def read_encoder_config(directory: Path) -> PreTrainedConfig:
    try:
        config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise SoftTreesError(f"{directory} is not an encoder that transformers can load without remote code") from error
    if config.is_encoder_decoder:
        raise SoftTreesError(f"{directory} is an encoder-decoder model; choose an encoder such as XLM-R or mBERT")
    return config


def remove_pooler(network: PreTrainedModel) -> PreTrainedModel:
    """Remove the pooler in place: it receives no gradient, which is an error in distributed training."""
    network.pooler = None
    return network


@contextmanager
def suppress_loading_reports(model_name: object) -> Iterator[None]:
    """Disable transformers' warnings and progress bars, and report a safetensors error for `model_name` in one line.

    Layers are dropped on purpose, so the warning about unused weights is noise. Callers check for missing weights.
    """
    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except SafetensorError as error:
        raise SoftTreesError(
            f"{model_name}: cannot read or write the weights ({error}); check the file and the free disk space"
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
