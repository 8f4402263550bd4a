import torch

from softtrees.core.labels import UD_RELATIONS
from softtrees.models.layers import CharacterNgramEmbedding, RelationScorer

SENTENCES = [("Kinder", "spielen", "draußen"), ("Regen",)]


def test_character_embedding_dropout_applies_only_in_training():
    torch.manual_seed(0)
    embedding = CharacterNgramEmbedding(512, 8, 0.3)
    torch.nn.init.normal_(embedding.vectors.weight)
    expected = embedding.eval()(SENTENCES)
    assert torch.equal(embedding(SENTENCES), expected)
    assert not torch.allclose(embedding.train()(SENTENCES), expected)


def test_character_embedding_dropout_keeps_a_subset_of_the_words_ngrams():
    torch.manual_seed(0)
    embedding = CharacterNgramEmbedding(2**16, 8, 0.5)
    embedding.eval()([("spielen",)]).sum().backward()
    word_buckets = embedding.vectors.weight.grad.any(1)
    embedding.zero_grad()
    embedding.train()(SENTENCES)[0, 1].sum().backward()
    kept_buckets = embedding.vectors.weight.grad.any(1)
    assert 0 < kept_buckets.sum() < word_buckets.sum()
    assert word_buckets[kept_buckets].all()


def build_relation_terms():
    torch.manual_seed(0)
    scorer = RelationScorer(8, UD_RELATIONS)
    for parameter in scorer.parameters():
        torch.nn.init.normal_(parameter)
    return scorer, scorer(torch.randn(3, 12, 8), torch.randn(3, 13, 8))


def test_gather_heads_random_heads_equals_the_full_table():
    _, terms = build_relation_terms()
    heads = torch.randint(13, (3, 12))
    expected = terms.values[torch.arange(3)[:, None], torch.arange(12), heads]
    torch.testing.assert_close(terms.gather_heads(heads), expected)


def test_relation_terms_first_read_without_gradients_still_backpropagate():
    scorer, terms = build_relation_terms()
    with torch.no_grad():
        terms.values.sum()
    terms.values.square().sum().backward()
    assert all(parameter.grad.any() for parameter in scorer.parameters())
