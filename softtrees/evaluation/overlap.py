"""The overlap of a gold file with a parser's training data, and its effect on the scores."""

import logging
from dataclasses import dataclass, field
from typing import Any

from softtrees.evaluation.references import GoldFile
from softtrees.models.configuration import LearnedSentences

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingOverlap:
    """How one gold file is scored.

    Attributes:
        excluded: The sentences that are not scored.
        excluded_count: How many of the file's sentences those are.
        is_training_data: Whether the scored sentences were trained on, because the file has no others.
    """

    excluded: LearnedSentences = field(default_factory=LearnedSentences)
    excluded_count: int = 0
    is_training_data: bool = False

    def get_score_fields(self) -> dict[str, Any]:
        """Return the keys that mark a treebank's scores. There are none if nothing overlaps."""
        if self.is_training_data:
            return {"is_training_data": True}
        return {"excluded_sentences": self.excluded_count} if self.excluded_count else {}


def find_training_overlap(gold: GoldFile, learned: LearnedSentences, compared: LearnedSentences) -> TrainingOverlap:
    """Choose which sentences of `gold` to exclude, and log a line if any were trained on.

    Args:
        learned: The training sentences of the parser that is scored.
        compared: Those of parsers that are scored beside it. They are excluded too, unless nothing would remain.
    """
    file_name = gold.file.name
    if gold.file.compute_digest() not in learned.file_hashes:
        for excluded in (learned | compared, learned):
            if not excluded.sentence_hashes:
                return TrainingOverlap()
            excluded_count = remaining_count = 0
            for sentence, tree in gold:
                is_excluded = sentence.words in excluded
                excluded_count += is_excluded
                remaining_count += not is_excluded and tree.has_annotation("heads")
            if not excluded_count:
                return TrainingOverlap()
            if remaining_count:
                logger.warning(f"{file_name}: the scores leave out {excluded_count:,} sentences that were trained on.")
                return TrainingOverlap(excluded, excluded_count)
    logger.warning(
        f"Warning: the parser was trained on {file_name}, so its scores are too high; score it on other sentences."
    )
    return TrainingOverlap(is_training_data=True)
