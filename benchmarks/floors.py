"""A short run on the real encoders and the sample, which fails if any score is below its minimum.

The sample's trees are of sentences in its bitext, so these scores detect regressions and do not measure accuracy.

    python -m benchmarks.floors
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import softtrees
from benchmarks.common import print_table

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "sample"
FAROESE = {"tgt": "fo", "bitext": SAMPLE_DIRECTORY / "en-fo.csv", "test": SAMPLE_DIRECTORY / "fo.conllu"}
GERMAN = {"tgt": "de", "bitext": SAMPLE_DIRECTORY / "en-de.tsv", "test": SAMPLE_DIRECTORY / "de.conllu"}
# The options of `transfer`, and the minimum LAS before and after training.
RUNS: dict[str, tuple[dict[str, Any], int, int]] = {
    "multilingual, on LaBSE": (FAROESE, 68, 78),
    "english, on XLM-R": (GERMAN | {"parser": "english"}, 85, 88),
    "projection alone, on XLM-R": (GERMAN | {"parser": "english", "matching": "argmax", "init": "none"}, 85, 80),
}


def main() -> None:
    rows = []
    has_failed = False
    for name, (options, *min_scores) in RUNS.items():
        with tempfile.TemporaryDirectory() as directory:
            result = softtrees.transfer(src="en", out=directory, **options)
        row = [name]
        for scores, min_las in zip((result.direct_scores, result.scores), min_scores, strict=True):
            assert scores is not None
            row.append(f"{scores['las']:.1f} (minimum {min_las})")
            has_failed |= scores["las"] < min_las
        rows.append(row)
    print_table(["LAS", "Direct transfer", "Trained"], rows)
    sys.exit("A score is below its minimum." if has_failed else 0)


if __name__ == "__main__":
    main()
