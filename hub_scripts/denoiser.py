"""Train the projection denoiser on NTREX in the multilingual parser's training languages. An interrupted run resumes.

That parser's predictions serve as reference trees. Each text is projected from English twice: with the default
aligner, and with a low encoder weight, as for a language that the encoder does not know. A third of the languages are
also projected from a second source language.

    python -m hub_scripts.denoiser NTREX_DIRECTORY --out softtrees/bundled/denoiser
"""

import argparse
import operator
import pickle
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, cycle
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import save_file
from tqdm import tqdm
from transformers import get_linear_schedule_with_warmup

from softtrees import Stages
from softtrees.alignment.combined import CombinedAligner
from softtrees.alignment.links import SentencePair
from softtrees.core.soft_tree import SoftTree
from softtrees.core.tree import Tree
from softtrees.io.output_file import apply_umask
from softtrees.io.text import TextFile
from softtrees.models.cache import ModelCache
from softtrees.models.loss import compute_agreement, compute_total_loss
from softtrees.projection.denoiser import WEIGHTS_PATH, CorpusStatistics, ProjectionDenoiser
from softtrees.projection.projector import Projector
from softtrees.segmentation.loading import split_words
from softtrees.training.collator import collate_targets
from softtrees.training.samplers import LengthBucketedBatches

HELD_OUT_LANGUAGES = ("id", "ka", "tr")
SECOND_SOURCE_LANGUAGES = ("es", "fr", "ru", "pt", "hi")
PAIR_COUNT = 700
MAX_SENTENCE_WORDS = 45
MAX_LOW_ENCODER_WEIGHT = 0.35
EPOCHS = 3
BATCH_WORDS = 600
LEARNING_RATE = 3e-3
EVALUATION_BATCH_SIZE = 50


class Example(NamedTuple):
    projected: SoftTree
    statistics: CorpusStatistics
    reference: SoftTree


def project_sample(
    ntrex_directory: Path, src: str, tgt: str, model_cache: ModelCache
) -> tuple[list[Tree], list[list[SoftTree]]]:
    """Return the parser's trees for a sample of the target text, and its projections at each encoder weight."""
    sides = (
        [split_words(line, lang) for line in TextFile(ntrex_directory / f"{lang}.txt.gz").iter_lines()]
        for lang in (src, tgt)
    )
    candidates = [
        pair for pair in zip(*sides, strict=True) if all(0 < len(side) <= MAX_SENTENCE_WORDS for side in pair)
    ]
    rng = random.Random(tgt)
    sample = rng.sample(candidates, PAIR_COUNT)
    stages = Stages(src=src, tgt=tgt, model_cache=model_cache).fit_words(sample)
    aligner, parser, encode = stages.aligner, stages.loaded_models.parser, stages.loaded_models.parser_encoder
    assert isinstance(aligner, CombinedAligner)
    assert parser is not None
    assert encode is not None
    projector = Projector(stages.recipe, stages.method, model_cache.hardware.device)
    pairs = [SentencePair(*pair) for pair in sample]
    empty_trees = [Tree(pair.target) for pair in pairs]
    projections = []
    for scale in (1, rng.uniform(0, MAX_LOW_ENCODER_WEIGHT)) if src == "en" else (1,):
        alignments = replace(aligner, encoder_weight=scale * aligner.encoder_weight)(pairs)
        aligned = [replace(pair, alignment=alignment) for pair, alignment in zip(pairs, alignments, strict=True)]
        projections.append(
            [result.tree for result in projector.project_with_parser(aligned, parser, encode, empty_trees)]
        )
    return parser.parse([pair.target for pair in pairs], encode=encode.targets), projections


def load_corpora(
    ntrex_directory: Path, work_directory: Path, src: str, tgt: str, model_cache: ModelCache
) -> Iterator[list[Example]]:
    """Yield the examples of each projection from `src` to `tgt`, which is cached in `work_directory`."""
    path = work_directory / f"{src}-{tgt}.pickle"
    if not path.exists():
        path.with_suffix(".part").write_bytes(pickle.dumps(project_sample(ntrex_directory, src, tgt, model_cache)))
        path.with_suffix(".part").replace(path)
    trees, projections = pickle.loads(path.read_bytes())
    references = [SoftTree.from_tree(tree.select_columns(("heads", "relations", "upos"))) for tree in trees]
    for projection in projections:
        statistics = CorpusStatistics(projection)
        yield [Example(tree, statistics, reference) for tree, reference in zip(projection, references, strict=True)]


