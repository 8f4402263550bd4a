"""The effect of corrections on a Welsh parser that was trained on NTREX, and the calibration of its confidence.

The treebank's first sentences simulate a linguist's corrections, and its last 756 are scored.

    python -m benchmarks.corrections DATA [--init english]
"""

import operator
import random
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np

import softtrees
from benchmarks.common import (
    BenchmarkRunner,
    Job,
    Metrics,
    build_argument_parser,
    print_table,
    read_sentences,
    write_sentences,
)
from softtrees.core.tree import Tree, strip_subtype

LANG = "cy"
TREEBANK = "curriculum/test/cy_ccg-ud-test"
EDITED_SENTENCE_COUNT = 20
GOLD_SENTENCE_COUNT = 200
CONFIDENCE_BIN_EDGES = (0, 0.3, 0.5, 0.7, 0.9, 1.001)


def write_random_edits(predictions_path: Path, output_path: Path) -> Path:
    """Change one relation at random in each of the first sentences. The edit is almost always wrong."""
    rng = random.Random(0)
    sentences = read_sentences(predictions_path)
    for index, sentence in enumerate(sentences[:EDITED_SENTENCE_COUNT]):
        relations = list(sentence.tree.relations)
        word = rng.choice([word for word, head in enumerate(sentence.tree.heads) if head])
        relations[word] = rng.choice([label for label in ("nmod", "obl", "obj", "advmod") if label != relations[word]])
        sentences[index] = sentence.with_tree(sentence.tree.with_columns(relations=relations))
    return write_sentences(output_path, sentences)


def write_corrections(gold_path: Path, model: Path, output_path: Path, **comments: str) -> Path:
    """Write the predictions of `model` for the gold sentences, with every field corrected to its gold value."""
    gold_sentences = read_sentences(gold_path)
    text_path = output_path.with_suffix(".txt")
    text_path.write_text("".join(" ".join(gold.words) + "\n" for gold in gold_sentences), encoding="utf-8")
    output_path.write_text(str(softtrees.parse(text_path, model=model, pretokenized=True)), encoding="utf-8")
    pairs = zip(read_sentences(output_path), gold_sentences, strict=True)
    corrected = [prediction.with_tree(gold.tree).with_comments(**comments) for prediction, gold in pairs]
    return write_sentences(output_path, corrected)


def list_labeled_arcs(trees: Iterable[Tree]) -> list[tuple[int | None, str | None]]:
    return [
        (head, relation and strip_subtype(relation))
        for tree in trees
        for head, relation in zip(tree.heads, tree.relations, strict=True)
    ]


def compute_calibration(bench: BenchmarkRunner, model: Path, test_path: Path) -> Metrics:
    """Return the word fraction, mean confidence and accuracy of each confidence bin, and the calibration error."""
    parser = bench.model_cache.load_parser(model)
    gold = [sentence.tree for sentence in read_sentences(test_path)]
    predicted = parser.parse([tree.words for tree in gold], encode=bench.model_cache.get_encoding_cache(parser.encoder))
    confidence = np.concatenate([tree.confidence for tree in predicted])
    is_correct = np.array(list(map(operator.eq, list_labeled_arcs(gold), list_labeled_arcs(predicted), strict=True)))
    bin_indices = np.digitize(confidence, CONFIDENCE_BIN_EDGES)
    masks = [bin_indices == index for index in range(1, len(CONFIDENCE_BIN_EDGES))]
    bins = [(mask.mean(), confidence[mask].mean(), is_correct[mask].mean()) for mask in masks if mask.any()]
    calibration_error = sum(fraction * abs(mean_confidence - accuracy) for fraction, mean_confidence, accuracy in bins)
    return {"bands": bins, "ece": calibration_error}


def score_model(bench: BenchmarkRunner, model: Path, test_path: Path, gold_count: int) -> Metrics:
    scores = bench.evaluate_model(test_path, model, "none")
    return scores | compute_calibration(bench, model, test_path) | {"gold": gold_count}


def train_and_score(
    bench: BenchmarkRunner, data: list[Path], init: str | Path, test_path: Path, directory: Path
) -> Metrics:
    trained = bench.train_model(directory, data, init=init)
    return score_model(bench, trained.path, test_path, trained.record["gold_sentences"])


def main() -> None:
    parser = build_argument_parser(__doc__, "corrections")
    parser.add_argument("--init", default="multilingual", help="the parser that projects and initializes training")
    options = parser.parse_args()
    bench = BenchmarkRunner(options)
    treebank = bench.get_treebank_path(TREEBANK)
    test_path = bench.write_subset(treebank, "test", slice(GOLD_SENTENCE_COUNT, None))
    sizes = (EDITED_SENTENCE_COUNT, GOLD_SENTENCE_COUNT)
    gold_paths = {size: bench.write_subset(treebank, f"{LANG}_{size}", slice(size)) for size in sizes}
    bench.precompute_encodings(
        [test_path, gold_paths[GOLD_SENTENCE_COUNT]], bench.model_cache.load_parser(options.init)
    )

    trees = bench.project_ntrex(bench.output_directory, LANG, parser=options.init).path
    baseline = bench.train_model(bench.output_directory / "first", trees, init=options.init).path
    predictions_path = bench.output_directory / "predictions.conllu"
    predictions_path.write_text(str(softtrees.export(trees)), encoding="utf-8")
    edits_path = write_random_edits(predictions_path, bench.output_directory / "edits.conllu")
    correct_sentences = partial(write_corrections, gold_paths[EDITED_SENTENCE_COUNT], baseline)
    training_sets = {
        "bitext, one edit in 20": [trees, edits_path],
        "bitext, 20 corrected": [trees, correct_sentences(bench.output_directory / "corrected.conllu")],
        "bitext, 20 approved": [
            trees,
            correct_sentences(bench.output_directory / "approved.conllu", status="approved"),
        ],
        **{f"bitext, {size} plain": [trees, path] for size, path in gold_paths.items()},
        **{f"{size} plain alone": [path] for size, path in gold_paths.items()},
    }
    jobs: dict[str, Job] = {"bitext": lambda _: score_model(bench, baseline, test_path, 0)}
    for name, data in training_sets.items():
        jobs[name] = partial(train_and_score, bench, data, options.init, test_path)
    jobs["one edit in 20, from the bitext's parser"] = partial(
        train_and_score, bench, [edits_path], baseline, test_path
    )

    results = bench.run_jobs(jobs)
    rows = [
        [name, results[name]["gold"], f"{results[name]['las']:.1f}", f"{results[name]['ece']:.2f}"] for name in jobs
    ]
    print_table(["Trained on", "Gold sentences", "LAS", "Calibration error"], rows)
    bin_rows = [[f"{value:.2f}" for value in statistics] for statistics in results["bitext"]["bands"]]
    print_table(["Fraction", "Confidence", "Accuracy"], bin_rows)


if __name__ == "__main__":
    main()
