"""Seeded samplers: of languages, of one language's batches, and the Trainer's batch sampler that combines them."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import Sampler
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer_callback import ExportableState

from softtrees.training.arguments import SoftTreeTrainingArguments
from softtrees.utils.batching import batch_by_length

SIZE_EXPONENTS = {"uniform": 0.0, "smooth": 0.5, "proportional": 1.0}


class BatchId(NamedTuple):
    language_index: int
    batch_index: int  # Into the language's `LengthBucketedBatches`.


class LanguageSampler:
    """Sample languages in proportion to their entries in `sizes` to the power of `exponent`."""

    def __init__(self, sizes: Sequence[int], seed: int, exponent: float = 1.0) -> None:
        weights = np.array(sizes, dtype=float) ** exponent
        self.probabilities = weights / weights.sum()
        self.rng = np.random.default_rng(seed)
        self.batch_counts = [0] * len(sizes)

    def sample_batch(self) -> BatchId:
        return self._take_next_batch(self.rng.choice(len(self.probabilities), p=self.probabilities))

    def start_epoch(self) -> None:
        """Reset any state that lasts for one epoch."""

    def state_dict(self) -> dict[str, Any]:
        """Return the state that a resumed run needs, in JSON's types."""
        return {"rng": self.rng.bit_generator.state, "taken": list(self.batch_counts)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.batch_counts = list(state["taken"])

    def _take_next_batch(self, language_index: int) -> BatchId:
        self.batch_counts[language_index] += 1
        return BatchId(int(language_index), self.batch_counts[language_index] - 1)


class HeldOutSampler(LanguageSampler):
    """Smooth sampling, weighted by each language's loss on held-out sentences, which `compute_losses` returns.

    A small treebank is soon memorised, so its training loss understates its difficulty. Its held-out loss does not.
    """

    HELD_OUT_SENTENCE_COUNT = 16  # For each language.
    MEASUREMENT_INTERVAL = 100  # In batches.
    LOSS_EXPONENT = 2

    def __init__(self, sizes: Sequence[int], seed: int, compute_losses: Callable[[], Sequence[float]]) -> None:
        super().__init__(sizes, seed, SIZE_EXPONENTS["smooth"])
        self.compute_losses = compute_losses
        self.size_probabilities = self.probabilities

    def sample_batch(self) -> BatchId:
        if sum(self.batch_counts) % self.MEASUREMENT_INTERVAL == 0:
            weights = self.size_probabilities * np.clip(self.compute_losses(), 1e-3, None) ** self.LOSS_EXPONENT
            self.probabilities = weights / weights.sum()
        return super().sample_batch()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"shares": self.probabilities.tolist()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.probabilities = np.array(state["shares"])


class WorstCaseSampler(LanguageSampler):
    """The worst-case-aware curriculum (de Lhoneux, Zhang and Søgaard, 2022).

    In each round, an Exp3 bandit fills one queue of scored batches for each language. With probability `phi` the queue
    with the highest mean loss is trained on, and otherwise one that is sampled in proportion to its loss.
    """

    QUEUE_CAPACITY = 20
    REFILL_THRESHOLD = 6  # A queue of at most this many batches gains one in each round.
    SHUFFLE_BUFFER_SIZE = 32
    EXPLORATION_RATE = 0.001
    MAX_WEIGHT = 100.0
    SCORING_STRIDE = 4  # Every fourth sentence of a batch is scored, since more batches are scored than trained on.

    def __init__(
        self, sizes: Sequence[int], seed: int, phi: float, compute_losses: Callable[[list[BatchId]], Sequence[float]]
    ) -> None:
        super().__init__(sizes, seed)
        self.phi = phi
        self.compute_losses = compute_losses
        self.shuffle_buffer: list[BatchId] = []
        self.start_epoch()

    def start_epoch(self) -> None:
        self.weights = np.ones(len(self.batch_counts))
        self.queues: list[list[tuple[int, float]]] = [[] for _ in self.batch_counts]  # Batch indices and their losses.

    def sample_batch(self) -> BatchId:
        while len(self.shuffle_buffer) < self.SHUFFLE_BUFFER_SIZE:
            self.shuffle_buffer += self._run_round()
        return self.shuffle_buffer.pop(self.rng.integers(len(self.shuffle_buffer)))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "weights": self.weights.tolist(),
            "queues": [list(queue) for queue in self.queues],
            "chosen": list(self.shuffle_buffer),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.weights = np.array(state["weights"])
        self.queues = [[(batch_index, loss) for batch_index, loss in queue] for queue in state["queues"]]
        self.shuffle_buffer = [BatchId(*batch_id) for batch_id in state["chosen"]]

    def _run_round(self) -> list[BatchId]:
        """Fill the queues, select a language, reward the bandit, and return the selected queue's batches."""
        language_count, gamma = len(self.queues), self.EXPLORATION_RATE
        policy = (1 - gamma) * self.weights / self.weights.sum() + gamma / language_count
        arms = self.rng.choice(language_count, 2 * language_count + 1, p=policy)
        short_queues = [index for index, queue in enumerate(self.queues) if len(queue) <= self.REFILL_THRESHOLD]
        new_batches = [self._take_next_batch(index) for index in (*short_queues, *arms)]
        for (index, batch_index), loss in zip(new_batches, self.compute_losses(new_batches), strict=True):
            self.queues[index] = [*self.queues[index], (batch_index, loss)][-self.QUEUE_CAPACITY :]

        losses = np.array([np.mean([loss for _, loss in queue]) for queue in self.queues]).clip(min=1e-9)
        is_worst_case = self.rng.random() < self.phi  # Equation 2.
        selected = int(losses.argmax() if is_worst_case else self.rng.choice(language_count, p=losses / losses.sum()))

        pull_counts = np.bincount(arms, minlength=language_count)
        rewards = np.where(np.arange(language_count) == selected, 1, -1) * pull_counts / pull_counts.max()
        self.weights = np.minimum(self.MAX_WEIGHT, self.weights * np.exp(gamma * rewards / (language_count * policy)))
        batch_ids = [BatchId(selected, batch_index) for batch_index, _ in self.queues[selected]]
        self.queues[selected] = []
        return batch_ids


class LengthBucketedBatches:
    """An unbounded sequence of batches of row indices, reshuffled for each epoch.

    Batch `n` depends only on `n` and `seed`, so a count is all the state that a process or a checkpoint needs.

    Args:
        lengths: Each row's word count.
        batch_words: The maximum size of a padded batch.
        seed: The seed of the shuffles.
        held_out_count: The number of rows to put in `held_out_rows` and in no batch. At most a tenth are held out.
    """

    def __init__(self, lengths: Sequence[int], batch_words: int, seed: Sequence[int], held_out_count: int = 0) -> None:
        self.lengths = np.asarray(lengths)
        self.seed = seed
        held_out_count = min(held_out_count, len(lengths) // 10)
        self.held_out_rows = np.linspace(0, len(lengths) - 1, held_out_count, dtype=int).tolist()
        self._rows = np.delete(np.arange(len(lengths)), self.held_out_rows)
        batches = batch_by_length(self.lengths[self._rows].tolist(), batch_words, padding=1 / 4)
        self._batch_ends = np.cumsum([len(batch) for batch in batches])
        self._get_epoch = lru_cache(maxsize=4)(self._shuffle_epoch)

    def __len__(self) -> int:
        """Return the number of batches in one epoch."""
        return len(self._batch_ends)

    def __getitem__(self, batch_index: int) -> list[int]:
        epoch, position = divmod(batch_index, len(self))
        return self._get_epoch(epoch)[position].tolist()

    def _shuffle_epoch(self, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([*self.seed, epoch])
        longest_first = self._rows[np.lexsort((rng.random(len(self._rows)), -self.lengths[self._rows]))]
        batches = np.split(longest_first, self._batch_ends[:-1])
        return [batches[index] for index in rng.permutation(len(batches))]


class Curriculum(TrainerCallback, ExportableState):
    """Count each language's batches, and save and restore the language sampler with the Trainer's checkpoints.

    Its state is equal in all processes, so the copy that the main process saves restores them all.
    """

    def __init__(self, languages: Sequence[str], sampler: LanguageSampler) -> None:
        self.languages = languages
        self.sampler = sampler
        self.batch_counts = [0] * len(languages)
        self._initial_state = self.state()

    def sample_batch(self) -> BatchId:
        batch_id = self.sampler.sample_batch()
        self.batch_counts[batch_id.language_index] += 1
        return batch_id

    def get_batch_fractions(self) -> dict[str, float]:
        """Return each language's fraction of the batches so far."""
        total = max(1, sum(self.batch_counts))
        return {language: count / total for language, count in zip(self.languages, self.batch_counts, strict=True)}

    def state(self) -> dict[str, Any]:
        return {"sampler": self.sampler.state_dict(), "updates": list(self.batch_counts)}

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        saved = state.stateful_callbacks[type(self).__name__] if state.global_step else self._initial_state
        self.sampler.load_state_dict(saved["sampler"])
        self.batch_counts = list(saved["updates"])

    def on_epoch_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if float(state.epoch or 0).is_integer():  # The event also fires when a run resumes in mid-epoch.
            self.sampler.start_epoch()


@dataclass(frozen=True)
class SampledBatch:
    global_index: int  # The number of earlier batches of all processes.
    language_index: int
    row_indices: list[int]  # Into the concatenation of all languages' rows.


class CurriculumBatchSampler(Sampler[list[int]]):
    """Yield this process's batches, each of one language, as indices into the concatenation of all languages' rows.

    A batch is sampled only when it is requested, so the curriculum sees current losses unless the loader prefetches.
    Every process samples the batches of all processes, and keeps the one at its rank.

    Args:
        lengths: For each language, each row's word count.
        args: The source of `sampler`, `phi`, `batch_words`, `seed` and the number of batches in a step.
        compute_losses: A function from groups of row indices to the parser's current loss on each group.
    """

    def __init__(
        self,
        lengths: Mapping[str, Sequence[int]],
        args: SoftTreeTrainingArguments,
        compute_losses: Callable[[list[list[int]]], list[float]],
    ) -> None:
        self.args = args
        self.last_batch: SampledBatch | None = None
        self._compute_losses = compute_losses
        self._row_offsets = list(accumulate(map(len, lengths.values()), initial=0))
        holds_out = args.sampler == "held-out" and len(lengths) > 1
        held_out_count = HeldOutSampler.HELD_OUT_SENTENCE_COUNT if holds_out else 0
        self._batches = [
            LengthBucketedBatches(word_counts, args.batch_words, (args.seed, language_index), held_out_count)
            for language_index, word_counts in enumerate(lengths.values())
        ]
        self.curriculum = Curriculum(list(lengths), self._create_language_sampler())

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(sum(map(len, self._batches)) / self.args.gradient_accumulation_steps / self.args.world_size)

    def __len__(self) -> int:
        return self.steps_per_epoch * self.args.gradient_accumulation_steps

    def __iter__(self) -> Iterator[list[int]]:
        rank = self.args.process_index
        for _ in range(len(self)):
            global_index = sum(self.curriculum.batch_counts) + rank
            batch_ids = [self.curriculum.sample_batch() for _ in range(self.args.world_size)]
            row_indices = self._get_row_indices(batch_ids[rank])
            self.last_batch = SampledBatch(global_index, batch_ids[rank].language_index, row_indices)
            yield row_indices

    def _create_language_sampler(self) -> LanguageSampler:
        sizes = [len(batches) for batches in self._batches]
        if len(sizes) < 2:
            return LanguageSampler(sizes, self.args.seed)
        if self.args.sampler == "held-out":
            return HeldOutSampler(sizes, self.args.seed, self._compute_held_out_losses)
        if self.args.sampler == "worst-case":
            return WorstCaseSampler(sizes, self.args.seed, self.args.phi, self._compute_batch_losses)
        return LanguageSampler(sizes, self.args.seed, SIZE_EXPONENTS[self.args.sampler])

    def _get_row_indices(self, batch_id: BatchId) -> list[int]:
        offset = self._row_offsets[batch_id.language_index]
        return [offset + row for row in self._batches[batch_id.language_index][batch_id.batch_index]]

    def _compute_batch_losses(self, batch_ids: list[BatchId]) -> list[float]:
        stride = WorstCaseSampler.SCORING_STRIDE
        return self._compute_losses([self._get_row_indices(batch_id)[::stride] for batch_id in batch_ids])

    def _compute_held_out_losses(self) -> list[float]:
        """A language with too few rows to hold any out is measured on its first training batch."""
        groups = [
            [offset + row for row in batches.held_out_rows or batches[0]]
            for offset, batches in zip(self._row_offsets[:-1], self._batches, strict=True)
        ]
        return self._compute_losses(groups)
