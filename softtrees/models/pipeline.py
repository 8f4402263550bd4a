"""Streaming inference: parsing any number of sentences in bounded memory, over all processes."""

from collections.abc import Callable, Iterable, Iterator

from softtrees.core.tree import Tree
from softtrees.models.encoder import EncodeFunction, estimate_memory
from softtrees.models.modeling import SoftTreeParser
from softtrees.utils.batching import chunk_by_size
from softtrees.utils.distributed import create_progress_bar, map_distributed

_UNPARSED_ITEM_BYTES = 2**16


def parse_stream[Item](
    parser: SoftTreeParser,
    items: Iterable[Item],
    get_constraints: Callable[[Item], Tree | None],
    item_count: int | None,
    encode: EncodeFunction | None = None,
) -> Iterator[tuple[Item, Tree | None]]:
    """Yield each of `items` with its predicted tree, in order, on the main process.

    Args:
        parser: The parser.
        items: Any objects, which are read lazily.
        get_constraints: Returns an item's words and the annotation that its tree must keep, or `None` to skip the item.
        item_count: The total of the progress bar.
        encode: A replacement for `parser.encoder`, such as a cache.
    """
    encoder = parser.encoder

    def estimate_item_memory(entry: tuple[Item, Tree | None]) -> int:
        _, constraints = entry
        return estimate_memory(constraints.words, encoder) if constraints else _UNPARSED_ITEM_BYTES

    def parse_chunk(chunk: list[tuple[Item, Tree | None]]) -> list[Tree | None]:
        inputs = [constraints for _, constraints in chunk if constraints]
        predictions = iter(parser.parse([tree.words for tree in inputs], keep=inputs, encode=encode))
        return [next(predictions) if constraints else None for _, constraints in chunk]

    chunks = chunk_by_size(((item, get_constraints(item)) for item in items), estimate_item_memory)
    with create_progress_bar("Parsing", item_count, "sentences") as progress_bar:
        for chunk, trees in map_distributed(parse_chunk, chunks):
            yield from zip((item for item, _ in chunk), trees, strict=True)
            progress_bar.update(len(chunk))
