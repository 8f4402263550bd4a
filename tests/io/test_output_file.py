import gzip
import os
import stat

import pytest

import softtrees
from softtrees import SoftTreeParser, SoftTreesError
from softtrees.io.output_file import OutputFile, compute_content_digest, get_cache_directory, rewrite_text

OVERWRITE_ERROR = "not an unedited result"


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "out.txt"


def test_output_file_with_unedited_output_replaces_it_without_extra_files(output_path):
    output_path.touch()
    for text in ("first", "second"):
        OutputFile(output_path, "parse").write([text])
    assert [(path, path.read_text()) for path in output_path.parent.iterdir()] == [(output_path, "second")]
    records = "".join(path.name + path.read_text() for path in (get_cache_directory() / "written").iterdir())
    assert set(records) <= set("0123456789abcdef")


def test_output_file_with_different_purpose_raises_on_construction(output_path):
    OutputFile(output_path, "parse").write(["trees"])
    with pytest.raises(SoftTreesError, match=OVERWRITE_ERROR):
        OutputFile(output_path, "view")


def test_output_file_with_copy_of_output_raises(output_path, write_file):
    OutputFile(output_path, "parse").write(["trees"])
    with pytest.raises(SoftTreesError, match=OVERWRITE_ERROR):
        OutputFile(write_file("copy", "trees"), "parse").write(["other"])


def test_output_file_with_unknown_file_raises_at_first_difference(write_file):
    user_file = write_file("user.txt", "ab")
    chunks = iter("axyz")
    with pytest.raises(SoftTreesError, match=OVERWRITE_ERROR):
        OutputFile(user_file, "parse").write(chunks)
    assert user_file.read_text() == "ab"
    assert list(chunks) == ["y", "z"]
    assert list(user_file.parent.iterdir()) == [user_file]


@pytest.mark.parametrize(("name", "content"), [("longer", b"abc"), ("shorter", b"a"), ("plain.gz", b"ab")])
def test_output_file_with_nearly_identical_content_raises(write_file, name, content):
    user_file = write_file(name, content)
    with pytest.raises(SoftTreesError, match=OVERWRITE_ERROR):
        OutputFile(user_file, "parse").write("ab")
    assert user_file.read_bytes() == content


def test_output_file_with_identical_text_succeeds(write_file):
    gzip_file = write_file("same.gz", gzip.compress(b"ab", mtime=1))
    OutputFile(gzip_file, "parse").write("ab")
    assert gzip.decompress(gzip_file.read_bytes()) == b"ab"


@pytest.mark.parametrize("previous_text", ["", "a result"])
def test_output_file_edited_during_write_keeps_edit(output_path, previous_text):
    def iter_chunks():
        yield "new"
        output_path.write_text("edited")

    OutputFile(output_path, "parse").write([previous_text])
    with pytest.raises(SoftTreesError, match="changed while"):
        OutputFile(output_path, "parse").write(iter_chunks())
    assert [path.read_text() for path in output_path.parent.iterdir()] == ["edited"]


def test_output_file_with_unwritable_cache_succeeds(output_path, write_file, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(write_file("not-a-directory", "x")))
    for _ in range(2):
        OutputFile(output_path, "parse").write(["trees"])
    assert output_path.read_text() == "trees"


def test_output_file_with_pipe_or_standard_output_writes_directly(output_path, capfd):
    os.mkfifo(output_path)
    reader = os.open(output_path, os.O_RDONLY | os.O_NONBLOCK)
    for path in (output_path, "-"):
        OutputFile(path, "parse").write(["trees"])
    assert os.read(reader, 10) == b"trees"
    assert capfd.readouterr().out == "trees"
    os.close(reader)


def test_rewrite_text_with_stale_digest_raises_and_file_stays_protected(write_file):
    user_file = write_file("user.txt", "first")
    initial_digest = compute_content_digest(user_file)
    rewrite_text(["second"], user_file, initial_digest)
    with pytest.raises(SoftTreesError, match="changed while"):
        rewrite_text(["third"], user_file, initial_digest)
    with pytest.raises(SoftTreesError, match=OVERWRITE_ERROR):
        OutputFile(user_file, "parse").write(["third"])
    assert user_file.read_text() == "second"


def test_parse_with_edited_output_raises_before_loading_model(model, write_file, output_path, monkeypatch):
    text = write_file("a.txt", "the dog reads a book.")
    softtrees.parse(text, model=model, out=output_path)
    output_path.write_text(edited := "# checked\n" + output_path.read_text())
    monkeypatch.setattr(SoftTreeParser, "from_pretrained", None)
    with pytest.raises(SoftTreesError, match=OVERWRITE_ERROR):
        softtrees.parse(text, model=model, out=output_path)
    assert output_path.read_text() == edited


def test_view_with_treebank_as_output_raises(treebank, write_file):
    gold = write_file("gold.conllu", treebank.read_bytes())
    with pytest.raises(SoftTreesError, match=OVERWRITE_ERROR):
        softtrees.view(treebank, out=gold)
    assert gold.read_bytes() == treebank.read_bytes()


@pytest.mark.parametrize("umask", [0o022, 0o007])
def test_save_pretrained_with_umask_applies_it_to_all_files(parser, tmp_path, umask):
    before = os.umask(umask)
    try:
        parser.save_pretrained(tmp_path)
    finally:
        os.umask(before)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o666 & ~umask}
