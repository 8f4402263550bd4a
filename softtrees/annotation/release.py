"""Releasing approved sentences as a treebank: normalised to UD's format, and split into train, dev and test."""

import logging
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow.parquet as pq
from huggingface_hub import DatasetCardData

from softtrees.annotation.status import REVIEW_COMMENT_KEYS, classify_annotation, make_unique_id, remove_review_metadata
from softtrees.annotation.validation import sort_features, validate_sentence
from softtrees.core.provenance import get_split_file_name
from softtrees.core.sentence import (
    ID,
    MISC,
    NO_SPACE_AFTER,
    Sentence,
    compute_text_key,
    generate_sentence_id,
    strip_line,
)
from softtrees.data.features import build_column
from softtrees.data.rows import build_gold_table
from softtrees.exceptions import SoftTreesError
from softtrees.hub.cards import (
    CARD_TAGS,
    add_card_header,
    append_card_checksum,
    format_language_name,
    format_markdown_table,
    format_string_literal,
    has_valid_card_checksum,
    read_card_license,
    select_header_languages,
)
from softtrees.hub.upload import HubRepo, RepoSnapshot, find_rejected_languages, warn_about_edited_card
from softtrees.io.conllu import read_sentence, read_treebank
from softtrees.io.output_directory import CARD_FILE_NAME
from softtrees.io.text import TextFile
from softtrees.segmentation.segmenters import align_spacing
from softtrees.utils.hashing import hash_values

logger = logging.getLogger(__name__)
HELD_OUT_FRACTIONS = {"test": 0.1, "dev": 0.1}
_HUB_SPLITS = {"train": "train", "dev": "validation", "test": "test"}
_INTRODUCTION = """\
Trees in Universal Dependencies' format, each of which its annotator wrote, corrected or approved. Some may have begun
as a parser's guesses. softtrees split them at random by sentence, with the seed {seed}. In the Parquet files, `gold`
holds the heads, relations, tags, features and lemmas of the `tokens`, and `conllu` the whole sentence."""


def select_approved_sentences(file: TextFile, lang: str, *, all_approved: bool = False) -> list[Sentence]:
    """Return the complete trees that are approved or were never predictions, and pass UD's level 2."""
    used_ids = set[str]()
    selected = []
    unapproved_count = 0
    errors_by_level: dict[int, list[SoftTreesError]] = {2: [], 3: []}
    for number, sentence in enumerate(read_treebank(file), 1):
        annotation = classify_annotation(sentence, approved=all_approved)
        if not annotation.is_complete_gold:
            unapproved_count += 1
            continue
        issue = min(validate_sentence(sentence), key=lambda issue: issue.level, default=None)
        if issue:
            errors_by_level[issue.level].append(sentence.make_error(issue.message, issue.word))
        if not issue or issue.level > 2:
            sent_id = sentence.base_id or generate_sentence_id(lang, number, sentence.words)
            sent_id = make_unique_id(re.sub(r"[\s/]+", "_", _normalize_nfc(sent_id)), used_ids)
            used_ids.add(sent_id)
            selected.append(_normalize_sentence(sentence, sent_id))
    if unapproved_count:
        logger.warning(
            f"Left out {unapproved_count:,} sentences that nobody has approved, or that lack a head or a relation."
        )
    if errors_by_level[2]:
        logger.warning(
            f"Left out {len(errors_by_level[2]):,} sentences that are not valid UD. The first: {errors_by_level[2][0]}"
        )
    if errors_by_level[3]:
        logger.warning(
            f"{len(errors_by_level[3]):,} sentences are released, but would fail level 3. "
            f"The first: {errors_by_level[3][0]}"
        )
    if not selected:
        raise SoftTreesError(
            f"{file.name} has no approved sentence that is valid UD; approve some in softtrees review, "
            "or add --all-approved if you have checked every tree"
        )
    return selected


def remove_translations(sentences: Sequence[Sentence]) -> list[Sentence]:
    """Drop `# text_source`, which holds the bitext's source side and so may be under another licence."""
    if translated_count := sum("text_source" in sentence.comments for sentence in sentences):
        logger.info(
            f"Left out the translations of {translated_count:,} sentences; "
            "add --translations if their licence allows publishing them."
        )
    return [sentence.drop_comments("text_source") for sentence in sentences]


