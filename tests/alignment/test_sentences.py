import sys

import numpy as np

from softtrees.alignment.sentences import _split_spans


def test_split_spans_many_sentences_make_linear_call_count():
    sentence_count = 60
    events = []
    sys.setprofile(lambda _frame, event, _argument: events.append(event))
    try:
        spans = _split_spans(np.eye(sentence_count), slice(0, sentence_count), slice(0, sentence_count), 0.35)
    finally:
        sys.setprofile(None)
    assert spans == [(slice(index, index + 1),) * 2 for index in range(sentence_count)]
    assert events.count("call") < 50 * sentence_count
