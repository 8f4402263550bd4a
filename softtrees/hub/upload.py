"""Pushing to a Hub repo in one commit, after checking the token, the visibility and the card."""

import json
import logging
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoCard, errors, get_token
from huggingface_hub.utils import validate_repo_id

from softtrees.exceptions import SoftTreesError
from softtrees.hub.cards import select_header_languages
from softtrees.hub.download import has_file_suffix, translate_hub_errors
from softtrees.io.output_directory import CARD_FILE_NAME

_CHECK_REMEDY = "try again, or leave out --push"
_PUSH_REMEDY = "local results are kept, and the same command will only push"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RepoSnapshot:
    """The file names of a repo at one commit. `commit` is `None` if the repo does not exist."""

    destination: HubRepo
    commit: str | None = None
    names: Collection[str] = ()
    is_private: bool = False

    def read_text(self, name: str) -> str | None:
        if name not in self.names:
            return None
        destination = self.destination
        with translate_hub_errors(destination.repo, "try again"):
            path = destination.api.hf_hub_download(
                destination.repo, name, repo_type=destination.repo_type, revision=self.commit
            )
        return Path(path).read_text(encoding="utf-8", errors="replace")

    def read_json(self, name: str) -> dict[str, Any]:
        """Return the JSON object in the file `name`, or an empty one if the file is missing or invalid."""
        try:
            return dict(json.loads(self.read_text(name) or "{}"))
        except ValueError, TypeError:
            return {}

    def check_parser(self, languages: Collection[str]) -> None:
        """Raise if the repo contains another type of model, or a parser for a language outside `languages`."""
        repo = self.destination.repo
        settings = self.read_json("config.json")
        if "config.json" in self.names and settings.get("model_type") != "softtrees":
            raise SoftTreesError(f"{repo} holds a model that is not a softtrees parser; name another repo")
        if missing_languages := sorted(set(settings.get("languages") or ()) - set(languages)):
            raise SoftTreesError(
                f"{repo} holds a parser for {', '.join(missing_languages)}, which this one would replace; "
                "name another repo, or delete that one on the Hub"
            )


@dataclass(frozen=True)
class HubRepo:
    """A Hub repo to push to.

    Attributes:
        repo: The repo id, as OWNER/NAME.
        repo_type: "model", "dataset" or "space".
        public: Whether the user allowed a public repo. A new repo is private otherwise.
        api: The authenticated client.
        message: The commit message.
    """

    repo: str
    repo_type: str
    public: bool
    api: HfApi = field(repr=False)
    message: str | None = None

    @classmethod
    def from_repo_id(
        cls, repo: str, repo_type: str, *, public: bool, license: str | None = None, token: str | None = None
    ) -> HubRepo:
        """Check the token, write access, visibility and `license`, so that errors precede any computation."""
        if not (token or get_token()):
            raise SoftTreesError("pushing needs a Hub token; run `hf auth login` or set HF_TOKEN")
        try:
            validate_repo_id(repo)
        except errors.HFValidationError:
            raise SoftTreesError(f"{repo!r} is not a repo name; give NAME or OWNER/NAME") from None
        if has_file_suffix(repo):
            raise SoftTreesError(f"{repo!r} is a file name; give the repo to push to as NAME or OWNER/NAME")
        api = HfApi(token=token)
        with translate_hub_errors(repo, _CHECK_REMEDY):
            account = api.whoami()
        destination = cls(repo if "/" in repo else f"{account['name']}/{repo}", repo_type, public, api)
        if destination.fetch_snapshot().commit:
            destination._check_write_access()
        else:
            _check_create_access(destination.repo, account)
        if license and not destination.is_valid_header(license=license):
            raise SoftTreesError(
                f"the Hub has no licence {license}; give one of its ids, such as cc-by-4.0, mit or other"
            )
        return destination

    def fetch_snapshot(self, remedy: str = _CHECK_REMEDY) -> RepoSnapshot:
        """Fetch the latest commit and its file names. Raise if the repo is public and `public` is false."""
        with translate_hub_errors(self.repo, remedy):
            try:
                info = self.api.repo_info(self.repo, repo_type=self.repo_type)
            except errors.GatedRepoError:
                raise
            except errors.RepositoryNotFoundError:
                return RepoSnapshot(self)
        if not info.private and not self.public:
            raise SoftTreesError(f"{self.repo} is a public repo; add --public to publish there, or name another repo")
        names = [file.rfilename for file in getattr(info, "siblings", None) or []]
        return RepoSnapshot(self, info.sha, names, bool(info.private))

    def is_valid_header(self, **header: str | list[str]) -> bool:
        """Return whether the Hub accepts a card with the fields `header`."""
        return self._is_valid_card(f"---\n{json.dumps(header)}\n---\n")

    def check_card(self, card: str) -> None:
        if not self._is_valid_card(card):
            raise SoftTreesError(f"{self.repo}: the Hub refuses the card's YAML header; fix README.md on the Hub")

    def push(
        self, build_files: Callable[[RepoSnapshot], Mapping[str, Path | bytes]], replaces: str | None = None
    ) -> str:
        """Create one commit, and return the repo's URL. A new repo is created only after its card is validated.

        Args:
            build_files: Returns the files to upload by name, given the repo's current snapshot.
            replaces: A regular expression. Existing files that match it and are not uploaded again are deleted.
        """
        snapshot = self.fetch_snapshot(_PUSH_REMEDY)
        uploads = build_files(snapshot)
        if card := uploads.get(CARD_FILE_NAME):
            self.check_card((card if isinstance(card, bytes) else card.read_bytes()).decode())
        stale_names = [
            name for name in snapshot.names if replaces and re.fullmatch(replaces, name) and name not in uploads
        ]
        with translate_hub_errors(self.repo, _PUSH_REMEDY):
            if not snapshot.commit:
                sdk = "static" if self.repo_type == "space" else None
                self.api.create_repo(self.repo, repo_type=self.repo_type, private=not self.public, space_sdk=sdk)
            additions = [CommitOperationAdd(name, content) for name, content in uploads.items()]
            self.api.create_commit(
                self.repo,
                [*additions, *map(CommitOperationDelete, stale_names)],
                commit_message=self.message or f"Upload a softtrees {self.repo_type}",
                repo_type=self.repo_type,
                parent_commit=snapshot.commit,
            )
        if self.public and snapshot.is_private:
            logger.warning(
                f"Warning: {self.repo} is still private, since --public does not change the visibility of an existing "
                "repo. To publish it and its history, change the visibility in its settings on the Hub."
            )
        url_prefix = "" if self.repo_type == "model" else f"{self.repo_type}s/"
        return f"{self.api.endpoint}/{url_prefix}{self.repo}"

    def push_parser(
        self,
        save_parser: Callable[[Path], object],
        languages: Collection[str],
        build_extra_files: Callable[[RepoSnapshot], Mapping[str, Path | bytes]] = lambda _: {},
    ) -> str:
        """Push a parser unless that would overwrite a different model, and return the repo's URL.

        Args:
            save_parser: Writes the parser to the directory that it is given.
            languages: The parser's languages.
            build_extra_files: Returns more files to upload by name, given the repo's current snapshot.
        """

        def build_files(snapshot: RepoSnapshot) -> dict[str, Path | bytes]:
            snapshot.check_parser(languages)
            save_parser(Path(directory))
            return {**{path.name: path for path in Path(directory).iterdir()}, **build_extra_files(snapshot)}

        with tempfile.TemporaryDirectory() as directory:
            return self.push(build_files)

    def _check_write_access(self) -> None:
        with translate_hub_errors(self.repo, _CHECK_REMEDY):
            try:
                self.api.auth_check(self.repo, repo_type=self.repo_type, write=True)
            except errors.HfHubHTTPError as error:
                if error.response.status_code in (401, 403):
                    raise _create_write_access_error(self.repo) from None
                raise

    def _is_valid_card(self, card: str) -> bool:
        with translate_hub_errors(self.repo, "try again"):
            try:
                RepoCard(card).validate(self.repo_type)
            except ValueError:
                return False
        return True


