"""Planning which cells of a sentence a prediction may replace, and writing the prediction."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field

from softtrees.annotation.status import AnnotationStatus, classify_annotation, write_prediction
from softtrees.core.sentence import Sentence, compute_text_key
from softtrees.core.tree import ARC_COLUMNS, WORD_COLUMNS, Tree
from softtrees.exceptions import SoftTreesError
from softtrees.io.conllu import is_treebank, read_treebank
from softtrees.io.text import TextFile


@dataclass(frozen=True)
class PredictionTask:
    """One sentence to parse."""

    sentence: Sentence
    status: AnnotationStatus
    constraints: Tree | None = None  # The decoding constraints. With `None`, the sentence is written unchanged.
    gold: Tree | None = None  # The gold cells, which the checksum tells from predicted ones.


@dataclass
class PredictionWriter:
    """Writes one run's predictions, and counts the sentences that it leaves unchanged."""

    confidence: bool
    keep_heads: bool = False
    mark_ids: bool = True
    unchanged_counts: Counter[AnnotationStatus] = field(default_factory=Counter)

    def plan_prediction(self, sentence: Sentence, gold: Tree | None = None) -> PredictionTask:
        """Plan a prediction that is constrained by the cells of `gold`."""
        gold = gold or Tree(sentence.words)
        return PredictionTask(sentence, AnnotationStatus.PREDICTED, gold, gold)

    def plan_update(self, sentence: Sentence, *, overwrite: bool) -> PredictionTask:
        """Plan a sentence of a CoNLL-U file. Without `overwrite`, annotated and edited arcs are not replaced."""
        tree, annotation = sentence.tree, classify_annotation(sentence)
        status, gold = annotation.status, annotation.gold
        if self.keep_heads:
            if status is AnnotationStatus.PREDICTED:
                return PredictionTask(sentence, status, tree.select_columns(ARC_COLUMNS).fill_missing(gold), gold)
            if status is AnnotationStatus.ORIGINAL or not tree.has_all_heads:
                return PredictionTask(sentence, status, tree, gold)
            return PredictionTask(sentence, status)
        if overwrite or (status is AnnotationStatus.ORIGINAL and not tree.has_annotation("heads")):
            word_annotation = gold.select_columns(WORD_COLUMNS)
            return PredictionTask(sentence, status, word_annotation, word_annotation)
        if status is AnnotationStatus.PREDICTED:
            return PredictionTask(sentence, status, gold, gold)
        return PredictionTask(sentence, status)

    def plan_file_update(self, file: TextFile, sentence_keys: Container[str]) -> list[PredictionTask]:
        """Plan an earlier export of sentences with these `sentence_keys`. Only unedited predictions are replaced."""
        sentences = read_treebank(file) if is_treebank(file) else []
        tasks = [self.plan_update(sentence, overwrite=False) for sentence in sentences]
        exported = (task.sentence for task in tasks if task.status is not AnnotationStatus.ORIGINAL)
        if not any(
            sentence.generated_id in sentence_keys or compute_text_key(sentence.words) in sentence_keys
            for sentence in exported
        ):
            raise SoftTreesError(f"--out {file.name} exists, and is not an export of this dataset; name another file")
        return [
            task if task.status is AnnotationStatus.PREDICTED else PredictionTask(task.sentence, task.status)
            for task in tasks
        ]

    def write(self, task: PredictionTask, tree: Tree | None) -> Sentence:
        """Return the sentence of `task` annotated with `tree`, or unchanged if there is no prediction for it."""
        if not (tree and task.gold):
            self.unchanged_counts[task.status] += 1
            return task.sentence
        sentence = task.sentence
        confidence = self.confidence or bool(sentence.confidence)
        return write_prediction(
            sentence, sentence.restrict_to_layout(tree), task.gold, confidence=confidence, mark_id=self.mark_ids
        )

    def format_summary(self) -> str:
        unknown_count = self.unchanged_counts[AnnotationStatus.UNVERIFIABLE]
        annotated_count = self.unchanged_counts.total() - unknown_count
        messages = [f"Left {annotated_count:,} corrected or approved sentences as they are."] if annotated_count else []
        if unknown_count:
            messages.append(
                f"Left {unknown_count:,} predictions as they are: their checksums are lost, so their edits are unknown."
            )
        return " ".join(messages)
