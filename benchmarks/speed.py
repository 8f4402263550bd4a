"""softtrees beside SimAlign and SuPar: the same encoder, cores and text, in one run, with models already loaded.

SuPar needs a separate environment: pip install supar==1.1.4 "transformers<5" sentencepiece

    python -m benchmarks.speed DATA --supar-python PATH/bin/python
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import torch
from simalign import SentenceAligner

from benchmarks.common import build_argument_parser, print_table, read_sentences, read_words, write_sentences
from softtrees import SoftTreeParser
from softtrees.commands.parse import ParseArguments, run_parse
from softtrees.commands.project import ProjectArguments, run_project
from softtrees.commands.train import TrainArguments, run_train
from softtrees.core.sentence import Sentence
from softtrees.core.tree import Words
from softtrees.hub.parsers import DEFAULT_ENCODER
from softtrees.models.cache import ModelCache
from softtrees.models.quantization import select_linear_kernel
from softtrees.utils.devices import ComputeConfig

EPOCHS = 10
TRAIN_SENTENCE_COUNT = 2000
PARSE_SENTENCE_COUNT = 1000


class Workload(NamedTuple):
    item_count: int  # The pairs or sentences in which throughput is measured.
    sentences: list[Words]  # Each is encoded once.
    head_pass_count: int  # Forward-pass equivalents of the parser's head on each sentence.


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start


@torch.no_grad()
def measure_matmul_rate() -> float:
    """Return the FLOP/s of the encoder's largest matrix multiplication, as the best of ten trials."""
    compute = ComputeConfig.select()
    layer = torch.nn.Linear(768, 3072).to(compute.device, compute.dtype)
    inputs = torch.randn(1024, 768).to(layer.weight)
    if kernel_class := select_linear_kernel(compute):
        layer = kernel_class(layer.weight, layer.bias, inputs, False)
    layer(inputs)
    min_seconds = min(measure_seconds(lambda: [layer(inputs).shape for _ in range(10)]) for _ in range(10))
    return 10 * 2 * 1024 * 768 * 3072 / min_seconds


def estimate_flops(parser: SoftTreeParser, workload: Workload) -> int:
    """Estimate the floating-point operations of the encoder and the head on `workload`."""
    encoder = parser.encoder
    assert encoder is not None
    head_parameters = (parameter for name, parameter in parser.named_parameters() if not name.startswith("updates."))
    flops_per_word = 2 * sum(parameter.numel() for parameter in head_parameters)
    flops_per_subword = 2 * 12 * parser.config.encoder_size**2 * max(encoder.layers)
    word_count = sum(map(len, workload.sentences))
    subword_count = sum(len(ids) for words in workload.sentences for ids in encoder.tokenizer.tokenize_words(words))
    return subword_count * flops_per_subword + workload.head_pass_count * flops_per_word * word_count


def write_basic_trees(treebank: Path, count: int, output_path: Path) -> list[Words]:
    """Write the first `count` trees without the columns that SuPar ignores or the lines that it cannot read."""
    sentences = read_sentences(treebank)[:count]
    trees = (sentence.tree.select_columns(("heads", "relations", "upos")) for sentence in sentences)
    write_sentences(output_path, map(Sentence.from_tree, trees))
    return [sentence.words for sentence in sentences]


def measure_simalign(pairs: Sequence[tuple[Words, Words]]) -> float:
    """Return SimAlign's pairs per second."""
    aligner = SentenceAligner(DEFAULT_ENCODER, matching_methods="a", device=ComputeConfig.select().device)
    aligner.get_word_aligns("warm up", "warm up")
    return len(pairs) / measure_seconds(lambda: [aligner.get_word_aligns(*map(list, pair)) for pair in pairs])


