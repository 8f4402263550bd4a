import json

import numpy as np
import pytest

from softtrees import SoftTreeTrainingArguments
from softtrees.training.samplers import (
    SIZE_EXPONENTS,
    CurriculumBatchSampler,
    LanguageSampler,
    LengthBucketedBatches,
    WorstCaseSampler,
)

SIZES = [1, 4, 16]


def sample_fractions(sampler, count=6000):
    return np.bincount([sampler.sample_batch().language_index for _ in range(count)], minlength=3) / count


def create_worst_case_sampler(phi, losses=(1.0, 1.0, 3.0), seed=0):
    return WorstCaseSampler(SIZES, seed, phi, lambda batches: [losses[batch.language_index] for batch in batches])


@pytest.mark.parametrize(("name", "weights"), [("uniform", [1, 1, 1]), ("smooth", [1, 2, 4]), ("proportional", SIZES)])
def test_language_sampler_exponent_gives_power_of_size(name, weights):
    fractions = sample_fractions(LanguageSampler(SIZES, 0, SIZE_EXPONENTS[name]))
    assert fractions == pytest.approx(np.divide(weights, sum(weights)), abs=0.02)


def test_worst_case_sampler_higher_phi_favours_worst_language():
    fractions = [sample_fractions(create_worst_case_sampler(phi))[2] for phi in (0, 0.5, 1)]
    assert 1 / 3 < fractions[0] < fractions[1] < fractions[2] == 1


def test_worst_case_sampler_selected_language_is_rewarded_until_next_epoch():
    sampler = create_worst_case_sampler(1, losses=(1.0, 3.0, 1.0))
    sample_fractions(sampler, 500)
    assert sampler.weights[1] > 1
    assert max(sampler.weights[0], sampler.weights[2]) < 1
    assert max(map(len, sampler.queues)) == WorstCaseSampler.QUEUE_CAPACITY
    sampler.start_epoch()
    assert sampler.weights.tolist() == [1, 1, 1]
    assert sampler.queues == [[], [], []]


def test_worst_case_sampler_many_samples_never_repeats_batch():
    sampler = create_worst_case_sampler(0.5)
    assert len({sampler.sample_batch() for _ in range(500)}) == 500


@pytest.mark.parametrize(
    "create_sampler",
    [lambda seed: LanguageSampler(SIZES, seed, 0.5), lambda seed: create_worst_case_sampler(0.5, seed=seed)],
)
def test_load_state_dict_through_json_continues_sequence(create_sampler):
    original, restored = create_sampler(1), create_sampler(2)
    sample_fractions(original, 37)
    restored.load_state_dict(json.loads(json.dumps(original.state_dict())))
    assert [original.sample_batch() for _ in range(99)] == [restored.sample_batch() for _ in range(99)]


def test_length_bucketed_batches_each_epoch_has_every_row_once_within_budget():
    lengths = np.random.default_rng(0).integers(1, 40, 300)
    batches = LengthBucketedBatches(lengths, 200, [0])
    epochs = [[batches[start + index] for index in range(len(batches))] for start in (0, len(batches))]
    assert epochs[0] != epochs[1]
    for epoch in epochs:
        assert sorted(row for batch in epoch for row in batch) == list(range(300))
        assert max(lengths[batch].max() * len(batch) for batch in epoch) <= 200


def test_batch_sampler_two_languages_yields_single_language_batches_on_demand(tmp_path):
    arguments = SoftTreeTrainingArguments(tmp_path, batch_words=10, sampler="uniform")
    sampler = CurriculumBatchSampler({"en": [5] * 20, "de": [5] * 20}, arguments, None)
    for batch_count, row_indices in enumerate(sampler, 1):
        assert {index // 20 for index in row_indices} == {sampler.last_batch.language_index}
        assert sum(sampler.curriculum.batch_counts) == batch_count
    assert sum(sampler.curriculum.batch_counts) == len(sampler) == 20
