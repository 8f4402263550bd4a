"""A Hub on the loopback interface that keeps repos in memory, with failure injection."""

import base64
import hashlib
import json
import re
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import yaml

TOKEN = "hf_loopbackLoopbackLoopback"
USER = "tester"
URL_PREFIXES = {"model": "", "dataset": "datasets/", "space": "spaces/"}
LICENSES = ["apache-2.0", "mit", "cc0-1.0", "cc-by-4.0", "cc-by-sa-4.0", "cc-by-nc-4.0", "other", "unknown"]
# Every two-letter code of ISO 639-1 passes; of the thousands with three letters, only the shape is checked.
ISO_639_1 = """aa ab ae af ak am an ar as av ay az ba be bg bi bm bn bo br bs ca ce ch co cr cs cu cv cy da de dv dz ee
el en eo es et eu fa ff fi fj fo fr fy ga gd gl gn gu gv ha he hi ho hr ht hu hy hz ia id ie ig ii ik io is it iu ja jv
ka kg ki kj kk kl km kn ko kr ks ku kv kw ky la lb lg li ln lo lt lu lv mg mh mi mk ml mn mr ms mt my na nb nd ne ng nl
nn no nr nv ny oc oj om or os pa pi pl ps pt qu rm rn ro ru rw sa sc sd se sg si sk sl sm sn so sq sr ss st su sv sw ta
te tg th ti tk tl tn to tr ts tt tw ty ug uk ur uz ve vi vo wa wo xh yi yo za zh zu""".split()
ORGANIZATIONS = {"our-lab": "write", "their-lab": "read"}


def build_fine_grained_token(**scopes):
    scoped = [{"entity": {"type": "user", "name": name}, "permissions": rights} for name, rights in scopes.items()]
    return {"role": "fineGrained", "fineGrained": {"global": [], "scoped": scoped}}


TOKENS = {
    TOKEN: {"role": "write"},
    "hf_read": {"role": "read"},
    "hf_fineRead": build_fine_grained_token(**{USER: ["repo.content.read"]}),
    "hf_fineWrite": build_fine_grained_token(**{USER: ["repo.content.read", "repo.write"]}),
}
REPO_PATTERN = r"(?P<repo>[^/]+/[^/]+?)"


def compute_sha1(data):
    return hashlib.sha1(data).hexdigest()


@dataclass
class Repo:
    private: bool
    history: list = field(default_factory=lambda: [{}])
    salt: str = ""
    gated: bool = False
    converted_files: dict | None = None  # The files of a pull request from the safetensors bot.

    @property
    def files(self):
        return self.history[-1]

    def get_commit_id(self, index=-1):
        return compute_sha1(f"{self.salt}{index % len(self.history)}".encode())

    def resolve_revision(self, revision):
        if self.converted_files and revision in ("refs/pr/1", compute_sha1(b"converted")):
            return compute_sha1(b"converted"), self.converted_files
        ids = [self.get_commit_id(index) for index in range(len(self.history))]
        if revision not in (None, "main", *ids):
            raise NotFoundError("RevisionNotFound")
        index = -1 if revision in (None, "main") else ids.index(revision)
        return ids[index], self.history[index]


class NotFoundError(Exception):
    pass


class ForbiddenError(Exception):
    pass


