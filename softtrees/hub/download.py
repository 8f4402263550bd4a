"""Downloading models and data from the Hugging Face Hub, and reporting failed requests."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from json import JSONDecodeError
from pathlib import Path, PurePosixPath

from huggingface_hub import errors, get_cached_repo_tree, get_session, snapshot_download, try_to_load_from_cache
from huggingface_hub.utils import httpx, validate_repo_id

from softtrees.exceptions import SoftTreesError
from softtrees.utils.hashing import hash_model

TIMEOUT_SECONDS = 120  # Without any data from the server.
_REQUIRED_MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors")
_MODEL_FILE_PATTERNS = (
    "config.json",
    "tokenizer.json",
    "model*.safetensors",
    "model.safetensors.index.json",
    "tokenizer_config.json",
    "vocab.*",
    "merges.txt",
    "segmenters.json",
    "training.json",
    "*.model",
)
_REQUEST_ERRORS = (
    httpx.HTTPError,
    errors.LocalEntryNotFoundError,
    errors.CachedRepoTreeNotFoundError,
    errors.OfflineModeIsEnabled,
    ValueError,  # A rejected LFS object, or a gateway's HTML where the library expects JSON.
    RuntimeError,  # A failed upload.
)
_STATUS_MESSAGES = {
    400: "the Hub refused the request as not valid",
    401: "the Hub refused the token (log in again with `hf auth login`)",
    403: "the Hub refused access (the token may lack the permission, see `hf auth login`)",
    404: "not found on this disk or on the Hub",
    409: "someone else pushed at the same time",
    412: "someone else pushed at the same time",
    413: "the Hub refused a file as too large",
    429: "the Hub is rate-limiting requests",
}
_DOWNLOAD_REMEDY = "check the path or id, and run `hf auth login` if the repo is private"
# Repo names contain periods too (`whisper-tiny.en`, `Qwen2.5`), so only known suffixes identify a file.
_FILE_SUFFIX = re.compile(
    r"\.(txt|text|md|tsv|tab|csv|jsonl?|ndjson|ya?ml|toml|xml|html?|conll[ux]?|conllup|cupt|parquet|arrow"
    r"|xls[xmb]?|ods|numbers|docx?|odt|rtf|pdf|tex|tmx|xlf|xliff|pot?|srt|vtt|sqlite3?|db"
    r"|u?sfm|us[xj]|usfx|osis|ptx|flextext|lift|fwdata|fwbackup|eaf|textgrid|cha|tbt"
    r"|gz|tgz|tar|zip|bz2|xz|zst|7z|rar|safetensors|bin|pth?|ckpt|onnx)$",
    re.I,
)


@dataclass(frozen=True)
class ModelLocation:
    """A model on this disk. `name` is its Hub id or absolute path; `revision` is its commit or a hash of its files."""

    name: str
    directory: Path
    revision: str


def get_public_name(name: str) -> str:
    """Return a Hub id unchanged, and only the last component of an absolute path."""
    return Path(name).name if Path(name).is_absolute() else name


def locate_model(
    name: str | os.PathLike[str], revision: str | None = None, token: str | None = None, subfolder: str = ""
) -> ModelLocation:
    """Locate a local model, or download a Hub model's JSON and safetensors files; never its code or pickles.

    Args:
        name: A local directory or a Hub id.
        revision: A Hub revision, or the content hash that a local directory must have.
        token: The Hub token. By default it is that of `hf auth login`.
        subfolder: The model's path within the directory or repo.
    """
    if Path(name).is_dir():
        directory = Path(name, subfolder).resolve()
        location = ModelLocation(str(directory), directory, hash_model(directory))
        if revision not in (None, location.revision):
            raise SoftTreesError(f"{name} has changed since the parser was trained on it; restore it or train again")
    else:
        _check_not_path_object(name)
        patterns = [PurePosixPath(subfolder, pattern).as_posix() for pattern in _MODEL_FILE_PATTERNS]
        snapshot = None if subfolder else _find_cached_snapshot(str(name), revision)
        snapshot = snapshot or download_repo(str(name), "model", patterns, revision, token)
        location = ModelLocation(str(name), snapshot / subfolder, snapshot.name)
    if not any(location.directory.glob("*.safetensors")):
        model_name = f"{name}/{subfolder}" if subfolder else name
        raise SoftTreesError(f"{model_name} has no safetensors weights; give a finished model, saved as safetensors")
    return location


def _find_cached_snapshot(name: str, revision: str | None) -> Path | None:
    """Return the cached directory of `revision` if that is a commit, which is immutable and so needs no request."""
    if not (revision and re.fullmatch("[0-9a-f]{40}", revision)):
        return None
    files = [try_to_load_from_cache(name, file, revision=revision) for file in _REQUIRED_MODEL_FILES]
    return Path(str(files[0])).parent if all(isinstance(file, str) for file in files) else None


def is_repo_id(name: str) -> bool:
    """Return whether `name`, which is not an existing path, is a Hub id rather than a mistyped path."""
    return _has_repo_id_syntax(name) and not _is_under_local_directory(name)


def has_file_suffix(name: str) -> bool:
    return bool(_FILE_SUFFIX.search(name))


def _has_repo_id_syntax(name: str) -> bool:
    try:
        validate_repo_id(name)
    except errors.HFValidationError:
        return False
    return not has_file_suffix(name)


def _is_under_local_directory(name: str) -> bool:
    return "/" in name and Path(name).parent.is_dir()


def _check_not_path_object(name: str | os.PathLike[str]) -> None:
    """Raise if `name` is a `Path` that does not exist; only a `str` can be a Hub id."""
    if not isinstance(name, str) and not Path(name).exists():
        raise SoftTreesError(f"{name}: no such file or directory; check the path")


def check_path_or_repo_id(name: str | os.PathLike[str]) -> None:
    """Raise unless `name` exists or is OWNER/NAME, so that a mistyped directory never downloads an unrelated repo."""
    if not Path(name).exists() and "/" not in str(name):
        raise SoftTreesError(f"{name}: no such file or directory; check the path, or give a Hub id as OWNER/NAME")
    _check_not_path_object(name)


def download_repo(
    name: str, repo_type: str, patterns: Sequence[str], revision: str | None = None, token: str | None = None
) -> Path:
    """Download the files of a Hub repo that match `patterns`, and return their directory, whose name is the commit.

    A `name` that is evidently a local path raises before any request. With a `revision`, as for a parser's encoder,
    `name` is a Hub id even if a local directory has its owner's name.
    """
    if Path(name).is_file():
        raise SoftTreesError(f"{name} is a file; give a {repo_type}'s directory or Hub id")
    if not _has_repo_id_syntax(name):
        raise SoftTreesError(f"{name}: no such file or directory; check the path")
    if not revision and _is_under_local_directory(name):
        raise SoftTreesError(
            f"{name}: no such file or directory in the local directory {Path(name).parent}; check the path, "
            "or run from another working directory if it is a Hub id"
        )
    with translate_hub_errors(name, _DOWNLOAD_REMEDY):
        return Path(
            snapshot_download(name, repo_type=repo_type, revision=revision, allow_patterns=list(patterns), token=token)
        )


def list_repo_files(name: str, repo_type: str) -> tuple[str, list[str]]:
    """Return a Hub repo's latest commit and its file paths. Offline, they are those of the last download."""
    commit = download_repo(name, repo_type, ["README.md"]).name
    with translate_hub_errors(name, _DOWNLOAD_REMEDY):
        return commit, sorted(file.path for file in get_cached_repo_tree(name, repo_type=repo_type, revision=commit))


