"""Annotation status, edits, validation and release."""
