"""Wall time and peak memory of each command in a fresh process, from one sentence to many. Linux only.

python -m benchmarks.commands DATA [--parts small large million]
"""

# A child's peak memory starts at its parent's, so nothing here imports torch.
import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

from softtrees.io.text import TextFile

LANGUAGES = ("hi", "zh", "ru", "pt", "hu", "fi", "cs", "vi", "ja", "cy", "fo")
BITEXT_FLAGS = ("--src", "en", "--tgt", "und", "--bitext")
PARSE_SCRIPT = """
import sys, softtrees
from softtrees.segmentation.loading import split_words
softtrees.SoftTreeParser.from_pretrained("multilingual").parse([split_words(line, "und") for line in open(sys.argv[1])])
"""
ALLOCATE_MEMORY_SCRIPT = """
import sys, psutil
allocation = b"x" * max(0, psutil.virtual_memory().available - int(sys.argv[1]) * 2**30)
print(flush=True)
sys.stdin.read()
"""
TINY_PARSER_SCRIPT = """
import sys, pathlib, softtrees
from tests.support import tiny
directory, trees = pathlib.Path(sys.argv[1]), tiny.generate_trees(5000)
(directory / "toy.conllu").write_text(tiny.format_conllu(trees[:500]))
(directory / "toy.txt").write_text("".join(" ".join(tree.words) + "\\n" for tree in trees))
encoder = tiny.save_encoder(directory / "encoder")
softtrees.train(data=directory / "toy.conllu", init="none", encoder=encoder, learning_rate=0.01, out=directory / "tiny")
"""


def measure_command(label: str, *command: object) -> None:
    """Print the wall time and peak memory of `command`: softtrees arguments, or `-c` and a script."""
    start = time.perf_counter()
    argv = [sys.executable, *([] if command[0] == "-c" else ["-m", "softtrees"]), *map(str, command)]
    process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    outcome = f" (exit {os.waitstatus_to_exitcode(status)})" if status else ""
    print(f"| {label}{outcome} | {time.perf_counter() - start:.2f} | {usage.ru_maxrss / 2**20:.2f} |", flush=True)


def write_lines(path: Path, lines: Iterable[str], count: int) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(line + "\n" for line in islice(lines, count))
    return path


def read_ntrex_pairs(data_directory: Path) -> list[tuple[str, str]]:
    """Pair English with each language in rotation, so that any prefix of the pairs has the same language mix."""
    files = (TextFile(data_directory / "bitext" / "ntrex" / f"{lang}.txt.gz") for lang in ("en", *LANGUAGES))
    english, *targets = ([" ".join(line.split()) for line in file.iter_lines()] for file in files)
    return [
        (source, targets[(rotation + index) % len(targets)][index])
        for rotation in range(len(targets))
        for index, source in enumerate(english)
    ]


@contextmanager
def limit_free_memory(gigabytes: int) -> Iterator[None]:
    """Allocate all but `gigabytes` of the available memory in a child process."""
    command = [sys.executable, "-c", ALLOCATE_MEMORY_SCRIPT, str(gigabytes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        process.stdout.readline()
        yield


def measure_project(pairs: list[tuple[str, str]], count: int, directory: Path) -> Path:
    bitext = write_lines(directory / "pairs.tsv", map("\t".join, pairs), count)
    trees = directory / f"trees-{count}"
    measure_command(f"project, {count:,} pairs", "project", *BITEXT_FLAGS, bitext, "--out", trees)
    measure_command(f"view, {count:,} pairs", "view", trees)
    measure_command(f"export, {count:,} pairs", "export", trees)
    return trees


def measure_parse(pairs: list[tuple[str, str]], count: int, directory: Path) -> None:
    text = write_lines(directory / "text", (target for _, target in pairs), count)
    parsed = directory / f"parsed-{count}"
    measure_command(f"parse, {count:,} lines", "parse", "--lang", "und", text, "--out", parsed)
    measure_command(f"SoftTreeParser.parse, {count:,} lines", "-c", PARSE_SCRIPT, text)
    parsed.write_bytes(parsed.read_bytes().replace(b"status = guess", b"status = approved"))  # So that it is gold.
    measure_command(f"evaluate, {count:,} lines", "evaluate", parsed, "--model", "multilingual")
    measure_command(f"evaluate --pred, {count:,} lines", "evaluate", parsed, "--pred", parsed)


def measure_translate(pairs: list[tuple[str, str]], count: int, directory: Path) -> None:
    text = write_lines(directory / "text", (source for source, _ in pairs), count)
    flags = ["--src", "en", "--tgt", "de", "--translator", "google-t5/t5-small", "--out", directory / "translated.tsv"]
    measure_command(f"translate with T5-small, {count:,} lines", "translate", text, *flags)


def run_small_inputs(pairs: list[tuple[str, str]], directory: Path) -> None:
    measure_command("--help", "--help")
    measure_command("a mistake in the options", "train", "--data", "a", "--out", "b", "--phi", 2)
    measure_command("importing torch and transformers' XLM-R", "-c", "from transformers import XLMRobertaModel")
    for label, text in (("one sentence", "This is it."), ("a sentence of 1,000 words", "and so on , " * 250)):
        measure_command(f"parse, {label}", "parse", write_lines(directory / "text", [text], 1))
    measure_command(
        "train, 20 pairs", "train", "--data", measure_project(pairs, 20, directory), "--out", directory / "model"
    )
    measure_command(
        "transfer, 20 pairs", "transfer", *BITEXT_FLAGS, directory / "pairs.tsv", "--out", directory / "both"
    )
    measure_parse(pairs, 20, directory)
    measure_translate(pairs, 20, directory)


def run_large_inputs(pairs: list[tuple[str, str]], directory: Path) -> None:
    for count in (2000, 20_000):
        flags = ["--data", measure_project(pairs, count, directory), "--epochs", 1, "--out", directory / "model"]
        with limit_free_memory(6):
            measure_command(f"train --epochs 1, {count:,} pairs, 6 GB free", "train", *flags)
    measure_parse(pairs, 10_000, directory)
    measure_translate(pairs, 1000, directory)


def run_million_inputs(pairs: list[tuple[str, str]], directory: Path) -> None:
    subprocess.run([sys.executable, "-c", TINY_PARSER_SCRIPT, directory], check=True, capture_output=True)
    lines = list(TextFile(directory / "toy.txt").iter_lines())
    for count in (100_000, 1_000_000):
        bitext = write_lines(directory / "pairs.tsv", (f"{line}\t{line}" for line in cycle(lines)), count)
        flags = [*BITEXT_FLAGS, bitext, "--parser", directory / "tiny", "--out", directory / "many"]
        measure_command(f"project, {count:,} short pairs, tiny encoder", "project", *flags)
        text = write_lines(directory / "text", cycle(lines), count)
        measure_command(
            f"parse, {count:,} short lines, tiny encoder",
            "parse",
            "--pretokenized",
            "--model",
            directory / "tiny",
            text,
        )


def main() -> None:
    parts = {"small": run_small_inputs, "large": run_large_inputs, "million": run_million_inputs}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the data directory that docs/contributing.md describes")
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    options = parser.parse_args()
    pairs = read_ntrex_pairs(options.data)
    print("| Command | Seconds | Peak GB |\n| --- | --- | --- |")
    for name in options.parts:
        with tempfile.TemporaryDirectory() as directory:
            parts[name](pairs, Path(directory))


if __name__ == "__main__":
    main()
