"""Alignment error rate on XL-WA's manual links, with the statistics learned from NTREX too.

To simulate a language that the encoder does not know, the target is also enciphered by random letter substitution.

    python -m benchmarks.alignment DATA
"""

import random
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from benchmarks.common import build_argument_parser, print_table, read_words
from softtrees import Stages
from softtrees.core.tree import Words
from softtrees.io.text import TextFile, split_at_spaces
from softtrees.models.cache import ModelCache

LANGUAGES = ("es", "hu", "it", "pt", "ru")
MIN_LINK_PROBABILITY = 0.3  # A soft link below this is not counted as predicted.
Pairs = Sequence[tuple[Words, Words]]
Links = set[tuple[int, int]]


def encipher_targets(pairs: Pairs) -> Pairs:
    """Apply a seeded substitution cipher to the cased letters of each target."""
    characters = {character for _, target in pairs for character in "".join(target)}
    letters = "".join(sorted(letter for letter in characters if letter.islower() and len(letter.upper()) == 1))
    shuffled = "".join(random.Random(0).sample(letters, len(letters)))
    table = str.maketrans(letters + letters.upper(), shuffled + shuffled.upper())
    return [(source, tuple(word.translate(table) for word in target)) for source, target in pairs]


def read_pairs(data_directory: Path, lang: str, split: str) -> tuple[Pairs, list[Links]]:
    """Return the XL-WA pairs followed by the NTREX pairs, and the gold links of the former."""
    file = TextFile(data_directory / "alignments" / "xl-wa" / f"en-{lang}.{split}.tsv.gz")
    pairs, gold_links = [], []
    for line in file.iter_lines():
        source, target, links = line.split("\t")[:3]
        pairs.append((split_at_spaces(source), split_at_spaces(target)))
        gold_links.append({(int(i) + 1, int(j) + 1) for i, j in (link.split("-") for link in links.split())})
    sources, targets = (read_words(data_directory / "bitext" / "ntrex" / f"{side}.txt.gz") for side in ("en", lang))
    return pairs + list(zip(sources, targets, strict=True)), gold_links


def compute_error_rate(stages: Stages, pairs: Pairs, gold_links: list[Links]) -> float:
    """Fit the aligner on all `pairs`, and return its AER in percent on those that have `gold_links`."""
    sources, targets = zip(*pairs[: len(gold_links)], strict=True)
    aligned = stages.fit_words(pairs).align({"source_tokens": list(sources), "tokens": list(targets)})
    correct_count = total_count = 0
    for links, probabilities, gold in zip(aligned["alignment"], aligned["link_probs"], gold_links, strict=True):
        scored_links = zip(links, probabilities, strict=True)
        predicted = {tuple(link) for link, probability in scored_links if probability >= MIN_LINK_PROBABILITY}
        correct_count += len(predicted & gold)
        total_count += len(predicted) + len(gold)
    return 100 - 200 * correct_count / total_count


def main() -> None:
    parser = build_argument_parser(__doc__, "alignment")
    parser.add_argument("--models", nargs="+", default=["multilingual", "english"], help="parsers whose encoders align")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    options = parser.parse_args()
    model_cache = ModelCache()
    test_sets = {lang: read_pairs(options.data, lang, options.split) for lang in LANGUAGES}
    rows = []
    for model, is_enciphered, matching in product(options.models, (False, True), ("argmax", "combined")):
        row = [model, "enciphered" if is_enciphered else "as it is", matching]
        for lang, (pairs, gold_links) in test_sets.items():
            stages = Stages(src="en", tgt=lang, parser=model, matching=matching, model_cache=model_cache)
            error_rate = compute_error_rate(stages, encipher_targets(pairs) if is_enciphered else pairs, gold_links)
            row.append(f"{error_rate:.1f}")
        rows.append(row)
    print_table(["Encoder of", "Target", "Matching", *LANGUAGES], rows)


if __name__ == "__main__":
    main()
