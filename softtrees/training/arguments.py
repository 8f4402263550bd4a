"""The Trainer's arguments, with defaults that suit a parser on a frozen encoder."""

from dataclasses import dataclass, field, fields

from transformers import TrainingArguments

from softtrees.recipes import DEFAULT_RECIPE, RECIPES, SAMPLERS, TrainingDefaults
from softtrees.utils.devices import ComputeConfig
from softtrees.utils.distributed import TIMEOUT_SECONDS

# The parent's arguments that are not supported, with the only value that each may have.
_FIXED_VALUES = {
    "label_smoothing_factor": 0,
    "neftune_noise_alpha": None,
    "batch_eval_metrics": False,
    "hub_strategy": "end",
    "hub_revision": None,
}


@dataclass
class SoftTreeTrainingArguments(TrainingArguments):
    """`TrainingArguments` for a parser, which chooses its own mixed precision.

    A push goes to a private repo unless `hub_private_repo` is `False`.

    Args:
        sampler, phi, batch_words, fine_tune, encoder_learning_rate: As for `softtrees.train`.
        update_rank: Train low-rank updates of the encoder too, at `encoder_learning_rate`.
        characters: Add and train a character n-gram embedding if there are gold trees and the recipe has one.
        recipe: `paper` changes the relation loss of trees that were projected with that recipe.

    Example:
        arguments = SoftTreeTrainingArguments("checkpoints", num_train_epochs=2, sampler="held-out")
    """

    sampler: str = TrainingDefaults.sampler
    phi: float = TrainingDefaults.phi
    batch_words: int = TrainingDefaults.batch_words
    fine_tune: bool = TrainingDefaults.fine_tune
    update_rank: int = 0
    characters: bool = True
    encoder_learning_rate: float = TrainingDefaults.encoder_learning_rate
    recipe: str = DEFAULT_RECIPE.name

    num_train_epochs: float = 5
    learning_rate: float = 1e-3
    warmup_steps: float = 0.05
    adam_beta2: float = 0.9
    max_grad_norm: float = 5.0
    logging_steps: float = 50
    use_cpu: bool = field(default_factory=lambda: ComputeConfig.select().device.type == "cpu")
    ddp_find_unused_parameters: bool | None = False
    ddp_timeout: int = TIMEOUT_SECONDS
    logging_nan_inf_filter: bool = False  # The filter synchronises with the GPU at every step.
    hub_private_repo: bool | None = True
    hub_strategy: str = "end"  # Checkpoints hold pickles and local paths, so they are never pushed.

    @classmethod
    def from_arguments(cls, args: TrainingArguments | None) -> SoftTreeTrainingArguments:
        """Return `args` if they are of this class, and otherwise a copy with defaults for the additional fields.

        The parent's default `hub_strategy`, which uploads a pickle with every checkpoint, becomes `end`.
        """
        if isinstance(args, cls):
            return args
        if args is None:
            return cls()
        values = {
            argument.name: getattr(args, argument.name) for argument in fields(TrainingArguments) if argument.init
        }
        if values["hub_strategy"] == TrainingArguments.hub_strategy:
            values["hub_strategy"] = cls.hub_strategy
        if not values["use_cpu"]:
            del values["use_cpu"]
        return cls(**values)

    def __post_init__(self) -> None:
        if self.sampler not in SAMPLERS or not 0 <= self.phi <= 1:
            raise ValueError(f"sampler must be one of {', '.join(SAMPLERS)}, and phi between 0 and 1")
        if self.recipe not in RECIPES:
            raise ValueError(f"recipe must be one of {', '.join(RECIPES)}")
        if self.fine_tune and self.update_rank:
            raise ValueError("fine_tune and update_rank are two ways to train the encoder; choose one")
        for name, fixed_value in _FIXED_VALUES.items():
            if getattr(self, name) != fixed_value:
                raise ValueError(f"SoftTreeTrainer does not support {name}; leave it at {fixed_value!r}")
        super().__post_init__()

    def get_warmup_steps(self, num_training_steps: int) -> int:
        """Return 0 where the ratio gives one step: its learning rate would be 0, and it may be the run's only step."""
        step_count = super().get_warmup_steps(num_training_steps)
        return 0 if step_count == 1 and self.warmup_steps < 1 else step_count

    @property
    def max_training_words(self) -> int | None:
        """The number of words in `max_steps` full optimizer steps, or `None` if `max_steps` is not set."""
        batch_count = self.max_steps * self.gradient_accumulation_steps * self.world_size
        return batch_count * self.batch_words if self.max_steps > 0 else None

    @property
    def n_gpu(self) -> int:
        """One GPU for each process. More are used through `accelerate launch`, never through DataParallel."""
        return min(super().n_gpu, 1)
