"""Sentences, trees, soft trees, labels and decoding. No module here does I/O."""
