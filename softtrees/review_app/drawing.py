"""The layout of a tree diagram: source words on top, the alignment in between, and the target's soft arcs below."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from softtrees.core.soft_tree import SoftTree
from softtrees.core.tag_layers import UPOS_LAYER
from softtrees.core.tree import Tree, Words

MIN_ARC_PROBABILITY = 0.05  # Less probable arcs are not drawn.
_MARGIN, _LEVEL_HEIGHT, _ALIGNMENT_HEIGHT, _NOTE_HEIGHT = 16, 19, 56, 15
_CELL_WIDTH, _NARROW_CELL_WIDTH = 76, 58  # The minimum width of a word, in an unwrapped and a wrapped layout.
_ZOOM_RANGE = (0.88, 1.25)  # A wrapped layout shrinks to save a line, and a short one is enlarged.
LOADER = ChoiceLoader([PackageLoader(__package__, "templates"), PackageLoader(__package__, "static")])
TEMPLATES = Environment(loader=LOADER, undefined=StrictUndefined, autoescape=True, trim_blocks=True, lstrip_blocks=True)


class Note(NamedTuple):
    """A line under a word. Its `kind` is a class of the style sheet."""

    kind: str
    text: str


@dataclass(frozen=True)
class Arc:
    dependent: int
    head: int
    probability: float
    label: str
    detail: str = ""


@dataclass(frozen=True)
class Figure:
    """The content of one sentence's diagram."""

    title: str
    words: Words
    notes: Sequence[Sequence[Note]]
    arcs: Sequence[Arc]
    source: Words = ()
    alignment: Sequence[Sequence[int]] = ()
    mass: float = 1  # The mean over words of the known head probability, including arcs that are not drawn.
    is_prediction: bool = False  # A parser's tree that nobody has approved.

    @classmethod
    def from_soft_tree(cls, title: str, tree: SoftTree, source: Words, alignment: Sequence[Sequence[int]]) -> Figure:
        arcs = []
        names = tree.relations.names
        for index in np.flatnonzero(tree.arc_probs >= MIN_ARC_PROBABILITY):
            label_probs = tree.relations.probs[index]
            top_labels = [label for label in np.argsort(-label_probs)[:3] if label_probs[label] >= 0.01]
            detail = ", ".join(f"{names[label]} {label_probs[label]:.2f}" for label in top_labels)
            dependent, head = tree.arcs[index].tolist()
            arcs.append(
                Arc(dependent, head, float(tree.arc_probs[index]), names[top_labels[0]] if top_labels else "_", detail)
            )
        tags = tree.tags[UPOS_LAYER.name].get_best_labels() if UPOS_LAYER.name in tree.tags else [None] * len(tree)
        mass = float(tree.mass.mean())
        valid_alignment = [pair for pair in alignment if 0 < pair[0] <= len(source) and 0 < pair[1] <= len(tree)]
        return cls(title, tree.words, [[Note("tag", tag or "")] for tag in tags], arcs, source, valid_alignment, mass)

    @classmethod
    def from_tree(cls, title: str, tree: Tree) -> Figure:
        attached = enumerate(zip(tree.heads, tree.relations, strict=True), 1)
        arcs = [Arc(word, head, 1, relation or "_") for word, (head, relation) in attached if head is not None]
        mass = len(arcs) / len(tree.words)
        return cls(title, tree.words, [[Note("tag", tag or "")] for tag in tree.upos], arcs, mass=mass)


@dataclass(frozen=True)
class Curve:
    """The SVG path and label position of an arc."""

    arc: Arc
    path: str
    tip: int  # The x of the arrowhead, at the dependent.
    label: str
    label_x: int
    label_y: int


