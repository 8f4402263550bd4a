"""Pass every treebank under a directory through `parse` with a tiny parser, and score its raw text as UD's scorer does.

python -m benchmarks.treebanks DATA
"""

import gzip
import math
import re
import tempfile
from pathlib import Path

from udtools import udeval

import softtrees
from benchmarks.common import build_argument_parser, read_sentences
from tests.support import tiny
from tests.support.checks import OFFICIAL_METRIC_NAMES

PREDICTED_COLUMNS = (2, 5, 6, 7)  # LEMMA, FEATS, HEAD and DEPREL.
MAX_COMPARED_BYTES = 500_000  # The official scorer is slow.


def drop_predicted_columns(conllu: str) -> list[list[str]]:
    rows = (line.split("\t") for line in conllu.split("\n"))
    return [[cell for index, cell in enumerate(row) if index not in PREDICTED_COLUMNS] for row in rows]


def check_passthrough(treebank: Path, gold: bytes, model: Path, parsed_path: Path) -> None:
    """Check that `parse` changes only the predicted columns, and that `treebank` scores 100 against itself."""
    softtrees.parse(treebank, model=model, out=parsed_path)
    parsed = re.sub(r"# (status|guess_checksum) = .*\n", "", parsed_path.read_bytes().decode())
    assert drop_predicted_columns(parsed) == drop_predicted_columns(gold.decode()), treebank
    assert softtrees.evaluate(treebank, pred=treebank)["las"] == 100, treebank


def check_official_scores(treebank: Path, gold: bytes, model: Path, parsed_path: Path) -> None:
    """Check that `evaluate` and the official scorer agree on a parse of the raw text of `treebank`."""
    gold_path, text_path = parsed_path.with_name("gold.conllu"), parsed_path.with_name("text.txt")
    gold_path.write_bytes(gold)
    text_path.write_text("\n".join(sentence.surface_text for sentence in read_sentences(treebank)), encoding="utf-8")
    softtrees.parse(text_path, model=model, out=parsed_path)
    expected = udeval.evaluate(*(udeval.load_conllu_file(str(path)) for path in (gold_path, parsed_path)))
    scores = softtrees.evaluate(treebank, pred=parsed_path)
    for metric, official_name in OFFICIAL_METRIC_NAMES.items():
        assert math.isclose(scores[metric], 100 * expected[official_name].f1), (treebank, metric)


def main() -> None:
    paths = sorted(build_argument_parser(__doc__, "treebanks").parse_args().data.rglob("*.conllu.gz"))
    compared_count = 0
    with tempfile.TemporaryDirectory() as directory:
        encoder = tiny.save_encoder(Path(directory, "encoder"))
        model = softtrees.train(
            data=paths[0],
            init="none",
            encoder=encoder,
            learning_rate=0.01,
            max_updates=60,
            out=Path(directory, "model"),
        ).path
        parsed_path = Path(directory, "parsed.conllu")
        for path in paths:
            gold = gzip.decompress(path.read_bytes())
            check_passthrough(path, gold, model, parsed_path)
            if len(gold) < MAX_COMPARED_BYTES:
                check_official_scores(path, gold, model, parsed_path)
                compared_count += 1
    print(f"{len(paths)} treebanks kept their other bytes and scored 100; {compared_count} matched the official scorer")


if __name__ == "__main__":
    main()
