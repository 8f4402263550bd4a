"""What is never sent to the Hub, and how its refusals are reported."""

from pathlib import Path

import pytest

import softtrees
from softtrees import SoftTreesError
from softtrees.hub.download import download_repo, is_repo_id
from softtrees.hub.upload import HubRepo
from tests.support.hub import TOKEN, USER

COMMANDS = {
    "project --bitext": lambda path, model, treebank: softtrees.project(src="en", tgt="de", bitext=path, parser=model),
    "project --parser": lambda path, model, treebank: softtrees.Stages(src="en", tgt="de", parser=path),
    "project --aligner": lambda path, model, treebank: softtrees.Stages(src="en", tgt="de", parser=model, aligner=path),
    "train --data": lambda path, model, treebank: softtrees.train(data=path, init=model, out="out"),
    "train --test": lambda path, model, treebank: softtrees.train(data=treebank, test=path, init=model, out="out"),
    "train --init": lambda path, model, treebank: softtrees.train(data=treebank, init=path, out="out"),
    "train --encoder": lambda path, model, treebank: softtrees.train(data=treebank, encoder=path, out="out"),
    "parse --model": lambda path, model, treebank: softtrees.parse(treebank, model=path),
    "evaluate": lambda path, model, treebank: softtrees.evaluate(path, model=model),
    "translate": lambda path, model, treebank: softtrees.translate(
        treebank, src="en", tgt="de", translator=path, out="out.tsv"
    ),
    "export": lambda path, model, treebank: softtrees.export(path),
    "view": lambda path, model, treebank: softtrees.view(path),
}


@pytest.fixture
def repo_id(hub, tmp_path):
    return f"{USER}/{tmp_path.name}"


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("path", ["data/trees", "dtaa/Mark.XLSX"])
@pytest.mark.parametrize("command", COMMANDS)
def test_command_mistyped_path_sends_no_request(hub, model, treebank, working_directory, command, path):
    hub.requested_paths.clear()
    with pytest.raises(SoftTreesError, match="no such file"):
        COMMANDS[command](path, model, treebank)
    assert hub.requested_paths == []


@pytest.mark.parametrize("command", ["project --bitext", "project --parser", "project --aligner"])
def test_command_missing_path_object_sends_no_request(hub, model, treebank, working_directory, command):
    hub.requested_paths.clear()
    with pytest.raises(SoftTreesError, match="no such file"):
        COMMANDS[command](Path("runs/first"), model, treebank)
    assert hub.requested_paths == []


@pytest.mark.parametrize("name", ["lab/speech-tiny.en", "lab/Parser2.5-0.5B", "lab/trees", "xlm-roberta-base"])
def test_is_repo_id_name_with_or_without_periods_is_true(working_directory, name):
    assert is_repo_id(name)


def test_download_with_revision_ignores_directory_named_as_owner(hub, working_directory):
    repo = hub.add_repo("model", "data/encoder", False, {"config.json": b"{}"})
    assert (download_repo("data/encoder", "model", ["*"], repo.get_commit_id()) / "config.json").is_file()


def test_destination_file_name_is_refused():
    with pytest.raises(SoftTreesError, match="is a file name"):
        HubRepo.from_repo_id("pairs.tsv", "dataset", public=False)


@pytest.mark.parametrize("is_private", [True, False])
def test_push_public_to_existing_repo_warns_only_if_private(hub, repo_id, caplog, is_private):
    hub.add_repo("model", repo_id, is_private)
    HubRepo.from_repo_id(repo_id, "model", public=True).push(lambda _: {"notes.txt": b"a"})
    assert ("is still private" in caplog.text) == is_private


def test_project_push_to_treebank_repo_is_refused_before_the_work(hub, project, treebank, repo_id, tmp_path):
    softtrees.export(treebank, approved=True, lang="en", out=tmp_path / "toy", push=repo_id)
    expected_files = hub.repos["dataset", repo_id].files
    with pytest.raises(SoftTreesError, match="contains a released treebank"):
        project(push=repo_id)
    assert hub.repos["dataset", repo_id].files == expected_files
    assert not (tmp_path / "trees").exists()


@pytest.mark.parametrize("path", ["/commit/", "/objects/batch"])
def test_push_storage_limit_names_the_limit(hub, repo_id, monkeypatch, path):
    monkeypatch.setattr(hub, "error_code", "StorageLimitReached")
    hub.injected_failure = (path, 403)
    with pytest.raises(SoftTreesError, match="storage limit") as caught:
        HubRepo.from_repo_id(repo_id, "model", public=False).push(lambda _: {"model.safetensors": b"a"})
    assert "token" not in str(caught.value)


def test_push_lfs_object_error_is_one_line_without_token(hub, repo_id, monkeypatch):
    monkeypatch.setattr(hub, "lfs_error", f"Object too large for {TOKEN}\nSecond line")
    with pytest.raises(SoftTreesError, match="rejected a file: Object too large") as caught:
        HubRepo.from_repo_id(repo_id, "model", public=False).push(lambda _: {"model.safetensors": b"a"})
    assert TOKEN not in str(caught.value)
    assert "\n" not in str(caught.value)
