"""Building each language's corpus from the training inputs: gold, projected and validation rows, and their labels."""

import logging
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, batched, groupby

import numpy as np
import pyarrow as pa
from datasets import Dataset

from softtrees.core.labels import ProjectedLabels
from softtrees.core.sentence import compute_text_key
from softtrees.core.soft_tree import SoftTree
from softtrees.core.tag_layers import SUBTYPE_LAYER, TAG_LAYERS, UPOS_LAYER
from softtrees.core.tree import Words, strip_subtype
from softtrees.data.features import ROW_BATCH_SIZE, build_soft_columns
from softtrees.data.rows import TreeTable, get_row_keys
from softtrees.exceptions import SoftTreesError
from softtrees.models.configuration import LearnedSentences
from softtrees.recipes import DATA_CONFIG, Recipe
from softtrees.training.inputs import TrainingInput

logger = logging.getLogger(__name__)


class TreeSequence:
    """Several tables of trees as one sequence, without building the trees."""

    def __init__(self, parts: Iterable[TreeTable]) -> None:
        self.parts = list(parts)
        self._starts = [0, *accumulate(map(len, self.parts))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, index: int) -> SoftTree:
        part_index = bisect_right(self._starts, index) - 1
        return self.parts[part_index][index - self._starts[part_index]]

    @cached_property
    def sentences(self) -> list[Words]:
        return [words for part in self.parts for words in part.sentences]

    @cached_property
    def lengths(self) -> list[int]:
        return list(map(len, self.sentences))


type Trees = Dataset | TreeSequence | Mapping[str, Dataset | TreeSequence]


def group_by_language(data: Trees | None, *, split: bool = True) -> dict[str, TreeSequence]:
    """Return the non-empty trees of each language. With `split`, a single dataset is split by its `lang` column."""
    if data is None:
        return {}
    if split and isinstance(data, Dataset):
        tables = TreeTable.from_rows(data, "the dataset").split_by_language()
        return {lang: TreeSequence([rows]) for lang, rows in tables.items()}
    datasets = data if isinstance(data, Mapping) else {"und": data}
    sequences = {}
    for lang, dataset in datasets.items():
        if not isinstance(dataset, Dataset | TreeSequence):
            raise SoftTreesError(f"the trainer takes a Dataset or a dict of them, not {type(dataset).__name__}")
        trees = TreeSequence([TreeTable.from_rows(dataset, lang)]) if isinstance(dataset, Dataset) else dataset
        if len(trees):
            sequences[lang] = trees
    return sequences


def find_dropped_rows(data: Trees) -> list[bool]:
    """Return, for each row of `data` in order, whether `by_language` omits it because its `dropped` cell is set."""
    if isinstance(data, Mapping):
        return [is_dropped for dataset in data.values() for is_dropped in find_dropped_rows(dataset)]
    if isinstance(data, Dataset) and "dropped" in data.column_names:
        return data.with_format("arrow")["dropped"].is_valid().to_pylist()
    return [False] * len(data)


@dataclass(frozen=True)
class CorpusLabels:
    relations: Sequence[str]
    tags: Mapping[str, Sequence[str]]  # By layer. A layer that nothing annotates is not listed.
    has_gold: bool


