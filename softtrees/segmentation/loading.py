"""Loading and saving segmenters, and segmenting an input with them."""

import gzip
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from softtrees.core.languages import match_language_codes
from softtrees.core.sentence import Sentence, generate_sentence_id
from softtrees.core.tree import MAX_WORDS, Words
from softtrees.exceptions import SoftTreesError
from softtrees.io.conllu import is_treebank, read_treebank
from softtrees.io.formats import read_text
from softtrees.io.text import TextFile
from softtrees.segmentation.boundaries import is_invisible
from softtrees.segmentation.letters import Letters
from softtrees.segmentation.segmenters import LearnedSegmenter, Segmenter, SpaceSegmenter, get_words
from softtrees.segmentation.training import count_majority_splits

SEGMENTERS_FILE_NAME = "segmenters.json"  # In a parser's directory.
BUNDLED_DIRECTORY = Path(__file__).resolve().parents[1] / "bundled" / "segmenters"
Segmenters = Mapping[str, LearnedSegmenter]  # By language.
_RULE_SEGMENTER = LearnedSegmenter()


def resolve_segmenter(
    lang: str, text: Iterable[str] = (), saved: Segmenters | None = None, letters: str | None = None
) -> LearnedSegmenter:
    """Return the saved or bundled segmenter for `lang`, or else a rule-based segmenter.

    Args:
        lang: The language code.
        text: Lines from which the letters are detected if `lang` has no saved or bundled segmenter.
        saved: A parser's segmenters, which take precedence over the bundled segmenters.
        letters: Marks that count as letters, overriding the stored or detected marks.
    """
    segmenter = find_segmenter(lang, saved or {})
    if letters:
        return (segmenter or LearnedSegmenter(lang)).with_letters(Letters.from_marks(letters))
    return segmenter or LearnedSegmenter(lang, Letters.from_text(text))


def split_words(sentence: str, lang: str) -> Words:
    """Split `sentence` into words with the bundled segmenter for `lang`, or else with the rules."""
    return get_words((_load_bundled_segmenter(lang) or _RULE_SEGMENTER).tokenize(sentence))


def find_segmenter(lang: str, saved: Segmenters) -> LearnedSegmenter | None:
    """Return the segmenter for `lang` from `saved`, or else the bundled segmenter, or None."""
    codes = [lang] if lang in saved else match_language_codes(lang, saved)
    return saved[codes[0]] if codes else _load_bundled_segmenter(lang)


@cache
def _load_bundled_segmenter(lang: str) -> LearnedSegmenter | None:
    paths = {path.name.removesuffix(".json.gz"): path for path in BUNDLED_DIRECTORY.glob("*.json.gz")}
    codes = match_language_codes(lang, paths)
    return _deserialize_segmenter(json.loads(gzip.decompress(paths[codes[0]].read_bytes()))) if codes else None


def save_bundled_segmenter(segmenter: LearnedSegmenter, directory: Path) -> None:
    (directory / f"{segmenter.lang}.json.gz").write_bytes(gzip.compress(_encode_json(asdict(segmenter)), mtime=0))


def read_segmenters(directory: Path) -> dict[str, LearnedSegmenter]:
    """Read the segmenters that are saved in a parser's `directory`, by language."""
    path = directory / SEGMENTERS_FILE_NAME
    if not path.exists():
        return {}
    try:
        return {lang: _deserialize_segmenter(record) for lang, record in json.loads(path.read_bytes()).items()}
    except ValueError, TypeError, KeyError, AttributeError:
        raise SoftTreesError(f"{path} is damaged; download or train the parser again") from None


def save_segmenters(segmenters: Segmenters, directory: Path) -> None:
    """Write `segmenters` to a parser's `directory`. An empty mapping is written only to overwrite an existing file."""
    path = directory / SEGMENTERS_FILE_NAME
    if segmenters or path.exists():
        path.write_bytes(_encode_json({lang: asdict(segmenter) for lang, segmenter in segmenters.items()}))


def _encode_json(record: Mapping[str, Any]) -> bytes:
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode()


def _deserialize_segmenter(record: dict[str, Any]) -> LearnedSegmenter:
    multiwords = {form: tuple(words) for form, words in record["multiwords"].items()}
    return replace(LearnedSegmenter(**record), letters=Letters(**record["letters"]), multiwords=multiwords)


def resolve_file_segmenter(
    file: TextFile, lang: str, model: Path, *, pretokenized: bool, letters: str | None
) -> Segmenter:
    """Return the segmenter with which the parser in the directory `model` splits `file`."""
    if pretokenized or is_treebank(file):
        return SpaceSegmenter()
    return resolve_segmenter(lang, read_text(file, lang), read_segmenters(model), letters)


def split_lines(lines: Iterable[str], segmenter: Segmenter, lang: str, file: str) -> Iterator[Sentence]:
    """Yield the sentences of `lines`, each of which is a paragraph of the file named `file`."""
    texts = ((number, text) for number, line in enumerate(lines, 1) for text in _split_paragraph(line, segmenter))
    for sentence_number, (line_number, text) in enumerate(texts, 1):
        tokens = segmenter.tokenize(text)
        comments = {"sent_id": generate_sentence_id(lang, sentence_number, get_words(tokens)), "text": text}
        yield Sentence.from_tokens(tokens, comments, file, line_number)


def segment_sentences(sentences: str | Sequence[str | Sequence[str]], segmenter: Segmenter) -> list[Words]:
    """Return the words of each sentence, given a text or a list of sentences that are strings or word lists."""
    if isinstance(sentences, str):
        texts = (text for line in sentences.split("\n") for text in _split_paragraph(line, segmenter))
        segmented = [get_words(segmenter.tokenize(text)) for text in texts]
    else:
        segmented = [
            get_words(segmenter.tokenize(sentence)) if isinstance(sentence, str) else tuple(sentence)
            for sentence in sentences
        ]
        is_word_list = all(words == (sentence,) for sentence, words in zip(sentences, segmented, strict=True))
        if len(segmented) > 1 and is_word_list:
            raise SoftTreesError("these are words, not sentences; put each sentence's words in a separate list")
    for number, words in enumerate(segmented, 1):
        if not 0 < len(words) <= MAX_WORDS:
            raise SoftTreesError(f"sentence {number} has {len(words):,} words; give 1 to {MAX_WORDS:,}")
    return segmented


def _split_paragraph(paragraph: str, segmenter: Segmenter) -> Iterator[str]:
    return iter(() if is_invisible(paragraph) else segmenter.split_sentences(paragraph))


def read_multiwords(file: TextFile) -> Mapping[str, Words]:
    """Read a table of lines like `du<TAB>de le`, or collect the tokens that a treebank usually splits."""
    if is_treebank(file):
        majority_splits = count_majority_splits(
            token for sentence in read_treebank(file) for token in sentence.iter_tokens()
        )
        return {form: words for form, words in majority_splits.items() if len(words) > 1}
    table = {}
    for number, line in enumerate(file.iter_lines(), 1):
        if line.strip() and not line.startswith("#"):
            form, *parts = line.split()
            if len(parts) < 2:
                raise file.make_error(number, "expected a token and then its words, as in: du de le")
            table[form.lower()] = tuple(parts)
    return table
