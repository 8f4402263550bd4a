"""Shared code of the accuracy benchmarks: data paths, cached encodings and resumable jobs."""

import argparse
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import torch

from softtrees import SoftTreeParser
from softtrees.commands.evaluate import EvaluateArguments, run_evaluate
from softtrees.commands.project import ProjectArguments, ProjectOutput, run_project
from softtrees.commands.train import TrainArguments, TrainOutput, run_train
from softtrees.core.sentence import Sentence
from softtrees.core.tree import Words
from softtrees.io.conllu import is_treebank, read_treebank
from softtrees.io.text import TextFile
from softtrees.models.cache import ModelCache
from softtrees.segmentation.loading import split_words

Metrics = dict[str, Any]
Job = Callable[[Path], Metrics]  # Its argument is a scratch directory, which is deleted afterwards.
_pending_jobs: dict[str, Job] = {}  # Forked workers inherit the jobs, including their encodings.


def build_argument_parser(description: str | None, name: str) -> argparse.ArgumentParser:
    """Build the argument parser of the benchmark `name`, with the options that `Bench` reads."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the data directory that docs/contributing.md describes")
    parser.add_argument("--out", type=Path, default=Path("runs", name), help="saved results; delete it to restart")
    parser.add_argument("--workers", type=int, default=2, help="concurrent jobs on a CPU, with one thread each")
    return parser


class BenchmarkRunner:
    """Runs commands on a shared model cache, and saves each job's metrics so that a benchmark can resume."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.data_directory: Path = options.data
        self.output_directory: Path = options.out
        self.worker_count: int = options.workers
        self.output_directory.mkdir(parents=True, exist_ok=True)
        # Encodings stay in memory, since forked workers cannot share a file offset.
        self.model_cache = ModelCache(directory=self.output_directory, sources=True, disk=0)

    def get_treebank_path(self, name: str) -> Path:
        return self.data_directory / f"{name}.conllu.gz"

    def get_ntrex_path(self, lang: str) -> Path:
        return self.data_directory / "bitext" / "ntrex" / f"{lang}.txt.gz"

    def write_subset(self, treebank: Path, name: str, indices: slice) -> Path:
        """Write the sentences of `treebank` at `indices` to `name`.conllu in the output directory."""
        return write_sentences(self.output_directory / f"{name}.conllu", read_sentences(treebank)[indices])

    def precompute_encodings(self, paths: Iterable[Path], parser: SoftTreeParser) -> None:
        """Cache the encodings that `parser` needs for treebanks, and for text files named LANG.*."""
        cache = self.model_cache.get_encoding_cache(parser.encoder)
        assert cache is not None
        for path in paths:
            if is_treebank(TextFile(path)):
                cache.precompute([sentence.words for sentence in read_sentences(path)])
            else:
                cache.precompute(read_words(path))

    def project_ntrex(self, directory: Path, tgt: str, src: str = "en", **options: Any) -> ProjectOutput:
        bitext = [self.get_ntrex_path(src), self.get_ntrex_path(tgt)]
        project_arguments = ProjectArguments(src=src, tgt=tgt, bitext=bitext, out=directory / f"{src}-{tgt}", **options)
        return run_project(project_arguments, self.model_cache)

    def train_model(self, output_directory: Path, data: Any, **options: Any) -> TrainOutput:
        return run_train(TrainArguments(data=data, out=output_directory, **options), self.model_cache)

    def evaluate_model(self, gold: Any, model: str | Path, ignore: str = "punct+sym", **options: Any) -> Metrics:
        return dict(run_evaluate(EvaluateArguments(gold, model=model, ignore=ignore, **options), self.model_cache))

    def select_pending_jobs(self, jobs: Mapping[str, Job]) -> dict[str, Job]:
        return {name: job for name, job in jobs.items() if not (self.output_directory / f"{name}.json").exists()}

    def run_jobs(self, jobs: Mapping[str, Job]) -> dict[str, Metrics]:
        """Run the `jobs` that have no saved result, and return all saved results by job name."""
        _pending_jobs.clear()
        _pending_jobs.update(self.select_pending_jobs(jobs))
        if self.worker_count == 1 or torch.cuda.is_available():
            for name in _pending_jobs:
                _run_job(name, self.output_directory)
        else:
            os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"  # After a fork, the loader's threads race for torch's pool.
            with ProcessPoolExecutor(self.worker_count, get_context("fork"), torch.set_num_threads, (1,)) as pool:
                for future in [pool.submit(_run_job, name, self.output_directory) for name in _pending_jobs]:
                    future.result()
        return {path.stem: json.loads(path.read_text()) for path in sorted(self.output_directory.glob("*.json"))}


def _run_job(name: str, output_directory: Path) -> None:
    start = time.perf_counter()
    metrics = _pending_jobs[name](output_directory / name) | {"seconds": round(time.perf_counter() - start)}
    temporary_path = output_directory / f"{name}.part"
    temporary_path.write_text(json.dumps(metrics))
    temporary_path.replace(output_directory / f"{name}.json")
    shutil.rmtree(output_directory / name, ignore_errors=True)
    print(name, {key: round(value, 2) for key, value in metrics.items() if isinstance(value, int | float)}, flush=True)


def read_sentences(treebank: Path) -> list[Sentence]:
    return list(read_treebank(TextFile(treebank)))


def write_sentences(path: Path, sentences: Iterable[Sentence]) -> Path:
    path.write_text("".join(map(str, sentences)), encoding="utf-8")
    return path


def read_words(path: Path) -> list[Words]:
    """Return the words of each line of a text file named LANG.*."""
    lang = path.name.partition(".")[0]
    return [split_words(line, lang) for line in TextFile(path).iter_lines()]


def format_seed_mean(results: Mapping[str, Mapping[str, Any]], name: str, metric: str = "las") -> str:
    """Format the mean of `metric` over the jobs named `name`_SEED, with its standard deviation if there are several."""
    values = [result[metric] for key, result in results.items() if key.rpartition("_")[0] == name and metric in result]
    if len(values) < 2:
        return f"{values[0]:.1f}" if values else ""
    return f"{fmean(values):.1f} ± {stdev(values):.1f}"


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()