def measure_supar(python: Path, train_path: Path, parse_path: Path) -> dict[str, float]:
    """Return SuPar's sentences per second on every fourth sentence, since the whole files would take minutes."""
    samples = [
        write_sentences(path.with_suffix(".sample.conllu"), read_sentences(path)[::4])
        for path in (train_path, parse_path)
    ]
    command = [python, Path(__file__).with_name("supar_peer.py"), *samples, train_path.parent]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def main() -> None:
    cli = build_argument_parser(__doc__, "speed")
    cli.add_argument("--supar-python", type=Path)
    cli.add_argument("--lang", default="cs", help="the NTREX language to project into")
    cli.add_argument("--precisions", nargs="+", default=[""], help="by default, the fastest that the CPU supports")
    cli.add_argument("--models", nargs="+", default=["multilingual", "english"], help="each trains on its encoder")
    cli.add_argument("--work", nargs="+", default=["train", "project", "parse"])
    options = cli.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        train_path, parse_path = Path(directory, "train.conllu"), Path(directory, "text.conllu")
        ewt_path = options.data / "ud-2.16" / "en_ewt-ud-train.conllu.gz"
        pud_path = options.data / "pud" / "en_pud-ud-test.conllu.gz"
        train_sentences = write_basic_trees(ewt_path, TRAIN_SENTENCE_COUNT, train_path)
        parse_sentences = write_basic_trees(pud_path, PARSE_SENTENCE_COUNT, parse_path)
        bitext = [options.data / "bitext" / "ntrex" / f"{lang}.txt.gz" for lang in ("en", options.lang)]
        sources, targets = map(read_words, bitext)
        workloads = {
            "project": Workload(len(sources), sources + targets, 1),
            "parse": Workload(len(parse_sentences), parse_sentences, 1),
            "train": Workload(EPOCHS * TRAIN_SENTENCE_COUNT, train_sentences, 3 * EPOCHS),
        }
        peer_rates = {"project": measure_simalign(list(zip(sources, targets, strict=True))[::20])}
        if options.supar_python:
            peer_rates |= measure_supar(options.supar_python, train_path, parse_path)

        rows = []
        for precision, model in product(options.precisions, options.models):
            os.environ["SOFTTREES_PRECISION"] = precision
            run_directory = Path(directory, f"{precision}-{Path(model).name}")
            model_cache = ModelCache()
            parser = model_cache.load_parser(model)
            parser.parse([["warm", "up"]])
            training_cache = ModelCache(directory=run_directory)
            training_cache.encoders = model_cache.encoders
            train_arguments = TrainArguments(data=train_path, init=model, epochs=EPOCHS, out=run_directory / "model")
            project_arguments = ProjectArguments(
                src="en", tgt=options.lang, bitext=bitext, parser=model, out=run_directory / "trees"
            )
            parse_arguments = ParseArguments(parse_path, model=model, out=run_directory / "parsed")
            commands: dict[str, Callable[[], object]] = {
                "train": partial(run_train, train_arguments, training_cache),
                "project": partial(run_project, project_arguments, model_cache),
                "parse": partial(run_parse, parse_arguments, model_cache),
            }
            for name in options.work:
                matmul_rate_before = measure_matmul_rate()
                seconds = measure_seconds(commands[name])
                matmul_rate = (matmul_rate_before + measure_matmul_rate()) / 2
                utilization = estimate_flops(parser, workloads[name]) / seconds / matmul_rate
                rate = workloads[name].item_count / seconds
                peer_rate = peer_rates.get(name)
                row = [name, model_cache.hardware.dtype_name, model, f"{rate:.1f}"]
                row += [f"{peer_rate:.1f}", f"{rate / peer_rate:.1f}x"] if peer_rate else ["", ""]
                rows.append([*row, f"{utilization:.0%} of {matmul_rate / 1e9:.0f} GFLOP/s"])
    print_table(
        ["Work", "Precision", "Parser", "Pairs or sentences a second", "Peer", "Ratio", "Matrix-multiply rate"], rows
    )


if __name__ == "__main__":
    main()
