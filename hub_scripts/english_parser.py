"""Train the English source parser on UD English-EWT, and save it in half precision or publish it.

The first stage trains on the treebank and two reordered copies of it, which improves transfer. The second trains on
the treebank and a third of a copy, which recovers most of the accuracy on English.

    python -m hub_scripts.english_parser en_ewt-ud-train.conllu en_ewt-ud-dev.conllu --out softtrees/bundled/english
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import softtrees
from hub_scripts.variants import generate_variant
from softtrees.core.sentence import Sentence
from softtrees.core.tree import Tree, strip_subtype
from softtrees.hub.publishing import TRAINING_RECORD_FILE_NAME, check_parser_repo
from softtrees.io.conllu import read_treebank
from softtrees.io.text import TextFile
from softtrees.training.publishing import push_model


def write_variants(trees: Sequence[Tree], output_path: Path) -> Path:
    rng = np.random.default_rng(0)
    with output_path.open("w", encoding="utf-8") as file:
        for tree in (generate_variant(tree, rng) for tree in trees):
            file.write(str(Sentence.from_tree(tree)))
    return output_path


def keep_projected_columns(tree: Tree) -> Tree:
    """Keep the heads, the UPOS tags and the relations without subtypes."""
    return tree.select_columns(("heads", "upos")).with_columns(
        relations=[relation and strip_subtype(relation) for relation in tree.relations]
    )


def train_stage(
    train: Path, dev: Path, augmented_trees: Sequence[Tree], output_directory: Path, next_dropout: float, **options: Any
) -> None:
    """Train on the treebank and variants of `augmented_trees`, and save a parser configured with `next_dropout`."""
    with tempfile.TemporaryDirectory() as directory:
        data = (
            [train, write_variants(augmented_trees, Path(directory, "variants.conllu"))] if augmented_trees else [train]
        )
        trained = softtrees.train(
            data=[f"en={path}" for path in data],
            dev=f"en={dev}",
            license="cc-by-sa-4.0",
            batch_words=700,
            out=Path(directory, "model"),
            **options,
        )
        parser = softtrees.SoftTreeParser.from_pretrained(trained.path)
    parser.config.dropout = next_dropout
    parser.half().save_pretrained(output_directory)
    (output_directory / TRAINING_RECORD_FILE_NAME).write_text(json.dumps(trained.record | {"log": []}, indent=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("train", type=Path)
    parser.add_argument("dev", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a directory whose parser files are replaced")
    parser.add_argument("--plain", action="store_true", help="train on the treebank alone, as the SubDP paper does")
    parser.add_argument("--epochs", type=int, default=5, help="of the first stage")
    parser.add_argument("--encoder")
    parser.add_argument("--push", metavar="REPO")
    parser.add_argument("--public", action="store_true")
    options = parser.parse_args()
    destination = check_parser_repo(options.push, ["en"], public=options.public) if options.push else None

    files = (options.train, options.dev)
    initial_options = {"init": "none", "encoder": options.encoder, "epochs": options.epochs}
    if options.plain:
        train_stage(*files, [], options.out, 0.3, **initial_options)
    else:
        trees = [keep_projected_columns(sentence.tree) for sentence in read_treebank(TextFile(options.train))]
        with tempfile.TemporaryDirectory() as directory:
            first_stage = Path(directory, "first-stage")
            train_stage(*files, trees * 2, first_stage, 0.2, **initial_options)
            train_stage(*files, trees[::3], options.out, 0.3, init=first_stage, epochs=2, learning_rate=1e-3)
    print(softtrees.evaluate(options.dev, model=options.out, ignore="punct+sym"))
    if destination:
        print(push_model(options.out, destination))


if __name__ == "__main__":
    main()