def validate_card(card):
    header = re.match(r"\s*---\r?\n(.*?)\r?\n---", card, re.S)
    try:
        data = (yaml.safe_load(header[1]) if header else None) or {}
    except yaml.YAMLError:
        return ["Invalid YAML in README.md"]

    def get_values(key):
        return data[key] if isinstance(data.get(key), list) else [data[key]] if key in data else []

    codes = [
        code for code in get_values("language") if code not in ISO_639_1 and not re.fullmatch("[a-z]{3}", str(code))
    ]
    errors = [f'"language" with value "{code}" is not valid. It must be an ISO 639 code' for code in codes]
    return errors + [f'"license" must be one of {LICENSES}' for value in get_values("license") if value not in LICENSES]


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.blobs = {}, {}
        self.injected_failure = None  # A path regex, and an HTTP status, "drop", "stall" or "html" to respond with.
        self.error_code = None  # The X-Error-Code header of an injected failure.
        self.lfs_error = None  # The message with which the LFS batch endpoint rejects every object.
        self.requested_paths = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add_repo(self, kind, name, private, files=None):
        repo = self.repos[kind, name] = Repo(private, salt=name)
        if files:
            repo.history.append(files)
        return repo


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send_body(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def dispatch_request(self):
        url = urlsplit(self.path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.query = parse_qs(url.query)
        path = unquote(url.path)
        self.server.requested_paths.append(path)
        if self.server.injected_failure and re.search(self.server.injected_failure[0], path):
            if self.server.injected_failure[1] == "stall":
                return self.rfile.read(1)  # Until the client times out.
            if self.server.injected_failure[1] == "drop":
                return self.connection.shutdown(socket.SHUT_RDWR)
            if self.server.injected_failure[1] == "html":
                return self.send_body(b"<html><h1>502 Bad Gateway</h1></html>", 502, Content_Type="text/html")
            headers = {"X_Error_Code": self.server.error_code} if self.server.error_code else {}
            body = {"error": f"refused {self.headers.get('Authorization')}"}
            return self.send_body(body, self.server.injected_failure[1], **headers)
        for pattern, action in ROUTES:
            if match := re.fullmatch(pattern, path):
                try:
                    return action(self, **match.groupdict())
                except NotFoundError as error:
                    return self.send_body({}, 404, X_Error_Code=error.args[0], X_Repo_Commit=error.args[-1])
                except ForbiddenError as error:
                    return self.send_body({}, 403, X_Error_Code=error.args[0])
        return self.send_body({}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = dispatch_request

    @property
    def token(self):
        return TOKENS.get(self.headers.get("Authorization", "").removeprefix("Bearer "))

    def get_repo(self, kind, name):
        repository = self.server.repos.get((kind or "model", name))
        if not repository or (repository.private and not self.token):
            raise NotFoundError("RepoNotFound")
        return repository

    def require_write_access(self, name):
        owner = name.partition("/")[0]
        token = self.token or {"role": "read"}
        scoped = token.get("fineGrained", {}).get("scoped", [])
        in_scope = any(scope["entity"]["name"] == owner and "repo.write" in scope["permissions"] for scope in scoped)
        if not ((owner == USER or ORGANIZATIONS.get(owner) == "write") and (token["role"] == "write" or in_scope)):
            raise ForbiddenError("Forbidden")

    def handle_whoami(self):
        if not self.token:
            return self.send_body({"error": "Invalid credentials"}, 401)
        orgs = [{"type": "org", "name": name, "roleInOrg": role} for name, role in ORGANIZATIONS.items()]
        return self.send_body({"type": "user", "name": USER, "orgs": orgs, "auth": {"accessToken": self.token}})

    def handle_auth_check(self, kind, repo, write):
        self.get_repo(kind, repo)
        if write:
            self.require_write_access(repo)
        self.send_body({})

    def handle_validate_yaml(self):
        errors = validate_card(json.loads(self.body)["content"])
        self.send_body({"errors": [{"message": error} for error in errors], "warnings": []}, 400 if errors else 200)

    def handle_create_repo(self):
        request = json.loads(self.body)
        kind, name = request.get("type") or "model", f"{request['organization']}/{request['name']}"
        self.require_write_access(name)
        exists = (kind, name) in self.server.repos
        if not exists:
            self.server.add_repo(kind, name, request.get("visibility") == "private" or request.get("private") is True)
        self.send_body({"url": f"{self.server.url}/{URL_PREFIXES[kind]}{name}"}, 409 if exists else 200)

    def handle_discussions(self, kind, repo):
        request = {"title": "Adding `safetensors` variant of this model", "num": 1, "status": "open"}
        request |= {"isPullRequest": True, "createdAt": "2024-01-01T00:00:00.000Z"}
        request |= {"author": {"name": "SFconvertbot"}, "repo": {"name": repo, "type": kind}}
        requests = [request] if self.get_repo(kind, repo).converted_files else []
        self.send_body({"count": len(requests), "start": 0, "discussions": requests})

    def handle_repo_info(self, kind, repo, revision):
        repository = self.get_repo(kind, repo)
        commit, files = repository.resolve_revision(revision)
        siblings = [{"rfilename": name} for name in files]
        self.send_body({"id": repo, "sha": commit, "private": repository.private, "siblings": siblings})

    def handle_preupload(self, **_):
        names = [file["path"] for file in json.loads(self.body)["files"]]
        modes = ["lfs" if name.endswith((".parquet", ".safetensors")) else "regular" for name in names]
        self.send_body(
            {"files": [{"path": n, "uploadMode": m, "shouldIgnore": False} for n, m in zip(names, modes, strict=True)]}
        )

    def handle_lfs_batch(self):
        objects = json.loads(self.body)["objects"]
        for item in objects:
            if self.server.lfs_error:
                item["error"] = {"code": 422, "message": self.server.lfs_error}
            else:
                item["actions"] = {"upload": {"href": f"{self.server.url}/blobs/{item['oid']}"}}
        self.send_body({"transfer": "basic", "objects": objects})

    def handle_blob_upload(self, oid):
        self.server.blobs[oid] = self.body
        self.send_body({})

    def handle_commit(self, kind, repo):
        repository = self.get_repo(kind, repo)
        self.require_write_access(repo)
        files = dict(repository.files)
        for line in map(json.loads, self.body.splitlines()):
            key, value = line["key"], line["value"]
            if key == "header" and value.get("parentCommit") not in (None, repository.get_commit_id()):
                return self.send_body({}, 412)
            if key == "deletedFile":
                del files[value["path"]]
            elif key != "header":
                files[value["path"]] = self.server.blobs.get(value.get("oid")) or base64.b64decode(value["content"])
        if files.get("README.md") != repository.files.get("README.md") and validate_card(files["README.md"].decode()):
            return self.send_body({"error": "Invalid metadata in README.md"}, 400)
        repository.history.append(files)
        commit_url = f"{self.server.url}/{URL_PREFIXES[kind]}{repo}/commit/{repository.get_commit_id()}"
        return self.send_body({"commitOid": repository.get_commit_id(), "commitUrl": commit_url})

    def list_entries(self, kind, repo, revision):
        files = self.get_repo(kind, repo).resolve_revision(revision)[1]
        directories = {name.rpartition("/")[0] for name in files} - {""}
        listed = [
            {"type": "file", "path": name, "size": len(data), "oid": compute_sha1(data)} for name, data in files.items()
        ]
        return listed + [
            {"type": "directory", "path": name, "oid": compute_sha1(name.encode())} for name in directories
        ]

    def handle_tree(self, directory, **location):
        is_recursive = self.query.get("recursive", [""])[0].lower() == "true"
        descendants = [
            entry
            for entry in self.list_entries(**location)
            if not directory or entry["path"].startswith(f"{directory}/")
        ]
        if directory and not descendants:
            raise NotFoundError("EntryNotFound")
        self.send_body(
            [entry for entry in descendants if is_recursive or entry["path"].rpartition("/")[0] == (directory or "")]
        )

    def handle_paths_info(self, **location):
        request = json.loads(self.body) if self.body.startswith(b"{") else parse_qs(self.body.decode())
        self.send_body([entry for entry in self.list_entries(**location) if entry["path"] in request["paths"]])

    def handle_resolve(self, kind, repo, revision, name):
        commit, files = self.get_repo(kind, repo).resolve_revision(revision)
        if self.get_repo(kind, repo).gated and name != "README.md":
            raise ForbiddenError("GatedRepo")
        if name not in files:
            raise NotFoundError("EntryNotFound", commit)
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        data = files[name][int(span[1]) : int(span[2] or len(files[name])) + 1] if span else files[name]
        self.send_body(data, 206 if span else 200, X_Repo_Commit=commit, ETag=f'"{compute_sha1(files[name])}"')


REVISION_PATTERN = r"(?P<revision>refs/pr/\d+|[^/]+)"
API_PATTERN = rf"/api/(?P<kind>dataset|model|space)s/{REPO_PATTERN}"
ROUTES = [
    ("/api/whoami-v2", Handler.handle_whoami),
    ("/api/validate-yaml", Handler.handle_validate_yaml),
    ("/api/repos/create", Handler.handle_create_repo),
    (r".*\.git/info/lfs/objects/batch", Handler.handle_lfs_batch),
    ("/blobs/(?P<oid>.+)", Handler.handle_blob_upload),
    (rf"{API_PATTERN}(?:/revision/{REVISION_PATTERN})?", Handler.handle_repo_info),
    (rf"{API_PATTERN}/auth-check(?P<write>/write)?", Handler.handle_auth_check),
    (rf"{API_PATTERN}/discussions", Handler.handle_discussions),
    (rf"{API_PATTERN}/preupload/main", Handler.handle_preupload),
    (rf"{API_PATTERN}/commit/main", Handler.handle_commit),
    (rf"{API_PATTERN}/tree/{REVISION_PATTERN}(?:/(?P<directory>.*))?", Handler.handle_tree),
    (rf"{API_PATTERN}/paths-info/{REVISION_PATTERN}", Handler.handle_paths_info),
    (rf"(?:/(?P<kind>dataset|space)s)?/{REPO_PATTERN}/resolve/{REVISION_PATTERN}/(?P<name>.+)", Handler.handle_resolve),
]
