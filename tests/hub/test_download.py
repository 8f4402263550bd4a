import json

import pytest
from huggingface_hub import RepoCard

import softtrees
from softtrees import SoftTreeParser, SoftTreesError
from softtrees.hub.download import download_repo
from softtrees.hub.publishing import check_dataset_repo
from softtrees.hub.upload import HubRepo
from softtrees.training.schedule import TrainingSchedule
from tests.support.hub import USER


@pytest.fixture
def repo_id(hub, tmp_path):
    """A repo that no other test uses."""
    return f"{USER}/{tmp_path.name}"


@pytest.fixture
def train(dataset, model, repo_id, tmp_path):
    defaults = {"data": dataset, "init": model, "epochs": 0, "push": repo_id, "out": tmp_path / "model"}
    return lambda **options: softtrees.train(**defaults | options)


def read_header(repo):
    return RepoCard(repo.files["README.md"].decode()).data


@pytest.mark.parametrize(
    ("token", "options", "message"),
    [
        ("hf_read", {}, "token may not write"),
        ("hf_fineRead", {}, "token may not write"),
        ("hf_fineWrite", {"push": "our-lab/trees"}, "token may not write"),
        (None, {"push": "their-lab/trees"}, "may not write to their-lab"),
        (None, {"push": "stranger/trees"}, "may not write to stranger"),
        (None, {"license": "mine"}, "no licence mine"),
    ],
)
def test_project_push_without_permission_raises_before_computing(
    hub, project, repo_id, tmp_path, monkeypatch, token, options, message
):
    if token:
        monkeypatch.setenv("HF_TOKEN", token)
    before = set(hub.repos)
    with pytest.raises(SoftTreesError, match=message):
        project(**{"push": repo_id} | options)
    assert set(hub.repos) == before
    assert list(tmp_path.iterdir()) == []


def test_check_dataset_repo_existing_repo_with_read_token_raises(hub, repo_id, monkeypatch):
    hub.add_repo("dataset", repo_id, True)
    monkeypatch.setenv("HF_TOKEN", "hf_read")
    with pytest.raises(SoftTreesError, match="token may not write"):
        check_dataset_repo(repo_id, public=False)


def test_project_push_to_organization_or_with_fine_grained_token_succeeds(hub, project, repo_id, monkeypatch):
    assert project(push="our-lab/shared").url == f"{hub.url}/datasets/our-lab/shared"
    monkeypatch.setenv("HF_TOKEN", "hf_fineWrite")
    project(push=repo_id)
    assert "README.md" in hub.repos["dataset", repo_id].files


@pytest.mark.parametrize("card", [b"---\nlicense: mine\n---\n", b"---\na: [\n---\n"])
def test_check_dataset_repo_invalid_card_raises(hub, repo_id, card):
    hub.add_repo("dataset", repo_id, True, {"README.md": card})
    with pytest.raises(SoftTreesError, match=r"fix README\.md"):
        check_dataset_repo(repo_id, public=False)


def test_push_rejected_card_creates_no_repo(hub, repo_id):
    with pytest.raises(SoftTreesError, match="refuses the card"):
        HubRepo.from_repo_id(repo_id, "model", public=False).push(lambda _: {"README.md": b"---\nlicense: MIT\n---\n"})
    assert ("model", repo_id) not in hub.repos


def test_push_unknown_language_code_is_omitted_from_the_header(hub, project, train, repo_id, caplog):
    train(data=project(tgt="cz", push=repo_id, license="MIT").path)
    dataset, model = (read_header(hub.repos[kind, repo_id]) for kind in ("dataset", "model"))
    assert dataset["language"] == ["en"]
    assert dataset["license"] == ["mit"]
    assert model["language"] == []
    assert "knows no language cz" in caplog.text


