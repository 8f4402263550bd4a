"""Atomic, resumable output directories, in which only the files that softtrees wrote are replaced."""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import cast

from softtrees.core.provenance import FORMAT_VERSION, PROVENANCE_FILE_NAME, Provenance
from softtrees.exceptions import SoftTreesError, check_format_version
from softtrees.io.output_file import acquire_lock, write_text
from softtrees.utils.hashing import hash_file

STATE_DIRECTORY_NAME = ".softtrees"
FileDigests = set[tuple[str, str]]  # Relative paths, each with the hash of its content.
CARD_FILE_NAME = "README.md"
_IGNORED_NAMES = {STATE_DIRECTORY_NAME, ".DS_Store", "Thumbs.db", "desktop.ini", ".ipynb_checkpoints"}


@dataclass
class Manifest:
    """The record of an output directory.

    Attributes:
        kind: What the directory contains, such as "dataset" or "model".
        files: The files that softtrees wrote.
        finished: The fingerprint of the completed run of each part. A directory with no parts has the part "".
        unfinished: The fingerprint of the resumable run of each part.
    """

    kind: str
    files: FileDigests = field(default_factory=set)
    finished: dict[str, str] = field(default_factory=dict)
    unfinished: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load(cls, directory: Path) -> Manifest | None:
        path = directory / STATE_DIRECTORY_NAME / "manifest"
        if not path.is_file():
            return None
        try:
            stored = json.loads(path.read_bytes())
            files = {(str(name), str(digest)) for name, digest in stored["files"]}
            manifest = cls(stored["kind"], files, dict(stored.get("finished", {})), dict(stored.get("unfinished", {})))
        except ValueError, TypeError, KeyError:
            raise SoftTreesError(
                f"{path} is damaged, so softtrees cannot determine which files it wrote; "
                "move the directory away, or name another --out"
            ) from None
        if fingerprint := stored.get("run"):  # Release 0.1 stored a single run per directory.
            manifest.finished[min(manifest.list_parts(), default="")] = fingerprint
        return manifest

    def save(self, directory: Path) -> None:
        stored = {
            "kind": self.kind,
            "files": sorted(self.files),
            "finished": self.finished,
            "unfinished": self.unfinished,
        }
        write_text([json.dumps(stored)], directory / STATE_DIRECTORY_NAME / "manifest")

    def list_parts(self) -> set[str]:
        return {name.partition("/")[0] for name, _ in self.files if "/" in name}


