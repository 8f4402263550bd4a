"""Machine translation with a Hub model, and the filters of the SubDP paper."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from huggingface_hub import HfApi
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerBase

from softtrees.core.languages import choose_language, get_base_language, get_english_name
from softtrees.exceptions import SoftTreesError
from softtrees.hub.download import ModelLocation, download_repo, list_repo_files, locate_model, translate_hub_errors
from softtrees.models.encoder import suppress_loading_reports
from softtrees.segmentation.loading import split_words
from softtrees.utils.batching import map_batches
from softtrees.utils.devices import ComputeConfig

_MODEL_DESCRIPTION = "the translator"
_M2M100_TOKEN = r"__([a-z]{2,3})__"
_NLLB_OR_MBART_TOKEN = r"([a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2})"
_MARIAN_OR_MADLAD_TOKEN = r"(?:>>|<2)([a-z]{2,3}(?:_\w+)?)(?:<<|>)"
# The main branch of the default has only a pickle. This commit has model.safetensors beside the tokenizer.
DEFAULT_REVISIONS = {"facebook/m2m100_418M": "791dc1c6d300846c9a747d4bd11fcc7f369b750e"}
_TRANSLATOR_FILE_PATTERNS = ["*.json", "*.model", "*.spm", "vocab.*", "merges.txt", "model*.safetensors"]
_CONVERSION_BOT = "SFconvertbot"
DROP_REASONS = ("blank", "too_long", "copied", "wrong_language", "repeated")
MAX_SUBWORDS = 400
_DROP_FRACTION = 0.8


@dataclass(frozen=True)
class LanguagePrompt:
    """The input prefix and the options of `generate` that select a translator's target language."""

    prefix: str = ""
    generation_options: Mapping[str, int] = field(default_factory=dict)
    wrong_language_ids: frozenset[int] = frozenset()  # The language tokens of all languages but the target.


class Translator:
    """Translates sentences with a sequence-to-sequence model.

    Args:
        name: The model's Hub id or directory.
        src: The source language code.
        tgt: The target language code.
        compute_config: The device and dtype.
        beams: The beam size; 1 is greedy decoding.
    """

    def __init__(
        self, name: str | os.PathLike[str], src: str, tgt: str, compute_config: ComputeConfig, beams: int = 1
    ) -> None:
        location = locate_translator(name)
        try:
            with suppress_loading_reports(name):
                self.tokenizer = AutoTokenizer.from_pretrained(location.directory, trust_remote_code=False)
                self.model = AutoModelForSeq2SeqLM.from_pretrained(
                    location.directory, dtype=compute_config.dtype, use_safetensors=True, trust_remote_code=False
                ).to(compute_config.device)
        except (OSError, ValueError) as error:
            raise SoftTreesError(f"{name} could not be loaded; check that it is a translation model") from error
        self.revision = location.revision
        self.src = src
        self.tgt = tgt
        self.beams = beams
        self.prompt = build_language_prompt(self.tokenizer, self.model.config, src, tgt)
        self.max_length = min(MAX_SUBWORDS, getattr(self.model.config, "max_position_embeddings", MAX_SUBWORDS) - 1)

    def __call__(self, sentences: Sequence[str]) -> list[tuple[str, str | None]]:
        """Return each sentence's translation, with one of `DROP_REASONS` or `None`."""
        inputs = self.tokenizer([self.prompt.prefix + text for text in sentences], verbose=False)["input_ids"]
        results: list[tuple[str, str | None]] = [("", "too_long" if text else "blank") for text in sentences]
        valid_indices = [
            index for index, text in enumerate(sentences) if text and len(inputs[index]) <= self.max_length
        ]
        outputs = map_batches(
            lambda batch: self._generate_ids([inputs[valid_indices[index]] for index in batch]),
            [len(inputs[index]) * self.beams for index in valid_indices],
            self.model.device,
        )
        for index, output in zip(valid_indices, outputs, strict=True):
            text = " ".join(self.tokenizer.decode(output, skip_special_tokens=True).split())
            drop_reason = "wrong_language" if self.prompt.wrong_language_ids.intersection(output) else None
            drop_reason = drop_reason or find_drop_reason(sentences[index], text, self.src, self.tgt)
            is_finished = self.tokenizer.eos_token_id in output
            results[index] = (text, drop_reason or (None if is_finished else "too_long"))
        return results

    @torch.no_grad()
    def _generate_ids(self, inputs: list[list[int]]) -> list[list[int]]:
        batch = self.tokenizer.pad({"input_ids": inputs}, return_tensors="pt").to(self.model.device)
        with suppress_loading_reports(self.model.name_or_path):
            outputs = self.model.generate(
                **batch,
                **self.prompt.generation_options,
                num_beams=self.beams,
                do_sample=False,
                forced_eos_token_id=None,  # A truncated translation must not end in EOS.
                max_new_tokens=min(self.max_length, 3 * batch["input_ids"].shape[1] + 10),
            )
        return outputs[:, 1:].tolist()