def split_treebank(sentences: Sequence[Sentence], seed: int) -> dict[str, list[Sentence]]:
    """Assign `sentences` to train, dev and test by a hash of `seed` and their text.

    A sentence therefore stays in its split as the treebank grows, and duplicates share a split. A held-out split that
    would be empty takes one sentence from train.
    """
    hashes = [int(hash_values(seed, sentence.text_key)[:8], 16) / 16**8 for sentence in sentences]  # In [0, 1).
    split_by_hash = dict.fromkeys(sorted(hashes), "train")
    start = 0.0
    for split, fraction in HELD_OUT_FRACTIONS.items():
        split_by_hash |= {value: split for value in split_by_hash if start <= value < start + fraction}
        start += fraction
    for split in HELD_OUT_FRACTIONS:
        train_hashes = [value for value, assigned_split in split_by_hash.items() if assigned_split == "train"]
        if len(train_hashes) > 1 and split not in split_by_hash.values():
            split_by_hash[train_hashes[0]] = split
    splits: dict[str, list[Sentence]] = {"train": [], "dev": [], "test": []}
    for sentence, value in zip(sentences, hashes, strict=True):
        splits[split_by_hash[value]].append(sentence)
    return {split: members for split, members in splits.items() if members}


def _normalize_sentence(sentence: Sentence, sent_id: str) -> Sentence:
    """Normalise features, Unicode and whitespace. `# status = approved` remains, so that `train` treats it as gold."""
    feats = [value and sort_features(value) for value in sentence.tree.feats]
    sentence = remove_review_metadata(sentence.with_tree(sentence.tree.with_columns(feats=feats)), REVIEW_COMMENT_KEYS)
    stripped_lines = (_normalize_nfc(strip_line(line)).strip(" ") for line in sentence.lines)
    lines = list(filter(None, stripped_lines))
    rows = [
        [re.sub(r"\s{2,}", " ", cell.strip()) or "_" for cell in line.split("\t")]
        for line in lines
        if line[0].isdigit()
    ]
    _align_spacing(rows, sentence)
    lines = [*(line for line in lines if line[0] == "#"), *("\t".join(row[:10]) for row in rows)]
    sentence = read_sentence("\n".join(lines) + "\n\n", sentence.file)
    text = sentence.text if sentence.text.split() == sentence.surface_text.split() else sentence.surface_text
    return sentence.with_comments(sent_id=sent_id, text=text, status="approved")


def _align_spacing(rows: Sequence[list[str]], sentence: Sentence) -> None:
    """Set `SpaceAfter` in `rows` as `# text` has it, if the tokens spell that text. The last token gets a space."""
    text = _normalize_nfc(sentence.text)
    tokens = [token._replace(form=_normalize_nfc(token.form)) for token in sentence.iter_tokens()]
    if compute_text_key([text]) == sentence.text_key:
        tokens = align_spacing(text, tokens)
    no_space_ids, word_count = set(), 0
    for token in tokens[:-1]:
        start, word_count = word_count + 1, word_count + len(token.words)
        if not token.space_after:
            no_space_ids.add(f"{start}-{word_count}" if word_count > start else str(start))
    for row in rows:
        items = [item for item in row[MISC].split("|") if item != "_"]
        if (NO_SPACE_AFTER in items) != (row[ID] in no_space_ids):
            items = [item for item in items if not item.startswith("SpaceAfter=")]
            row[MISC] = "|".join([*items, NO_SPACE_AFTER] if row[ID] in no_space_ids else items) or "_"


def _normalize_nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def read_release_license(directory: Path) -> str | None:
    """Return the licence of the release that `directory` already contains, if any."""
    card_path = directory / CARD_FILE_NAME
    return read_card_license(card_path.read_text("utf-8", "replace")) if card_path.is_file() else None