def collect_labels(corpora: Iterable[TreeSequence], known_layers: Iterable[str]) -> CorpusLabels:
    """Return the labels in `corpora`. The subtype layer is listed if subtypes occur or it is in `known_layers`."""
    relations: set[str] = set()
    counts = {name: Counter[str | None]() for name in TAG_LAYERS}
    has_gold = False
    for rows in dict.fromkeys(part for examples in corpora for part in examples.parts):
        if rows.is_projected:
            relations.update(rows.labels.relations)
            counts[UPOS_LAYER.name].update(rows.labels.upos)
        for tree in rows.iter_labeled_trees():
            has_gold = True
            for name, layer in TAG_LAYERS.items():
                counts[name].update(layer.get_labels(tree))
    tags = {}
    for name, label_counts in counts.items():
        tags[name] = [label for label, _ in label_counts.most_common(DATA_CONFIG.max_label_count) if label]
    base_relations = sorted({strip_subtype(name) for name in counts[SUBTYPE_LAYER.name] if name})
    if set(tags[SUBTYPE_LAYER.name]) == set(base_relations) and SUBTYPE_LAYER.name not in known_layers:
        del tags[SUBTYPE_LAYER.name]
    else:
        tags[SUBTYPE_LAYER.name] += base_relations
    annotated_tags = {name: labels for name, labels in tags.items() if labels}
    return CorpusLabels(sorted(relations.union(base_relations)), annotated_tags, has_gold)


def assign_validation_rows(datasets: Sequence[Mapping[str, TreeTable]]) -> list[dict[str, np.ndarray]]:
    """Return, for each split of each dataset, the mask of its rows to validate on.

    The first source that has a target text keeps its stored split, and the later sources follow it.

    Args:
        datasets: The splits of each dataset of one target language.
    """
    masks = [
        {split: np.full(len(rows), split == "validation") for split, rows in splits.items()} for splits in datasets
    ]
    if len(datasets) == 1 and len(datasets[0]["train"].table["source_lang"].unique()) == 1:
        return masks
    # For each target text and source, the splits and row indices at which it occurs.
    occurrences = defaultdict[str, defaultdict[tuple[bool, int, str], list[tuple[str, int]]]](lambda: defaultdict(list))
    for dataset_index, splits in enumerate(datasets):
        for split, rows in splits.items():
            source_languages = rows.table["source_lang"].fill_null("und").to_pylist()
            for row_index, text in enumerate(_compute_line_keys(rows)):
                source = ("validation" not in splits, dataset_index, source_languages[row_index])
                occurrences[text][source].append((split, row_index))
    for rows_by_source in occurrences.values():
        first_source, *later_sources = sorted(rows_by_source)
        is_validation = all(split == "validation" for split, _ in rows_by_source[first_source])
        for source in later_sources:
            for split, row_index in rows_by_source[source]:
                masks[source[1]][split][row_index] = is_validation
    return masks


def _compute_line_keys(rows: TreeTable) -> list[str]:
    """Return the letters of each row's whole bitext line, since two sources may divide a line into different rows."""
    lines = rows.table["line"].to_pylist()
    texts: list[str] = []
    for _, group in groupby(range(len(rows)), lines.__getitem__):
        row_indices = list(group)
        line_words = [word for index in row_indices for word in rows.sentences[index]]
        texts += [compute_text_key(line_words)] * len(row_indices)
    return texts


@dataclass
class Corpus:
    """All that one language is trained on. Projected rows may hold some gold too."""

    gold: list[TreeTable] = field(default_factory=list)  # Every word has its head.
    partial: list[TreeTable] = field(default_factory=list)  # Only some cells are known.
    projected: list[TreeTable] = field(default_factory=list)
    validation: list[TreeTable] = field(default_factory=list)

    @property
    def gold_sentence_count(self) -> int:
        """The number of annotated sentences, excluding projected rows that have only gold tags or lemmas."""
        count_with_heads = sum(int(np.count_nonzero(rows.gold_head_fractions)) for rows in self.projected)
        return count_with_heads + sum(map(len, self.gold + self.partial))

    def build_training_trees(self, recipe: Recipe) -> TreeSequence:
        """Return all training trees. Gold trees are oversampled, within the limits of `recipe`."""
        annotated = self.gold + self.partial
        repeat_count = sum(map(len, self.projected)) // max(1, recipe.projected_per_gold * sum(map(len, annotated)))
        return TreeSequence(self.projected + annotated * max(1, min(recipe.max_gold_repeats, repeat_count)))

    def remove_trained_validation_rows(self) -> None:
        """A sentence that the text repeats may be in both splits. Its validation rows are removed."""
        if self.validation:
            training_parts = self.gold + self.partial + self.projected
            trained = LearnedSentences.from_sentences(words for rows in training_parts for words in rows.sentences)
            self.validation = _exclude_sentences(self.validation, trained)


