"""The `view` command: drawing a dataset or a treebank as an HTML page."""

import heapq
import logging
import os
from collections.abc import Iterable
from dataclasses import MISSING, dataclass, replace
from itertools import islice, starmap
from pathlib import Path
from typing import TYPE_CHECKING

from softtrees.annotation.status import classify_annotation
from softtrees.core.sentence import Sentence
from softtrees.exceptions import SoftTreesError
from softtrees.io.conllu import read_treebank
from softtrees.io.output_directory import check_output_distinct
from softtrees.io.output_file import OutputFile
from softtrees.io.text import TextFile
from softtrees.review_app.drawing import Figure, Page
from softtrees.utils.arguments import (
    POSITIVE_INTEGER,
    Arguments,
    Data,
    FilePath,
    command,
    declare_argument,
)

if TYPE_CHECKING:
    from softtrees.data.loading import DatasetSource
    from softtrees.data.rows import TreeTable

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ViewArguments(Arguments):
    """Draw soft trees or a treebank on one self-contained HTML page."""

    input: Data = declare_argument(MISSING, "a dataset's directory or Hub id, or a CoNLL-U file", positional=True)
    start: int = declare_argument(
        1, "the first line or sentence to draw; with --worst-first, the first rank", **POSITIVE_INTEGER
    )
    limit: int = declare_argument(500, "how many sentences to draw", **POSITIVE_INTEGER)
    worst_first: bool = declare_argument(False, "start with the sentences that have the least mass")
    out: FilePath | None = declare_argument(None, "the page to write (default: standard output)", metavar="FILE.html")


@command(ViewArguments)
def view(options: ViewArguments) -> Page:
    """Draw a dataset or a treebank.

    Returns:
        A page that a notebook displays inline. Its `html` is the self-contained document.

    Example:
        softtrees.view("trees", worst_first=True, out="trees.html")
    """
    name = str(options.input) if isinstance(options.input, str | os.PathLike) else ""
    if options.out:
        check_output_distinct(options.out, [options.input])
    out = OutputFile(options.out, "view")
    is_file = name == "-" or Path(name).is_file()
    sentence_count, figures = (
        _draw_treebank(TextFile(name), options) if is_file else _draw_dataset(options.input, options)
    )
    if not figures:
        raise SoftTreesError(
            f"nothing to draw from sentence {options.start} on, out of {sentence_count:,}; check the input and --start"
        )
    order = f", by least mass from rank {options.start:,}" if options.worst_first else ""
    note = f"{len(figures):,} of {sentence_count:,} sentences{order}" + (
        "; --start and --limit choose others." if len(figures) < sentence_count else "."
    )
    page = Page(Path(name).absolute().name if name else "Soft trees", note, figures)
    if options.out:
        out.write([page.html])
        logger.info("Drew %s Page: %s", note, options.out)
    return page


def _draw_treebank(file: TextFile, options: ViewArguments) -> tuple[int, list[Figure]]:
    """Return the sentence count of `file` and the figures that `options` select."""
    from softtrees.data.rows import format_sent_id

    def draw_sentence(number: int, sentence: Sentence) -> Figure:
        sent_id = sentence.base_id
        figure = Figure.from_tree(format_sent_id(sent_id) if sent_id else f"Sentence {number}", sentence.tree)
        title = f"{figure.title}, mass {figure.mass:.2f}" if options.worst_first else figure.title
        return replace(figure, title=title, is_prediction=classify_annotation(sentence).status.is_prediction)

    figures: Iterable[Figure] = starmap(draw_sentence, enumerate(read_treebank(file), 1))
    stop = options.start - 1 + options.limit
    if options.worst_first:
        figures = heapq.nsmallest(stop, figures, key=lambda figure: figure.mass)
    return sum(1 for _ in read_treebank(file)), list(islice(figures, options.start - 1, stop))


def _draw_dataset(dataset: DatasetSource, options: ViewArguments) -> tuple[int, list[Figure]]:
    """Return the row count of `dataset` and the figures that `options` select."""
    from softtrees.data.loading import open_dataset

    rows = open_dataset(dataset).get_ordered_rows()
    if options.worst_first:
        selected_rows = sorted(rows, key=lambda row: row[0][row[1]].mass.mean())[options.start - 1 :]
    else:
        selected_rows = [(split, index) for split, index in rows if split.get_cell("line", index) >= options.start]
    return len(rows), list(starmap(_draw_row, selected_rows[: options.limit]))


def _draw_row(split: TreeTable, index: int) -> Figure:
    from softtrees.data.rows import get_row_names

    source_words, alignment = (split.get_cell(name, index) or () for name in ("source_tokens", "alignment"))
    [row_name] = get_row_names(split.table.slice(index, 1))
    title = f"{row_name}, projected mass {split[index].mass.mean():.2f}"
    return Figure.from_soft_tree(title, split[index], tuple(source_words), alignment)
