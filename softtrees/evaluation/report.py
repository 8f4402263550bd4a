"""Scores as a dict that prints as a table."""

import json
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from softtrees.evaluation.scores import METRIC_NAMES


class ScoreTable(dict[str, Any]):
    """The result of `evaluate`. `str` gives a table of `rows`, or JSON if `as_json` is set."""

    rows: Mapping[str, Mapping[str, Any]]
    as_json: bool

    @classmethod
    def from_treebanks(cls, rows: Mapping[str, Mapping[str, Any]], *, as_json: bool = False) -> ScoreTable:
        """Return one treebank's scores unchanged; for several, the unweighted means, `treebanks` and `worst`."""
        if len(rows) == 1:
            table = cls(*rows.values())
            table.rows = rows
        else:
            worst_name = min(rows, key=lambda name: _get_sort_key(rows[name]))
            table = cls(_average_scores(list(rows.values())))
            table["treebanks"] = dict(rows)
            table["worst"] = {"treebank": worst_name, **rows[worst_name]}
            table.rows = {**rows, "mean": table, f"worst ({worst_name})": {**rows[worst_name], "relations": None}}
        table.as_json = as_json
        return table

    def __str__(self) -> str:
        if self.as_json:
            return json.dumps(self)
        tables = [format_table(self.rows)]
        for name, row in self.rows.items():
            if row.get("relations"):
                tables.append(format_table(row["relations"], ("precision", "recall", "f1"), name))
        return "\n\n".join(tables)


def format_table(rows: Mapping[str, Mapping[str, Any]], columns: Sequence[str] = METRIC_NAMES, title: str = "") -> str:
    """Format the `columns` and the word count of each row. A dash marks a metric that the gold does not annotate."""
    name_width = max(map(len, [title, *rows]))
    lines = [f"{title:{name_width}}" + "".join(f"{column.upper():>11}" for column in (*columns, "words"))]
    for name, row in rows.items():
        cells = [
            "-" if row[column] is None or column in row.get("unannotated", ()) else f"{row[column]:.2f}"
            for column in columns
        ]
        aligned_cells = "".join(f"{cell:>11}" for cell in (*cells, f"{row['words']:,}"))
        lines.append(f"{name:{name_width}}{aligned_cells}{_format_overlap_note(row)}")
    return "\n".join(lines)


def _get_sort_key(row: Mapping[str, Any]) -> tuple:
    return row["las"] is None, row["las"], row["uas"] or 0


def _average_scores(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the unweighted mean of each metric over `rows`, and the sums of their counts."""
    scores: dict[str, Any] = {}
    for name in METRIC_NAMES:
        values = [row[name] for row in rows if row[name] is not None]
        scores[name] = fmean(values) if values else None
    scores["unannotated"] = sorted({name for row in rows for name in row["unannotated"]})
    scores["words"] = sum(row["words"] for row in rows)
    if any(row.get("is_training_data") for row in rows):
        scores["is_training_data"] = True
    if excluded_count := sum(row.get("excluded_sentences", 0) for row in rows):
        scores["excluded_sentences"] = excluded_count
    return scores


def _format_overlap_note(row: Mapping[str, Any]) -> str:
    if row.get("is_training_data"):
        return "  (too high: scored on training data)"
    excluded_count = row.get("excluded_sentences")
    return f"  (without {excluded_count:,} training sentences)" if excluded_count else ""
