"""Splitting raw text into words: with no gold sentences, with 20, and with 300 beside UDPipe 1.

python -m benchmarks.words DATA [--parts bundled 20 300]
"""

from functools import partial
from pathlib import Path
from statistics import fmean

import softtrees
from benchmarks.common import BenchmarkRunner, Job, Metrics, build_argument_parser, print_table, read_sentences
from benchmarks.gold import train_udpipe
from hub_scripts.segmenters import find_treebanks
from softtrees.segmentation.loading import resolve_segmenter, split_lines
from softtrees.segmentation.segmenters import LearnedSegmenter
from softtrees.segmentation.training import get_gold_tokens, train_segmenter

TREEBANKS = {lang: f"low/{lang}" for lang in ("wo", "mt", "bm", "fo", "bho")} | {"cy": "curriculum/test/cy_ccg-ud-test"}
PARTS = ("bundled", "20", "300")
# The job name suffix and the metric of each row.
TABLE_ROWS = (("20", "gold"), ("20", "raw"), ("20", "words_f1"), ("300", "words_f1"), ("udpipe", "words_f1"))


def read_raw_text(treebank: Path) -> list[str]:
    return [sentence.surface_text for sentence in read_sentences(treebank)]


def compute_word_f1(test_path: Path, predicted_conllu: str, directory: Path) -> Metrics:
    directory.mkdir(exist_ok=True)
    predicted_path = directory / "predicted.conllu"
    predicted_path.write_text(predicted_conllu, encoding="utf-8")
    return {"words_f1": softtrees.evaluate(test_path, pred=predicted_path)["words_f1"]}


def score_segmenter(segmenter: LearnedSegmenter, test_path: Path, directory: Path) -> Metrics:
    sentences = split_lines(read_raw_text(test_path), segmenter, "und", test_path.name)
    return compute_word_f1(test_path, "".join(map(str, sentences)), directory)


def score_bundled_segmenter(lang: str, test_path: Path, directory: Path) -> Metrics:
    return score_segmenter(resolve_segmenter(lang), test_path, directory)


def score_trained_segmenter(lang: str, train_path: Path, test_path: Path, directory: Path) -> Metrics:
    sentences = [get_gold_tokens(sentence) for sentence in read_sentences(train_path)]
    segmenter = train_segmenter(resolve_segmenter(lang, read_raw_text(train_path)), sentences)
    return score_segmenter(segmenter, test_path, directory)


def score_udpipe(train_path: Path, test_path: Path, directory: Path) -> Metrics:
    from ufal.udpipe import Model, Pipeline

    model = Model.load(str(train_udpipe(train_path, directory / "model", "epochs=15", tagger="none", parser="none")))
    pipeline = Pipeline(model, "tokenizer=presegmented", Pipeline.NONE, Pipeline.NONE, "conllu")
    return compute_word_f1(test_path, pipeline.process("\n".join(read_raw_text(test_path))), directory)


def score_parser(bench: BenchmarkRunner, lang: str, train_path: Path, test_path: Path, directory: Path) -> Metrics:
    """Train a parser on `train_path` alone, and score it on gold words and on raw text."""
    model = bench.train_model(directory, {lang: train_path}).path
    gold_scores = bench.evaluate_model(test_path, model, "none")
    raw_scores = bench.evaluate_model(test_path, model, "none", from_text=True)
    return {"gold": gold_scores["las"], "raw": raw_scores["las"], "words_f1": raw_scores["words_f1"]}


def main() -> None:
    parser = build_argument_parser(__doc__, "words")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    bench = BenchmarkRunner(options)
    jobs: dict[str, dict[str, Job]] = {part: {} for part in PARTS}
    dev_paths = find_treebanks(bench.data_directory / "source", "dev")
    for lang, dev_path in dev_paths.items():
        jobs["bundled"][f"{lang}_bundled"] = partial(score_bundled_segmenter, lang, dev_path)
        jobs["bundled"][f"{lang}_rules"] = partial(score_segmenter, LearnedSegmenter(lang), dev_path)
    for lang, name in TREEBANKS.items():
        treebank = bench.get_treebank_path(name)
        small_train_path = bench.write_subset(treebank, f"{lang}_few", slice(20))
        large_train_path = bench.write_subset(treebank, f"{lang}_many", slice(300))
        test_path = bench.write_subset(treebank, f"{lang}_test", slice(300, 700))
        jobs["20"][f"{lang}_20"] = partial(score_parser, bench, lang, small_train_path, test_path)
        jobs["300"][f"{lang}_300"] = partial(score_trained_segmenter, lang, large_train_path, test_path)
        jobs["300"][f"{lang}_udpipe"] = partial(score_udpipe, large_train_path, test_path)
    results = bench.run_jobs({name: job for part in options.parts for name, job in jobs[part].items()})

    def get_score(lang: str, suffix: str, metric: str) -> float:
        return results.get(f"{lang}_{suffix}", {}).get(metric, float("nan"))

    rows = [[" ".join(row), *(f"{get_score(lang, *row):.2f}" for lang in TREEBANKS)] for row in TABLE_ROWS]
    print_table(["", *TREEBANKS], rows)
    for suffix in ("rules", "bundled"):
        scores = {lang: get_score(lang, suffix, "words_f1") for lang in dev_paths}
        lowest = ", ".join(f"{lang} {scores[lang]:.1f}" for lang in sorted(scores, key=scores.__getitem__)[:6])
        print(f"{suffix}: mean word F1 {fmean(scores.values()):.2f}; lowest: {lowest}")


if __name__ == "__main__":
    main()
