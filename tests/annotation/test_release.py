import re
import unicodedata

import pytest

import softtrees
from softtrees import SoftTreesError
from softtrees.training.inputs import read_inputs
from tests.support import tiny
from tests.support.annotating import set_cell, split_blocks
from tests.support.checks import read_sentences, run_python
from tests.support.hub import USER


def approve_predictions(text):
    return text.replace("status = guess", "status = approved")


def read_texts_by_file(directory):
    return {path.name: {sentence.text for sentence in read_sentences(path)} for path in directory.glob("*.conllu")}


def test_release_mixed_file_contains_only_valid_approved_sentences(dataset, write_file, tmp_path, caplog):
    predicted_blocks = split_blocks(softtrees.export(dataset))
    approved_blocks = [approve_predictions(block) for block in predicted_blocks[:20]]
    approved_blocks[0] = set_cell(approved_blocks[0], 1, 3, "ARTICLE")
    approved_blocks[1] = set_cell(approved_blocks[1], 1, 5, "Number=Sing|Case=Nom")
    approved_blocks[2] = set_cell(approved_blocks[2], 1, 1, "Respelled")
    approved_blocks[3:6] = [re.sub("sent_id = .*", "sent_id = a b/c", block) for block in approved_blocks[3:6]]
    text = "".join([*approved_blocks, set_cell(predicted_blocks[20], 1, 2, "der"), *predicted_blocks[21:]])
    file = write_file("a.conllu", "\ufeff" + unicodedata.normalize("NFD", text).replace("\n", "\r\n"))
    softtrees.export(file, approved=True, out=tmp_path / "Tales")
    files = sorted((tmp_path / "Tales").glob("*.conllu"))
    assert [path.name for path in files] == [f"de_tales-ud-{split}.conllu" for split in ("dev", "test", "train")]
    result = run_python("-m", "udtools.cli", "--lang", "ud", "--level", "2", *files)
    assert result.returncode == 0, result.stderr
    assert sum(len(source.splits["train"]) for source in read_inputs(files)) == 19
    assert not re.search("Confidence|checksum", "".join(path.read_text() for path in files))
    assert "Left out 20 sentences that nobody" in caplog.text
    assert "a.conllu, line 6" in caplog.text


def test_release_larger_treebank_keeps_split_assignment(write_file, tmp_path):
    def release_trees(count, seed=0):
        file = write_file("a.conllu", tiny.format_conllu(tiny.generate_trees(count)))
        softtrees.export(file, approved=True, lang="en", seed=seed, out=tmp_path / "toy")
        return read_texts_by_file(tmp_path / "toy")

    small, large = release_trees(100), release_trees(300)
    assert all(small[name] < large[name] for name in large)
    assert sum(map(len, large.values())) == len(set.union(*large.values()))
    assert 200 < len(large["en_toy-ud-train.conllu"]) < 260
    assert release_trees(300, seed=1) != large


def test_release_push_is_private_and_loadable(hub, treebank, tmp_path, capsys):
    softtrees.export(treebank, approved=True, lang="en", out=tmp_path / "toy", push=True, license="cc-by-4.0")
    repo = hub.repos["dataset", f"{USER}/softtrees-treebank-en"]
    card, train_sentences = (
        repo.files["README.md"].decode(),
        read_sentences(tmp_path / "toy" / "en_toy-ud-train.conllu"),
    )
    assert repo.private
    assert "license: cc-by-4.0" in card
    assert not any(str(tmp_path).encode() in data for data in repo.files.values())
    exec(re.search(r"```python\n(.*?)```", card, re.S)[1])
    assert capsys.readouterr().out.strip() == str(list(train_sentences[0].tree.heads))
    [fetched] = read_inputs([f"{USER}/softtrees-treebank-en"])
    assert fetched.lang == "en"
    assert list(fetched.splits["train"].iter_gold_trees()) == [sentence.tree for sentence in train_sentences]


def test_release_push_to_repo_with_other_data_raises(hub, project, treebank, tmp_path):
    project(push="soft")
    with pytest.raises(SoftTreesError, match="holds other data"):
        softtrees.export(treebank, approved=True, lang="en", out=tmp_path / "toy", push="soft")


def test_release_only_predictions_raises(dataset, write_file, tmp_path):
    with pytest.raises(SoftTreesError, match="no approved sentence"):
        softtrees.export(write_file("a.conllu", softtrees.export(dataset)), approved=True, out=tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_model_card_accuracy_excludes_training_sentences(undertrained_model, write_file, tmp_path):
    trees = list(dict.fromkeys(tiny.generate_trees(40, seed=7)))
    parts = {"train": trees[:10], "test": trees[5:20], "unseen": trees[10:20], "dev": trees[20:25]}
    files = {
        name: write_file(f"en_{name}.conllu", tiny.format_conllu(split_trees)) for name, split_trees in parts.items()
    }
    run = {
        "data": files["train"],
        "dev": files["dev"],
        "init": undertrained_model,
        "max_updates": 2,
        "out": tmp_path / "m",
    }
    softtrees.train(**run)
    trained = softtrees.train(**run, test=files["test"])
    expected = softtrees.evaluate(files["unseen"], model=trained.path)
    card = (trained.path / "README.md").read_text()
    assert 0 < expected["las"] < 100
    assert f"test.conllu | en | 10 | {expected['words']} | {expected['uas']:.1f} | {expected['las']:.1f} |" in card
    assert "dev.conllu (used to choose the checkpoint) | en | 5 |" in card
