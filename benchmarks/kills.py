"""Kill project, translate and train at seeded random times, and check that each resumes to the same output.

Runs are forked from this process, so that the kills interrupt the command and not its imports. POSIX only.

    python -m benchmarks.kills [--times 20]
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import torch

import softtrees
from softtrees.utils.hashing import hash_file
from tests.support import tiny


def run_forked(command: Callable[..., object], output_path: Path, timeout: float | None = None) -> int | None:
    """Run `command` in a forked process, kill it after `timeout` seconds, and return its exit code."""
    process = multiprocessing.get_context("fork").Process(target=partial(command, out=output_path))
    process.start()
    process.join(timeout)
    process.kill()
    process.join()
    return process.exitcode


def hash_output(path: Path) -> list[str]:
    files = [path] if path.is_file() else [*path.glob("[!.]*/*.parquet"), *path.glob("*.safetensors")]
    return [hash_file(file) for file in sorted(files)]


def build_commands(directory: Path) -> dict[str, Callable[..., object]]:
    """Write tiny inputs and models to `directory`, and return the commands with every argument but `out` bound."""
    gold = directory / "en_toy.conllu"
    gold.write_text(tiny.format_conllu(tiny.generate_trees(60)))
    dev = directory / "en_dev.conllu"
    dev.write_text(tiny.format_conllu(tiny.generate_trees(20, seed=1)))
    bitext = directory / "pairs.tsv"
    bitext.write_text(tiny.SAMPLE_BITEXT.read_text(encoding="utf-8") * 5, encoding="utf-8")
    encoder = tiny.save_encoder(directory / "encoder")
    translator = tiny.save_translator(directory / "translator")
    model = softtrees.train(data=gold, init="none", encoder=encoder, out=directory / "model").path
    project = partial(softtrees.project, src="en", tgt="de", bitext=bitext, parser=model)
    data = [project(out=directory / "trees").path, gold]
    return {
        "project": project,
        "translate": partial(softtrees.translate, gold, src="en", tgt="de", translator=translator),
        "train": partial(
            softtrees.train, data=data, dev=dev, init=model, sampler="worst-case", max_updates=70, batch_words=150
        ),
    }


def check_resumption(command: Callable[..., object], output_path: Path, kill_count: int, rng: random.Random) -> None:
    """Check that `command` resumes to the output of an uninterrupted run after each of `kill_count` kills."""
    start = time.perf_counter()
    assert run_forked(command, output_path) == 0
    duration = time.perf_counter() - start
    expected = hash_output(output_path)
    for attempt in count():
        if kill_count == 0:
            return
        path = output_path.with_name(f"{output_path.name}-{attempt}")
        kill_count -= run_forked(command, path, rng.uniform(0, duration)) != 0
        assert hash_output(path) in ([], expected), f"{path.name}: a partial output looks complete"
        assert run_forked(command, path) == 0
        assert hash_output(path) == expected, f"{path.name}: the resumed output differs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--times", type=int, default=20)
    parser.add_argument("--commands", nargs="+", default=["project", "translate", "train"])
    options = parser.parse_args()
    rng = random.Random(0)
    torch.set_num_threads(1)
    os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"  # After a fork, the loader's threads race to rebuild torch's pool.
    with (
        # Small chunks give each run many resumption points. `patch` fails if a constant no longer exists.
        patch("softtrees.utils.batching.CHUNK_BYTES", 2**20),
        patch("softtrees.commands.translate.CHUNK_SENTENCE_COUNT", 4),
        tempfile.TemporaryDirectory() as directory,
    ):
        commands = build_commands(Path(directory))
        for name in options.commands:
            check_resumption(commands[name], Path(directory, name), options.times, rng)
            print(f"{name}: all {options.times} killed runs resumed to the same output", flush=True)


if __name__ == "__main__":
    main()
