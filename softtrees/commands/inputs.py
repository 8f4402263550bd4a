"""Opening a command's parser and input, each of which is a path or, in Python, a loaded object."""

import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from softtrees.core.languages import format_safe_name
from softtrees.core.sentence import Sentence, Token, compute_text_key, get_unique_language, normalize_sent_id
from softtrees.core.tree import Tree
from softtrees.exceptions import SoftTreesError
from softtrees.io.conllu import read_sentence
from softtrees.io.text import TextFile
from softtrees.segmentation.loading import Segmenters, read_segmenters
from softtrees.segmentation.segmenters import align_spacing
from softtrees.utils.arguments import FilePath

if TYPE_CHECKING:
    from datasets import Dataset

    from softtrees.models.cache import ModelCache
    from softtrees.models.modeling import SoftTreeParser

type Model = FilePath | SoftTreeParser
type Input = FilePath | Dataset


class ParserSource:
    """A parser's languages and segmenters, which for a path are read without importing torch.

    Args:
        model: A directory, a Hub id, the name of a bundled parser, or a loaded parser.
    """

    def __init__(self, model: Model) -> None:
        from softtrees.hub.parsers import locate_parser, read_parser_settings

        if isinstance(model, str | os.PathLike):
            self._model: Path | SoftTreeParser = locate_parser(model).directory
            self.languages = read_parser_settings(self._model)["languages"]
        else:
            self._model = model
            self.languages = model.config.languages

    def get_segmenters(self) -> Segmenters:
        return read_segmenters(self._model) if isinstance(self._model, Path) else self._model.segmenters

    def load_parser(self, model_cache: ModelCache) -> SoftTreeParser:
        return model_cache.load_parser(self._model) if isinstance(self._model, Path) else self._model


class DatasetFile(TextFile):
    """A `Dataset` as a temporary file, so that it is validated and read by the same code as a user's file.

    A dataset with a `tokens` column becomes CoNLL-U, with any annotation in `gold` or in UD's columns. One with only
    a `text` column becomes a text with one line for each row.

    Args:
        dataset: The value of a command's argument, whose type is checked here.
        name: What messages and score tables call the dataset.
        needs_tokens: Whether to reject a dataset that has only `text`.
        needs_text: Whether to reject a row whose original spacing is unknown.

    Attributes:
        lang: The value of the `lang` column, if all rows have the same one.
    """

    def __init__(self, dataset: Dataset, name: str, *, needs_tokens: bool = False, needs_text: bool = False) -> None:
        _validate_dataset(dataset, name, needs_tokens)
        dataset = dataset.with_format(None)
        self.lang = get_unique_language(map(str, filter(None, _get_column(dataset, "lang"))))
        blocks: Iterator[str]
        if "tokens" in dataset.column_names:
            suffix, blocks = ".conllu", map(Sentence.to_conllu, _read_sentences(dataset, name, needs_text))
        else:
            suffix, blocks = ".txt", (re.sub(r"[\t\r\n]", " ", text or "") + "\n" for text in dataset["text"])
        self._directory = tempfile.TemporaryDirectory()
        path = Path(self._directory.name, f"{format_safe_name(self.lang or 'und')}_dataset{suffix}")
        with path.open("w", encoding="utf-8", newline="") as file:
            file.writelines(blocks)
        super().__init__(path)
        self.name = name


def validate_model(model: object, device: str) -> None:
    """Raise `SoftTreesError` unless `model` is `None`, a path, or a `SoftTreeParser` that is on `device`."""
    if model is None or isinstance(model, str | os.PathLike):
        return
    from softtrees.models.modeling import SoftTreeParser

    if not isinstance(model, SoftTreeParser):
        raise SoftTreesError(f"model has type {type(model).__name__}; give a path, a Hub id or a SoftTreeParser")
    if device not in ("auto", model.device.type):
        raise SoftTreesError(f"device is {device} and model is on {model.device.type}; call model.to({device!r})")


def _validate_dataset(dataset: Dataset, name: str, needs_tokens: bool) -> None:
    import datasets
    import pyarrow as pa

    if isinstance(dataset, datasets.DatasetDict):
        raise SoftTreesError(f"{name} is a DatasetDict; select one of its splits: {', '.join(map(str, dataset))}")
    if not isinstance(dataset, datasets.Dataset):
        raise SoftTreesError(f"{name} has type {type(dataset).__name__}; give a file's path or a Dataset")
    accepted_columns = ("tokens",) if needs_tokens else ("tokens", "text")
    column = next((column for column in accepted_columns if column in dataset.column_names), None)
    if not column:
        raise SoftTreesError(f"{name} has no {' or '.join(accepted_columns)} column; rename one with rename_column")
    if not len(dataset):
        raise SoftTreesError(f"{name} has no rows; check the dataset")
    column_type = dataset.features.arrow_schema.field(column).type
    value_type = getattr(column_type, "value_type", None) if column == "tokens" else column_type
    if value_type not in (pa.string(), pa.large_string()):
        expected = "a list of strings" if column == "tokens" else "a string"
        raise SoftTreesError(f"{name}: the {column} column has type {column_type}; give {expected} in each row")


def _get_column(dataset: Dataset, name: str) -> list:
    return list(dataset[name]) if name in dataset.column_names else [None] * len(dataset)


def _read_sentences(dataset: Dataset, name: str, needs_text: bool) -> Iterator[Sentence]:
    """Yield each row as a sentence. Its `conllu` or `text` cell gives the spacing, if it agrees with `tokens`."""
    from softtrees.data.conversion import convert_rows, has_ud_columns
    from softtrees.data.rows import TreeTable

    is_ud = has_ud_columns(dataset.column_names)
    rows = dataset if is_ud else ({"tokens": row["tokens"], "gold": row.get("gold")} for row in dataset)
    table = TreeTable.from_rows(convert_rows(rows, dataset.features, name), name)
    columns = [_get_column(dataset, column) for column in ("conllu", "text", "sent_id")]
    for index, (words, conllu, text, sent_id) in enumerate(zip(table.sentences, *columns, strict=True)):
        sentence = read_sentence(conllu, f"{name}, row {index}") if conllu else None
        if not sentence or sentence.words != words:
            tokens = [Token(word, (word,)) for word in words]
            if isinstance(text, str) and compute_text_key([text]) == compute_text_key(words):
                tokens = align_spacing(text, tokens)
            elif needs_text:
                raise SoftTreesError(
                    f"{name}, row {index}: from_text needs a text cell with the characters of tokens; "
                    "give the CoNLL-U file instead"
                )
            else:
                text = " ".join(words)
            comments = {"sent_id": normalize_sent_id(sent_id) or f"row{index}", "text": text}
            sentence = Sentence.from_tokens(tokens, comments)
        yield sentence.with_tree(table.get_annotation("gold", index) or Tree(words))