@contextmanager
def translate_hub_errors(name: str, remedy: str) -> Iterator[None]:
    """Set a timeout on Hub requests, and raise a failure as a one-line error that names `name` and `remedy`.

    The server's response could contain the token, so it is never quoted in full.
    """
    hooks = get_session().event_hooks["request"]
    hooks.append(_set_default_timeout)
    try:
        yield
    except _REQUEST_ERRORS as error:
        raise SoftTreesError(f"{name}: {_describe_error(error, remedy)}") from None
    finally:
        hooks.remove(_set_default_timeout)


def _set_default_timeout(request: httpx.Request) -> None:
    """Set the timeout on `request` itself, since some calls pass `timeout=None`, which overrides the session's."""
    timeouts = request.extensions["timeout"]
    request.extensions["timeout"] = {
        phase: TIMEOUT_SECONDS if timeout is None else timeout for phase, timeout in timeouts.items()
    }


def _describe_error(error: BaseException | None, remedy: str) -> str:
    if error is None:
        return f"the Hub could not be reached, or the connection dropped; {remedy}"
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "this needs the Hub, and offline mode is on; unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE"
    if isinstance(error, errors.GatedRepoError):
        return "the repo is gated; ask for access on its Hub page, and give `hf auth login` a token that may read it"
    if isinstance(error, errors.StorageLimitError):
        return f"the repo or its owner has reached the Hub's storage limit, so free or add storage there; {remedy}"
    if isinstance(error, errors.EgressLimitError):
        return "the account has reached the Hub's download limit; wait, or raise the limit in the account's plan"
    if isinstance(error, errors.DisabledRepoError):
        return "the Hub has disabled this repo; see its Hub page, or name another repo"
    if isinstance(error, errors.RepositoryNotFoundError | errors.RevisionNotFoundError):
        return f"{_STATUS_MESSAGES[404]}; {remedy}"
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        return f"{_STATUS_MESSAGES.get(status, f'the Hub answered with error {status}')}; {remedy}"
    if isinstance(error, httpx.TimeoutException):
        return f"the Hub did not answer in time; {remedy}"
    if isinstance(error, JSONDecodeError):
        return f"the Hub answered with an error page; {remedy}"
    if type(error) is ValueError:
        lfs_error = re.search(r"Encountered error for file with OID \w+: `(.*)", str(error))
        detail = f"the Hub rejected a file: {lfs_error[1]}" if lfs_error else str(error).partition("\n")[0]
        return f"the request failed ({re.sub(r'hf_\w+', 'TOKEN', detail)[:200]}); {remedy}"
    return _describe_error(error.__cause__, remedy)
