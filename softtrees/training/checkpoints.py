"""Checkpoints, early stopping and progress reporting."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_model, save_model
from torch import nn
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.integrations import integration_utils

from softtrees.exceptions import SoftTreesError
from softtrees.io.output_file import write_text
from softtrees.utils.distributed import create_progress_bar

_COMPLETION_MARKER = "whole"


class CheckpointCompletionMarker(TrainerCallback):
    """Marks each checkpoint as complete, except the final one, from which the Trainer would take further steps."""

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if state.is_world_process_zero and not control.should_training_stop:
            Path(args.output_dir, f"checkpoint-{state.global_step}", _COMPLETION_MARKER).touch()


class EarlyStopping(TrainerCallback):
    """Stops after `patience` evaluations without improvement. It reads the logs, so it has no state to save."""

    def __init__(self, patience: int) -> None:
        self.patience = patience

    def on_evaluate(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        history = [entry[args.metric_for_best_model] for entry in state.log_history if "eval_loss" in entry]
        best_index = history.index(max(history) if args.greater_is_better else min(history))
        control.should_training_stop |= len(history) - 1 - best_index >= self.patience


def find_last_complete_checkpoint(directory: Path) -> str | None:
    """Return the latest complete checkpoint in `directory`, and delete the incomplete ones."""
    complete = []
    for checkpoint in directory.glob("checkpoint-*"):
        if (checkpoint / _COMPLETION_MARKER).exists():
            complete.append(checkpoint)
        else:
            shutil.rmtree(checkpoint)
    return str(max(complete, key=lambda path: int(path.name.split("-")[1]))) if complete else None


@contextmanager
def translate_disk_errors(directory: Path) -> Iterator[None]:
    """torch reports a checkpoint that it could not write as a RuntimeError from its zip writer."""
    try:
        yield
    except RuntimeError as error:
        if "inline_container" not in str(error) and "iostream" not in str(error):
            raise
        raise SoftTreesError(
            f"{directory}: a checkpoint could not be written; free some disk space and run again"
        ) from error


@dataclass(frozen=True)
class RoundResult:
    step_count: int
    best_step: int | None
    batch_counts: list[int]  # By language.
    log_history: list[dict[str, Any]]


@dataclass(frozen=True)
class RoundFiles:
    """The files of the round `round_index` in a run's `work_directory`."""

    work_directory: Path
    round_index: int

    @property
    def checkpoint_directory(self) -> Path:
        return self.work_directory / f"round-{self.round_index}"

    @property
    def weights_path(self) -> Path:
        return self.checkpoint_directory.with_suffix(".safetensors")

    @property
    def result_path(self) -> Path:
        return self.checkpoint_directory.with_suffix(".json")

    def read_result(self) -> RoundResult | None:
        """Return `None` unless the round has finished."""
        return RoundResult(**json.loads(self.result_path.read_bytes())) if self.result_path.exists() else None

    def save_result(self, result: RoundResult, model: nn.Module) -> None:
        """The result is written last and atomically, so its presence means that the weights are complete."""
        save_model(model, str(self.weights_path))
        write_text([json.dumps(asdict(result))], self.result_path)

    def load_weights(self, model: nn.Module) -> None:
        """Only the last finished round has weights, which replace those of all earlier rounds."""
        if self.weights_path.exists():
            load_model(model, self.weights_path)

    def copy_logs(self, log_directory: Path) -> None:
        """Copy what reporting integrations wrote beside the checkpoints, which would be deleted with them."""
        if any(not path.match("checkpoint-*") for path in self.checkpoint_directory.glob("*")):
            destination = log_directory / self.checkpoint_directory.name
            ignore = shutil.ignore_patterns("checkpoint-*")
            shutil.copytree(self.checkpoint_directory, destination, ignore=ignore, dirs_exist_ok=True)

    def delete_superseded_files(self) -> None:
        shutil.rmtree(self.checkpoint_directory, ignore_errors=True)
        RoundFiles(self.work_directory, self.round_index - 1).weights_path.unlink(missing_ok=True)


def check_integrations(names: Sequence[str]) -> None:
    """Raise unless each of `names` is an installed reporting integration of transformers, or `none` alone."""
    if list(names) == ["none"]:
        return
    for name in names:
        if name not in integration_utils.INTEGRATION_TO_CALLBACK:
            choices = ", ".join(sorted(integration_utils.INTEGRATION_TO_CALLBACK))
            raise SoftTreesError(f"--report-to is {name!r}; choose from {choices}")
        if name not in integration_utils.get_available_reporting_integrations():
            raise SoftTreesError(f"--report-to {name} is not installed; install its package, or leave out the option")


class TrainingProgressBar(TrainerCallback):
    """Shows the steps and the latest losses on standard error."""

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.bar = create_progress_bar("Training", state.max_steps, "updates")
        self.bar.update(state.global_step)

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.bar.update()

    def on_log(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **keywords: Any) -> None:
        if losses := {name: value for name, value in keywords["logs"].items() if name in ("loss", "eval_loss")}:
            self.bar.set_postfix(losses, refresh=False)

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.bar.close()
