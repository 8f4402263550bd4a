"""The source Bibles for a target Bible: a catalogue of open ones to download, or a local directory."""

import logging
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants
from huggingface_hub.utils import httpx

from softtrees.core.languages import get_base_language, is_language, match_language_codes
from softtrees.core.provenance import SourceBibleOrigin
from softtrees.exceptions import SoftTreesError
from softtrees.io.formats import open_input
from softtrees.io.output_file import open_atomic
from softtrees.io.text import TextFile
from softtrees.io.verses import EBIBLE_LINE_COUNT, is_ebible_file

logger = logging.getLogger(__name__)
BASE_URL_VARIABLE = "SOFTTREES_BIBLES_URL"
DEFAULT_BASE_URL = "https://raw.githubusercontent.com/BibleNLP/ebible"
EBIBLE_COMMIT = "2bde52b4c2cfd7056cf4ed07c48969647df79744"  # Pinned, since later commits rename files.
_PUBLIC_DOMAIN = "Public domain"
_LOCAL_REMEDY = "or give local source Bibles with --source-bibles"


@dataclass(frozen=True)
class CatalogEntry:
    """A file in the `corpus` directory of the eBible repository. Its name starts with its ISO 639-3 code."""

    file_name: str
    license: str = _PUBLIC_DOMAIN
    copyright: str | None = None

    @property
    def lang(self) -> str:
        return get_base_language(self.file_name)


# Openly licensed translations into languages that the bundled multilingual parser was trained on.
CATALOG = (
    CatalogEntry("arb-arb_vd.txt"),
    CatalogEntry("ces-ces1613.txt"),
    CatalogEntry("cmn-cmn_cu89t.txt"),
    CatalogEntry("deu-deu1951.txt", "CC BY 4.0", "© 1951 Genfer Bibelgesellschaft (Geneva Bible Society)"),
    CatalogEntry("eng-engwebp.txt"),
    CatalogEntry("fra-fraLSG.txt"),
    CatalogEntry("hat-hatbsa.txt", "CC BY-SA 4.0", "© 2017-2023 Ron Smith"),
    CatalogEntry("heb-heb.txt"),
    CatalogEntry("hin-hin2017.txt", "CC BY-SA 4.0", "© 2017, 2018, 2019 Bridge Connectivity Solutions"),
    CatalogEntry("hrv-hrv.txt"),
    CatalogEntry("ind-indags.txt", "CC BY-SA 4.0", "© 2021-2023 Jonathan Gallagher"),
    CatalogEntry("ita-ita1927.txt"),
    CatalogEntry("jpn-jpn1965.txt"),
    CatalogEntry("mal-malc.txt", "CC BY-SA 4.0", "© 2021 Biblica, Inc."),
    CatalogEntry("nld-nld1939.txt"),
    CatalogEntry("pes-pesOPV.txt"),
    CatalogEntry("por-porbr2018.txt", "CC BY 3.0", "© 2018 Diego Santos, Mario Sérgio, e Marco Teles"),
    CatalogEntry("ron-ronbtf.txt"),
    CatalogEntry("rus-russyn.txt"),
    CatalogEntry("spa-spapddpt.txt", "CC BY 4.0", "© 2020 Asociacion Biblica Latinoamericana"),
    CatalogEntry("uig-uigara.txt", "CC BY-SA 4.0", "© 2010 Mukeddes Kalam - Uyghur Bible Translation Committee"),
    CatalogEntry("ukr-ukronpu.txt", "CC BY-SA 4.0", "© 2022 Biblica, Inc."),
    CatalogEntry("vie-vie1934.txt"),
)


@dataclass(frozen=True)
class SourceBible:
    """An open source Bible. `entry` is `None` for a local one, whose licence is unknown."""

    file: TextFile
    lang: str
    entry: CatalogEntry | None = None

    def describe(self) -> SourceBibleOrigin:
        origin = self.file.describe()
        return {
            "lang": self.lang,
            "name": f"BibleNLP/ebible, corpus/{self.entry.file_name}" if self.entry else origin["name"],
            "revision": EBIBLE_COMMIT if self.entry else origin["revision"],
            "license": self.entry.license if self.entry else None,
            "copyright": self.entry.copyright if self.entry else None,
        }


