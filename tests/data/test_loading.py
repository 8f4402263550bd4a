import errno
import io
import json
import os
import shutil
import socket
import tempfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from datasets import DatasetDict, concatenate_datasets, load_dataset

import softtrees
from softtrees import SoftTreesError
from softtrees.data.loading import HubBitextSample, is_dataset_directory, open_dataset, open_datasets
from softtrees.io.columns import PairColumnSelector


def serialize_parquet(**columns):
    pq.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


@pytest.fixture
def read_pair(hub, tmp_path):
    files = {
        f"en-{code}/train-0.parquet": serialize_parquet(english=["en"], non_english=[code])
        for code in ("tr", "pt", "zh-tw")
    }
    files["da-en/train-0.parquet"] = serialize_parquet(translation=[{"da": "da", "en": "en"}])
    hub.add_repo("dataset", name := f"corpus/{tmp_path.name}", False, files)

    def read_first_pair(src, tgt):
        file = HubBitextSample(name, PairColumnSelector(src, tgt), 5, 0)
        return tuple(json.loads(next(file.iter_lines())).values())

    return read_first_pair


@pytest.mark.parametrize(
    ("requested", "expected"),
    [("en tur", "en tr"), ("eng pt-BR", "en pt"), ("tr en", "tr en"), ("en dan", "en da"), ("en zh_Hant", "en zh-tw")],
)
def test_hub_bitext_sample_equivalent_code_finds_pair(read_pair, requested, expected):
    assert read_pair(*requested.split()) == tuple(expected.split())


def test_hub_bitext_sample_missing_pair_lists_languages(read_pair):
    with pytest.raises(SoftTreesError, match=r"no en-cy .*pairs en with da, pt, tr, zh-tw"):
        read_pair("en", "cy")
    with pytest.raises(SoftTreesError, match="it has da, en, pt"):
        read_pair("cy", "ga")


def test_hub_bitext_sample_cached_pair_loads_offline(read_pair, hub, monkeypatch):
    first_pair = read_pair("en", "tr")
    hub.injected_failure = (".", "drop")
    assert read_pair("en", "tr") == first_pair
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert read_pair("en", "tr") == first_pair
    with pytest.raises(SoftTreesError, match="offline mode"):
        read_pair("en", "pt")


def test_open_datasets_concatenated_languages_are_separated(dataset, project):
    splits = [load_dataset(str(path))["train"] for path in (dataset, project(tgt="nl", max_pairs=10).path)]
    datasets = open_datasets(concatenate_datasets(splits))
    assert [(opened.get_language(), len(opened.splits["train"])) for opened in datasets] == [("de", 36), ("nl", 9)]


@pytest.fixture
def train_file(dataset, tmp_path):
    """The train split of a copy of the dataset, in a directory whose name has glob characters."""
    return shutil.copytree(dataset, tmp_path / "trees [old]") / "en-de" / "train-00000-of-00001.parquet"


def test_open_dataset_file_replaced_with_same_mtime_is_not_stale(train_file):
    original = open_dataset(train_file.parent)
    status = train_file.stat()
    pq.write_table(pq.read_table(train_file).slice(0, 5), train_file)
    os.utime(train_file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert len(open_dataset(train_file.parent).splits["train"]) == 5
    assert len(list(original.splits["train"])) == 36


def test_open_dataset_directory_leaves_no_cache_or_output(dataset, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    capfd.readouterr()
    open_dataset(dataset)
    assert list(tmp_path.iterdir()) == []
    assert capfd.readouterr().err == ""


def test_open_dataset_directory_makes_no_connection(dataset, monkeypatch):
    addresses = []

    def record_address(*arguments, **_options):
        addresses.append(arguments)
        raise OSError

    monkeypatch.setattr(socket, "getaddrinfo", record_address)
    monkeypatch.setattr(socket.socket, "connect", record_address)
    monkeypatch.setattr("datasets.config.HF_UPDATE_DOWNLOAD_COUNTS", True)
    open_dataset(dataset)
    assert addresses == []


@pytest.mark.skipif(os.name == "nt", reason="Windows reads the rows into memory")
def test_open_dataset_directory_is_memory_mapped(train_file):
    pq.write_table(pa.concat_tables([pq.read_table(train_file)] * 100), train_file)
    allocated_bytes = pa.total_allocated_bytes()
    table = open_dataset(train_file.parent).splits["train"].table
    assert pa.total_allocated_bytes() - allocated_bytes < table.nbytes / 5


@pytest.mark.parametrize("span", [slice(-100, None), slice(4, 2000)], ids=["footer", "pages"])
def test_open_dataset_damaged_parquet_raises(train_file, span):
    content = bytearray(train_file.read_bytes())
    content[span] = b"\xff" * len(content[span])
    train_file.write_bytes(content)
    with pytest.raises(SoftTreesError, match="a Parquet file in en-de is damaged"):
        open_dataset(train_file.parent)


def test_open_dataset_full_temporary_directory_is_named(dataset, monkeypatch):
    def raise_disk_full(*_arguments, **_options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("datasets.arrow_writer.ArrowWriter.write_table", raise_disk_full)
    with pytest.raises(SoftTreesError, match="free some disk space, or set TMPDIR"):
        open_dataset(dataset)


def test_open_dataset_empty_train_split_raises(train_file):
    pq.write_table(pq.read_table(train_file).slice(0, 0), train_file)
    with pytest.raises(SoftTreesError, match="no rows in its train split"):
        open_dataset(train_file.parent)


@pytest.mark.parametrize("split", [None, "train"], ids=["DatasetDict", "Dataset"])
def test_commands_save_to_disk_directory_is_accepted(dataset, model, tmp_path, split):
    loaded = load_dataset(str(dataset), split=split)
    directory = tmp_path / "saved"
    loaded.save_to_disk(directory)
    assert is_dataset_directory(directory)
    assert softtrees.export(directory) == softtrees.export(loaded)
    assert "Hund" in softtrees.view(directory).html
    record = softtrees.train(data=directory, init=model, max_updates=1, out=tmp_path / "model").record
    assert record["data"][0]["name"] == "saved"


def test_open_dataset_incomplete_save_to_disk_directory_raises(dataset, tmp_path):
    load_dataset(str(dataset), split="train").save_to_disk(tmp_path)
    next(tmp_path.glob("*.arrow")).unlink()
    with pytest.raises(SoftTreesError, match="call save_to_disk again"):
        open_dataset(tmp_path)


def test_open_dataset_saved_dict_without_train_split_raises(dataset, tmp_path):
    DatasetDict(test=load_dataset(str(dataset), split="train")).save_to_disk(tmp_path)
    with pytest.raises(SoftTreesError, match="no rows in its train split"):
        open_dataset(tmp_path)


def test_is_dataset_directory_model_or_file_is_false(model):
    assert not is_dataset_directory(model)
    assert not is_dataset_directory(model / "config.json")
