"""Collate dataset rows into the tensors that `SoftTreeParser.forward` takes."""

from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

from torch import Tensor

from softtrees.core.labels import LabelSet
from softtrees.core.soft_tree import SoftTree
from softtrees.core.tag_layers import TAG_LAYERS
from softtrees.data.conversion import Row, convert_rows
from softtrees.data.rows import TreeTable
from softtrees.exceptions import SoftTreesError
from softtrees.models.inputs import TreeTargets, encode_words
from softtrees.models.modeling import SoftTreeParser
from softtrees.models.outputs import ParserScores
from softtrees.recipes import DEFAULT_RECIPE, RECIPES

_get_label_set = lru_cache(maxsize=32)(LabelSet)  # A `LabelSet` builds its index of ids once.


class SoftTreeCollator:
    """Collate rows of gold or projected trees into a dict of tensors, for `parser(**batch)`.

    It takes rows of `project`, `Stages` and `load_treebank`, and rows with UD's columns. It omits rows that are marked
    as `dropped`. A label that the parser lacks counts as not annotated; `SoftTreeTrainer` adds such labels first.

    Args:
        parser: The parser to train. Its labels are looked up for each batch, so labels that it gains later count too.
        features: The dataset's `features`. They are needed for class ids other than those of UD's labels in a dataset
            of `project`, and never for the rows that `SoftTreeTrainer` passes.
        recipe: As in `SoftTreeTrainingArguments`.
        layers: The word-level layers to make targets for, as far as the parser has them.

    Example:
        parser = SoftTreeParser.from_pretrained("multilingual")
        trees = softtrees.load_treebank("sample/fo.conllu")
        batch = SoftTreeCollator(parser)([trees[0], trees[1]])
        parser(**batch).loss.backward()
    """

    def __init__(
        self,
        parser: SoftTreeParser,
        features: Mapping[str, Any] | None = None,
        *,
        recipe: str = DEFAULT_RECIPE.name,
        layers: Collection[str] = tuple(TAG_LAYERS),
    ) -> None:
        if recipe not in RECIPES:
            raise ValueError(f"recipe must be one of {', '.join(RECIPES)}, not {recipe!r}")
        self.config = parser.config
        self.features = features
        self.recipe = recipe
        self.layers = layers

    def __call__(self, rows: Sequence[Row | SoftTree]) -> dict[str, Tensor]:
        """Return the tensors of `encode_words` and of `TreeTargets.to_batch`, on the CPU."""
        trees = self.read_trees(rows)
        if not trees:
            raise SoftTreesError("the batch has no tree; filter out the rows whose dropped column is set")
        relation_labels = _get_label_set(tuple(self.config.relations))
        tag_labels = {
            layer: _get_label_set(tuple(labels)) for layer, labels in self.config.tags.items() if layer in self.layers
        }
        every_pair = RECIPES[self.recipe].independent_labels
        targets = TreeTargets.from_trees(trees, relation_labels, tag_labels, every_pair=every_pair)
        return encode_words([tree.words for tree in trees]) | targets.to_batch()

    def read_trees(self, rows: Sequence[Any]) -> Sequence[SoftTree]:
        """Return the soft tree of each row that is not dropped. Rows that are soft trees already are not converted."""
        if all(isinstance(row, SoftTree) for row in rows):
            return rows
        return list(TreeTable.from_rows(convert_rows(rows, self.features, "the batch"), "the batch"))


def collate_targets(trees: Sequence[SoftTree], scores: ParserScores, *, every_pair: bool = False) -> TreeTargets:
    """Return the targets of `trees` in the labels and on the device of `scores`, which any model may have computed."""
    tag_labels = {layer: log_probs.labels for layer, log_probs in scores.tags.items()}
    targets = TreeTargets.from_trees(trees, scores.relations.labels, tag_labels, every_pair=every_pair)
    return TreeTargets.from_batch(targets.to_batch(), scores.arcs.device)
