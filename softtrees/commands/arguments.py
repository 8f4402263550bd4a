"""The argument groups that several commands share."""

import math
from dataclasses import dataclass

from softtrees.exceptions import SoftTreesError
from softtrees.projection.configuration import MULTIPLE_LANGUAGES, ProjectionConfig
from softtrees.recipes import SAMPLERS, TrainingDefaults
from softtrees.utils.arguments import (
    POSITIVE_INTEGER,
    RATE_RANGE,
    SEED_RANGE,
    Arguments,
    Data,
    FilePath,
    OneOrMore,
    Pairs,
    RecipeArguments,
    as_list,
    declare_argument,
)


@dataclass(frozen=True, kw_only=True)
class PushArguments(Arguments):
    push: bool | str = declare_argument(False, "upload the result to the Hub", nargs="?", const=True, metavar="REPO")
    public: bool = declare_argument(False, "let anyone see what is pushed")
    license: str | None = declare_argument(None, "the Hub's id of the licence to state on the card", metavar="ID")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.license:  # The Hub's ids are in lower case, with hyphens.
            object.__setattr__(self, "license", "-".join(self.license.lower().split()))


@dataclass(frozen=True, kw_only=True)
class RunArguments(PushArguments, RecipeArguments):
    seed: int = declare_argument(0, "seeds sampling and training", **SEED_RANGE)


@dataclass(frozen=True)
class ProjectionArguments(ProjectionConfig, RunArguments):
    src: str | None = declare_argument(  # type: ignore[assignment]
        None, "the source language's code, such as en (default: for one Bible, several languages)", metavar="LANG"
    )
    bitext: OneOrMore[Pairs] = declare_argument(
        (),
        "one Bible, one file of pairs, a source and a target file, or a Hub id (default: WikiMatrix)",
        nargs="+",
        metavar="FILE",
    )
    source_bibles: FilePath | None = declare_argument(
        None, "for one Bible, local source Bibles named by language code (default: download open ones)", metavar="DIR"
    )
    alignments: FilePath | None = declare_argument(
        None, "a line of i-j links for each pair; implies --pretokenized", metavar="FILE"
    )
    max_pairs: int | None = declare_argument(
        None, "read only this many pairs (default: all of a file, 5000 from the Hub)", **POSITIVE_INTEGER
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        file_count = len(as_list(self.bitext))
        if file_count > 2:
            raise SoftTreesError(f"--bitext has {file_count} files; give one, or a source and a target file")
        if not self.src and file_count != 1:
            raise SoftTreesError("--src is required unless --bitext is one Bible; add it, such as --src en")
        if not self.src:
            self.check_poolable()
        if self.alignments and not file_count:
            raise SoftTreesError("--alignments needs the text that it aligns; add --bitext")
        if self.alignments and self.lexicon:
            raise SoftTreesError("--alignments gives every link, so --lexicon has none to add; leave one out")

    @property
    def source_lang(self) -> str:
        return self.src or MULTIPLE_LANGUAGES


@dataclass(frozen=True)
class OptimizationArguments(RunArguments):
    dev: OneOrMore[Data] = declare_argument(
        (), "data to stop early on (default: the validation splits)", nargs="+", metavar="[LANG=]DATA"
    )
    init: FilePath | None = declare_argument(
        None, "the parser to start from, or none (default: multilingual; in transfer, --parser)", metavar="MODEL"
    )
    encoder: FilePath | None = declare_argument(
        None, "a Hub id or directory (default: that of --init, else XLM-R base)", metavar="ID"
    )
    fine_tune: bool = declare_argument(TrainingDefaults.fine_tune, "train the encoder too")
    sampler: str = declare_argument(
        TrainingDefaults.sampler, "how the language of each batch is sampled", choices=SAMPLERS
    )
    phi: float = declare_argument(
        TrainingDefaults.phi,
        "how often the curriculum samples the language with the highest loss",
        type=float,
        within=(0, 1),
    )
    epochs: int | None = declare_argument(
        None,
        "passes over the data; 0 keeps --init as it is (default: by recipe)",
        **POSITIVE_INTEGER | {"within": (0, math.inf)},
    )
    max_updates: int | None = declare_argument(
        None, "train for this many updates, whatever --epochs says", **POSITIVE_INTEGER
    )
    learning_rate: float | None = declare_argument(
        None, "the parser's peak learning rate (default: by recipe)", **RATE_RANGE
    )
    encoder_learning_rate: float = declare_argument(
        TrainingDefaults.encoder_learning_rate, "the encoder's learning rate, with --fine-tune", **RATE_RANGE
    )
    batch_words: int = declare_argument(TrainingDefaults.batch_words, "words in a batch", **POSITIVE_INTEGER)
    gradient_accumulation_steps: int = declare_argument(
        1, "batches for each update on each process", **POSITIVE_INTEGER
    )