class OutputDirectory:
    """The directory of a dataset, model or treebank. A hidden subdirectory has its lock, manifest and work files.

    Args:
        path: The directory, which need not exist.
        kind: What it contains. An existing directory must have the same kind.
        inputs: The inputs of the run, which `path` must not overwrite.
        part: A subdirectory, such as a language pair. A run replaces only that part and the card.
    """

    def __init__(self, path: str | os.PathLike[str], kind: str, inputs: Iterable[object], part: str = "") -> None:
        self.path = Path(path)
        self.kind = kind
        self.part = part
        self._state_directory = self.path / STATE_DIRECTORY_NAME
        check_output_distinct(path, inputs)
        existing_kind = self._load_manifest().kind
        if existing_kind != kind:
            raise SoftTreesError(f"--out {path} holds a {existing_kind}, not a {kind}; name another directory")

    def get_work_directory(self, fingerprint: str) -> Path:
        """Return the directory for the resumable state of the run with this `fingerprint`."""
        return self._state_directory / f"work-{fingerprint}"

    def list_other_parts(self) -> list[str]:
        return sorted(
            part for part in self._load_manifest().list_parts() - {self.part} if any((self.path / part).glob("*"))
        )

    @contextmanager
    def stage_output(self, fingerprint: str) -> Iterator[Path | None]:
        """Yield an empty directory whose files replace the output on success, or `None` if the run has finished."""
        self._state_directory.mkdir(parents=True, exist_ok=True)
        with acquire_lock(self._state_directory / "lock", self.path):
            manifest = self._load_manifest()
            existing_files = _hash_files(self.path)
            required_names = {name for name, _ in manifest.files if self._is_in_part(name) and name != CARD_FILE_NAME}
            intact_names = {name for name, _ in existing_files & manifest.files}
            if manifest.finished.get(self.part) == fingerprint and required_names <= intact_names:
                yield None
            else:
                self._check_unmodified(existing_files, manifest)
                manifest.unfinished[self.part] = fingerprint
                manifest.save(self.path)
                self._remove_stale_work(manifest)
                staging_directory = self.get_work_directory(fingerprint) / "result"
                shutil.rmtree(staging_directory, ignore_errors=True)
                staging_directory.mkdir(parents=True)
                yield staging_directory
                self._check_unmodified(_hash_files(self.path), manifest)
                self._commit_output(fingerprint, staging_directory, manifest)
            if manifest.unfinished.pop(self.part, None):
                manifest.save(self.path)
            self._remove_stale_work(manifest)

    def update_files(self, build_texts: Callable[[], Mapping[str, str]]) -> None:
        """Rewrite small files of a finished output. `build_texts` is called under the lock, and maps names to text."""
        with acquire_lock(self._state_directory / "lock", self.path):
            manifest = self._load_manifest()
            changed_texts = {
                name: text for name, text in build_texts().items() if not _has_content(self.path / name, text)
            }
            existing_files = {
                (name, hash_file(self.path / name)) for name in changed_texts if (self.path / name).exists()
            }
            self._check_unmodified(existing_files, manifest)

            for name, text in changed_texts.items():
                register_file = partial(self._register_file, manifest, name)
                write_text([text], self.path / name, register_file, self._state_directory)
            if changed_texts:
                manifest.files -= existing_files
                manifest.save(self.path)

    def _register_file(self, manifest: Manifest, name: str, temporary_path: Path) -> None:
        """List a file in `manifest` before it is renamed, so that it is recognised after an interruption."""
        manifest.files.add((name, hash_file(temporary_path)))
        manifest.save(self.path)

    def _load_manifest(self) -> Manifest:
        if self.path.is_dir() and _IGNORED_NAMES.issuperset(path.name for path in self.path.iterdir()):
            with suppress(SoftTreesError):  # With no files to lose, a damaged manifest is treated as absent.
                return Manifest.load(self.path) or Manifest(self.kind)
        elif manifest := Manifest.load(self.path):
            return manifest
        check_directory_unused(self.path)
        return Manifest(self.kind)

    def _is_in_part(self, name: str) -> bool:
        return not self.part or name.partition("/")[0] == self.part

    def _check_unmodified(self, existing_files: FileDigests, manifest: Manifest) -> None:
        if unexpected := sorted(existing_files - manifest.files):
            raise SoftTreesError(
                f"--out {self.path} holds {unexpected[0][0]}, which was added or edited after the last run; "
                "move it away, or name another directory"
            )

    def _commit_output(self, fingerprint: str, staging_directory: Path, manifest: Manifest) -> None:
        """Move all old entries out before any new entry is moved in; config.json leaves first and arrives last."""
        new_files = _hash_files(staging_directory)
        new_names = {name for name, _ in new_files}
        retained_files = {
            (name, digest) for name, digest in manifest.files if not self._is_in_part(name) and name not in new_names
        }
        manifest.files |= new_files
        manifest.finished.pop(self.part, None)
        manifest.save(self.path)
        backup_directory = staging_directory.with_name("retired")
        shutil.rmtree(backup_directory, ignore_errors=True)
        backup_directory.mkdir()
        for entry in sorted(self.path.iterdir(), key=lambda path: path.name != "config.json"):
            if entry.name not in _IGNORED_NAMES and self._is_in_part(entry.name):
                entry.replace(backup_directory / entry.name)
        for entry in sorted(staging_directory.iterdir(), key=lambda path: (path.name == "config.json", path.name)):
            entry.replace(self.path / entry.name)
        manifest.files = retained_files | new_files
        manifest.finished[self.part] = fingerprint
        manifest.save(self.path)

    def _remove_stale_work(self, manifest: Manifest) -> None:
        active_directories = set(map(self.get_work_directory, manifest.unfinished.values()))
        for directory in set(self._state_directory.glob("work-*")) - active_directories:
            shutil.rmtree(directory)


def check_output_distinct(out: str | os.PathLike[str], inputs: Iterable[object]) -> None:
    """Raise if `out` is or contains any of `inputs`, or is listed in the manifest of an input directory."""
    for name in inputs:
        if isinstance(name, str | os.PathLike) and Path(name).exists() and Path(out).exists():
            if Path(out).samefile(name) or Path(name).resolve().is_relative_to(Path(out).resolve()):
                raise SoftTreesError(f"--out {out} would overwrite the input {name}; choose another --out")
            if Path(out).is_file() and Path(out).resolve() in _list_manifest_paths(Path(name)):
                raise SoftTreesError(f"--out {out} is part of the input {name}; choose another --out")


def check_directory_unused(directory: Path, allowed: Iterable[str] = ()) -> None:
    """Raise if `directory` contains anything other than the `allowed` names."""
    if directory.exists() and not directory.is_dir():
        raise SoftTreesError(f"--out {directory} is a file; name a new or empty directory")
    if unexpected := sorted({path.name for path in directory.glob("*")} - _IGNORED_NAMES - set(allowed)):
        raise SoftTreesError(
            f"--out {directory} holds other files, such as {unexpected[0]}; name a new or empty directory"
        )


def read_provenance(directory: Path) -> Provenance:
    """Read the provenance record in the `directory` of a language pair, and check its format version."""
    try:
        provenance = dict(json.loads((directory / PROVENANCE_FILE_NAME).read_bytes()))
    except ValueError, TypeError:
        raise SoftTreesError(
            f"{directory / PROVENANCE_FILE_NAME} is not a JSON object; download or project it again"
        ) from None
    check_format_version(provenance.get("format_version"), FORMAT_VERSION, directory)
    return cast(Provenance, provenance)


def _has_content(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _list_manifest_paths(directory: Path) -> set[Path]:
    with suppress(SoftTreesError):  # An input with a damaged manifest is still readable.
        if manifest := Manifest.load(directory):
            return {(directory / name).resolve() for name, _ in manifest.files}
    return set()


def _hash_files(directory: Path) -> FileDigests:
    files = (path.relative_to(directory) for path in directory.rglob("*") if not path.is_dir())
    return {(name.as_posix(), hash_file(directory / name)) for name in files if _IGNORED_NAMES.isdisjoint(name.parts)}