def train_denoiser(examples: Sequence[Example], model_cache: ModelCache) -> ProjectionDenoiser:
    torch.manual_seed(0)
    denoiser = ProjectionDenoiser().to(model_cache.hardware.device)
    batches = LengthBucketedBatches([len(example.reference) for example in examples], BATCH_WORDS, [0])
    optimizer = torch.optim.AdamW(denoiser.parameters(), LEARNING_RATE, (0.9, 0.95), fused=True)
    scheduler = get_linear_schedule_with_warmup(optimizer, 100, EPOCHS * len(batches))
    for step in tqdm(range(EPOCHS * len(batches))):
        projected, statistics, references = zip(*(examples[index] for index in batches[step]), strict=True)
        with model_cache.hardware.autocast():
            scores = denoiser(projected, statistics)
        loss = compute_total_loss(scores, collate_targets(references, scores))
        (loss / sum(map(len, references))).backward()
        torch.nn.utils.clip_grad_norm_(denoiser.parameters(), 2)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    return denoiser.eval()


def list_argmax_arcs(trees: Sequence[SoftTree]) -> list[tuple[int | None, str | None]]:
    return [arc for tree in map(SoftTree.to_argmax_tree, trees) for arc in zip(tree.heads, tree.relations, strict=True)]


@torch.no_grad()
def compute_accuracies(denoiser: ProjectionDenoiser, examples: Sequence[Example]) -> tuple[float, float]:
    """Return the percentage of words whose argmax head and relation match the reference, before and after denoising."""
    projected_count = denoised_count = 0.0
    for batch in batched(examples, EVALUATION_BATCH_SIZE, strict=False):
        projected, statistics, references = zip(*batch, strict=True)
        scores = denoiser(projected, statistics)
        denoised_count += float(compute_agreement(scores, collate_targets(references, scores)))
        projected_count += sum(map(operator.eq, list_argmax_arcs(projected), list_argmax_arcs(references), strict=True))
    word_count = sum(len(example.reference) for example in examples)
    return round(100 * projected_count / word_count, 1), round(100 * denoised_count / word_count, 1)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    cli.add_argument("ntrex", type=Path, help="a directory of LANG.txt.gz")
    cli.add_argument("--out", type=Path, required=True)
    cli.add_argument("--work", type=Path, default=Path("runs", "denoiser"), help="delete it to restart")
    options = cli.parse_args()
    model_cache = ModelCache(directory=options.work, sources=True)
    options.work.mkdir(parents=True, exist_ok=True)
    trained_languages = model_cache.load_parser("multilingual").config.languages
    languages = [lang for lang in trained_languages if lang != "en" and (options.ntrex / f"{lang}.txt.gz").exists()]
    directions = [("en", lang) for lang in languages]
    directions += [(src, tgt) for src, tgt in zip(cycle(SECOND_SOURCE_LANGUAGES), languages[::3]) if src != tgt]
    training_examples = []
    held_out_corpora = {}
    for src, tgt in tqdm(directions):
        corpora = list(load_corpora(options.ntrex, options.work, src, tgt, model_cache))
        if tgt in HELD_OUT_LANGUAGES:
            held_out_corpora[src, tgt] = corpora
        else:
            training_examples += [example for corpus in corpora for example in corpus]
    denoiser = train_denoiser(training_examples, model_cache)
    options.out.mkdir(parents=True, exist_ok=True)
    weights_path = options.out / WEIGHTS_PATH.name
    save_file({name: tensor.half() for name, tensor in denoiser.state_dict().items()}, weights_path)
    apply_umask([weights_path])
    for direction, corpora in held_out_corpora.items():
        print(*direction, *(compute_accuracies(denoiser, corpus) for corpus in corpora))


if __name__ == "__main__":
    main()
