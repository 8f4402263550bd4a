"""Caches of loaded encoders and of their output."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import psutil
import torch

from softtrees.core.tree import Words
from softtrees.models.encoder import EncodeFunction, Encoder, Encoding, RespellingEncoder, estimate_memory
from softtrees.models.modeling import SoftTreeParser
from softtrees.models.quantization import FrozenEncoderCache
from softtrees.utils.batching import chunk_by_size
from softtrees.utils.devices import ComputeConfig
from softtrees.utils.distributed import create_progress_bar, get_local_world_size, init_process_group

_CGROUP_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")  # A container's limit, which psutil does not report.


class ModelCache:
    """The frozen encoders and encoding caches that the stages of one run have in common.

    Args:
        device: The device to load models on. By default it is the GPU if there is one.
        directory: The directory for encodings that do not fit in memory. Without it, no encodings are cached.
        sources: Whether to cache the encodings of a bitext's source side, which only a second projection would read.
        disk: The disk budget of each `EncodingCache`, in bytes.
    """

    def __init__(
        self,
        device: str | None = None,
        directory: Path | None = None,
        *,
        sources: bool = False,
        disk: int | None = None,
    ) -> None:
        self.hardware = ComputeConfig.select(device)
        self.encoders = FrozenEncoderCache()
        self.directory = directory
        self.caches_sources = sources
        self.disk_budget = disk
        self._encoding_caches: dict[Encoder, EncodingCache] = {}
        init_process_group(self.hardware.device)

    def load_parser(self, name: str | os.PathLike[str] | None) -> SoftTreeParser:
        return SoftTreeParser.from_pretrained(name, device=self.hardware.device, encoders=self.encoders)

    def get_encoding_cache(self, encoder: Encoder | None) -> EncodingCache | None:
        """Return the cache of `encoder`'s output, or `None` if there is no `encoder` or no `directory`."""
        if not (self.directory and encoder):
            return None
        if isinstance(encoder, RespellingEncoder):
            base_cache = self.get_encoding_cache(encoder.base)
            return base_cache and RespellingCache(encoder, base_cache)
        if encoder not in self._encoding_caches:
            self._encoding_caches[encoder] = EncodingCache(encoder, self.directory, disk_budget=self.disk_budget)
        return self._encoding_caches[encoder]


class _DiskEntry(NamedTuple):
    """The byte offset and layout of an encoding's `states` in the cache file, and its `ends`."""

    offset: int
    shape: torch.Size
    dtype: torch.dtype
    ends: np.ndarray