def test_push_changed_license_is_replaced_and_manual_license_is_kept(hub, project, repo_id):
    repo = hub.add_repo("dataset", repo_id, True, {"README.md": b"---\nlicense: other\n---\nOurs."})
    project(push=repo_id)
    project(push=repo_id, tgt="nl", license="mit")
    project(push=repo_id, license="mit")
    assert read_header(repo)["license"] == ["other", "mit"]
    project(push=repo_id, license="cc0-1.0")
    assert read_header(repo)["license"] == ["other", "cc0-1.0", "mit"]
    project(push=repo_id, tgt="nl", license="cc0-1.0")
    assert read_header(repo)["license"] == ["other", "cc0-1.0"]


def test_push_over_parser_for_different_languages_raises(hub, train, treebank, parser, repo_id, monkeypatch):
    train()
    before = hub.repos["model", repo_id].files
    monkeypatch.delattr(TrainingSchedule, "fit")
    for push in (lambda: train(data=treebank), lambda: parser.push_to_hub(repo_id)):
        with pytest.raises(SoftTreesError, match="holds a parser for de"):
            push()
    assert hub.repos["model", repo_id].files == before


def test_push_over_different_model_type_raises(hub, parser, repo_id):
    hub.add_repo("model", repo_id, True, {"config.json": b'{"model_type": "bert"}'})
    with pytest.raises(SoftTreesError, match="not a softtrees parser"):
        parser.push_to_hub(repo_id)


def test_train_push_regenerates_the_card_unless_it_was_edited(hub, train, repo_id, caplog):
    train()
    repo = hub.repos["model", repo_id]
    train(license="mit")
    assert read_header(repo)["license"] == "mit"
    repo.history.append(repo.files | {"README.md": repo.files["README.md"].rpartition(b"\n<!--")[0]})  # Release 0.1.
    train(license="other")
    assert read_header(repo)["license"] == "other"
    for card in (repo.files["README.md"].replace(b"biaffine", b"fine"), repo.files["README.md"] + b"More.", b"Mine."):
        repo.history.append(repo.files | {"README.md": card})
        train(license="cc0-1.0")
        assert repo.files["README.md"] == card
        assert json.loads(repo.files["training.json"])["license"] == "cc0-1.0"
    assert "left as it is" in caplog.text


@pytest.mark.parametrize("path", ["whoami", "validate-yaml", "/api/datasets/", "repos/create", "/commit/"])
def test_project_push_gateway_error_page_is_one_line(hub, project, repo_id, monkeypatch, path):
    monkeypatch.setattr("time.sleep", lambda _: None)
    hub.injected_failure = (path, "html")
    with pytest.raises(SoftTreesError, match="error 502"):
        project(push=repo_id, max_pairs=2)


def test_push_error_page_in_commit_card_validation_is_one_line(hub, repo_id, monkeypatch):
    monkeypatch.setattr(HubRepo, "check_card", lambda *_: None)
    hub.injected_failure = ("validate-yaml", "html")
    with pytest.raises(SoftTreesError, match="error page"):
        HubRepo.from_repo_id(repo_id, "model", public=False).push(lambda _: {"README.md": b"Ours."})


def test_request_stalled_hub_times_out(hub, repo_id, monkeypatch):
    monkeypatch.setattr("softtrees.hub.download.TIMEOUT_SECONDS", 0.3)
    hub.injected_failure = ("/api/datasets/", "stall")
    for send_request in (
        lambda: download_repo(repo_id, "dataset", ["*"]),
        lambda: check_dataset_repo(repo_id, public=False),
    ):
        with pytest.raises(SoftTreesError, match="did not answer"):
            send_request()


def test_from_pretrained_gated_repo_reports_gating(hub, repo_id):
    hub.add_repo("model", repo_id, False, {"config.json": b"{}"}).gated = True
    with pytest.raises(SoftTreesError, match="is gated; ask for access"):
        SoftTreeParser.from_pretrained(repo_id)


def test_request_offline_mode_reports_offline_mode(repo_id, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for send_request in (
        lambda: SoftTreeParser.from_pretrained(repo_id),
        lambda: check_dataset_repo(repo_id, public=False),
    ):
        with pytest.raises(SoftTreesError, match="offline mode is on; unset HF_HUB_OFFLINE"):
            send_request()
