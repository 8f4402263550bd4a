"""Opening each item of `--data`, `--approved` and `--dev`, and finding its language."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from datasets import Dataset

from softtrees.annotation.status import AnnotationStatus, classify_annotation, describe_skipped_predictions
from softtrees.core.languages import is_language
from softtrees.core.provenance import DataOrigin, Origin
from softtrees.core.sentence import Token, compute_text_key, get_unique_language
from softtrees.core.tree import Tree
from softtrees.data.features import build_column
from softtrees.data.loading import DatasetSource, open_datasets
from softtrees.data.rows import TreeTable, build_gold_table
from softtrees.exceptions import SoftTreesError
from softtrees.io.conllu import read_treebank
from softtrees.io.text import TextFile
from softtrees.recipes import DATA_CONFIG
from softtrees.segmentation.training import MAX_TRAINING_SENTENCES, get_gold_tokens
from softtrees.utils.arguments import Data, FilePath
from softtrees.utils.hashing import hash_values

logger = logging.getLogger(__name__)
# Language codes that also start ordinary file names: beside a dataset, my_gold.conllu is not Burmese.
_AMBIGUOUS_CODES = frozenset("my new to an as is it no or so be am we all one two ten bad old raw our add run".split())


@dataclass(frozen=True)
class TrainingInput:
    """A projected dataset, or the gold annotation of a treebank."""

    lang: str
    origin: Origin
    splits: Mapping[str, TreeTable]
    generated_ids: Mapping[int, str] = field(
        default_factory=dict
    )  # The id of each row that was an exported prediction.
    checked_tokens: Sequence[Sequence[Token]] = ()  # Of the sentences that a person wrote or checked.
    edited_tokens: Sequence[Sequence[Token]] = ()  # Of the partly edited predictions.
    id_language: str | None = None  # The language in the sentences' generated ids.

    @property
    def is_projected(self) -> bool:
        return self.splits["train"].is_projected

    def compute_gold_digest(self) -> str:
        """Return a hash of the gold trees, which depends on `--approved` as well as on the file."""
        return hash_values([hash_values(vars(tree)) for tree in self.splits["train"].iter_gold_trees()])

    def describe(self) -> DataOrigin:
        return {**self.origin, "lang": self.lang, "sentences": len(self.splits["train"])}


def load_treebank(path: FilePath, lang: str = "") -> Dataset:
    """Load a CoNLL-U file's gold trees as a `Dataset` for `SoftTreeTrainer`, without unchecked predictions.

    Args:
        path: The file.
        lang: Its language. By default that comes from its sentences' ids or its name.

    Example:
        print(softtrees.load_treebank("sample/fo.conllu")[0]["gold"]["heads"])
    """
    treebank = _read_treebank_input(lang, TextFile(path), approved=False)
    table = treebank.splits["train"].table.select(["tokens", "gold"])
    [treebank] = _assign_languages([treebank])
    return Dataset(table.append_column("lang", build_column("lang", [treebank.lang] * len(table))))


def split_language_prefix(item: Data) -> Sequence[tuple[str, DatasetSource]]:
    """Split `LANG=DATA`, or a dict of data by language, into pairs. A path that exists is never split."""
    if isinstance(item, Mapping) and "train" not in item:
        return list(item.items())
    if isinstance(item, str) and not Path(item).exists() and (match := re.fullmatch(r"([^=/]+)=(.+)", item)):
        return [(match[1], match[2])]
    return [("", item)]


def read_inputs(
    items: Sequence[Data], approved: Sequence[FilePath] = (), *, to_score: bool = False
) -> list[TrainingInput]:
    """Read datasets and treebanks, and assign each a language.

    Args:
        items: Datasets and CoNLL-U files, each optionally as `LANG=DATA`.
        approved: CoNLL-U files in which every tree counts as gold.
        to_score: The items are references for scoring, so edits to unapproved predictions are not gold.
    """
    inputs = []
    for lang, data in (pair for item in items for pair in split_language_prefix(item)):
        is_file = (
            isinstance(data, str | os.PathLike) and (data == "-" or Path(data).exists()) and not Path(data).is_dir()
        )
        if is_file:
            inputs.append(_read_treebank_input(lang, TextFile(str(data)), approved=False, to_score=to_score))
        else:
            inputs += _read_dataset_inputs(lang, data)
    for item in approved:
        for lang, path in split_language_prefix(item):
            inputs.append(_read_treebank_input(lang, TextFile(str(path)), approved=True))
    return _assign_languages(inputs)


def _read_dataset_inputs(lang: str, data: DatasetSource) -> list[TrainingInput]:
    """Open `data`. `lang` overrides the language of a single dataset, and selects among several."""
    datasets = open_datasets(data)
    if lang and len({dataset.get_language() for dataset in datasets}) > 1:
        datasets = [dataset for dataset in datasets if dataset.get_language() == lang]
    if not datasets:
        raise SoftTreesError(f"{data} has no trees in {lang}; leave out {lang}=, or name a config as {data}:SRC-TGT")
    return [TrainingInput(lang or dataset.get_language(), dataset.origin, dataset.splits) for dataset in datasets]


def _read_treebank_input(lang: str, file: TextFile, *, approved: bool, to_score: bool = False) -> TrainingInput:
    """Read the gold cells of `file`. With `to_score`, edits to unapproved predictions are not gold."""
    skipped = Counter[AnnotationStatus]()
    id_languages: set[str | None] = set()
    generated_ids: dict[int, str] = {}
    checked: list[list[Token]] = []
    edited: list[list[Token]] = []

    def iter_gold_trees() -> Iterator[Tree]:
        row_index = 0
        for sentence in read_treebank(file):
            sentence.check_length()
            classification = classify_annotation(sentence, approved=approved)
            id_languages.add(sentence.id_language)
            if to_score and classification.status.is_prediction:
                skipped[classification.status] += 1
                continue
            has_gold_words = classification.status not in (AnnotationStatus.PREDICTED, AnnotationStatus.UNVERIFIABLE)
            if has_gold_words and len(checked) + len(edited) < MAX_TRAINING_SENTENCES:
                is_checked = classification.status is AnnotationStatus.ORIGINAL or classification.gold.has_all_heads
                (checked if is_checked else edited).append(get_gold_tokens(sentence))
            if not classification.is_trainable:
                skipped[classification.status] += 1
                continue
            if sentence.generated_id:
                generated_ids[row_index] = sentence.generated_id
            row_index += 1
            yield classification.gold

    rows = TreeTable.from_rows(build_gold_table(iter_gold_trees()), file.name)
    prediction_count = sum(count for status, count in skipped.items() if status.is_prediction)
    if to_score and prediction_count:
        if not rows:
            raise SoftTreesError(
                f"{file.name}: nothing to score, since its {prediction_count:,} trees are predictions that nobody has "
                "approved; approve some, or release them with export --approved --all-approved"
            )
        logger.warning(f"{file.name}: left out {prediction_count:,} predictions that nobody has approved")
    elif note := describe_skipped_predictions(skipped):
        logger.warning(f"{file.name}: {len(rows):,} gold sentences; {note}")
    elif not rows:
        raise SoftTreesError(
            f"{file.name}: nothing to train on, since no word is annotated; give an annotated treebank"
        )
    return TrainingInput(
        lang, file.describe(), {"train": rows}, generated_ids, checked, edited, get_unique_language(id_languages)
    )


def _assign_languages(inputs: Sequence[TrainingInput]) -> list[TrainingInput]:
    """Give each treebank a language. Those with no evidence of one share the name of the first of them."""
    datasets = [source for source in inputs if source.is_projected]
    inputs = [source if source.lang else replace(source, lang=_infer_language(source, datasets)) for source in inputs]
    known = [source for source in inputs if source.lang]
    inputs = [source if source.lang else replace(source, lang=_match_vocabulary(source, known)) for source in inputs]
    names = sorted(source.origin["name"] for source in inputs if not source.lang)
    shared_language = names[0].partition(".")[0] if names else ""
    if len(names) > 1:
        logger.info(f"Took {', '.join(names)} for one language; if they are several, give each as LANG=FILE.")
    return [source if source.lang else replace(source, lang=shared_language) for source in inputs]


def _infer_language(treebank: TrainingInput, datasets: Sequence[TrainingInput]) -> str:
    """Return the language of the dataset with its sentences, of its ids, of its file name, or of the only dataset."""
    texts = set(map(compute_text_key, treebank.splits["train"].sentences)) if datasets else set()
    for dataset in datasets:
        if 2 * len(texts.intersection(map(compute_text_key, dataset.splits["train"].sentences))) > len(texts):
            return dataset.lang
    if treebank.id_language:
        return treebank.id_language
    name = treebank.origin["name"]
    dataset_languages = {dataset.lang for dataset in datasets}
    code = re.match(r"[a-z]{2,3}(?=_)|[a-z]{2}(?=\.)", name)
    if code and ("-ud-" in name or (is_language(code[0]) and not (dataset_languages and code[0] in _AMBIGUOUS_CODES))):
        return code[0]
    if len(dataset_languages) == 1:
        return dataset_languages.pop()
    stem = name.partition(".")[0]
    return stem if stem.isalpha() and stem not in _AMBIGUOUS_CODES and is_language(stem) else ""


def _match_vocabulary(treebank: TrainingInput, candidates: Sequence[TrainingInput]) -> str:
    """Return the language of the candidate that has most of the treebank's words, or "" if none has enough."""
    word_counts = _count_words(treebank) if candidates else Counter[str]()
    best_language = ""
    best_count = DATA_CONFIG.min_vocabulary_coverage * word_counts.total()
    for candidate in candidates:
        covered_count = sum(word_counts[word] for word in _count_words(candidate))
        if covered_count > best_count:
            best_language, best_count = candidate.lang, covered_count
    return best_language


def _count_words(source: TrainingInput) -> Counter[str]:
    words = (word.casefold() for sentence in source.splits["train"].sentences for word in sentence)
    return Counter(word for word in words if any(map(str.isalpha, word)))
