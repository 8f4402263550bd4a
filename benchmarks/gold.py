"""Parsers from a few hundred gold sentences, beside UDPipe 1 trained on the same (pip install ufal.udpipe).

Each trains on a treebank's first sentences, and is scored on the rest with gold words. The small parser is distilled
from the default parser, on the target side of the language's bitext.
`--speed` times the Faroese parsers on Icelandic news.

    python -m benchmarks.gold DATA [--languages wo] [--speed]
"""

import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

import softtrees
from benchmarks.common import BenchmarkRunner, Metrics, build_argument_parser, print_table, read_sentences, read_words
from softtrees.core.sentence import Sentence
from softtrees.core.tree import Tree
from softtrees.io.text import TextFile

TRAIN_SENTENCE_COUNTS = {"wo": 300, "tt": 100, "fo": 300}
METRICS = ("las", "upos", "feats", "lemmas")


def score_default_parser(
    bench: BenchmarkRunner, lang: str, train_path: Path, test_path: Path, directory: Path
) -> Metrics:
    trained = bench.train_model(bench.output_directory / f"{lang}-ours", {lang: train_path})
    return bench.evaluate_model(test_path, trained.path, "none")


def score_small_parser(
    bench: BenchmarkRunner, lang: str, train_path: Path, test_path: Path, directory: Path
) -> Metrics:
    """Distil the parser that `score_default_parser` saved, and score the student."""
    pairs = TextFile(bench.data_directory / "low" / f"en-{lang}.tsv.gz").iter_lines()
    text_path = bench.output_directory / f"{lang}.txt"
    text_path.write_text("".join(pair.partition("\t")[2] + "\n" for pair in pairs), encoding="utf-8")
    teacher = bench.output_directory / f"{lang}-ours"
    trained = bench.train_model(
        bench.output_directory / f"{lang}-small", {lang: train_path}, distil=teacher, text=text_path
    )
    return bench.evaluate_model(test_path, trained.path, "none")


def score_udpipe(bench: BenchmarkRunner, lang: str, train_path: Path, test_path: Path, directory: Path) -> Metrics:
    unannotated = "".join(str(sentence.with_tree(Tree(sentence.words))) for sentence in read_sentences(test_path))
    model_path = train_udpipe(train_path, bench.output_directory / f"{lang}.udpipe")
    parsed_path = bench.output_directory / f"{lang}-udpipe.conllu"
    parsed_path.write_text(run_udpipe(model_path, unannotated), encoding="utf-8")
    return dict(softtrees.evaluate(test_path, pred=parsed_path))


def train_udpipe(
    train_path: Path, model_path: Path, tokenizer: str = "none", tagger: str = "", parser: str = ""
) -> Path:
    """Train UDPipe. A component's options are `none` to omit it, or empty for UDPipe's defaults."""
    from ufal.udpipe import InputFormat, ProcessingError, Sentences, Trainer
    from ufal.udpipe import Sentence as UdpipeSentence

    reader = InputFormat.newConlluInputFormat()
    reader.setText(train_path.read_text(encoding="utf-8"))
    sentences = Sentences()
    while reader.nextSentence(sentence := UdpipeSentence()):
        sentences.append(sentence)
    model = Trainer.train("morphodita_parsito", sentences, Sentences(), tokenizer, tagger, parser, ProcessingError())
    model_path.parent.mkdir(exist_ok=True)
    model_path.write_bytes(model)
    return model_path


def run_udpipe(model_path: Path, conllu: str) -> str:
    from ufal.udpipe import Model, Pipeline

    model = Model.load(str(model_path))
    return Pipeline(model, "conllu", Pipeline.DEFAULT, Pipeline.DEFAULT, "conllu").process(conllu)


def report_speed(bench: BenchmarkRunner) -> None:
    """Time loading, reading, tagging, parsing and writing on one core, since UDPipe is single-threaded."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    sentences = read_words(bench.get_ntrex_path("is"))
    conllu = "".join(str(Sentence.from_tree(Tree(words))) for words in sentences)
    input_path = bench.output_directory / "news.conllu"
    input_path.write_text(conllu, encoding="utf-8")
    runs: dict[str, Callable[[], object]] = {
        "UDPipe 1": partial(run_udpipe, bench.output_directory / "fo.udpipe", conllu),
        "small": partial(softtrees.parse, input_path, model=bench.output_directory / "fo-small", device="cpu"),
    }
    rows = []
    for name, run_parser in runs.items():
        start = time.perf_counter()
        run_parser()
        rows.append([name, f"{len(sentences) / (time.perf_counter() - start):.0f}"])
    print_table(["Parser", "Sentences a second"], rows)


def main() -> None:
    parser = build_argument_parser(__doc__, "gold")
    parser.add_argument(
        "--languages", nargs="+", choices=list(TRAIN_SENTENCE_COUNTS), default=list(TRAIN_SENTENCE_COUNTS)
    )
    parser.add_argument("--speed", action="store_true", help="needs an idle machine; the timings are not saved")
    options = parser.parse_args()
    bench = BenchmarkRunner(options)
    splits = {}
    for lang in options.languages:
        treebank = bench.get_treebank_path(f"low/{lang}")
        splits[lang] = (
            bench.write_subset(treebank, f"{lang}_train", slice(TRAIN_SENTENCE_COUNTS[lang])),
            bench.write_subset(treebank, f"{lang}_test", slice(TRAIN_SENTENCE_COUNTS[lang], None)),
        )
    # The small parser needs its teacher, so it runs in a second phase.
    for systems in ({"ours": score_default_parser, "udpipe": score_udpipe}, {"small": score_small_parser}):
        jobs = {
            f"{lang}_{name}": partial(score_system, bench, lang, *splits[lang])
            for lang in splits
            for name, score_system in systems.items()
        }
        results = bench.run_jobs(jobs)
    rows = (
        [name, *(f"{result[metric]:.1f}" for metric in METRICS), result["seconds"]] for name, result in results.items()
    )
    print_table(["Run", *METRICS, "Seconds"], rows)
    if options.speed:
        report_speed(bench)


if __name__ == "__main__":
    main()
