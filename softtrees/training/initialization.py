"""Locating and loading the model that training starts from: a parser, an encoder or a teacher."""

from dataclasses import dataclass
from enum import Enum, auto

from transformers import set_seed

from softtrees.core.provenance import Origin
from softtrees.exceptions import SoftTreesError
from softtrees.hub.download import ModelLocation, locate_model
from softtrees.hub.parsers import (
    BUNDLED_PARSERS,
    DEFAULT_ENCODER,
    describe_encoder,
    describe_model,
    locate_parser,
    read_parser_settings,
)
from softtrees.models.cache import ModelCache
from softtrees.models.configuration import LearnedSentences, SoftTreeConfig
from softtrees.models.modeling import SoftTreeParser
from softtrees.recipes import Recipe
from softtrees.segmentation.loading import read_segmenters
from softtrees.utils.arguments import FilePath


class ModelRole(Enum):
    """How the trained parser derives from the initial model."""

    INIT = auto()  # Its initial weights.
    ENCODER = auto()  # The encoder under its random weights.
    TEACHER = auto()  # The teacher of a small parser with random weights.


@dataclass(frozen=True)
class InitialModel:
    model: ModelLocation
    role: ModelRole

    @classmethod
    def locate(cls, init: FilePath | None, encoder: FilePath | None, default: FilePath) -> InitialModel:
        """Return `init`, else `default` or a bundled parser that was built on `encoder`, else `encoder` itself."""
        if init == "none":
            return cls(locate_model(encoder or DEFAULT_ENCODER), ModelRole.ENCODER)
        if not encoder:
            return cls(locate_parser(init or default), ModelRole.INIT)
        requested = locate_model(encoder)
        for parser in map(locate_parser, [init] if init else [default, *BUNDLED_PARSERS]):
            settings = read_parser_settings(parser.directory)
            if requested.name == settings["encoder_name"] or requested.revision == settings["encoder_revision"]:
                return cls(parser, ModelRole.INIT)
        if init:
            encoder_name = settings["encoder_name"] or "no encoder"
            raise SoftTreesError(f"--init was built on {encoder_name}; leave out --encoder, or use --init none")
        return cls(requested, ModelRole.ENCODER)

    def describe(self, role: ModelRole) -> Origin | None:
        """Return the origin of the model that has `role` in this run, if there is one."""
        if role is ModelRole.ENCODER and self.role is ModelRole.INIT:
            return describe_encoder(read_parser_settings(self.model.directory))
        return describe_model(self.model) if role is self.role else None

    def read_learned_sentences(self) -> LearnedSentences:
        """Return the gold sentences that the new parser inherits, through its initial weights or its teacher."""
        if self.role is ModelRole.ENCODER:
            return LearnedSentences()
        return LearnedSentences.from_directory(self.model.directory)

    def load(self, model_cache: ModelCache, recipe: Recipe, seed: int) -> SoftTreeParser:
        if self.role is ModelRole.INIT:
            return model_cache.load_parser(self.model.directory)
        set_seed(seed)
        if self.role is ModelRole.TEACHER:
            parser = SoftTreeParser(SoftTreeConfig.small())
            parser.segmenters = read_segmenters(self.model.directory)
        else:
            name, revision = self.model.name, self.model.revision
            parser = SoftTreeParser(SoftTreeConfig.for_encoder(name, revision, all_layers=recipe.all_layers))
            parser.encoders = model_cache.encoders
        self.read_learned_sentences().write_to_config(parser.config)
        return parser.to(model_cache.hardware.device)
