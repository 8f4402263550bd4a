"""Scoring a trained model for its card, and pushing its directory. Importing this module does not import torch."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from softtrees.core.provenance import Accuracy
from softtrees.core.tree import Tree
from softtrees.evaluation.references import build_scored_words
from softtrees.evaluation.scores import align_identical_words, compute_attachment_scores
from softtrees.hub.cards import build_model_card, is_model_card_unedited
from softtrees.hub.publishing import TRAINING_RECORD_FILE_NAME
from softtrees.hub.upload import HubRepo, RepoSnapshot, find_rejected_languages, warn_about_edited_card
from softtrees.io.output_directory import CARD_FILE_NAME

if TYPE_CHECKING:
    from softtrees.models.cache import ModelCache
    from softtrees.models.configuration import LearnedSentences
    from softtrees.training.inputs import TrainingInput

logger = logging.getLogger(__name__)


def compute_accuracies(
    model_directory: Path, inputs_by_role: Mapping[str, Sequence[TrainingInput]], model_cache: ModelCache
) -> list[Accuracy]:
    """Score the model on each treebank of the roles `dev` and `test`, excluding the sentences it was trained on."""
    from softtrees.models.configuration import LearnedSentences

    treebanks = [
        (role, source) for role, inputs in inputs_by_role.items() for source in inputs if not source.is_projected
    ]
    if not treebanks:
        return []
    parser = model_cache.load_parser(model_directory)
    learned = LearnedSentences.from_config(parser.config)
    accuracies: list[Accuracy] = []
    for role, treebank in treebanks:
        trees = _select_unseen_trees(treebank, learned)
        if not trees:
            continue
        predictions = parser.parse(
            [tree.words for tree in trees], encode=model_cache.get_encoding_cache(parser.encoder)
        )
        scores = compute_attachment_scores(
            align_identical_words(*map(build_scored_words, pair)) for pair in zip(trees, predictions, strict=True)
        )
        accuracies.append(
            {
                **treebank.describe(),
                "role": role,
                "sentences": len(trees),
                "words": scores["words"],
                "uas": scores["uas"],
                "las": scores["las"],
                "upos": scores["upos"],
            }
        )
    return accuracies


def _select_unseen_trees(treebank: TrainingInput, learned: LearnedSentences) -> list[Tree]:
    trees = [tree for tree in treebank.splits["train"].iter_gold_trees() if tree.has_annotation("heads")]
    is_learned_file = treebank.origin["revision"] in learned.file_hashes
    unseen = [] if is_learned_file else [tree for tree in trees if tree.words not in learned]
    if seen_count := len(trees) - len(unseen):
        logger.warning(f"{treebank.origin['name']}: the card leaves out {seen_count:,} sentences that were trained on.")
    return unseen


def push_model(model_directory: Path, destination: HubRepo) -> str:
    """Replace the parser in the repo, and its card unless a person has written or edited that.

    A parser with no licence keeps the repo's.
    """
    from softtrees.models.modeling import SoftTreeParser

    parser = SoftTreeParser.from_pretrained(model_directory, device="cpu").make_portable()
    training = json.loads((model_directory / TRAINING_RECORD_FILE_NAME).read_bytes())

    def build_record_and_card(snapshot: RepoSnapshot) -> dict[str, bytes]:
        previous_training = snapshot.read_json(TRAINING_RECORD_FILE_NAME)
        training["license"] = training["license"] or previous_training.get("license")
        record = json.dumps(training, indent=2).encode()
        card = (snapshot.read_text(CARD_FILE_NAME) or "").strip()
        if card and not is_model_card_unedited(card, previous_training, destination.repo):
            warn_about_edited_card(destination)
            return {TRAINING_RECORD_FILE_NAME: record}
        rejected_languages = find_rejected_languages(training["updates"], destination)
        return {
            TRAINING_RECORD_FILE_NAME: record,
            CARD_FILE_NAME: build_model_card(training, destination.repo, rejected_languages).encode(),
        }

    return destination.push_parser(parser.save_pretrained, parser.config.languages or (), build_record_and_card)
