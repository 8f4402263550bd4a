"""A run or a push without `license` keeps the licence of the output directory or the repo."""

import json

import pytest
from huggingface_hub import RepoCard

import softtrees
from softtrees.annotation.release import read_release_license
from tests.support.hub import USER


def get_license(card):
    license = RepoCard(card.decode()).data.to_dict()["license"]
    return license[0] if isinstance(license, list) and len(license) == 1 else license


@pytest.fixture(params=["dataset", "model", "treebank"])
def kind(request):
    return request.param


@pytest.fixture
def run_command(kind, project, model, treebank):
    def run_with_options(**options):
        if kind == "dataset":
            project(max_pairs=4, **options)
        elif kind == "model":
            softtrees.train(data=treebank, init=model, epochs=0, **options)
        else:
            softtrees.export(treebank, approved=True, lang="en", **options)

    return run_with_options


@pytest.mark.parametrize("second_directory", ["first", "second"])
def test_push_without_license_keeps_that_of_the_repo(hub, kind, run_command, tmp_path, second_directory):
    name = f"{USER}/{kind}-{tmp_path.name}"
    run_command(push=name, license="mit", out=tmp_path / "first" / "toy")
    run_command(push=name, seed=1, out=tmp_path / second_directory / "toy")
    files = hub.repos["model" if kind == "model" else "dataset", name].files
    assert get_license(files["README.md"]) == "mit"
    for record_name in files.keys() & {"training.json", "en-de/softtrees.json"}:
        assert json.loads(files[record_name])["license"] == "mit"


def test_push_with_unknown_license_withdraws_the_license(hub, kind, run_command, tmp_path):
    name = f"{USER}/{kind}-{tmp_path.name}"
    for license in ("mit", "unknown"):
        run_command(push=name, license=license, out=tmp_path / "toy")
    assert get_license(hub.repos["model" if kind == "model" else "dataset", name].files["README.md"]) == "unknown"


@pytest.mark.parametrize("kind", ["dataset", "model", "treebank"])
@pytest.mark.parametrize("seed", [0, 1])
def test_rerun_without_license_keeps_that_of_the_directory(run_command, tmp_path, seed):
    run_command(license="mit", out=tmp_path / "toy")
    run_command(seed=seed, out=tmp_path / "toy")
    assert get_license((tmp_path / "toy" / "README.md").read_bytes()) == "mit"


def test_read_release_license_after_release_returns_its_license(treebank, tmp_path):
    assert read_release_license(tmp_path / "toy") is None
    softtrees.export(treebank, approved=True, lang="en", license="mit", out=tmp_path / "toy")
    assert read_release_license(tmp_path / "toy") == "mit"