class EncodingCache:
    """An `EncodeFunction` that caches a frozen encoder's output by sentence, in memory and then on disk.

    Args:
        encoder: The encoder to call on a cache miss.
        directory: The directory of the temporary cache file.
        memory_budget: Bytes on the encoder's device. By default it is half of the free memory.
        disk_budget: Bytes in `directory`. By default it is half of the free disk space.
    """

    def __init__(
        self, encoder: Encoder, directory: Path, memory_budget: int | None = None, disk_budget: int | None = None
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        if memory_budget is None:
            memory_budget = _get_free_memory(encoder.network.device) // 2
        if disk_budget is None:
            disk_budget = shutil.disk_usage(directory).free // get_local_world_size() // 2
        self.encoder = encoder
        self.directory = directory
        self.in_memory: dict[Words, Encoding] = {}
        self.on_disk: dict[Words, _DiskEntry] = {}
        self._remaining_memory = memory_budget
        self._remaining_disk = disk_budget
        self._file: IO[bytes] | None = None

    def __call__(self, sentences: Sequence[Words]) -> list[Encoding]:
        uncached = self._select_uncached(sentences)
        if uncached:
            self.encoder.network.eval()
        with torch.no_grad():
            computed = dict(zip(uncached, self.encoder(uncached), strict=True))
        self._store_encodings(computed)
        return [computed.get(words) or self.in_memory.get(words) or self._read_encoding(words) for words in sentences]

    def precompute(self, sentences: Sequence[Words]) -> None:
        """Encode `sentences` in order of length, until the budgets are exhausted."""
        uncached = sorted(self._select_uncached(sentences), key=len)
        with create_progress_bar("Encoding", len(uncached), "sentences") as progress_bar:
            for chunk in chunk_by_size(uncached, lambda words: estimate_memory(words, self.encoder)):
                self(chunk)
                if self._select_uncached(chunk):
                    break
                progress_bar.update(len(chunk))

    def _select_uncached(self, sentences: Sequence[Words]) -> list[Words]:
        distinct = dict.fromkeys(sentences)
        return [words for words in distinct if words not in self.in_memory and words not in self.on_disk]

    def _store_encodings(self, encodings: dict[Words, Encoding]) -> None:
        """Store all of `encodings` or none: they are views of one batch, so any one keeps the batch allocated."""
        byte_count = sum(encoding.states.nbytes for encoding in encodings.values())
        if byte_count <= self._remaining_memory:
            self._remaining_memory -= byte_count
            self.in_memory |= encodings
        elif byte_count <= self._remaining_disk:
            self._remaining_disk -= byte_count
            self._file = self._file or tempfile.TemporaryFile(dir=self.directory)  # noqa: SIM115
            for words, encoding in encodings.items():
                states = encoding.states.cpu().contiguous()
                offset = self._file.seek(0, os.SEEK_END)
                self.on_disk[words] = _DiskEntry(offset, states.shape, states.dtype, encoding.ends)
                self._file.write(states.view(torch.uint8).numpy().data)

    def _read_encoding(self, words: Words) -> Encoding:
        entry = self.on_disk[words]
        assert self._file
        self._file.seek(entry.offset)
        buffer = bytearray(self._file.read(entry.shape.numel() * entry.dtype.itemsize))
        states = torch.frombuffer(buffer, dtype=entry.dtype).view(entry.shape)
        return Encoding(states.to(self.encoder.network.device), entry.ends)


class RespellingCache(EncodingCache):
    """A view of `base`, the cache of `encoder.base`, so that sentences which respelling leaves alone are cache hits."""

    def __init__(self, encoder: RespellingEncoder, base: EncodingCache) -> None:
        self.encoder = encoder
        self._respell = encoder.respell
        self._base = base

    def __call__(self, sentences: Sequence[Words]) -> list[Encoding]:
        return self._base(list(map(self._respell, sentences)))

    def precompute(self, sentences: Sequence[Words]) -> None:
        self._base.precompute(list(map(self._respell, sentences)))


class PairEncoder:
    """One `EncodeFunction` for each side of a bitext, `sources` and `targets`, cached as `model_cache` specifies."""

    def __init__(self, encoder: Encoder, model_cache: ModelCache) -> None:
        cached_encoder = model_cache.get_encoding_cache(encoder) or encoder
        self.encoder = encoder
        self.sources = LastBatchCache(cached_encoder if model_cache.caches_sources else encoder)
        self.targets = LastBatchCache(cached_encoder)


class LastBatchCache:
    """An `EncodeFunction` that caches the most recent batch, since consecutive stages request the same one."""

    def __init__(self, encode: EncodeFunction) -> None:
        self._encode = encode
        self._encodings: dict[Words, Encoding] = {}

    @torch.no_grad()
    def __call__(self, sentences: Sequence[Words]) -> list[Encoding]:
        if not all(words in self._encodings for words in sentences):
            self._encodings = {}  # Freed first, so that two batches are never allocated at once.
            self._encodings = dict(zip(sentences, self._encode(sentences), strict=True))
        return [self._encodings[words] for words in sentences]


def _get_free_memory(device: torch.device) -> int:
    """Return the bytes available to this process: a whole GPU's, or its fraction of the node's main memory."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free_bytes = psutil.virtual_memory().available
    limit = _CGROUP_MEMORY_LIMIT.read_text().strip() if _CGROUP_MEMORY_LIMIT.exists() else ""
    if limit.isdecimal():
        free_bytes = min(free_bytes, int(limit) - psutil.Process().memory_info().rss)
    return free_bytes // get_local_world_size()