class Layout:
    """Pixel positions for a figure, or for one `line` of its words. A sentence runs in the direction of its script."""

    def __init__(self, figure: Figure, line: range | None = None) -> None:
        self.figure, self.line = figure, line or range(1, len(figure.words) + 1)
        self.cells = {
            word: _compute_cell_width(figure, word, _NARROW_CELL_WIDTH if line else _CELL_WIDTH) for word in self.line
        }
        source_widths = [_estimate_text_width(word) + 14 for word in figure.source]
        span = max(sum(self.cells.values()), sum(source_widths))
        self.width = span + 2 * _MARGIN
        self.direction = "rtl" if _is_right_to_left(figure.words) else "ltr"
        self.source_direction = "rtl" if _is_right_to_left(figure.source) else "ltr"
        self.xs = dict(zip(self.line, _compute_centers(list(self.cells.values()), span, self.direction), strict=True))
        self.source_xs = _compute_centers(source_widths, span, self.source_direction)
        self.source_y = 22
        self.words_y = self.source_y + (_ALIGNMENT_HEIGHT + 24 if figure.source else 10 if line else 0)
        self.note_height = _NOTE_HEIGHT
        self.label_offset = 11 if line else 3  # Between narrow cells, a label on its arc would hide it.
        self.zoom = 1.0
        self.arcs_y = self.words_y + 9 + _NOTE_HEIGHT * max(len(figure.notes[word - 1]) for word in self.line)
        self.curves = self._build_curves()
        self.height = max([self.arcs_y, *(curve.label_y for curve in self.curves)]) + 16
        self.aligned_words = {target for _, target in figure.alignment}

    @classmethod
    def wrap_figure(cls, figure: Figure, width: int) -> list[Layout]:
        """Lay out `figure` in the fewest balanced lines that fit `width`. Arcs are ignored, so no edit moves a word."""
        cell_widths = [
            _compute_cell_width(figure, word, _NARROW_CELL_WIDTH) for word in range(1, len(figure.words) + 1)
        ]
        min_zoom, max_zoom = _ZOOM_RANGE
        max_width = max(1, round(width / min_zoom) - 2 * _MARGIN)
        lines = _break_lines(cell_widths, max_width)
        for line_width in range(sum(cell_widths) // len(lines), max_width, 20):
            balanced_lines = _break_lines(cell_widths, line_width)
            if len(balanced_lines) == len(lines):
                lines = balanced_lines
                break
        layouts = [cls(figure, line) for line in lines]
        fitting_zoom = width / max(layout.width for layout in layouts)
        for layout in layouts:
            layout.zoom = float(np.clip(fitting_zoom, min_zoom, 1 if len(lines) > 1 else max_zoom))
        return layouts

    def _build_curves(self) -> list[Curve]:
        """Route the arcs, shortest first, each below every arc that it spans. A head outside the line gets a stub."""
        depth = np.zeros(self.line.stop, dtype=int)  # By the gap after each word.
        arcs = [arc for arc in self.figure.arcs if arc.dependent in self.line]
        curves = []
        for arc in sorted(arcs, key=lambda arc: abs(arc.head - arc.dependent) if arc.head in self.line else len(depth)):
            tip, top, is_stub = self.xs[arc.dependent], self.arcs_y, arc.head not in self.line
            left, right = (arc.dependent - 1, arc.dependent + 1) if is_stub else sorted((arc.dependent, arc.head))
            depth[left:right] = depth[left:right].max() + 1
            y = top + _LEVEL_HEIGHT * int(depth[left])
            if is_stub:
                curves.append(Curve(arc, f"M{tip} {y}V{top + 5}", tip, self._format_stub_label(arc), tip, y))
                continue
            side = 1 if tip > self.xs[arc.head] else -1
            start = self.xs[arc.head] + side * max(7, 22 - 3 * int(depth[left]))
            path = f"M{start} {top}V{y - 7}q0 7 {7 * side} 7H{tip - 7 * side}q{7 * side} 0 {7 * side} -7V{top + 5}"
            label_x = tip - side * min(abs(tip - start) // 2, 110)  # A long arc's label stays in view with its word.
            curves.append(Curve(arc, path, tip, arc.label, label_x, y))
        return curves

    def _format_stub_label(self, arc: Arc) -> str:
        if not arc.head:
            return arc.label
        arrow = "↑" if arc.head < self.line.start else "↓"
        return f"{arc.label} {arrow}{arc.head} {truncate_text(self.figure.words[arc.head - 1], 9)}"


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def _break_lines(cell_widths: Sequence[int], max_width: int) -> list[range]:
    """Break the words greedily into lines of `max_width`, and return the word numbers of each line."""
    starts, line_width = [1], 0
    for word, cell_width in enumerate(cell_widths, 1):
        if line_width and line_width + cell_width > max_width:
            starts.append(word)
            line_width = 0
        line_width += cell_width
    return [range(*bounds) for bounds in pairwise([*starts, len(cell_widths) + 1])]


def _compute_cell_width(figure: Figure, word: int, min_width: int) -> int:
    note_widths = (
        _estimate_text_width(note.text) * 2 // 3 + 8 for note in figure.notes[word - 1] if note.kind != "tag"
    )
    return max(min_width, _estimate_text_width(figure.words[word - 1]) + min_width // 3 - 3, *note_widths)


def _compute_centers(cell_widths: Sequence[int], span: int, direction: str) -> list[int]:
    """Return the x of each cell's center, with the cells spread over `span` in `direction`."""
    centers = (np.cumsum(cell_widths) - np.array(cell_widths) / 2) * span / max(sum(cell_widths), 1)
    return (_MARGIN + (span - centers if direction == "rtl" else centers)).round().astype(int).tolist()


def _estimate_text_width(word: str) -> int:
    """Return an upper estimate of the width in a 15-pixel font, since the layout is computed without a browser."""
    return sum(
        _estimate_character_width(character)
        for character in word
        if unicodedata.category(character) not in ("Mn", "Cf")
    )


def _estimate_character_width(character: str) -> int:
    if unicodedata.east_asian_width(character) in "WF" or character in "mwMW@%":
        return 16
    return 9 if character.islower() or unicodedata.bidirectional(character) in ("R", "AL") else 12


def _is_right_to_left(words: Words) -> bool:
    directions = [unicodedata.bidirectional(character) for word in words for character in word]
    return directions.count("R") + directions.count("AL") > directions.count("L")


@dataclass(frozen=True, repr=False)
class Page:
    """A self-contained HTML page of figures, which a notebook displays inline."""

    title: str
    note: str
    figures: Sequence[Figure]

    @property
    def html(self) -> str:
        return self._render_html(is_document=True)

    def _repr_html_(self) -> str:
        return self._render_html(is_document=False)

    def _render_html(self, *, is_document: bool) -> str:
        return TEMPLATES.get_template("page.html").render(
            page=self, layouts=map(Layout, self.figures), is_document=is_document
        )
