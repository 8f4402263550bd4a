"""Language codes and names, and matching a code against those of a model or a corpus."""

import logging
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from babel import Locale, localedata
from babel.core import get_global
from language_data.names import load_trie, normalize_name
from language_data.util import data_filename

from softtrees.exceptions import SoftTreesError

logger = logging.getLogger(__name__)
# Codes that CLDR distinguishes and that models use interchangeably.
_FALLBACK_CODES = {"no": "nb", "nb": "no", "qu": "quy", "quy": "qu", "ff": "fuv", "fuv": "ff", "nso": "ns"}
# The subtags of phonetic transcriptions and audio recordings, which are not a language's orthography.
_TRANSCRIPTION_SUBTAGS = frozenset("fonipa fonupa fonxsamp fonnapa fonkirsh ipa etic emic zxxx audio".split())


@dataclass(frozen=True)
class _LanguageTag:
    """The lower-case parts of a language code. A part that the code lacks is an empty string."""

    language: str
    script: str
    region: str  # Includes any variant.

    @classmethod
    def from_code(cls, code: str) -> _LanguageTag:
        primary_subtag, *explicit_subtags = _split_subtags(code)
        canonical_code = get_global("language_aliases").get(primary_subtag, primary_subtag)
        language, *implied_subtags = canonical_code.lower().split("_")
        subtags = explicit_subtags + implied_subtags
        scripts = [subtag for subtag in subtags if re.fullmatch("[a-z]{4}", subtag)]
        regions = [subtag for subtag in subtags if subtag not in (*scripts, "xx")]  # mBART's XX is not a region.
        return cls(language, scripts[0] if scripts else "", "_".join(regions))

    @property
    def likely_script(self) -> str:
        """The explicit script, or else CLDR's likely script for the language and region."""
        likely_subtags = get_global("likely_subtags")
        full_code = likely_subtags.get(f"{self.language}_{self.region.upper()}") or likely_subtags.get(self.language)
        return self.script or (full_code.split("_")[1].lower() if full_code else "")


@cache
def get_base_language(code: str) -> str:
    """Return the shortest code of the language, without subtags: `en` for `en-GB`, `EN` and `eng_Latn`."""
    language = _split_subtags(code)[0]
    if len(language) == 3:
        language = get_global("language_aliases").get(language, language)
    return language.partition("_")[0]


def get_english_name(code: str) -> str | None:
    return Locale("en").languages.get(get_base_language(code))


def is_language(label: str) -> bool:
    """Return whether `label` is the code or the English name of any language."""
    return get_english_name(label) is not None or label.strip().title() in Locale("en").languages.values()


def is_language_name(label: str, code: str, *display_languages: str) -> bool:
    """Return whether `label` is any name of the language `code`, such as Bengali or Bangla, Persian or Farsi."""
    if label.casefold() in _get_display_names(code, *display_languages):
        return True
    name = normalize_name(unicodedata.normalize("NFC", label))
    named_codes = (value.decode() for index in _load_name_indexes() for value in index.get(name, ()))
    return get_base_language(code) in map(get_base_language, named_codes)


def format_safe_name(*codes: str) -> str:
    """Join language `codes` into a name that is valid for a directory, a dataset config and a repository."""
    return "-".join(re.sub(r"[^A-Za-z0-9]+", "_", code).strip("_") or "und" for code in codes)


def match_language_codes(code: str, candidates: Iterable[str]) -> list[str]:
    """Return the `candidates` that have the language of `code`, in any script and region."""
    language = _LanguageTag.from_code(code).language
    candidate_languages = {candidate: _LanguageTag.from_code(candidate).language for candidate in candidates}
    if language not in candidate_languages.values():
        language = _FALLBACK_CODES.get(language, language)
    return sorted(candidate for candidate in candidate_languages if candidate_languages[candidate] == language)


