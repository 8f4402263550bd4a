"""Atomic output files that never replace a file which the user wrote or edited."""

import gzip
import os
import shutil
import sys
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from softtrees.exceptions import SoftTreesError
from softtrees.utils.hashing import hash_file, hash_values

_MAX_FIRST_LINE_BYTES = 2**20


class OutputFile:
    """An output that replaces only an unedited earlier output with the same `purpose`, or identical text.

    Construct it before the computation: a file that is known to have been edited, or written for another purpose, is
    rejected immediately. An unknown file is rejected at the first difference from the new text.

    Args:
        path: The destination, `-` for standard output, or `None` to return the text from `write`.
        purpose: The command that writes the file, and anything else that must match for it to be replaced.
        accepts_first_line: Whether a line can be the output's first. An unknown file that fails it is rejected
            immediately.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None, purpose: str, accepts_first_line: Callable[[str], bool] | None = None
    ) -> None:
        self.path = path
        self.purpose = purpose
        self._initial_digest = compute_content_digest(path)
        self.is_unknown = self._initial_digest is not None and not self._is_recorded(self._initial_digest)
        if self.is_unknown and (
            self._read_record() or (accepts_first_line and not accepts_first_line(self._read_first_line()))
        ):
            raise self._make_overwrite_error()

    def write(self, chunks: Iterable[str], temporary_directory: Path | None = None) -> str | None:
        """Stream `chunks` to `path`, or return the text if it is `None`. It is staged in `temporary_directory`."""
        output_digests: list[str] = []

        def check_unchanged(temporary_path: Path) -> None:
            output_digests.append(hash_file(temporary_path))
            current_digest = compute_content_digest(self.path)
            is_expected = current_digest in (self._initial_digest, *output_digests)
            if current_digest and not is_expected and not self._is_recorded(current_digest):
                raise SoftTreesError(
                    f"--out {self.path} changed while softtrees was working, and is left as it is; "
                    "move it away and run again, or name another file"
                )
            with suppress(OSError):  # If interrupted before the new record, the file is unknown, not edited.
                self._record_path.unlink()

        text = write_text(
            self._verify_chunks(chunks) if self.is_unknown else chunks, self.path, check_unchanged, temporary_directory
        )
        if output_digests:
            with suppress(OSError):
                write_text([hash_values(self.purpose, output_digests[0])], self._record_path)
        return text

    def _verify_chunks(self, chunks: Iterable[str]) -> Iterator[str]:
        """Yield `chunks`, and raise as soon as they differ from the existing file."""
        with self._open_existing() as existing_file:
            for chunk in chunks:
                data = chunk.encode()
                if existing_file.read(len(data)) != data:
                    raise self._make_overwrite_error()
                yield chunk
            if existing_file.read(1):
                raise self._make_overwrite_error()

    def _read_first_line(self) -> str:
        with self._open_existing() as existing_file:
            return existing_file.readline(_MAX_FIRST_LINE_BYTES).decode(errors="replace")

    @contextmanager
    def _open_existing(self) -> Iterator[BufferedIOBase]:
        path = Path(str(self.path))
        try:
            with gzip.open(path) if is_gzipped(path) else path.open("rb") as existing_file:
                yield existing_file
        except gzip.BadGzipFile, EOFError, zlib.error:
            raise self._make_overwrite_error() from None

    def _is_recorded(self, digest: str) -> bool:
        return self._read_record() == hash_values(self.purpose, digest).encode()

    def _read_record(self) -> bytes | None:
        with suppress(OSError):
            return self._record_path.read_bytes()
        return None

    @property
    def _record_path(self) -> Path:
        """The cache file that records the last output. Its name and content are hashes, so it discloses nothing."""
        return get_cache_directory() / "written" / hash_values(Path(str(self.path)).resolve())

    def _make_overwrite_error(self) -> SoftTreesError:
        return SoftTreesError(
            f"--out {self.path} exists, and is not an unedited result of softtrees {self.purpose}; "
            "move it away, or name another file"
        )


def get_cache_directory() -> Path:
    """Return the softtrees directory in the Hugging Face cache. It may not exist, and may not be writable."""
    from huggingface_hub import constants  # Only a command that uses the cache waits for this import.

    return Path(constants.HF_ASSETS_CACHE, "softtrees")


@contextmanager
def open_atomic(
    path: str | os.PathLike[str],
    before_replace: Callable[[Path], None] | None = None,
    temporary_directory: Path | None = None,
) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` only after it is written completely.

    Args:
        path: The destination. `-` is standard output; it, a device and a pipe are written directly.
        before_replace: Called with the complete temporary file; it may raise to keep the destination unchanged.
        temporary_directory: The directory of the temporary file; by default, that of `path`.
    """
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if Path(path).is_dir():
        raise SoftTreesError(f"--out {path} is a directory; name a file")
    if Path(path).exists() and not Path(path).is_file():  # A device or a pipe.
        with Path(path).open("wb") as device:
            yield device
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = _make_temporary_path(temporary_directory or target.parent, target.name)
    try:
        with temporary_path.open("wb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if before_replace:
            before_replace(temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(
    chunks: Iterable[str],
    out: str | os.PathLike[str] | None,
    before_replace: Callable[[Path], None] | None = None,
    temporary_directory: Path | None = None,
) -> str | None:
    """Stream `chunks` to `out` through `open_atomic`, gzipped if it ends in `.gz`. With no `out`, return the text."""
    if out is None:
        return "".join(chunks)
    with (
        open_atomic(out, before_replace, temporary_directory) as file,
        gzip.GzipFile("", "wb", fileobj=file, mtime=0) if is_gzipped(out) else nullcontext(file) as stream,
    ):
        stream.writelines(chunk.encode() for chunk in chunks)
    return None


def is_gzipped(path: str | os.PathLike[str]) -> bool:
    return str(path).lower().endswith(".gz")


def apply_umask(paths: Iterable[Path]) -> None:
    """Give `paths` the default mode of a new file in their directory. safetensors saves with owner-only access."""
    for path in list(paths):
        # Reading the umask would change it, for every thread.
        probe_path = _make_temporary_path(path.parent, path.name)
        probe_path.touch()
        try:
            shutil.copymode(probe_path, path)
        finally:
            probe_path.unlink()


@contextmanager
def acquire_lock(lock: Path, out: object) -> Iterator[None]:
    """Hold the file lock `lock`, or raise an error that names `out` if another process holds it."""
    try:
        acquired_lock = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise SoftTreesError(f"another run is writing to {out}; wait for it, or choose another --out") from None
    with acquired_lock:
        yield


def compute_content_digest(path: str | os.PathLike[str] | None) -> str | None:
    """Hash what writing to `path` would destroy; `None` for a missing or empty file, a device, a pipe or `-`."""
    if path is None or path == "-" or not Path(path).is_file() or not Path(path).stat().st_size:
        return None
    return hash_file(Path(path))


def rewrite_text(chunks: Iterable[str], path: str | os.PathLike[str], expected: str | None) -> None:
    """Replace the user's file at `path` if its content digest is still `expected`. It is not recorded as output."""

    def check_unchanged(_temporary_path: Path) -> None:
        if compute_content_digest(path) != expected:
            raise SoftTreesError(f"{path} changed while softtrees was working, and is left as it is; run again")

    write_text(chunks, path, check_unchanged)


def _make_temporary_path(directory: Path, name: str) -> Path:
    return directory / f".{name}.{uuid.uuid4().hex[:8]}.part"
