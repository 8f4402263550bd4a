import pytest
from simalign import SentenceAligner

from softtrees.alignment.links import SentencePair, filter_one_to_one
from softtrees.alignment.similarity import SimilarityAligner
from softtrees.models.cache import ModelCache, PairEncoder
from softtrees.segmentation.loading import split_words
from tests.support import tiny


def create_aligner(parser, matching="argmax"):
    return SimilarityAligner(PairEncoder(parser.encoder, ModelCache()), 2, matching)


@pytest.mark.parametrize(("matching", "key"), [("argmax", "inter"), ("itermax", "itermax"), ("match", "mwmf")])
def test_similarity_aligner_each_matching_equals_simalign(parser, encoder, matching, key):
    pairs = [
        [split_words(side, "en") for side in line.split("\t")] for line in tiny.SAMPLE_BITEXT.read_text().splitlines()
    ]
    oracle = SentenceAligner(str(encoder), matching_methods="mai", layer=2)
    expected = [
        {(i + 1, j + 1): 1 for i, j in oracle.get_word_aligns(list(source), list(target))[key]}
        for source, target in pairs
    ]
    assert create_aligner(parser, matching)([SentencePair(*pair) for pair in pairs]) == expected


def test_similarity_aligner_long_sentence_aligns_last_word(parser):
    words = ("the", "dog") * 200 + ("sells",)
    assert (401, 401) in create_aligner(parser)([SentencePair(words, words)])[0]


def test_filter_one_to_one_multiple_links_are_dropped():
    links = dict.fromkeys([(1, 1), (1, 2), (2, 3), (3, 4), (4, 4)], 0.9) | {(2, 5): 0.2}
    assert filter_one_to_one(links) == {(2, 3): 1}