def choose_language(code: str, candidates: Iterable[str], resource_name: str) -> str | None:
    """Return the candidate that best matches `code`, or `None` if none has its language.

    A candidate for another region is returned with a warning.

    Args:
        candidates: The language codes of a model or a corpus.
        resource_name: The name of that model or corpus, for messages.

    Raises:
        SoftTreesError: If all matches are in another script, or several match equally well.
    """
    matches = match_language_codes(code, candidates)
    if not matches:
        return None
    for match in matches:
        if _split_subtags(match) == _split_subtags(code):
            return match

    requested = _LanguageTag.from_code(code)
    script = requested.likely_script if requested.script or requested.region else ""
    distances = {}
    for match in matches:
        tag = _LanguageTag.from_code(match)
        if not script or tag.likely_script in (script, ""):
            distances[match] = (tag.region != requested.region, bool(tag.region), bool(tag.script))
    best_matches = [match for match in distances if distances[match] == min(distances.values())]
    if len(best_matches) != 1:
        qualifier = "as" if best_matches else "only as"
        remedy = "give one of those codes" if len(matches) > 1 else "give that code if its script is acceptable"
        raise SoftTreesError(f"{resource_name} has {code} {qualifier} {' and '.join(matches)}; {remedy}")

    selected = _LanguageTag.from_code(best_matches[0])
    if requested.region not in ("", selected.region) or requested.script not in ("", selected.likely_script):
        logger.warning(f"Warning: {resource_name} has no {code}, so its {best_matches[0]} is used.")
    return best_matches[0]


def select_language_tags(code: str, tags: Iterable[str]) -> list[str]:
    """Return those of a file's `tags` that write the language `code` in one writing system, an exact match first.

    Regional tags such as `en` and `en-US` are read together, unless `code` names one region that the file has. Without
    an exact match, an orthography is preferred to a transcription, and several writing systems give an empty list.
    """
    systems = {tag: _get_writing_system(tag) for tag in tags if get_base_language(tag) == get_base_language(code)}
    requested_region = _LanguageTag.from_code(code).region
    requested_system = _get_writing_system(code)
    exact_tags = [tag for tag in systems if _split_subtags(tag) == _split_subtags(code)]
    if exact_tags or (len(_split_subtags(code)) > 1 and requested_system in systems.values()):
        selected = [tag for tag in systems if systems[tag] == requested_system and tag not in exact_tags]
        if exact_tags and requested_region:
            selected = [tag for tag in selected if _LanguageTag.from_code(tag).region in ("", requested_region)]
        return exact_tags + selected
    selected = [tag for tag in systems if _TRANSCRIPTION_SUBTAGS.isdisjoint(_split_subtags(tag))] or list(systems)
    return selected if len({systems[tag] for tag in selected}) == 1 else []


@cache
def _get_display_names(code: str, *display_languages: str) -> frozenset[str]:
    """Return the case-folded names of the language `code` in English, in itself and in `display_languages`."""
    language = get_base_language(code)
    locale_codes = map(get_base_language, ("en", code, *display_languages))
    locales = [Locale(locale_code) for locale_code in locale_codes if localedata.exists(locale_code)]
    return frozenset(locale.languages[language].casefold() for locale in locales if language in locale.languages)


@cache
def _load_name_indexes() -> list[Mapping[str, list[bytes]]]:
    """Load the maps from language names to codes: one of English names, and one of names in all languages."""
    return [load_trie(data_filename(f"trie/{locale}/name_to_language.marisa")) for locale in ("en", "und")]


def _get_writing_system(tag: str) -> tuple[str, str]:
    """Return the script of `tag`, and its variant and private-use subtags."""
    suffix = "-".join(_split_subtags(tag)[1:]) + "-"
    return _LanguageTag.from_code(tag).likely_script, re.sub(r"^([a-z]{4}-|-)?(([a-z]{2}|\d{3})-)?", "", suffix)


def _split_subtags(code: str) -> list[str]:
    return re.split("[-_]", code.strip().lower())
