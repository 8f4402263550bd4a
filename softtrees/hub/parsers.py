"""Locating a saved or bundled parser and reading its settings, without torch or its weights."""

import json
import logging
import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TypedDict, cast

from softtrees.core.languages import get_base_language
from softtrees.core.provenance import Origin
from softtrees.exceptions import SoftTreesError, check_format_version
from softtrees.hub.download import ModelLocation, check_path_or_repo_id, get_public_name, locate_model
from softtrees.io.conllu import is_treebank, read_treebank
from softtrees.io.formats import read_text
from softtrees.io.text import TextFile
from softtrees.recipes import ENGLISH, MULTILINGUAL

FORMAT_VERSION = 2
MODEL_TYPE = "softtrees"
BUNDLED_PARSERS = {name: Path(__file__).resolve().parents[1] / "bundled" / name for name in (ENGLISH, MULTILINGUAL)}
DEFAULT_ENCODER = "FacebookAI/xlm-roberta-base"
logger = logging.getLogger(__name__)
# Without those that are frequent in other languages too, such as "a", "i", "in", "on", "do" and "no".
_ENGLISH_FUNCTION_WORDS = frozenset(
    "the and of to is are was were been be has have had does did will would can could should not it its this that "
    "these those there they them their he him his she her we our you your my with from for at by about into but or "
    "if because than what which who when where how why".split()
)
_MIN_ENGLISH_FRACTION = 0.15
_MAX_SAMPLED_WORDS = 5000
_WORD = re.compile(r"[^\s\d.,;:!?\"()\[\]“”]+")
_UD_FILE_NAME = re.compile(r"([a-z]{2,3})_\w+-ud-")


class ParserSettings(TypedDict):
    """The part of `config.json` that is read before the parser is."""

    languages: list[str] | None
    encoder_name: str
    encoder_revision: str
    alignment_layer: int
    fine_tuned: bool


def locate_parser(
    name: str | os.PathLike[str] | None, revision: str | None = None, token: str | None = None, subfolder: str = ""
) -> ModelLocation:
    """Locate a parser, downloading it if necessary, and check its format.

    Args:
        name: A directory, a Hub id or the name of a bundled parser. By default it is the English parser.
        revision: A Hub revision, or the content hash that a directory must have.
        token: The Hub token.
        subfolder: The parser's path within the directory or repo.
    """
    if not name or (name in BUNDLED_PARSERS and not Path(name, subfolder, "config.json").exists()):
        name = BUNDLED_PARSERS[str(name or ENGLISH)]
    check_path_or_repo_id(name)
    location = locate_model(name, revision, token, subfolder)
    read_parser_settings(location.directory)
    return location


def read_parser_settings(directory: Path) -> ParserSettings:
    """Read `config.json` in `directory`, and raise unless it describes a parser of a supported format."""
    try:
        settings = json.loads((directory / "config.json").read_bytes())
    except OSError, ValueError:
        settings = None
    if not isinstance(settings, dict) or settings.get("model_type") != MODEL_TYPE:
        raise SoftTreesError(
            f"{directory} is not a softtrees parser; give a directory or repo written by softtrees train"
        )
    check_format_version(settings.get("format_version"), FORMAT_VERSION, directory)
    return cast(ParserSettings, settings)


def get_default_language(languages: Sequence[str] | None) -> str:
    """Return the input language to assume: a parser's only training language, or else "und"."""
    return languages[0] if languages and len(languages) == 1 else "und"


def describe_encoder(settings: ParserSettings) -> Origin | None:
    name = settings["encoder_name"]
    return {"name": get_public_name(name), "revision": settings["encoder_revision"]} if name else None


def describe_model(location: ModelLocation) -> Origin:
    """Return a model's name and revision for publication, without any local path."""
    is_bundled = location.directory in BUNDLED_PARSERS.values()
    name = f"the bundled {location.directory.name} parser" if is_bundled else get_public_name(location.name)
    return {"name": name, "revision": location.revision}


def choose_default_parser(file: TextFile, lang: str | None = None) -> str:
    """Return `english` for English input and `multilingual` for any other, and log the choice with its reason.

    Args:
        file: Text or CoNLL-U, in any format that `parse` reads.
        lang: The value of `--lang`. It decides if given; then a UD file name does, and then the file's words.
    """
    if lang:
        is_english, reason = get_base_language(lang) == "en", f"--lang is {lang}"
    elif match := _UD_FILE_NAME.match(file.path.name):
        is_english, reason = get_base_language(match[1]) == "en", f"the file name gives the language {match[1]}"
    else:
        is_english = _measure_english_fraction(file) >= _MIN_ENGLISH_FRACTION
        reason = f"the text {'looks' if is_english else 'does not look'} like English"
    name = ENGLISH if is_english else MULTILINGUAL
    logger.info(f"{file.name}: using the {name} parser, since {reason}; give --model for another.")
    return name


def _measure_english_fraction(file: TextFile) -> float:
    """Return the fraction of English function words among the first words of `file`, or of its English column."""
    lines = (
        (" ".join(sentence.words) for sentence in read_treebank(file)) if is_treebank(file) else read_text(file, "en")
    )
    tokens = (match[0].lower() for line in lines for match in _WORD.finditer(line))
    words = list(islice((token for token in tokens if any(map(str.isalpha, token))), _MAX_SAMPLED_WORDS))
    return sum(word in _ENGLISH_FUNCTION_WORDS for word in words) / max(1, len(words))
