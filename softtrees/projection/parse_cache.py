"""A persistent cache of the source parser's pruned distributions, by sentence."""

import logging
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from huggingface_hub import constants

from softtrees.core.labels import LabelDistribution, ProjectedLabels
from softtrees.core.soft_tree import SoftTree
from softtrees.core.tag_layers import UPOS_LAYER
from softtrees.core.tree import Words
from softtrees.utils.hashing import hash_values

logger = logging.getLogger(__name__)


@dataclass
class ParseCache:
    """An SQLite file in the assets cache. If it cannot be used, a warning is logged and every sentence is parsed.

    Attributes:
        key: Identifies everything but the words that determines a parse, such as the parser's revision and precision.
        labels: The parser's labels.
    """

    key: str
    labels: ProjectedLabels
    is_usable: bool = True

    @property
    def path(self) -> Path:
        return Path(constants.HF_ASSETS_CACHE, "softtrees", "parses", f"{self.key}.sqlite")

    def get_trees(self, sentences: Sequence[Words], parse: Callable[[list[Words]], list[SoftTree]]) -> list[SoftTree]:
        """Return the tree of each sentence, calling `parse` on the uncached ones.

        New trees are deserialized too, so that they are rounded as cached trees are.
        """
        keys = {words: hash_values(words) for words in sentences}
        records = self._execute("SELECT key, tree FROM parses WHERE key = ?", [(key,) for key in keys.values()])
        if uncached := [words for words, key in keys.items() if key not in records]:
            new_records = {keys[tree.words]: _serialize_tree(tree) for tree in parse(uncached)}
            self._execute("INSERT OR IGNORE INTO parses VALUES (?, ?)", list(new_records.items()))
            records |= new_records
        return [_deserialize_tree(words, records[keys[words]], self.labels) for words in sentences]

    def _execute(self, statement: str, parameter_rows: Sequence[tuple]) -> dict[str, bytes]:
        """Run `statement` for each of `parameter_rows` in one transaction, and return the selected records."""
        if not self.is_usable:
            return {}
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path)) as connection, connection:
                connection.execute("CREATE TABLE IF NOT EXISTS parses (key TEXT PRIMARY KEY, tree BLOB)")
                return dict(row for parameters in parameter_rows for row in connection.execute(statement, parameters))
        except (OSError, sqlite3.Error) as error:
            self.is_usable = False
            logger.warning(f"Warning: the sources' parses are not cached, since {self.path} is unusable ({error}).")
            return {}


def _serialize_tree(tree: SoftTree) -> bytes:
    arrays = {
        "arcs": tree.arcs.astype(np.int16, order="C"),
        "arc_probs": tree.arc_probs.astype(np.float16),
        "relations": tree.relations.probs.astype(np.float16, order="C"),
        "upos": tree.tags[UPOS_LAYER.name].probs.astype(np.float16, order="C"),
    }
    return zlib.compress(safetensors.numpy.save(arrays))


def _deserialize_tree(words: Words, record: bytes, labels: ProjectedLabels) -> SoftTree:
    arrays = safetensors.numpy.load(zlib.decompress(record))
    return SoftTree(
        words,
        arrays["arcs"].astype(np.int64),
        arrays["arc_probs"].astype(np.float32),
        LabelDistribution(labels.relations, arrays["relations"].astype(np.float32)),
        {UPOS_LAYER.name: LabelDistribution(labels.upos, arrays["upos"].astype(np.float32))},
    )
