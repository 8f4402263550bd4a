"""The SubDP paper's setting: the English parser and the NTREX bitext, scored on development sets without punctuation.

python -m benchmarks.subdp DATA [--languages tr de] [--methods default hard]
"""

from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.common import BenchmarkRunner, Metrics, build_argument_parser, print_table
from softtrees.hub.parsers import DEFAULT_ENCODER
from softtrees.io.text import TextFile

DEV_TREEBANKS = {
    "ko": ["ko_gsd", "ko_kaist"],
    "tr": ["tr_imst"],
    "de": ["de_gsd"],
    "es": ["es_gsd", "es_ancora"],
    "fr": ["fr_gsd"],
    "it": ["it_isdt"],
}
# The options of `project` and of `train`.
METHODS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "default": ({}, {}),
    "paper": ({"recipe": "paper"}, {"recipe": "paper"}),
    "self-train_options": ({"method": "self-train_options"}, {}),
    "hard": ({"method": "hard"}, {}),
    "random-init": ({}, {"init": "none", "encoder": DEFAULT_ENCODER}),
}


def write_dev_set(bench: BenchmarkRunner, lang: str) -> Path:
    """Concatenate the development treebanks of `lang`, as in the paper."""
    files = (TextFile(bench.get_treebank_path(f"ud-2.2/{name}-ud-dev")) for name in DEV_TREEBANKS[lang])
    path = bench.output_directory / f"{lang}-dev.conllu"
    path.write_text("".join(line for file in files for line in file.iter_raw_lines()), encoding="utf-8")
    return path


def run_transfer(bench: BenchmarkRunner, lang: str, method: str, gold: Path, directory: Path) -> Metrics:
    """Project and train from the English parser, since the multilingual parser was trained on these languages."""
    project_options, train_options = METHODS[method]
    trees = bench.project_ntrex(directory, lang, parser="english", **project_options)
    model = bench.train_model(directory / "model", trees.path, **{"init": "english"} | train_options)
    return {
        "direct": bench.evaluate_model(gold, "english")["las"],
        "las": bench.evaluate_model(gold, model.path)["las"],
    }


def main() -> None:
    parser = build_argument_parser(__doc__, "subdp")
    parser.add_argument("--languages", nargs="+", choices=list(DEV_TREEBANKS), default=list(DEV_TREEBANKS))
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=["default"])
    options = parser.parse_args()
    bench = BenchmarkRunner(options)
    languages = options.languages
    dev_paths = {lang: write_dev_set(bench, lang) for lang in languages}
    jobs = {
        f"{lang}_{method}": partial(run_transfer, bench, lang, method, gold)
        for method in options.methods
        for lang, gold in dev_paths.items()
    }
    if bench.select_pending_jobs(jobs):
        bench.precompute_encodings([bench.get_ntrex_path("en")], bench.model_cache.load_parser("english"))
    results = bench.run_jobs(jobs)
    rows = {"direct transfer": [results[f"{lang}_{options.methods[0]}"]["direct"] for lang in languages]}
    rows |= {method: [results[f"{lang}_{method}"]["las"] for lang in languages] for method in options.methods}
    cells = ([name, *(f"{las:.1f}" for las in (*scores, fmean(scores)))] for name, scores in rows.items())
    print_table(["LAS", *languages, "mean"], cells)


if __name__ == "__main__":
    main()
