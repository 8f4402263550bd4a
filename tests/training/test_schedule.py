import json
import shutil

import pytest
import torch
from datasets import load_dataset

import softtrees
from softtrees import SoftTreeParser, SoftTreesError, SoftTreeTrainer
from softtrees.projection.denoiser import ProjectionDenoiser
from softtrees.projection.refinement import Refiner
from softtrees.training.schedule import TrainingRound, interpolate_weights, prepare_dataset
from tests.support import tiny
from tests.support.checks import read_weights


def train_with_public_calls(initial_model, dataset_directory, checkpoint_directory):
    parser = SoftTreeParser.from_pretrained(initial_model)
    data = prepare_dataset(parser, load_dataset(str(dataset_directory)))
    refiner = Refiner(parser).fit(data["train"])
    with interpolate_weights(parser, refiner.confidence):
        for index in range(refiner.round_count):
            refined = data.map(refiner, batched=True, fn_kwargs={"round_index": index})
            training_round = TrainingRound(index, refiner.round_count, refiner.confidence)
            arguments = training_round.build_arguments(checkpoint_directory / f"round-{index}")
            trainer = SoftTreeTrainer(
                parser, arguments, train_dataset=refined["train"], eval_dataset=refined["validation"]
            )
            training_round.configure_trainer(trainer)
            trainer.train()
    return parser, refiner


@pytest.mark.parametrize("languages", [["en"], ["en", "fr"]])
def test_public_calls_with_default_settings_reproduce_train(
    model, project, write_file, tmp_path, monkeypatch, languages
):
    initial_model = shutil.copytree(model, tmp_path / "initial")
    config_path = initial_model / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {"languages": languages}))
    lines = tiny.SAMPLE_BITEXT.read_text(encoding="utf-8").splitlines(keepends=True)
    dataset = project(bitext=write_file("repeated.tsv", "".join([*lines, lines[1]]))).path
    trained = softtrees.train(data=dataset, init=initial_model, out=tmp_path / "model").path
    denoised_batches = []
    forward = ProjectionDenoiser.forward
    monkeypatch.setattr(ProjectionDenoiser, "forward", lambda *inputs: denoised_batches.append(1) or forward(*inputs))

    parser, refiner = train_with_public_calls(initial_model, dataset, tmp_path / "checkpoints")
    parser.save_pretrained(tmp_path / "script")

    assert (refiner.confidence > 0) == (len(languages) > 1)
    assert bool(denoised_batches) == (len(languages) > 1)
    torch.testing.assert_close(read_weights(tmp_path / "script"), read_weights(trained), atol=0, rtol=0)
    assert parser.config.temperature == SoftTreeParser.from_pretrained(trained).config.temperature


def test_prepare_dataset_with_corrections_gives_gold_split(model, dataset, write_file):
    approved = write_file("fixed.conllu", softtrees.export(dataset).replace("status = guess", "status = approved", 3))
    data = prepare_dataset(SoftTreeParser.from_pretrained(model), [dataset, approved])
    assert data.num_rows == {"train": 34, "validation": 3, "gold": 3}
    assert data["gold"].unique("lang") == ["de"]


def test_prepare_dataset_with_two_languages_raises(model, dataset, treebank):
    with pytest.raises(SoftTreesError, match="languages de, en"):
        prepare_dataset(SoftTreeParser.from_pretrained(model), [dataset, treebank])
