"""Label sets and distributions over them. Each model and dataset has its label set; labels are matched by name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from softtrees.core.tree import Tree, strip_subtype

ROOT = "root"


class LabelSet(tuple[str, ...]):
    """Label names, in the order of an array's last axis."""

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self)}

    @cached_property
    def ids_by_universal_relation(self) -> dict[str, list[int]]:
        """For each universal relation, the indices of its labels with any subtype or none."""
        universal_relations = np.array([strip_subtype(name) for name in self])
        return {str(name): np.flatnonzero(universal_relations == name).tolist() for name in set(universal_relations)}

    def union(self, names: Iterable[str]) -> LabelSet:
        """Return these labels at their existing indices, followed by the new `names`."""
        return LabelSet(dict.fromkeys([*self, *names]))


UD_RELATIONS = LabelSet((
    "acl", "advcl", "advmod", "amod", "appos", "aux", "case", "cc", "ccomp", "clf", "compound", "conj", "cop", "csubj",
    "dep", "det", "discourse", "dislocated", "expl", "fixed", "flat", "goeswith", "iobj", "list", "mark", "nmod",
    "nsubj", "nummod", "obj", "obl", "orphan", "parataxis", "punct", "reparandum", "root", "vocative", "xcomp",
))  # fmt: skip
UD_UPOS = LabelSet((
    "ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN", "PUNCT", "SCONJ",
    "SYM", "VERB", "X",
))  # fmt: skip


@dataclass(frozen=True)
class ProjectedLabels:
    """The labels that are projected between languages: relations without subtypes, and UPOS."""

    relations: LabelSet = UD_RELATIONS
    upos: LabelSet = UD_UPOS

    def extend_from_trees(self, trees: Sequence[Tree]) -> ProjectedLabels:
        """Return these labels, followed by any additional ones in `trees`."""
        relations = sorted({strip_subtype(relation) for tree in trees for relation in tree.relations if relation})
        upos = sorted({tag for tree in trees for tag in tree.upos if tag})
        return ProjectedLabels(self.relations.union(relations), self.upos.union(upos))


@dataclass(frozen=True, eq=False)
class LabelDistribution:
    """A distribution over labels for each item, which is a word or an arc. A row's remainder to 1 is null mass."""

    names: Sequence[str]
    probs: np.ndarray  # [items, names]

    @classmethod
    def from_labels(cls, values: Sequence[str | None]) -> LabelDistribution:
        """Return one-hot rows for `values`, and a row of zeros for `None`."""
        names = LabelSet(dict.fromkeys(value for value in values if value is not None))
        columns = np.array([-1 if value is None else names.ids[value] for value in values], dtype=np.int64)
        return cls(names, (columns[:, None] == np.arange(len(names))).astype(np.float32))

    def get_nonzero_entries(self, labels: LabelSet) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the item index, the index in `labels` and the value of each non-zero probability of those labels."""
        label_indices = np.array([labels.ids.get(name, -1) for name in self.names], dtype=np.int64)
        items, columns = (self.probs * (label_indices >= 0)).nonzero()
        return items, label_indices[columns], self.probs[items, columns]

    def to_dense(self, labels: LabelSet) -> np.ndarray:
        """Return the probabilities as [items, labels]."""
        items, label_indices, probs = self.get_nonzero_entries(labels)
        dense = np.zeros((len(self.probs), len(labels)), dtype=np.float32)
        dense[items, label_indices] = probs
        return dense

    def get_best_labels(self) -> list[str | None]:
        return [self.names[row.argmax()] if row.any() else None for row in self.probs]

    def override_labels(self, values: Sequence[str | None]) -> LabelDistribution:
        """Return these distributions with a one-hot row wherever `values` is not `None`."""
        one_hot = LabelDistribution.from_labels(values)
        names = LabelSet(self.names).union(one_hot.names)
        is_overridden = one_hot.probs.any(1, keepdims=True)
        return LabelDistribution(names, np.where(is_overridden, one_hot.to_dense(names), self.to_dense(names)))
