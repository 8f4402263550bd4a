"""Train the multilingual parser on every LANG_NAME-ud-train.conllu[.gz] in a directory, and save it in half precision.

The head is trained first on the frozen encoder, which is cheap, and then jointly with LoRA weights. English uses all
of EWT, since it is the source language of most projections. An interrupted run resumes.

    python -m hub_scripts.multilingual_parser DIRECTORY en_ewt-ud-train.conllu --out softtrees/bundled/multilingual
"""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datasets import Dataset
from transformers import set_seed

from hub_scripts.segmenters import find_treebanks
from softtrees import SoftTreeConfig, SoftTreeParser, SoftTreeTrainer, SoftTreeTrainingArguments, __version__
from softtrees.data.rows import build_gold_table
from softtrees.hub.publishing import TRAINING_RECORD_FILE_NAME
from softtrees.io.conllu import read_treebank
from softtrees.io.text import TextFile
from softtrees.training.checkpoints import CheckpointCompletionMarker, find_last_complete_checkpoint

ENCODER = "sentence-transformers/LaBSE"
MODEL_CONFIG: dict[str, Any] = {"encoder_layers": [2, 4, 5, 6], "alignment_layer": 6, "dropout": 0.2}
SHARED_ARGUMENTS: dict[str, Any] = {"batch_words": 700, "characters": False, "adam_beta2": 0.95}
# The held-out sampler improves the hardest find_treebanks, but smooth sampling transfers better, so that comes last.
STAGE_ARGUMENTS: dict[str, dict[str, Any]] = {
    "frozen": {"sampler": "held-out", "max_steps": 8000, "learning_rate": 1.5e-3},
    "tuned": {
        "sampler": "smooth",
        "max_steps": 1600,
        "learning_rate": 6e-4,
        "update_rank": 32,
        "encoder_learning_rate": 1e-3,
    },
}
ENGLISH_REPEATS = {"frozen": 8, "tuned": 3}  # How many languages English counts as in sampling.
MAX_SENTENCE_WORDS = 100  # The few longer sentences are lists and charters, and would each fill a batch.


def load_without_lemmas(path: Path) -> Dataset:
    """Load a treebank without lemmas, since lemma rules are language-specific."""
    trees = (sentence.tree for sentence in read_treebank(TextFile(path)) if len(sentence.words) <= MAX_SENTENCE_WORDS)
    return Dataset(build_gold_table(tree.with_columns(lemmas=()) for tree in trees))


def create_parser(encoder: str = ENCODER, seed: int = 0) -> SoftTreeParser:
    set_seed(seed)
    return SoftTreeParser(SoftTreeConfig.for_encoder(encoder, **MODEL_CONFIG if encoder == ENCODER else {}))


def train_stage(
    parser: SoftTreeParser, data: Mapping[str, Dataset], output_directory: Path, settings: dict[str, Any]
) -> Path:
    """Train `parser` into `output_directory`, unless that stage is already complete."""
    if not (output_directory / "config.json").exists():
        arguments = SoftTreeTrainingArguments(
            str(output_directory),
            save_steps=200,
            save_total_limit=2,
            logging_steps=200,
            report_to="none",
            **SHARED_ARGUMENTS | settings,
        )
        trainer = SoftTreeTrainer(parser, arguments, train_dataset=data, callbacks=[CheckpointCompletionMarker()])
        trainer.train(resume_from_checkpoint=find_last_complete_checkpoint(output_directory))
        trainer.save_model()
    return output_directory


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("directory", type=Path)
    cli.add_argument("english", type=Path, help="replaces the directory's English treebank")
    cli.add_argument("--out", type=Path, required=True, help="a directory whose parser files are replaced")
    cli.add_argument("--work", type=Path, default=Path("runs", "multilingual"), help="delete it to restart")
    cli.add_argument("--encoder", default=ENCODER)
    cli.add_argument("--max-updates", type=int, help="of each stage, for a trial")
    options = cli.parse_args()

    files = find_treebanks(options.directory, "train") | {"en": options.english}
    data = {lang: load_without_lemmas(path) for lang, path in files.items()}
    step_override = {"max_steps": options.max_updates} if options.max_updates else {}
    stages = {name: settings | step_override for name, settings in STAGE_ARGUMENTS.items()}
    parser = create_parser(options.encoder)
    for name, settings in stages.items():
        stage_data = data | {f"en-{number}": data["en"] for number in range(1, ENGLISH_REPEATS[name])}
        parser = SoftTreeParser.from_pretrained(train_stage(parser, stage_data, options.work / name, settings))
    parser.config.languages = list(data)
    parser.config.dropout = SoftTreeConfig.dropout  # For fine-tuning, which has far less data.
    parser.half().save_pretrained(options.out)
    record = {
        "softtrees": __version__,
        "license": "cc-by-sa-4.0",
        "encoder": {"name": options.encoder, "revision": parser.config.encoder_revision},
        "english_turns": ENGLISH_REPEATS,
        "stages": {name: SHARED_ARGUMENTS | settings for name, settings in stages.items()},
        "data": [{"lang": lang, **TextFile(files[lang]).describe(), "sentences": len(data[lang])} for lang in data],
    }
    (options.out / TRAINING_RECORD_FILE_NAME).write_text(json.dumps(record, indent=2))


if __name__ == "__main__":
    main()
