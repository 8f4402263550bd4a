"""The bundled parsers without further training: on the 30 languages of the curriculum paper, and on English.

python -m benchmarks.unseen DATA
"""

from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks.common import BenchmarkRunner, Metrics, build_argument_parser, print_table


def score_model(bench: BenchmarkRunner, model: str, directory: Path) -> Metrics:
    test_paths = sorted((bench.data_directory / "curriculum" / "test").glob("*.conllu.gz"))
    treebank_scores = defaultdict(list)
    for name, scores in bench.evaluate_model(test_paths, model, "none")["treebanks"].items():
        treebank_scores[Path(name).name.partition("_")[0]].append(scores["las"])
    las_by_language = {lang: fmean(values) for lang, values in treebank_scores.items()}
    english_las = bench.evaluate_model(bench.get_treebank_path("ud-2.16/en_ewt-ud-dev"), model)["las"]
    return {"languages": las_by_language, "mean": fmean(las_by_language.values()), "english": english_las}


def main() -> None:
    parser = build_argument_parser(__doc__, "unseen")
    parser.add_argument("--models", nargs="+", default=["multilingual", "english"])
    options = parser.parse_args()
    bench = BenchmarkRunner(options)
    bench.model_cache.directory = None  # No encoding cache is needed, since each sentence is encoded once.
    jobs = {Path(model).name: partial(score_model, bench, model) for model in options.models}
    saved_results = bench.run_jobs(jobs)
    results = [saved_results[name] for name in jobs]
    rows = [[lang, *(f"{result['languages'][lang]:.1f}" for result in results)] for lang in results[0]["languages"]]
    rows += [[metric, *(f"{result[metric]:.1f}" for result in results)] for metric in ("mean", "english")]
    print_table(["Language", *jobs], rows)


if __name__ == "__main__":
    main()