def locate_translator(name: str | os.PathLike[str]) -> ModelLocation:
    """Locate a local translator, or download one from the Hub at the revision that has its safetensors weights."""
    if Path(name).is_dir() or not isinstance(name, str):
        return locate_model(name)
    directory = download_repo(
        str(name),
        "model",
        _TRANSLATOR_FILE_PATTERNS,
        DEFAULT_REVISIONS.get(str(name)) or _find_safetensors_revision(str(name)),
    )
    return ModelLocation(str(name), directory, directory.name)


def _find_safetensors_revision(name: str) -> str:
    """Return the main branch's commit, or else the Hub's conversion pull request, as for NLLB and Marian models."""
    commit, files = list_repo_files(name, "model")
    if {"model.safetensors", "model.safetensors.index.json"} & set(files):
        return commit
    with translate_hub_errors(f"{name} (no safetensors weights on its main branch)", "choose another --translator"):
        for pull_request in HfApi().get_repo_discussions(name, author=_CONVERSION_BOT, discussion_status="open"):
            if pull_request.git_reference:
                return pull_request.git_reference
    raise SoftTreesError(f"{name} has no safetensors weights; choose another --translator")


def build_language_prompt(
    tokenizer: PreTrainedTokenizerBase, config: PreTrainedConfig, src: str, tgt: str
) -> LanguagePrompt:
    """Build the prompt that selects `tgt`, and set `tokenizer.src_lang` to `src` if the model needs it."""
    vocabulary = tokenizer.get_vocab()
    for pattern in (_M2M100_TOKEN, _NLLB_OR_MBART_TOKEN, _MARIAN_OR_MADLAD_TOKEN):
        language_tokens = {match[1]: token for token in vocabulary if (match := re.fullmatch(pattern, token))}
        if not language_tokens:
            continue
        target_token = language_tokens[_match_language(tgt, language_tokens)]
        wrong_language_ids = frozenset(vocabulary[token] for token in language_tokens.values() if token != target_token)
        if pattern == _MARIAN_OR_MADLAD_TOKEN:
            return LanguagePrompt(prefix=f"{target_token} ", wrong_language_ids=wrong_language_ids)
        tokenizer.src_lang = _match_language(src, language_tokens)
        # The first mBART starts from the language's token; later models are forced to generate it first.
        option = "decoder_start_token_id" if type(tokenizer).__name__ == "MBartTokenizer" else "forced_bos_token_id"
        return LanguagePrompt(
            generation_options={option: vocabulary[target_token]}, wrong_language_ids=wrong_language_ids
        )
    if config.model_type in ("t5", "mt5", "umt5"):
        return LanguagePrompt(prefix=_build_t5_prefix(config, src, tgt))
    for requested_code, attribute in ((src, "source_lang"), (tgt, "target_lang")):  # A Marian model of one pair.
        model_code = getattr(tokenizer, attribute, None) or ""
        if (
            get_english_name(model_code)
            and model_code != "mul"
            and not choose_language(requested_code, [model_code], _MODEL_DESCRIPTION)
        ):
            raise SoftTreesError(
                f"the translator's {attribute} is {model_code}, not {requested_code}; choose another --translator"
            )
    return LanguagePrompt()


def _match_language(code: str, model_codes: Iterable[str]) -> str:
    if not (model_code := choose_language(code, model_codes, _MODEL_DESCRIPTION)):
        raise SoftTreesError(f"the translator does not know the language {code}; choose another --translator")
    return model_code


def _build_t5_prefix(config: PreTrainedConfig, src: str, tgt: str) -> str:
    """Build T5's task prefix. A pair that T5 was not trained on raises, since it would output another language."""
    tasks = [task for task in getattr(config, "task_specific_params", None) or {} if task.startswith("translation_")]
    if tasks and f"translation_{get_base_language(src)}_to_{get_base_language(tgt)}" not in tasks:
        pairs = ", ".join(task.removeprefix("translation_").replace("_", " ") for task in tasks)
        raise SoftTreesError(f"the translator knows only {pairs}; choose another --translator")
    # A prompt names no script or region.
    src, tgt = (_match_language(code, [get_base_language(code)]) for code in (src, tgt))
    return f"translate {get_english_name(src) or src} to {get_english_name(tgt) or tgt}: "


def find_drop_reason(source: str, translation: str, src: str, tgt: str) -> str | None:
    """Return "blank", or "copied" or "repeated" if 80% of the words of `translation` are in `source` or recur."""
    word_counts = Counter(word for word in split_words(translation, tgt) if re.search(r"\w", word))
    if not word_counts:
        return "blank"
    threshold = _DROP_FRACTION * word_counts.total()
    source_words = {*split_words(source, src), *split_words(source, tgt)}
    if sum(count for word, count in word_counts.items() if word in source_words) >= threshold:
        return "copied"
    if sum(count for count in word_counts.values() if count > 1) >= threshold:
        return "repeated"
    return None