@dataclass(frozen=True)
class TreebankRelease:
    """The splits of a treebank, to be saved as CoNLL-U and Parquet files with a dataset card."""

    name: str  # As in `wo_tales`.
    lang: str
    splits: Mapping[str, Sequence[Sentence]]
    seed: int
    license: str | None

    def compute_digest(self) -> str:
        texts = {split: list(map(str, sentences)) for split, sentences in self.splits.items()}
        return hash_values(vars(self) | {"splits": texts})

    def save(self, directory: Path, display_name: str) -> None:
        """Write the files into the empty `directory`. The card's example loads `display_name`."""
        (directory / "data").mkdir()
        for split, sentences in self.splits.items():
            conllu_name, parquet_name = self._get_file_names(split)
            (directory / conllu_name).write_bytes("".join(map(str, sentences)).encode())
            table = build_gold_table(sentence.tree for sentence in sentences)
            text_columns: dict[str, Sequence[str | None]] = {
                "lang": [self.lang] * len(sentences),
                "sent_id": [sentence.comments["sent_id"] for sentence in sentences],
                "text": [sentence.text for sentence in sentences],
                "conllu": list(map(str, sentences)),
            }
            for name, values in text_columns.items():
                table = table.append_column(name, build_column(name, values))
            pq.write_table(table, directory / parquet_name)
        (directory / CARD_FILE_NAME).write_bytes(self._build_card(display_name).encode())

    def push(self, directory: Path, destination: HubRepo) -> str:
        """Replace this treebank in `destination`, and the card unless the user wrote or edited it. Return the URL.

        A treebank with no licence keeps that of the repo.
        """

        def select_files(snapshot: RepoSnapshot) -> dict[str, Path | bytes]:
            has_treebank = any(name.startswith(f"{self.name}-ud-") for name in snapshot.names)
            if not has_treebank and set(snapshot.names) - {CARD_FILE_NAME, ".gitattributes"}:
                raise SoftTreesError(f"{destination.repo} holds other data than {self.name}; name another repo")
            uploads: dict[str, Path | bytes] = {
                name: directory / name for split in self.splits for name in self._get_file_names(split)
            }
            card = (snapshot.read_text(CARD_FILE_NAME) or "").strip()
            if card and not has_valid_card_checksum(card):
                warn_about_edited_card(destination)
                return uploads
            licensed = replace(self, license=self.license or read_card_license(card))
            rejected_languages = find_rejected_languages([self.lang], destination)
            return uploads | {CARD_FILE_NAME: licensed._build_card(destination.repo, rejected_languages).encode()}

        file_names = (name for split in _HUB_SPLITS for name in self._get_file_names(split))
        return destination.push(select_files, replaces="|".join(map(re.escape, file_names)))

    def _get_file_names(self, split: str) -> tuple[str, str]:
        return f"{self.name}-ud-{split}.conllu", f"data/{get_split_file_name(_HUB_SPLITS[split])}"

    def _build_card(self, display_name: str, rejected_languages: Sequence[str] = ()) -> str:
        data_files = [{"split": _HUB_SPLITS[split], "path": self._get_file_names(split)[1]} for split in self.splits]
        # `load_dataset` caches a local directory by its name and this entry, so other rows need another entry.
        config = {
            "config_name": "default",
            "description": f"Release {self.compute_digest()[:12]}",
            "data_files": data_files,
        }
        metadata = DatasetCardData(
            language=select_header_languages([self.lang], rejected_languages),
            license=self.license or "unknown",
            task_categories=["token-classification"],
            tags=CARD_TAGS,
            configs=[config],
        )
        sizes = [
            (self._get_file_names(split)[0], len(sentences), sum(len(sentence.words) for sentence in sentences))
            for split, sentences in self.splits.items()
        ]
        body = [
            f"# A dependency treebank of {format_language_name(self.lang)}",
            _INTRODUCTION.format(seed=self.seed),
            format_markdown_table(["File", "Sentences", "Words"], sizes),
            "```python\nfrom datasets import load_dataset\n\n"
            f"treebank = load_dataset({format_string_literal(display_name)})\n"
            'print(treebank["train"][0]["gold"]["heads"])\n```\n',
        ]
        return append_card_checksum(add_card_header(metadata, "\n\n".join(body)))
