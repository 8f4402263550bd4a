"""The `evaluate` command: scores a parser or a file of predictions against gold treebanks."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass
from typing import TYPE_CHECKING, Any

from softtrees.commands.inputs import DatasetFile, Input, Model, ParserSource, validate_model
from softtrees.core.sentence import Sentence
from softtrees.core.tree import Tree
from softtrees.evaluation.references import Analysis, GoldFile, align_analyses
from softtrees.evaluation.report import ScoreTable
from softtrees.evaluation.scores import compute_attachment_scores
from softtrees.exceptions import SoftTreesError
from softtrees.io.conllu import read_treebank
from softtrees.io.text import TextFile
from softtrees.segmentation.loading import split_lines
from softtrees.utils.arguments import (
    ALL_APPROVED_HELP,
    DeviceArguments,
    FilePath,
    OneOrMore,
    as_list,
    command,
    declare_argument,
)

if TYPE_CHECKING:
    from softtrees.evaluation.overlap import TrainingOverlap
    from softtrees.models.cache import ModelCache
    from softtrees.models.modeling import SoftTreeParser

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluateArguments(DeviceArguments):
    """Score a parser or a file of predictions against gold treebanks."""

    gold: OneOrMore[Input] = declare_argument(MISSING, "one or more CoNLL-U files", positional=True, nargs="+")
    model: Model | None = declare_argument(None, "the parser (default: english for English text, else multilingual)")
    pred: OneOrMore[Input] = declare_argument(
        (), "predictions to score instead, one file for each gold file", nargs="+", metavar="FILE"
    )
    ignore: str = declare_argument(
        "none", "gold tags to leave out of the scores", choices=("none", "punct", "punct+sym")
    )
    from_text: bool = declare_argument(
        False, "parse the gold files' text, so that splitting it into words is scored too"
    )
    all_approved: bool = declare_argument(False, ALL_APPROVED_HELP)
    relations: bool = declare_argument(False, "add precision, recall and F1 for each relation")
    json: bool = declare_argument(False, "print one JSON object")

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_model(self.model, self.device)
        gold_count = len(as_list(self.gold))
        prediction_count = len(as_list(self.pred))
        if prediction_count and self.from_text:
            raise SoftTreesError("--from-text segments with a parser, and --pred is already segmented; leave one out")
        if prediction_count and self.model:
            raise SoftTreesError("--model and --pred both say what to score; give one of them")
        if not gold_count or prediction_count not in (0, gold_count):
            raise SoftTreesError(f"{gold_count} gold files and {prediction_count} in --pred; give one for each")


@command(EvaluateArguments)
def evaluate(options: EvaluateArguments) -> ScoreTable:
    """Return scores from 0 to 100 and the count of `words`. Several treebanks give means, `treebanks` and `worst`.

    Sentences that the parser was trained on are not scored, and `excluded_sentences` counts them. If a treebank has no
    others, all are scored and `is_training_data` is `True`.

    `model` may be a `SoftTreeParser`. An item of `gold` or `pred` may be a `Dataset` with the columns `tokens` and
    `gold`, as from `load_treebank`, or with UD's `tokens`, `head`, `deprel` and `upos`.

    Example:
        print(softtrees.evaluate("sample/fo.conllu", model="multilingual")["las"])
    """
    return run_evaluate(options)


def run_evaluate(
    options: EvaluateArguments, model_cache: ModelCache | None = None, compared_models: Sequence[FilePath] = ()
) -> ScoreTable:
    """Run `evaluate`.

    Args:
        model_cache: Loaded encoders and cached encodings to reuse.
        compared_models: Parsers whose training sentences are excluded too, so that all are scored on the same ones.
    """
    prediction_files = _open_treebanks(options.pred, "pred")
    gold_files = [
        GoldFile(file, to_parse=not prediction_files, all_approved=options.all_approved)
        for file in _open_treebanks(options.gold, "gold", needs_text=options.from_text)
    ]
    if prediction_files:
        scores = _score_predictions(gold_files, prediction_files, options)
    else:
        scores = _score_parser(gold_files, options, model_cache, compared_models)
    rows = {gold.file.name: row for gold, row in zip(gold_files, scores, strict=True)}
    return ScoreTable.from_treebanks(rows, as_json=options.json)


def _open_treebanks(value: OneOrMore[Input], argument_name: str, *, needs_text: bool = False) -> list[TextFile]:
    """Open each path or `Dataset` in `value`. A `Dataset` is named by `argument_name` and its index."""
    files = []
    for index, item in enumerate(as_list(value)):
        if isinstance(item, str | os.PathLike):
            files.append(TextFile(item))
        else:
            name = f"{argument_name}[{index}]" if isinstance(value, list | tuple) else argument_name
            files.append(DatasetFile(item, name, needs_tokens=True, needs_text=needs_text))
    return files


def _score_predictions(
    gold_files: Sequence[GoldFile], prediction_files: Sequence[TextFile], options: EvaluateArguments
) -> Iterator[Mapping[str, Any]]:
    for gold, file in zip(gold_files, prediction_files, strict=True):
        gold.check_predictions(file)
        predictions = ((sentence, sentence.tree) for sentence in read_treebank(file))
        yield compute_attachment_scores(align_analyses(gold, predictions), options.ignore, options.relations)


def _score_parser(
    gold_files: Sequence[GoldFile],
    options: EvaluateArguments,
    model_cache: ModelCache | None,
    compared_models: Sequence[FilePath],
) -> Iterator[Mapping[str, Any]]:
    # Imported here, so that scoring a file of predictions imports neither torch nor the Hub client.
    from softtrees.evaluation.overlap import find_training_overlap
    from softtrees.hub.parsers import choose_default_parser, locate_parser
    from softtrees.models.cache import ModelCache
    from softtrees.models.configuration import LearnedSentences
    from softtrees.models.spelling import warn_about_spelling

    model_cache = model_cache or ModelCache(options.device)
    parsers: dict[Model, SoftTreeParser] = {}
    compared_sentences = LearnedSentences()
    for compared_model in compared_models:
        compared_sentences |= LearnedSentences.from_directory(locate_parser(compared_model).directory)
    for gold in gold_files:
        model = options.model or choose_default_parser(gold.file)
        if model not in parsers:
            parsers[model] = ParserSource(model).load_parser(model_cache)
        parser = parsers[model]
        if missing_labels := ", ".join(sorted(gold.relations - set(parser.config.relations))):
            logger.warning(f"Warning: the parser does not have these labels of {gold.file.name}: {missing_labels}")
        if not compared_models or model == compared_models[0]:  # A baseline is expected to lack the rules.
            warn_about_spelling(parser, (sentence.words for sentence, _ in gold), gold.file.name)
        overlap = find_training_overlap(gold, LearnedSentences.from_config(parser.config), compared_sentences)
        references = ((sentence, tree) for sentence, tree in gold if sentence.words not in overlap.excluded)
        predictions = _parse_gold(gold, overlap, parser, model_cache, from_text=options.from_text)
        scores = compute_attachment_scores(align_analyses(references, predictions), options.ignore, options.relations)
        yield {**scores, **overlap.get_score_fields()}


def _parse_gold(
    gold: GoldFile, overlap: TrainingOverlap, parser: SoftTreeParser, model_cache: ModelCache, *, from_text: bool
) -> Iterator[Analysis]:
    """Parse the sentences of `gold` that `overlap` does not exclude. With `from_text`, segment them first."""
    from softtrees.models.pipeline import parse_stream

    sentences: Iterator[Sentence] = (
        sentence for sentence in read_treebank(gold.file) if sentence.words not in overlap.excluded
    )
    if from_text:
        lines = [sentence.surface_text for sentence in sentences]
        name_prefix = gold.file.path.name.partition("_")[0]  # A UD file name starts with the language code.
        lang = name_prefix if name_prefix in (parser.config.languages or ()) else None
        sentences = split_lines(lines, parser.get_segmenter(lang, lines), "und", gold.file.name)
    sentence_count = gold.sentence_count - overlap.excluded_count
    encoding_cache = model_cache.get_encoding_cache(parser.encoder)
    predictions = parse_stream(parser, sentences, lambda sentence: Tree(sentence.words), sentence_count, encoding_cache)
    return ((sentence, tree) for sentence, tree in predictions if tree)
