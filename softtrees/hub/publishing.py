"""Saving and pushing datasets and models with their provenance and cards.

A run that states no licence keeps the licence that the output directory already records.
"""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from softtrees.core.provenance import (
    PROVENANCE_FILE_NAME,
    Accuracy,
    Provenance,
    TrainingRecord,
    get_split_file_name,
    list_languages,
)
from softtrees.exceptions import SoftTreesError
from softtrees.hub.cards import build_dataset_card, build_model_card, list_card_configs, read_dataset_card
from softtrees.hub.upload import HubRepo, RepoSnapshot, find_rejected_languages
from softtrees.io.output_directory import CARD_FILE_NAME, OutputDirectory, read_provenance

TRAINING_RECORD_FILE_NAME = "training.json"


def save_dataset_record(staging_directory: Path, output_directory: OutputDirectory, provenance: Provenance) -> None:
    """Write `provenance`, and a card for all pairs of `output_directory`, to `staging_directory`."""
    license = provenance["license"] or _read_license(
        output_directory.path / output_directory.part / PROVENANCE_FILE_NAME
    )
    _write_files(staging_directory, _render_dataset_files(output_directory, {**provenance, "license": license}))


def update_dataset_record(output_directory: OutputDirectory, license: str | None) -> Provenance:
    """Rewrite a finished pair's provenance and the card with `license`, and return the provenance."""
    provenance = read_provenance(output_directory.path / output_directory.part)
    provenance["license"] = license or provenance.get("license")
    output_directory.update_files(lambda: _render_dataset_files(output_directory, provenance))
    return provenance


def save_model_record(staging_directory: Path, output_directory: OutputDirectory, record: TrainingRecord) -> None:
    """Write `record` and the model card to `staging_directory`."""
    license = record["license"] or _read_license(output_directory.path / TRAINING_RECORD_FILE_NAME)
    _write_files(staging_directory, _render_model_files(output_directory, {**record, "license": license}))


def update_model_record(
    output_directory: OutputDirectory, license: str | None, accuracy: Sequence[Accuracy] = ()
) -> TrainingRecord:
    """Rewrite a finished model's record and card with `license` and `accuracy`, and return the record."""
    record = json.loads((output_directory.path / TRAINING_RECORD_FILE_NAME).read_bytes())
    record["license"] = license or record.get("license")
    if accuracy:
        record["accuracy"] = list(accuracy)
    output_directory.update_files(lambda: _render_model_files(output_directory, record))
    return record


def check_dataset_repo(repo: str, *, public: bool, license: str | None = None) -> HubRepo:
    """Check that a dataset can be pushed to `repo`, and return it. Call this before any computation."""
    destination = HubRepo.from_repo_id(repo, "dataset", public=public, license=license)
    snapshot = destination.fetch_snapshot()
    _check_no_treebank(snapshot)
    if card := snapshot.read_text(CARD_FILE_NAME):
        destination.check_card(str(read_dataset_card(card, destination.repo)))
    return destination


def check_parser_repo(repo: str, languages: Collection[str], *, public: bool, license: str | None = None) -> HubRepo:
    """Check that a parser for `languages` can be pushed to `repo`, and return it. Call this before training."""
    destination = HubRepo.from_repo_id(repo, "model", public=public, license=license)
    destination.fetch_snapshot().check_parser(languages)
    return destination


def push_dataset(pair_directory: Path, destination: HubRepo) -> str:
    """Replace the language pair of `pair_directory` in `destination`, keep its other pairs, and return its URL.

    A pair with no licence keeps the repo's.
    """
    provenance = read_provenance(pair_directory)
    # Only files that softtrees wrote are uploaded, never a user's notes in the directory.
    files = {
        f"{pair_directory.name}/{name}": pair_directory / name
        for name in map(get_split_file_name, provenance["splits"])
    }

    def build_files(snapshot: RepoSnapshot) -> dict[str, Path | bytes]:
        _check_no_treebank(snapshot)
        record_name = f"{pair_directory.name}/{PROVENANCE_FILE_NAME}"
        provenance["license"] = provenance["license"] or snapshot.read_json(record_name).get("license")
        rejected_languages = find_rejected_languages(list_languages(provenance), destination)
        card = build_dataset_card(provenance, destination.repo, snapshot.read_text(CARD_FILE_NAME), rejected_languages)
        return {**files, record_name: json.dumps(provenance, indent=2).encode(), CARD_FILE_NAME: card.encode()}

    return destination.push(
        build_files,
        replaces=rf"{re.escape(pair_directory.name)}/({'|'.join(provenance['splits'])})-[^/]*\.parquet",
    )


def _check_no_treebank(snapshot: RepoSnapshot) -> None:
    """Raise if the repo contains a released treebank, whose card must not describe projected trees."""
    if any(re.fullmatch(r"[^/]+-ud-(train|dev|test)\.conllu", name) for name in snapshot.names):
        raise SoftTreesError(
            f"{snapshot.destination.repo} contains a released treebank; give --push another repo for projected trees"
        )


def _read_license(record_path: Path) -> str | None:
    with suppress(FileNotFoundError):
        return json.loads(record_path.read_bytes()).get("license")
    return None


def _render_dataset_files(output_directory: OutputDirectory, provenance: Provenance) -> dict[str, str]:
    """Return the provenance file and the card by relative path. Pairs keep their order in the existing card."""
    root = output_directory.path
    provenances = {pair: read_provenance(root / pair) for pair in output_directory.list_other_parts()}
    provenances[output_directory.part] = provenance
    card_path = root / CARD_FILE_NAME
    existing_pairs = list_card_configs(card_path.read_text("utf-8", "replace")) if card_path.is_file() else []
    card = ""
    for pair in dict.fromkeys([*existing_pairs, *provenances]):
        if provenances.get(pair):
            card = build_dataset_card(provenances[pair], root.resolve().name, card)
    return {f"{output_directory.part}/{PROVENANCE_FILE_NAME}": json.dumps(provenance, indent=2), CARD_FILE_NAME: card}


def _render_model_files(output_directory: OutputDirectory, record: TrainingRecord) -> dict[str, str]:
    return {
        TRAINING_RECORD_FILE_NAME: json.dumps(record, indent=2),
        CARD_FILE_NAME: build_model_card(record, output_directory.path.resolve().name),
    }


def _write_files(directory: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        (directory / name).write_bytes(text.encode())
