"""Attachment scores, and the alignment of predictions with gold trees."""
