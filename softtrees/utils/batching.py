"""Chunking and batching by size in bytes, words or subwords, so that memory use is bounded for any input."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch

from softtrees.exceptions import SoftTreesError

CHUNK_BYTES = 320 * 2**20  # The memory budget of a chunk of sentences, as `estimate_memory` counts it.
BATCH_BUDGET = 1536  # Subwords or words in a batch on a CPU.
_GPU_BUDGET_FACTOR = 16

logger = logging.getLogger(__name__)


def chunk_by_size[Item](
    items: Iterable[Item], get_size: Callable[[Item], int], budget: int | None = None
) -> Iterator[list[Item]]:
    """Yield lists of consecutive items. Each ends once its total size reaches `budget`, by default `CHUNK_BYTES`."""
    chunk: list[Item] = []
    chunk_size = 0
    for item in items:
        chunk.append(item)
        chunk_size += get_size(item)
        if chunk_size >= (budget or CHUNK_BYTES):
            yield chunk
            chunk = []
            chunk_size = 0
    if chunk:
        yield chunk


def batch_by_length(lengths: Sequence[int], budget: int, padding: float = 1 / 16) -> Iterator[list[int]]:
    """Yield batches of indices into `lengths`, from longest to shortest.

    Args:
        lengths: The length of each item.
        budget: The maximum padded size of a batch of more than one item.
        padding: The maximum fraction of `budget` that a batch may spend on padding.
    """
    batch: list[int] = []
    unpadded_size = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        if batch:
            padded_size = lengths[batch[0]] * (len(batch) + 1)
            padding_size = padded_size - unpadded_size - lengths[index]
            if padded_size > budget or padding_size > budget * padding:
                yield batch
                batch = []
                unpadded_size = 0
        batch.append(index)
        unpadded_size += lengths[index]
    if batch:
        yield batch


def map_batches[Result](
    process_batch: Callable[[list[int]], Sequence[Result]], lengths: Sequence[int], device: torch.device
) -> list[Result]:
    """Call `process_batch` on batches of indices into `lengths`, and return its results in the original order.

    A batch that exhausts the GPU's memory is halved and retried.
    """
    budget = BATCH_BUDGET * (_GPU_BUDGET_FACTOR if device.type == "cuda" else 1)
    pending_batches = list(batch_by_length(lengths, budget))[::-1]
    results: dict[int, Result] = {}
    while pending_batches:
        batch = pending_batches.pop()
        try:
            results.update(zip(batch, process_batch(batch), strict=True))
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise SoftTreesError("the GPU has no memory for one sentence; free it, or use --device cpu") from None
            logger.debug("Out of memory on %d sentences; halving the batch", len(batch))
            middle = len(batch) // 2
            pending_batches += [batch[middle:], batch[:middle]]
    return [results[index] for index in range(len(lengths))]
