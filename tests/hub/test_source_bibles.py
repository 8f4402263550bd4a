from pathlib import Path

import pytest
from huggingface_hub import constants

from softtrees import SoftTreesError
from softtrees.core.languages import match_language_codes
from softtrees.hub.parsers import BUNDLED_PARSERS, read_parser_settings
from softtrees.hub.source_bibles import CATALOG, EBIBLE_COMMIT, CatalogEntry, download_bible, open_source_bibles
from tests.support.bibles import format_ebible, format_usfm, format_verse_lines, generate_verses

ENTRY = CatalogEntry("eng-engwebp.txt")
VERSES = generate_verses(3)
BIBLE = format_ebible(VERSES)


@pytest.fixture
def server(bible_server):
    bible_server.files[ENTRY.file_name] = BIBLE
    return bible_server


def list_cached_files():
    return [path for path in Path(constants.HF_ASSETS_CACHE).rglob("*") if path.is_file()]


def test_catalog_each_entry_has_a_distinct_language_of_the_multilingual_parser():
    languages = read_parser_settings(BUNDLED_PARSERS["multilingual"])["languages"]
    assert len({code for entry in CATALOG for code in match_language_codes(entry.lang, languages)}) == len(CATALOG)


def test_catalog_licensed_entry_names_its_copyright_holder():
    assert [entry for entry in CATALOG if entry.license.startswith("CC") and not entry.copyright] == []


def test_download_bible_empty_cache_requests_the_pinned_commit_without_the_token(server):
    assert download_bible(ENTRY).read_text() == BIBLE
    [(path, headers)] = server.requests
    assert path == f"/{EBIBLE_COMMIT}/corpus/eng-engwebp.txt"
    assert "Authorization" not in headers


@pytest.mark.parametrize("is_offline", [False, True])
def test_download_bible_cached_file_sends_no_request(server, monkeypatch, is_offline):
    path = download_bible(ENTRY)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", is_offline)
    assert download_bible(ENTRY) == path
    assert len(server.requests) == 1


def test_download_bible_offline_without_cache_raises_before_any_request(server, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SoftTreesError, match=r"offline mode is on.*--source-bibles"):
        download_bible(ENTRY)
    assert server.requests == []


@pytest.mark.parametrize(
    ("failure", "message"),
    [(404, "error 404"), (500, "error 500"), ("disconnect", "connection dropped"), ("partial", "connection dropped")],
)
def test_download_bible_failed_request_caches_nothing_and_can_be_retried(server, failure, message):
    server.failure = failure
    with pytest.raises(SoftTreesError, match=f"{message}.*--source-bibles"):
        download_bible(ENTRY)
    assert list_cached_files() == []
    server.failure = None
    assert download_bible(ENTRY).read_text() == BIBLE


def test_download_bible_unresponsive_server_times_out(server, monkeypatch):
    server.failure = "timeout"
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.2)
    with pytest.raises(SoftTreesError, match="did not answer in time"):
        download_bible(ENTRY)


@pytest.mark.parametrize("body", [BIBLE[:30_000], "<html>Sign in to this network</html>"], ids=["truncated", "html"])
def test_download_bible_invalid_body_caches_nothing(server, body):
    server.files[ENTRY.file_name] = body
    with pytest.raises(SoftTreesError, match="not a Bible of 41,899 lines"):
        download_bible(ENTRY)
    assert list_cached_files() == []


def test_open_source_bibles_catalog_downloads_only_requested_languages_other_than_the_target(server):
    [bible] = open_source_bibles(None, ["en", "fr"], "fra")
    assert bible.describe()["revision"] == EBIBLE_COMMIT
    assert len(server.requests) == 1


def test_open_source_bibles_directory_opens_files_and_books_by_language_code(server, tmp_path, write_file):
    (tmp_path / "fr").mkdir()
    write_file("fr/mark.usfm", format_usfm(VERSES))
    for name in ("eng.tsv", "wol.tsv", "README.md", ".DS_Store"):
        write_file(name, format_verse_lines(VERSES))
    bibles = open_source_bibles(tmp_path, ["en", "fr", "de"], "usp")
    assert [(bible.lang, bible.describe()["name"]) for bible in bibles] == [("en", "eng.tsv"), ("fr", "fr")]
    assert server.requests == []


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["eng.tsv", "en.txt"], "are both in en"),
        (["bible.tsv"], "no Bible named by a language code"),
        (["fra.tsv"], r"no source Bible in --src \(en\), only in fr"),
    ],
)
def test_open_source_bibles_unusable_directory_raises(tmp_path, write_file, names, message):
    for name in names:
        write_file(name, format_verse_lines(VERSES))
    with pytest.raises(SoftTreesError, match=message):
        open_source_bibles(tmp_path, ["en"], "wo")


def test_open_source_bibles_missing_directory_raises(tmp_path):
    with pytest.raises(SoftTreesError, match="is not a directory"):
        open_source_bibles(tmp_path / "missing", ["en"], "wo")
