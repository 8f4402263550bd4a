from itertools import product

import numpy as np
import pytest

from softtrees.core.decoding import decode_heads
from softtrees.core.tree import find_cycle


def enumerate_trees(word_count):
    candidates = product(range(word_count + 1), repeat=word_count)
    return [heads for heads in candidates if heads.count(0) == 1 and not find_cycle(heads)]


@pytest.mark.parametrize("word_count", range(1, 6))
def test_decode_heads_random_scores_equals_brute_force(word_count):
    rng = np.random.default_rng(word_count)
    trees = np.array(enumerate_trees(word_count))
    assert len(trees) == word_count ** (word_count - 1)  # Cayley's formula checks the enumeration.
    for _ in range(200):
        scores = -rng.exponential(3, (word_count, word_count + 1))
        totals = scores[np.arange(word_count), trees].sum(1)
        assert decode_heads(scores) == trees[totals.argmax()].tolist()

        fixed_heads = [head if rng.random() < 0.4 else None for head in rng.choice(trees).tolist()]
        is_allowed = np.ones(len(trees), dtype=bool)
        for index, head in enumerate(fixed_heads):
            if head is not None:
                is_allowed &= trees[:, index] == head
        assert decode_heads(scores, fixed_heads) == trees[is_allowed][totals[is_allowed].argmax()].tolist()


@pytest.mark.parametrize("fill_value", [0, -np.inf, np.nan, None])
def test_decode_heads_degenerate_scores_returns_tree(fill_value):
    scores = -np.random.default_rng(0).random((300, 301)) if fill_value is None else np.full((30, 31), fill_value)
    heads = decode_heads(scores)
    assert heads.count(0) == 1
    assert not find_cycle(heads)
