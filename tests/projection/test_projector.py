"""The cost of a long pair, counted in operations and allocations."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from softtrees.core.labels import UD_RELATIONS, UD_UPOS, ProjectedLabels
from softtrees.models.outputs import TreeDistributions, blend_distributions
from softtrees.projection.equations import project_jointly
from softtrees.projection.projector import blend_scores
from softtrees.recipes import DEFAULT_RECIPE


class AllocationCounter(TorchDispatchMode):
    """Counts the tensors of at least `min_elements` that operations allocate."""

    def __init__(self, min_elements):
        super().__init__()
        self.min_elements, self.count = min_elements, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        input_pointers = {arg.untyped_storage().data_ptr() for arg in args if isinstance(arg, torch.Tensor)}
        if isinstance(result, torch.Tensor) and result.untyped_storage().data_ptr() not in input_pointers:
            self.count += result.numel() >= self.min_elements
        return result


def create_distributions(word_count, seed, batch_size=1):
    generator = torch.Generator().manual_seed(seed)
    shapes = [(word_count + 1,), (word_count + 1, len(UD_RELATIONS)), (len(UD_UPOS),)]
    logits = (3 * torch.randn(batch_size, word_count, *shape, generator=generator) for shape in shapes)
    return TreeDistributions(*(tensor.softmax(-1) for tensor in logits), ProjectedLabels())


def test_project_jointly_long_pair_needs_no_cubic_product():
    with FlopCounterMode(display=False) as counter:
        project_jointly(create_distributions(100, 0), torch.eye(100)[None])
    assert counter.get_total_flops() < 100**3


def test_project_jointly_small_blocks_equal_single_block(monkeypatch):
    source, alignment = create_distributions(6, 0, batch_size=2), create_distributions(6, 1, batch_size=2).arcs[..., 2:]
    expected = project_jointly(source, alignment)
    monkeypatch.setattr("softtrees.projection.equations._BLOCK_ELEMENTS", 500)
    torch.testing.assert_close(project_jointly(source, alignment).relations, expected.relations)


def test_project_repeated_words_allocates_few_relation_tensors(project, write_file):
    word_count = 400
    bitext = write_file("a.tsv", f"{'dog ' * word_count}\t{'Hund ' * word_count}\n")
    with AllocationCounter(word_count**2 * len(UD_RELATIONS)) as counter:
        project(bitext=bitext)
    assert 0 < counter.count <= 10


def test_blend_scores_at_any_heads_equals_dense_blend():
    projected, parser = (create_distributions(7, seed, batch_size=3) for seed in (0, 1))
    parser_scores = parser.to_scores([("word",) * 7] * 3)
    expected = blend_distributions(projected, parser, DEFAULT_RECIPE.prediction_blend).to_scores(
        parser_scores.sentences
    )
    heads = torch.randint(8, (3, 7), generator=torch.Generator().manual_seed(0))
    blended = blend_scores(projected, parser_scores, DEFAULT_RECIPE.prediction_blend)
    torch.testing.assert_close(blended.arcs, expected.arcs)
    torch.testing.assert_close(blended.relations.gather_heads(heads), expected.relations.gather_heads(heads))
    torch.testing.assert_close(blended.relations.values, expected.relations.values)
