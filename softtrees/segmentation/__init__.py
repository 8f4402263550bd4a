"""Sentence and word boundaries."""
