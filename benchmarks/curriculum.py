"""The samplers at equal step counts, on the multilingual parser's treebanks and with its first stage's arguments.

Four languages are held out of training. The others are scored on their development sets.

    python -m benchmarks.curriculum DATA [--seeds 0 1]
"""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from datasets import Dataset
from transformers import PrinterCallback

from benchmarks.common import BenchmarkRunner, Metrics, build_argument_parser, format_seed_mean, print_table
from hub_scripts.multilingual_parser import SHARED_ARGUMENTS, STAGE_ARGUMENTS, create_parser, load_without_lemmas
from hub_scripts.segmenters import find_treebanks
from softtrees import SoftTreeParser, SoftTreeTrainer, SoftTreeTrainingArguments

UNSEEN_LANGUAGES = ("gd", "ka", "ml", "sq")
SAMPLERS = ("held-out", "smooth", "uniform", "proportional", "worst-case")
STEP_COUNT = 1600


def create_untrained_parser(bench: BenchmarkRunner, seed: int) -> SoftTreeParser:
    parser = create_parser(seed=seed)
    parser.encoders = bench.model_cache.encoders
    return parser


def train_and_score(
    bench: BenchmarkRunner,
    datasets: Mapping[str, Dataset],
    dev_paths: Mapping[str, Path],
    sampler: str,
    seed: int,
    directory: Path,
) -> Metrics:
    parser = create_untrained_parser(bench, seed)
    settings: dict[str, Any] = (
        SHARED_ARGUMENTS | STAGE_ARGUMENTS["frozen"] | {"max_steps": STEP_COUNT, "sampler": sampler, "seed": seed}
    )
    training_arguments = SoftTreeTrainingArguments(str(directory), save_strategy="no", disable_tqdm=True, **settings)
    encodings = bench.model_cache.get_encoding_cache(parser.encoder)
    trainer = SoftTreeTrainer(parser, training_arguments, train_dataset=datasets, encodings=encodings)
    trainer.remove_callback(PrinterCallback)
    trainer.train()
    parser.save_pretrained(directory)
    scores = bench.evaluate_model(list(dev_paths.values()), directory, "none")["treebanks"]
    las_by_language = {lang: scores[str(path)]["las"] for lang, path in dev_paths.items()}
    seen_las = sorted(las_by_language[lang] for lang in datasets)
    return {
        "worst": fmean(seen_las[:5]),
        "mean": fmean(seen_las),
        "unseen": fmean(las_by_language[lang] for lang in UNSEEN_LANGUAGES),
        "languages": las_by_language,
        "shares": trainer.curriculum.get_batch_fractions(),
    }


def main() -> None:
    parser = build_argument_parser(__doc__, "curriculum")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    options = parser.parse_args()
    bench = BenchmarkRunner(options)
    train_paths, dev_paths = (find_treebanks(bench.data_directory / "source", split) for split in ("train", "dev"))
    datasets = {lang: load_without_lemmas(path) for lang, path in train_paths.items() if lang not in UNSEEN_LANGUAGES}
    jobs = {
        f"{sampler}_{seed}": partial(train_and_score, bench, datasets, dev_paths, sampler, seed)
        for seed in options.seeds
        for sampler in SAMPLERS
    }
    if bench.select_pending_jobs(jobs):
        paths = [*(train_paths[lang] for lang in datasets), *dev_paths.values()]
        bench.precompute_encodings(paths, create_untrained_parser(bench, 0))
    results = bench.run_jobs(jobs)
    metrics = ("worst", "mean", "unseen", "seconds")
    rows = [[sampler, *(format_seed_mean(results, sampler, metric) for metric in metrics)] for sampler in SAMPLERS]
    print_table(["Sampler", "Five worst", "Mean", "Unseen", "Seconds"], rows)


if __name__ == "__main__":
    main()