def build_corpora(inputs: Sequence[TrainingInput]) -> dict[str, Corpus]:
    """Return the corpus of each language that has training rows. The order of a language's inputs has no effect."""
    corpora = {source.lang: Corpus() for source in inputs}
    inputs = sorted(inputs, key=lambda source: source.origin["revision"])
    treebanks = [source for source in inputs if not source.is_projected]
    datasets = [source for source in inputs if source.is_projected]
    for treebank in treebanks:
        rows = treebank.splits["train"]
        _append_rows(corpora[treebank.lang].gold, rows, rows.gold_head_fractions == 1)
        _append_rows(corpora[treebank.lang].partial, rows, rows.gold_head_fractions < 1)
    corrections = treebanks if datasets else []
    complete_keys = _collect_sentence_keys(corrections, is_complete=True)
    partial_keys = _collect_sentence_keys(corrections, is_complete=False)
    for lang, corpus in corpora.items():
        dataset_splits = [dataset.splits for dataset in datasets if dataset.lang == lang]
        for splits, validation_masks in zip(dataset_splits, assign_validation_rows(dataset_splits), strict=True):
            for split, rows in splits.items():
                # A complete correction replaces the row. A partial correction replaces a row that has gold heads.
                is_partly_corrected = _match_row_keys(rows, partial_keys)
                is_replaced = _match_row_keys(rows, complete_keys)
                is_replaced |= is_partly_corrected & (rows.gold_head_fractions > 0)
                has_all_heads = rows.gold_head_fractions == 1
                is_held_out = validation_masks[split] & ~rows.has_gold & ~is_partly_corrected
                _append_rows(corpus.gold, rows.drop_projection(), ~is_replaced & has_all_heads)
                _append_rows(corpus.projected, rows, ~is_replaced & ~has_all_heads & ~is_held_out)
                _append_rows(corpus.validation, rows, ~is_replaced & is_held_out)
        corpus.remove_trained_validation_rows()
    corpora = {lang: corpus for lang, corpus in corpora.items() if corpus.gold or corpus.partial or corpus.projected}
    if not corpora:
        raise SoftTreesError(
            "nothing to train on: every sentence is an unedited prediction or has lost its checksum; "
            "correct or approve some, or give a file that you have checked as --approved"
        )
    return corpora


def _append_rows(parts: list[TreeTable], rows: TreeTable, mask: np.ndarray) -> None:
    if mask.any():
        parts.append(rows.filter_rows(mask))


def gather_unseen_dev(
    dev: Sequence[TrainingInput], corpora: Mapping[str, Corpus], inherited: LearnedSentences
) -> dict[str, Corpus]:
    """Return the corpora of `dev` without the gold sentences that are in `inherited` or are gold in `corpora`."""
    if not dev:
        return {}
    parts = (rows for corpus in corpora.values() for rows in corpus.gold + corpus.partial + corpus.projected)
    learned = inherited | LearnedSentences.from_sentences(
        words for rows in parts for words in rows.get_annotated_sentences()
    )
    unseen_inputs = [
        source for source in dev if source.is_projected or source.origin["revision"] not in learned.file_hashes
    ]
    dev_corpora = {}
    for lang, corpus in (build_corpora(unseen_inputs) if unseen_inputs else {}).items():
        gold, partial = _exclude_sentences(corpus.gold, learned), _exclude_sentences(corpus.partial, learned)
        if gold or partial or corpus.projected:
            dev_corpora[lang] = replace(corpus, gold=gold, partial=partial)
    if not dev_corpora:
        logger.warning("Warning: every sentence of --dev is training data, so --dev is not used; give other sentences.")
    return dev_corpora


