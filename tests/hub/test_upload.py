import io
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset

import softtrees
from softtrees import SoftTreeParser, SoftTreesError
from softtrees.data.loading import WIKIMATRIX
from softtrees.projection.projector import Projector
from tests.support import tiny
from tests.support.checks import read_rows, run_python
from tests.support.hub import TOKEN, USER


def extract_example(files):
    return re.search(r"```python\n(.*?)```", files["README.md"].decode(), re.S)[1]


def assert_no_secrets(files, *paths):
    for secret in (TOKEN, *map(str, paths)):
        assert not [name for name, data in files.items() if secret.encode() in data]


def test_project_push_is_private_and_card_example_runs_without_softtrees(hub, project, tmp_path, session_directory):
    local = project(push=True).path
    repo = hub.repos["dataset", f"{USER}/softtrees-en-de"]
    assert repo.private
    assert_no_secrets(repo.files, tmp_path, session_directory, tiny.SAMPLE_BITEXT.parent)
    setup_code = "import sys, json, datasets; datasets.config.USE_PARQUET_EXPORT = False"
    check_code = "assert 'softtrees' not in sys.modules; print(json.dumps([*trees['train'], *trees['validation']]))"
    process = run_python("-c", "\n".join([setup_code, extract_example(repo.files), check_code]))
    assert process.returncode == 0, process.stderr
    assert sorted(json.loads(process.stdout.splitlines()[-1]), key=lambda row: row["line"]) == read_rows(local)


def test_train_push_from_hub_dataset_card_example_loads_the_parser(
    hub, project, model, tmp_path, session_directory, capsys
):
    project(push="for-training")
    trained = softtrees.train(data=f"{USER}/for-training", init=model, epochs=1, push="parser", out=tmp_path / "model")
    repo = hub.repos["model", f"{USER}/parser"]
    assert repo.private
    assert_no_secrets(repo.files, tmp_path, session_directory)
    capsys.readouterr()
    exec(extract_example(repo.files))
    [expected] = SoftTreeParser.from_pretrained(trained.path).parse([["Your", "words", "here"]])
    assert capsys.readouterr().out.strip() == str(expected.heads)


def test_push_to_hub_by_default_is_private(hub, parser):
    parser.push_to_hub("direct")
    assert hub.repos["model", f"{USER}/direct"].private
    hub.add_repo("model", f"{USER}/open", private=False)
    with pytest.raises(SoftTreesError, match="public repo"):
        parser.push_to_hub("open")


def test_from_pretrained_private_repo_loads_with_passed_token(hub, parser, monkeypatch):
    parser.push_to_hub("locked")
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(SoftTreesError, match="not found"):
        SoftTreeParser.from_pretrained(f"{USER}/locked")
    loaded = SoftTreeParser.from_pretrained(f"{USER}/locked", token=TOKEN)
    assert loaded.parse([["a", "b"]]) == parser.parse([["a", "b"]])


def test_project_push_to_public_repo_requires_public(hub, project, tmp_path):
    repo = hub.add_repo("dataset", f"{USER}/open", private=False)
    with pytest.raises(SoftTreesError, match="is a public repo"):
        project(push="open")
    assert not repo.files
    assert not (tmp_path / "trees").exists()
    project(push="open", public=True)
    assert "README.md" in repo.files


def test_project_push_several_pairs_keeps_all_in_one_repo(hub, project, model, tmp_path):
    name = f"{USER}/many"
    repo = hub.add_repo(
        "dataset", name, True, {"notes.txt": b"mine", "README.md": b"---\npretty_name: Ours\n---\nOur words."}
    )
    project(push=name)
    project(push=name, tgt="nl", max_pairs=10, license="cc-by-4.0")
    project(push=name, max_pairs=20)
    card = repo.files["README.md"].decode()
    assert repo.files["notes.txt"] == b"mine"
    assert card.count("## English (en) to German") == 1
    assert "Our words." in card
    assert [len(load_dataset(name, config)["train"]) for config in ("en-de", "en-nl", None)] == [18, 9, 18]
    for data, languages in [(name, ["de", "nl"]), (f"nl={name}", ["nl"]), (f"{name}:en-de", ["de"])]:
        assert (
            list(softtrees.train(data=data, init=model, epochs=0, out=tmp_path / "model").record["updates"])
            == languages
        )


@pytest.mark.parametrize(
    ("path", "failure", "message"),
    [
        ("/commit/", 403, "refused access"),
        ("/commit/", 429, "rate-limiting"),
        ("/commit/", 500, "error 500"),
        ("/commit/", "drop", "connection dropped"),
        ("/commit/", "stall", "did not answer"),
        ("/blobs/", 503, "error 503"),
    ],
)
def test_project_rerun_after_failed_push_only_pushes(hub, project, monkeypatch, caplog, path, failure, message):
    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.setattr("softtrees.hub.download.TIMEOUT_SECONDS", 3)
    hub.injected_failure = (path, failure)
    with pytest.raises(SoftTreesError, match=message) as caught:
        project(push=f"flaky-{failure}")
    assert TOKEN not in str(caught.value) + caplog.text
    hub.injected_failure = None
    monkeypatch.delattr(Projector, "project_with_parser")
    project(push=f"flaky-{failure}")
    assert "en-de/softtrees.json" in hub.repos["dataset", f"{USER}/flaky-{failure}"].files


@pytest.mark.parametrize(("token", "message"), [("", "needs a Hub token"), ("hf_wrong", "refused the token")])
def test_project_push_invalid_token_raises_before_computing(project, tmp_path, monkeypatch, token, message):
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(SoftTreesError, match=message):
        project(push=True)
    assert not (tmp_path / "trees").exists()


def test_project_without_bitext_samples_wikimatrix_by_seed(hub, project):
    english, german = zip(*(line.split("\t") for line in tiny.SAMPLE_BITEXT.read_text().splitlines()), strict=True)
    pq.write_table(pa.table({"english": english, "non_english": german}), file := io.BytesIO())
    hub.add_repo("dataset", WIKIMATRIX, False, {"en-de/train-00000-of-00001.parquet": file.getvalue()})
    first, repeated, reseeded = (
        [row["tokens"] for row in read_rows(project(bitext=(), max_pairs=5, seed=seed).path)] for seed in (0, 0, 1)
    )
    assert first == repeated
    assert first != reseeded
    assert len(first) == 5
    assert {"".join(words) for words in first} < {text.replace(" ", "") for text in german}
    with pytest.raises(SoftTreesError, match="has no en-tr"):
        project(bitext=(), tgt="tr")


def test_dataset_card_markup_in_input_is_escaped(project, write_file):
    bitext = write_file("<img src=x>.tsv", "<b>a</b> [x](y) | `z`\t<script>alert(1)</script>\n")
    card = (project(bitext=bitext, tgt="<i>", pretokenized=True).path / "README.md").read_text()
    assert not re.search(r"<(img|b|i|script)\b|\[x\]|`z`", card)
    assert "&#60;script&#62;" in card
