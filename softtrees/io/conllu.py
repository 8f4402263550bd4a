"""Reading and validating CoNLL-U and CoNLL-U Plus."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from softtrees.core.sentence import (
    BLANK,
    DEPREL,
    FEATS,
    FORM,
    HEAD,
    ID,
    LEMMA,
    UPOS,
    Sentence,
    make_sentence_error,
    strip_line,
)
from softtrees.core.tree import NO_FEATURES, Tree, find_cycle
from softtrees.exceptions import SoftTreesError
from softtrees.io.text import TextFile, detect_unsupported_format

STANDARD_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)")
_RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]{1,9}[-.][0-9]{1,9}")
_WORD_ROW = re.compile(r"[0-9]+([-.][0-9]+)?(\t[^\t]*){7}")


@dataclass(frozen=True)
class ColumnLayout:
    """Converts between the `declared` columns of a CoNLL-U Plus file and the internal column order.

    The internal order is the ten standard columns, followed by any extra columns.
    """

    declared: tuple[str, ...]

    @classmethod
    def from_file(cls, file: TextFile) -> ColumnLayout | None:
        """Return the layout that `file` declares, or `None` for plain CoNLL-U."""
        declared = read_declared_columns(file)
        if declared in ((), STANDARD_COLUMNS):
            return None
        if not {"ID", "FORM"} <= set(declared) or len(set(declared)) < len(declared):
            raise file.make_error(1, "global.columns must name ID and FORM, and no column twice; correct it")
        return cls(declared)

    def has_column(self, column_index: int) -> bool:
        return STANDARD_COLUMNS[column_index] in self._output_columns

    def iter_standard_lines(self, file: TextFile) -> Iterator[str]:
        """Yield the raw lines of `file` with their cells in the internal order."""
        for line_number, line in enumerate(file.iter_raw_lines(), 1):
            if cells := _split_cells(line):
                width = len(self.declared)
                if len(cells) < width or "".join(cells[width:]).strip():
                    problem = f"{len(cells)} tab-separated columns where global.columns names {width}"
                    raise file.make_error(line_number, f"{problem}; write _ in empty columns")
                row = dict(zip(self.declared, cells, strict=False))
                line = _replace_cells(line, [row.get(name, "_") for name in self._internal_columns])
            yield line

    def format_line(self, line: str) -> str:
        """Convert `line` from the internal order to the file's column order."""
        if cells := _split_cells(line):
            return _replace_cells(line, [cells[self._internal_columns.index(name)] for name in self._output_columns])
        if self._output_columns != self.declared and _DECLARATION.match(strip_line(line)):
            return _replace_cells(line, [f"# global.columns = {' '.join(self._output_columns)}"])
        return line

    def format_plain_line(self, line: str) -> str:
        """Convert `line` to plain CoNLL-U, with the extra columns in MISC."""
        if not (cells := _split_cells(line)):
            return "" if _DECLARATION.match(strip_line(line)) else line
        extra_cells = zip(self._internal_columns[10:], cells[10:], strict=True)
        extra_items = [f"{name}={cell}" for name, cell in extra_cells if cell != "_"]
        misc = "|".join(item for item in (cells[9], *extra_items) if item != "_")
        return _replace_cells(line, [*cells[:9], misc or "_"])

    @property
    def _internal_columns(self) -> tuple[str, ...]:
        return STANDARD_COLUMNS + tuple(name for name in self.declared if name not in STANDARD_COLUMNS)

    @property
    def _output_columns(self) -> tuple[str, ...]:
        """The declared columns, with HEAD and DEPREL appended if they are missing."""
        return self.declared + tuple(name for name in ("HEAD", "DEPREL") if name not in self.declared)


def is_treebank(file: TextFile) -> bool:
    """Return whether `file` is CoNLL-U or CoNLL-U Plus, by its suffix or its first row."""
    if file.suffix in (".conllu", ".conll", ".conllup") or read_declared_columns(file):
        return True
    lines = file.head.decode(errors="replace").split("\n")
    first_row = next((line for line in lines if line.strip() and not line.startswith("#")), "")
    return bool(_WORD_ROW.match(first_row))


def read_treebank(file: TextFile) -> Iterator[Sentence]:
    """Yield each sentence of `file`, validated. The concatenation of their lines is the entire file."""
    layout = ColumnLayout.from_file(file)
    if not is_treebank(file) and (unsupported := detect_unsupported_format(file)):
        raise SoftTreesError(f"{file.name} is {unsupported.name}; give trees as CoNLL-U, with tabs between the columns")
    pending_block: list[str] = []  # Deferred, since comments at the end of the file belong to the last sentence.
    block: list[str] = []
    first_line = 1
    has_rows = is_terminated = False
    for raw_line in layout.iter_standard_lines(file) if layout else file.iter_raw_lines():
        line = strip_line(raw_line).strip()
        if line and is_terminated:
            pending_block, block = block, []
            has_rows = is_terminated = False
        if line and not line.startswith("#"):
            has_rows = True
            if pending_block:
                yield _parse_sentence(file.name, first_line, pending_block, layout)
                first_line += len(pending_block)
                pending_block = []
        is_terminated = has_rows and not line
        block.append(raw_line)
    if pending_block or has_rows:
        yield _parse_sentence(file.name, first_line, pending_block + block, layout)


