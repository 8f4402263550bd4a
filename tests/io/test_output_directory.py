import json
import shutil

import pytest
from datasets import load_dataset
from huggingface_hub import RepoCard

import softtrees
from softtrees import SoftTreesError, Stages
from softtrees.io.output_directory import OutputDirectory
from softtrees.projection.projector import Projector
from softtrees.training.schedule import TrainingSchedule
from tests.support import tiny


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def load_card_data(directory):
    return RepoCard.load(directory / "README.md").data


def test_output_directory_with_two_language_pairs_keeps_first_as_default(project, monkeypatch):
    directory = project(tgt="nl", max_pairs=10).path
    dutch = read_files(directory / "en-nl")
    project()
    project(max_pairs=20)
    assert read_files(directory / "en-nl") == dutch
    assert [len(load_dataset(str(directory), config)["train"]) for config in ("en-de", "en-nl", None)] == [18, 9, 9]
    monkeypatch.delattr(Projector, "project_with_parser")
    assert project(tgt="nl", max_pairs=10).provenance["pairs"] == 10


def test_output_directory_with_deleted_part_removes_it_from_card(project, monkeypatch):
    project(tgt="nl")
    directory = project().path
    shutil.rmtree(directory / "en-nl")
    monkeypatch.delattr(Projector, "project_with_parser")
    project()
    assert [(config["config_name"], config["default"]) for config in load_card_data(directory)["configs"]] == [
        ("en-de", True)
    ]


def test_output_directory_with_unfinished_part_keeps_its_work(project, monkeypatch):
    monkeypatch.setattr("softtrees.utils.batching.CHUNK_BYTES", 400_000)
    calls = []
    original_align = Stages.align

    def interrupt_second_call(self, pairs):
        calls.append(pairs["line"][0].as_py())
        if len(calls) == 2:
            raise KeyboardInterrupt
        return original_align(self, pairs)

    monkeypatch.setattr(Stages, "align", interrupt_second_call)
    with pytest.raises(KeyboardInterrupt):
        project()
    project(tgt="nl")
    assert not list((project().path / ".softtrees").glob("work-*"))
    assert calls.count(1) == 2  # Once for each pair.


def test_manifest_of_first_release_stays_finished_and_accepts_new_part(project, monkeypatch):
    path = project().path / ".softtrees" / "manifest"
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps({"kind": "dataset", "run": manifest["finished"]["en-de"], "files": manifest["files"]}))
    directory = project(tgt="nl").path
    monkeypatch.delattr(Projector, "project_with_parser")
    project()
    assert [config["config_name"] for config in load_card_data(directory)["configs"]] == ["en-de", "en-nl"]


@pytest.mark.parametrize("content", [b"", b"\xff", b"[]", b"{}", b"null", b'{"kind": "dataset", "files": [1]}'])
def test_manifest_when_damaged_raises_and_keeps_files(project, tmp_path, content):
    directory = project(max_pairs=2).path
    (directory / ".softtrees" / "manifest").write_bytes(content)
    before = read_files(directory)
    with pytest.raises(SoftTreesError, match="manifest is damaged"):
        project()
    assert read_files(directory) == before
    (tmp_path / "page.html").touch()
    assert softtrees.view(directory, out=tmp_path / "page.html").html == (tmp_path / "page.html").read_text()


def test_manifest_when_damaged_in_empty_directory_is_replaced(tmp_path):
    (tmp_path / ".softtrees").mkdir()
    (tmp_path / ".softtrees" / "manifest").touch()
    with OutputDirectory(tmp_path, "model", ()).stage_output("run") as staging:
        (staging / "weights").write_text("new")
    assert (tmp_path / "weights").read_text() == "new"


def test_transfer_with_directory_of_different_language_pair_raises(model, tmp_path):
    options = {"src": "en", "bitext": tiny.SAMPLE_BITEXT, "parser": model, "epochs": 0, "out": tmp_path}
    softtrees.transfer(tgt="de", **options)
    before = read_files(tmp_path)
    with pytest.raises(SoftTreesError, match="holds the results for en-de"):
        softtrees.transfer(tgt="nl", **options)
    assert read_files(tmp_path) == before
    shutil.rmtree(tmp_path / "dataset")
    with pytest.raises(SoftTreesError, match="holds the results for de"):
        softtrees.transfer(tgt="nl", **options)


def test_project_with_new_license_rewrites_only_provenance_and_card(project, monkeypatch):
    directory = project().path
    project(tgt="nl", license="cc0-1.0")
    monkeypatch.delattr(Projector, "project_with_parser")
    for argument, expected in [("MIT", "mit"), ("CC BY 4.0", "cc-by-4.0")]:
        assert project(license=argument).provenance["license"] == expected
        assert json.loads((directory / "en-de" / "softtrees.json").read_text())["license"] == expected
        assert load_card_data(directory)["license"] == [expected, "cc0-1.0"]


def test_train_with_new_license_skips_training_and_keeps_edited_card(dataset, model, tmp_path, monkeypatch):
    options = {"data": dataset, "init": model, "max_updates": 1, "out": tmp_path}
    softtrees.train(**options)
    monkeypatch.delattr(TrainingSchedule, "fit")
    assert softtrees.train(**options, license="mit").record["license"] == "mit"
    assert load_card_data(tmp_path)["license"] == "mit"
    (tmp_path / "README.md").write_text("my own words")
    before = read_files(tmp_path)
    with pytest.raises(SoftTreesError, match="added or edited"):
        softtrees.train(**options, license="other")
    assert read_files(tmp_path) == before
