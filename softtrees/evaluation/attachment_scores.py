"""Attachment scores as an `evaluate` metric. `evaluate.load` takes this file's path, or its published copy."""

from collections.abc import Mapping, Sequence

import datasets
import evaluate

from .scores import IGNORED_TAGS, ScoredWord, align_identical_words, compute_attachment_scores

_RESULT_KEYS = ("uas", "las", "upos", "words", "relations")
USAGE = """
Args:
    predictions, references: one dict a sentence, with the lists `head` (0 is the root), `deprel` and `upos`.
    ignore: "none", "punct" or "punct+sym"; words with these gold tags are left out.
    relations: whether to add precision, recall and F1 for each relation.
Returns:
    `uas`, `las` and `upos` from 0 to 100, and the count of `words`.
"""


class AttachmentScores(evaluate.Metric):
    """UAS, LAS and UPOS accuracy over identical words. `inputs_description` lists the arguments of `compute`.

    Example:
        gold = [{"head": [2, 0], "deprel": ["det", "root"], "upos": ["DET", "NOUN"]}]
        print(AttachmentScores().compute(predictions=gold, references=gold)["las"])
    """

    def _info(self) -> evaluate.MetricInfo:
        string_list = datasets.List(datasets.Value("string"))
        sentence_features = {"head": datasets.List(datasets.Value("int32")), "deprel": string_list, "upos": string_list}
        return evaluate.MetricInfo(
            description="Unlabelled and labelled attachment scores of dependency trees over identical words.",
            citation="",
            inputs_description=USAGE,
            features=datasets.Features(predictions=sentence_features, references=sentence_features),
        )

    def _compute(
        self,
        predictions: Sequence[Mapping],
        references: Sequence[Mapping],
        ignore: str = "none",
        relations: bool = False,
    ) -> dict[str, object]:
        if ignore not in IGNORED_TAGS:
            raise ValueError(f"ignore is {ignore!r}; choose from {', '.join(IGNORED_TAGS)}")
        spans = (
            align_identical_words(_build_scored_words(reference), _build_scored_words(prediction))
            for reference, prediction in zip(references, predictions, strict=True)
        )
        scores = compute_attachment_scores(spans, ignore, relations)
        return {name: value for name, value in scores.items() if name in _RESULT_KEYS}


def _build_scored_words(sentence: Mapping) -> list[ScoredWord]:
    heads = sentence["head"]
    unannotated = [None] * len(heads)
    return list(map(ScoredWord, heads, sentence["deprel"] or unannotated, sentence["upos"] or unannotated, strict=True))