def select_validation_trees(
    corpora: Mapping[str, Corpus], dev: Mapping[str, Corpus]
) -> tuple[dict[str, TreeSequence], bool]:
    """Return each language's trees for early stopping, and whether all of them are gold.

    Without `dev`, a run that has gold trees gets none, since projected trees cannot measure it.
    """
    if dev:
        trees = {
            lang: TreeSequence(corpus.gold + corpus.partial + (corpus.validation or corpus.projected))
            for lang, corpus in dev.items()
        }
        return trees, not any(corpus.projected for corpus in dev.values())
    if all(corpus.validation and not (corpus.gold or corpus.partial) for corpus in corpora.values()):
        return {lang: TreeSequence(corpus.validation) for lang, corpus in corpora.items()}, False
    return {}, False


def _exclude_sentences(parts: Sequence[TreeTable], excluded: LearnedSentences) -> list[TreeTable]:
    remaining = (rows.filter_rows(np.array([words not in excluded for words in rows.sentences])) for rows in parts)
    return list(filter(len, remaining))


def _collect_sentence_keys(treebanks: Sequence[TrainingInput], *, is_complete: bool) -> set[str]:
    """Return the text keys and generated ids of the treebanks' complete trees, or of their partial trees."""
    keys = set()
    for treebank in treebanks:
        rows = treebank.splits["train"]
        for row_index in np.flatnonzero((rows.gold_head_fractions == 1) == is_complete).tolist():
            keys |= {compute_text_key(rows.sentences[row_index]), treebank.generated_ids.get(row_index, "")}
    return keys


def _match_row_keys(rows: TreeTable, keys: set[str]) -> np.ndarray:
    """Return the mask of the rows whose text key or generated id is in `keys`."""
    if not keys:
        return np.zeros(len(rows), dtype=bool)
    return np.array([not keys.isdisjoint(get_row_keys(rows, index)) for index in range(len(rows))], dtype=bool)


def merge_sources(corpus: Corpus) -> Corpus:
    """Return `corpus` with a single soft tree for each sentence that was projected from several sources."""
    return replace(corpus, projected=_merge_parts(corpus.projected), validation=_merge_parts(corpus.validation))


def _merge_parts(parts: Sequence[TreeTable]) -> list[TreeTable]:
    """Keep each sentence in the first part that has it, merged with its trees in the later parts."""
    if len(parts) < 2 or not all(rows.is_default_projection for rows in parts):
        return list(parts)
    row_indices: defaultdict[Words, dict[int, int]] = defaultdict(dict)  # By sentence, then by part index.
    labels = ProjectedLabels()
    for part_index, rows in enumerate(parts):
        labels = ProjectedLabels(labels.relations.union(rows.labels.relations), labels.upos.union(rows.labels.upos))
        labels = labels.extend_from_trees(list(rows.iter_gold_trees()))
        for row_index, words in enumerate(rows.sentences):
            row_indices[words][part_index] = row_index

    def merge_later_trees(tree: SoftTree, part_index: int) -> SoftTree:
        occurrences = row_indices[tree.words].items()
        later_trees = [parts[index][row_index] for index, row_index in occurrences if index != part_index]
        return SoftTree.merge_sources([tree, *later_trees])

    def merge_part(part_index: int) -> TreeTable:
        is_first = [min(row_indices[words]) == part_index for words in parts[part_index].sentences]
        rows = parts[part_index].filter_rows(np.array(is_first))
        if all(len(row_indices[words]) == 1 for words in rows.sentences):
            return rows
        tables = []
        for batch in batched(rows, ROW_BATCH_SIZE, strict=False):
            trees = [merge_later_trees(tree, part_index) for tree in batch]
            tables.append(pa.table(build_soft_columns(trees, labels)))
        return rows.with_projection(tables, labels)

    return list(filter(len, map(merge_part, range(len(parts)))))