def warn_about_edited_card(destination: HubRepo) -> None:
    logger.warning(
        f"Warning: the card of {destination.repo} was written or edited on the Hub, so it is left as it is. "
        "Bring its facts and licence up to date there, or delete it and push again."
    )


def find_rejected_languages(codes: Iterable[str], destination: HubRepo) -> list[str]:
    """Return the base codes among `codes` that the Hub rejects in a card's header, with a warning for each."""
    header_languages = select_header_languages(codes)
    if destination.is_valid_header(language=header_languages):
        return []
    rejected_languages = [code for code in header_languages if not destination.is_valid_header(language=[code])]
    for code in rejected_languages:
        logger.warning(f"Warning: the Hub knows no language {code}, so the card's header leaves it out.")
    return rejected_languages


def _check_create_access(repo: str, account: Mapping[str, Any]) -> None:
    """Raise if `account`, the response of `whoami`, shows that its token cannot create `repo`.

    The Hub has no request for this other than creating the repo. Tokens of other types are left for the Hub to check.
    """
    owner = repo.partition("/")[0]
    token = account.get("auth", {}).get("accessToken", {})
    roles = {namespace["name"].lower(): namespace.get("roleInOrg") for namespace in [*account.get("orgs", []), account]}
    is_outside_namespace = token.get("role") == "write" and owner.lower() not in roles
    if is_outside_namespace or roles.get(owner.lower()) in ("read", "no_access"):
        raise SoftTreesError(
            f"{repo}: {account['name']} may not write to {owner}; request access, or push to {account['name']}/NAME"
        )
    permissions = [
        permission
        for scope in token.get("fineGrained", {}).get("scoped", [])
        if scope["entity"].get("name", owner).lower() in (owner.lower(), repo.lower())
        for permission in scope["permissions"]
    ]
    can_write = any(permission.startswith("repo.") and permission.endswith(".write") for permission in permissions)
    if token.get("role") == "read" or (token.get("role") == "fineGrained" and not can_write):
        raise _create_write_access_error(repo)


def _create_write_access_error(repo: str) -> SoftTreesError:
    return SoftTreesError(
        f"{repo}: the token may not write there; give `hf auth login` one with write access, or name another repo"
    )