def open_source_bibles(
    directory: str | os.PathLike[str] | None, languages: Collection[str], excluded_language: str
) -> list[SourceBible]:
    """Open the source Bibles in `directory`, or else those of `CATALOG`, downloading any that are not cached.

    Args:
        directory: Holds a file or a directory of books for each language, named by its code, as in `eng.tsv`.
        languages: Only Bibles in these languages are opened.
        excluded_language: The target language, which is no source for itself.
    """
    paths = _list_local_bibles(Path(directory)) if directory else {}
    entries = {} if directory else {entry.lang: entry for entry in CATALOG}
    available = sorted(paths or entries)
    selected = [
        lang
        for lang in available
        if match_language_codes(lang, languages) and not match_language_codes(lang, [excluded_language])
    ]
    if not selected:
        expected = "--src" if len(languages) == 1 else "the languages of --parser"
        raise SoftTreesError(
            f"{directory or 'the catalogue'} has no source Bible in {expected} ({' '.join(languages)}), only in "
            f"{' '.join(available)}; choose another --src, or give --bitext a source Bible before yours"
        )
    if directory:
        return [SourceBible(open_input(paths[lang]), lang) for lang in selected]
    return [SourceBible(TextFile(download_bible(entries[lang])), lang, entries[lang]) for lang in selected]


def download_bible(entry: CatalogEntry) -> Path:
    """Return the path of `entry` in the assets cache, downloading it first if it is absent."""
    path = Path(constants.HF_ASSETS_CACHE, "softtrees", "bibles", EBIBLE_COMMIT, entry.file_name)
    if path.is_file():
        return path
    if constants.HF_HUB_OFFLINE:
        raise SoftTreesError(
            f"the source Bible {entry.file_name} is not cached, and offline mode is on; unset HF_HUB_OFFLINE and "
            f"TRANSFORMERS_OFFLINE, {_LOCAL_REMEDY}"
        )
    base_url = os.environ.get(BASE_URL_VARIABLE) or DEFAULT_BASE_URL
    url = f"{base_url.rstrip('/')}/{EBIBLE_COMMIT}/corpus/{entry.file_name}"

    def make_error(problem: str) -> SoftTreesError:
        return SoftTreesError(f"{url}: {problem}; check the connection and run the command again, {_LOCAL_REMEDY}")

    def validate_download(temporary_path: Path) -> None:
        if not is_ebible_file(TextFile(temporary_path)):
            raise make_error(f"the response is not a Bible of {EBIBLE_LINE_COUNT:,} lines")

    logger.info(f"Downloading the source Bible {entry.file_name}.")
    try:
        # Not the Hub's session, so that no Hub credential or hook applies to this host.
        response = httpx.get(url, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT, follow_redirects=True)
    except httpx.TimeoutException:
        raise make_error("the server did not answer in time") from None
    except httpx.HTTPError, httpx.InvalidURL:
        raise make_error("the server could not be reached, or the connection dropped") from None
    if not response.is_success:
        raise make_error(f"the server answered with error {response.status_code}")
    with open_atomic(path, validate_download) as file:
        file.write(response.content)
    return path


def _list_local_bibles(directory: Path) -> dict[str, Path]:
    """Return the entries of `directory` whose names start with a language code, by language."""
    if not directory.is_dir():
        raise SoftTreesError(f"--source-bibles {directory} is not a directory; give one with files such as eng.tsv")
    paths: dict[str, Path] = {}
    for path in sorted(directory.iterdir()):
        lang = get_base_language(path.name.partition(".")[0])
        if len(lang) <= 3 and is_language(lang) and paths.setdefault(lang, path) != path:
            raise SoftTreesError(f"{paths[lang]} and {path} are both in {lang}; remove one from --source-bibles")
    if not paths:
        raise SoftTreesError(f"--source-bibles {directory} has no Bible named by a language code; rename it eng.tsv")
    return paths
