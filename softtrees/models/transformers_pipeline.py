"""The "dependency-parsing" task of `transformers.pipeline`. Importing this module registers it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import batched
from typing import Any

import torch
from transformers.pipelines import PIPELINE_REGISTRY, Pipeline

from softtrees.core.tree import Tree, Words
from softtrees.hub.parsers import BUNDLED_PARSERS
from softtrees.models.modeling import SoftTreeParser
from softtrees.recipes import ENGLISH
from softtrees.segmentation.loading import segment_sentences

TASK = "dependency-parsing"

type SentenceInput = str | Sequence[str]  # A sentence's text, or its words.
type Prediction = dict[str, list]


class DependencyParsingPipeline(Pipeline):
    """A transformers pipeline that returns the trees of `SoftTreeParser.parse` as dicts of lists.

    Args:
        model: The parser.
        device: The device to move the parser to. By default it stays on its current one.
        batch_size: The number of sentences passed to the parser at once, which batches them again by length.
        kwargs: The other arguments of `Pipeline`, and defaults for `lang` and `letters`.
    """

    model: SoftTreeParser
    _load_tokenizer = False
    _load_processor = False
    _load_image_processor = False
    _load_video_processor = False
    _load_feature_extractor = False

    def __init__(
        self,
        model: SoftTreeParser,
        device: int | str | torch.device | None = None,
        batch_size: int = 256,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, device=model.device if device is None else device, batch_size=batch_size, **kwargs)

    def __call__(self, inputs: str | Iterable[SentenceInput], **kwargs: Any) -> Iterable[Prediction]:
        """Parse `inputs`.

        Args:
            inputs: A text, or a list, dataset or generator of sentences, each a string or a list of words.
            kwargs: `batch_size`, and the `lang` and `letters` of `SoftTreeParser.parse`.

        Returns:
            One dict for each sentence, with the fields of `Tree`: in a list for a text or a list, and else lazily.
        """
        if not isinstance(inputs, str | list | tuple):
            return super().__call__((sentence for sentence in inputs), **kwargs)
        # Segmented as a whole, as in `parse`: for a language without a segmenter, the letters are inferred from it.
        options = self._preprocess_params | {name: kwargs.pop(name) for name in ("lang", "letters") if name in kwargs}
        sentences = self._segment_inputs(inputs, **options)
        return super().__call__(sentences, **kwargs) if sentences else []

    def _sanitize_parameters(self, lang: str | None = None, letters: str | None = None) -> tuple[dict, dict, dict]:
        options = {"lang": lang, "letters": letters}
        return {name: value for name, value in options.items() if value is not None}, {}, {}

    def get_iterator(
        self,
        inputs: Iterable[SentenceInput],
        num_workers: int,
        batch_size: int,
        preprocess_params: dict,
        forward_params: dict,
        postprocess_params: dict,
    ) -> Iterator[Prediction]:
        """Batch sentences as lists of words; the inherited method pads tensors, and requires a tokenizer."""
        sentences = (self.preprocess(sentence, **preprocess_params) for sentence in inputs)
        for batch in batched(sentences, batch_size, strict=False):
            yield from map(self.postprocess, self.forward(batch))

    def preprocess(self, sentence: SentenceInput, **options: str | None) -> Words:
        return self._segment_inputs([sentence], **options)[0]

    def _forward(self, sentences: Sequence[Words]) -> list[Tree]:
        return self.model.parse(sentences)

    def postprocess(self, tree: Tree) -> Prediction:
        return {name: list(values) for name, values in asdict(tree).items()}

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> None:
        """Save only the parser; the inherited method would add this module to it as remote code."""
        self.model.save_pretrained(save_directory, **kwargs)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> str:
        """Call `SoftTreeParser.push_to_hub`, which unlike the inherited method is private by default."""
        return self.model.push_to_hub(repo_id, **kwargs)

    def _segment_inputs(
        self, inputs: str | Sequence[SentenceInput], lang: str | None = None, letters: str | None = None
    ) -> list[Words]:
        lines = inputs.split("\n") if isinstance(inputs, str) else [line for line in inputs if isinstance(line, str)]
        return segment_sentences(inputs, self.model.get_segmenter(lang, lines, letters))


PIPELINE_REGISTRY.register_pipeline(
    TASK,
    DependencyParsingPipeline,
    pt_model=SoftTreeParser,
    default={"model": (str(BUNDLED_PARSERS[ENGLISH]), None)},
    type="text",
)