def read_sentence(text: str, file: str, line: int = 1) -> Sentence:
    """Parse and validate the single sentence in `text`. Errors report it as starting at `line` of `file`."""
    return _parse_sentence(file, line, re.findall(r"[^\n]*\n|[^\n]+", text))


def read_declared_columns(file: TextFile) -> tuple[str, ...]:
    """Return the column names in the `global.columns` comment of `file`, if it has one."""
    declaration = file.head.startswith(b"#") and _DECLARATION.match(next(filter(str.strip, file.iter_lines()), ""))
    return tuple(declaration[1].split()) if declaration else ()


def _split_cells(line: str) -> list[str]:
    """Return the cells of a word line, or `[]` for another line. A row may start with a FORM such as `#tag`."""
    text = strip_line(line)
    is_comment = re.match(r"\s*#(?!\S*\t)", text)
    return text.split("\t") if text.strip() and not is_comment else []


def _replace_cells(line: str, cells: list[str]) -> str:
    return line.replace(strip_line(line), "\t".join(cells), 1)


def _parse_sentence(file: str, first_line: int, lines: list[str], layout: ColumnLayout | None = None) -> Sentence:
    def make_error(index: int, problem: str) -> SoftTreesError:
        return make_sentence_error(file, first_line + index, lines, problem)

    rows: dict[int, list[str]] = {}
    range_index, range_id, range_end = 0, "", 0  # Of the latest multiword token.
    for index, line in enumerate(map(strip_line, lines)):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        row = line.split("\t")
        if len(row) == 1 and len(line.split()) >= 10:
            raise make_error(index, "spaces between the columns, where CoNLL-U has tabs; replace each run with one tab")
        if len(row) < 10 or ("".join(row[10:]).strip() and not layout):
            raise make_error(index, f"{len(row)} tab-separated columns where CoNLL-U has 10; write _ in empty columns")
        if row[ID] == str(len(rows) + 1):
            rows[index] = row
        elif not _RANGE_OR_EMPTY_NODE.fullmatch(row[ID]):
            remedy = "number the words from 1 and put a blank line between sentences"
            raise make_error(index, f"the id is {row[ID][:20]!r} where {len(rows) + 1} is next; {remedy}")
        elif "-" in row[ID]:
            start, end = map(int, row[ID].split("-"))
            if start != len(rows) + 1 or not range_end < start < end:
                remedy = "a range stands before its first word, spans two or more, and overlaps no other"
                raise make_error(index, f"the range {row[ID]} is invalid before word {len(rows) + 1}; {remedy}")
            range_index, range_id, range_end = index, row[ID], end
        elif int(row[ID].partition(".")[0]) != len(rows):
            raise make_error(index, f"the empty node {row[ID]} follows word {len(rows)}; move or renumber it")
        if not row[FORM]:
            raise make_error(index, "the FORM column is empty; write the word")
    if not rows:
        raise make_error(0, "the sentence has no words; remove it")
    if range_end > len(rows):
        raise make_error(
            range_index, f"the range {range_id} ends past the last word, {len(rows)}; correct or remove it"
        )

    heads: list[int | None] = []
    for index, row in rows.items():
        head = _parse_cell(row[HEAD])
        if head is not None and not (head.isdecimal() and len(head) < 10 and int(head) <= len(rows)):
            raise make_error(index, f"the head {head[:20]!r} is out of range; give 0 to {len(rows)}, or _")
        heads.append(None if head is None else int(head))
    if cycle := find_cycle(heads):
        raise make_error(list(rows)[cycle[0] - 1], f"the heads of words {cycle[:10]} form a cycle; correct one of them")

    relations, upos, feats, lemmas = (
        tuple(_parse_cell(row[cell]) for row in rows.values()) for cell in (DEPREL, UPOS, FEATS, LEMMA)
    )
    if any(feats):  # `_` means "no features" if another word has features, and otherwise "not annotated".
        feats = tuple(value or NO_FEATURES for value in feats)
    tree = Tree(tuple(row[FORM] for row in rows.values()), tuple(heads), relations, upos, feats, lemmas)
    return Sentence(file, first_line, tuple(lines), tuple(rows), tree, layout)


def _parse_cell(cell: str) -> str | None:
    cell = cell.strip()
    return None if cell in BLANK else cell
