"""Readers of CoNLL-U, tables, Bibles and interlinear text, and atomic output."""
