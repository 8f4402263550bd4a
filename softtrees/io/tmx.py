"""Translation memories in TMX."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from softtrees.core.languages import get_base_language, select_language_tags
from softtrees.core.sentence import TextPair
from softtrees.exceptions import SoftTreesError
from softtrees.io.columns import ColumnSelector, PairColumnSelector
from softtrees.io.text import TextFile, detect_root_tag, read_xml

_CODE_ELEMENTS = ("bpt", "ept", "it", "ph", "ut")  # Their content is the original document's markup.
# XML text cannot contain these two characters, so they can stand for removed markup until its context is known.
_BREAK, _PLACEHOLDER = "\x01", "\x02"
_BREAK_NAMES = frozenset(
    "br cr lb pb cb hr tab break linebreak line-break newline p div li ul ol dd dt td th tr table blockquote "
    "h1 h2 h3 h4 h5 h6".split()
)
_FORMAT_NAMES = frozenset("a b i u s g em strong span font sub sup small big code bx ex wbr softhyphen shy".split())
_TAG = re.compile(
    r"<(?P<closing>/)?(?P<name>[A-Za-z0-9][\w:-]*)"
    r"""(?P<attributes>(?:\s+[\w:-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s<>"']+))*+)\s*(?P<empty>/)?>"""
)
_ENTITY = re.compile(r"&(?:[A-Za-z][A-Za-z0-9]{1,30}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});")
_UNSPACED_SCRIPT = re.compile("[\u3000-\u30ff\u3400-\u9fff\uff01-\uff9f]+")  # Chinese and Japanese.
_NATIVE_BREAK = re.compile(r"\\(?:[nrt]|line|par|tab)\b|^\s+$")


def is_tmx_file(file: TextFile) -> bool:
    return file.suffix == ".tmx" or detect_root_tag(file) == "tmx"


def read_tmx_pairs(file: TextFile, columns: PairColumnSelector) -> Iterator[TextPair]:
    """Yield a pair for each unit. A side is blank if the unit lacks its language."""
    elements = list(read_xml(file).iter("tu"))
    units = [_read_variants(file, element) for element in elements]
    source, target = columns.sides
    source_tags, target_tags = _select_tags(file, units, source, target), _select_tags(file, units, target, source)
    for index, (element, unit) in enumerate(zip(elements, units, strict=True), 1):
        source_text, target_text = (next(filter(None, map(unit.get, tags)), "") for tags in (source_tags, target_tags))
        yield TextPair(index, source_text, target_text, id=element.get("tuid"))


def extract_segment_text(segment: Element) -> str:
    """Return the text of a `<seg>` element, with a space wherever removed markup separated two words."""
    text = _remove_tags(_decode_entities("".join(_iter_text(segment))))
    text = re.sub(f"[{_BREAK}{_PLACEHOLDER}]+", _resolve_separator, text)
    return re.sub(r"[ \t\r\n]+", " ", text).strip()


def _iter_text(element: Element) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if child.tag in _CODE_ELEMENTS:
            yield _convert_code(child)
        elif child.text or len(child):
            yield from _iter_text(child)
        elif child.tag != "hi":
            yield _get_separator(child.tag, is_standalone=True)
        yield child.tail or ""


def _convert_code(element: Element) -> str:
    """Return the separator, or the character, that a code element stands for."""
    code, code_type = "".join(element.itertext()), element.get("type", "").lower().removeprefix("x-")
    if _ENTITY.fullmatch(code):
        return code
    if code_type in _BREAK_NAMES or _NATIVE_BREAK.search(code):
        return _BREAK
    names = [tag["name"] for tag in _TAG.finditer(_decode_entities(code))] or [code_type]
    return "".join(_get_separator(name, is_standalone=element.tag in ("ph", "ut")) for name in names)


def _get_separator(name: str, *, is_standalone: bool) -> str:
    """Return what replaces the tag `name`. Formatting can change inside a word, so it separates nothing."""
    name = name.lower().rpartition(":")[2]
    if name in _BREAK_NAMES or name.rstrip("0123456789") == "br":
        return _BREAK
    return _PLACEHOLDER if is_standalone and name not in _FORMAT_NAMES else ""


def _decode_entities(text: str) -> str:
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text).replace("\N{SOFT HYPHEN}", "")


def _remove_tags(text: str) -> str:
    """Remove tags that were escaped as text. `a < b` and a name in angle brackets, such as `<Enter>`, are not tags."""
    closed_names = {tag["name"] for tag in _TAG.finditer(text) if tag["closing"]}

    def replace_tag(tag: re.Match[str]) -> str:
        name = tag["name"]
        is_known = (name.lower() if len(name) > 1 else name) in _FORMAT_NAMES or name in _BREAK_NAMES or name == "BR"
        if name in closed_names:
            return _get_separator(name, is_standalone=False)
        return _get_separator(name, is_standalone=True) if is_known or tag["attributes"] or tag["empty"] else tag[0]

    return _TAG.sub(replace_tag, text)


def _resolve_separator(match: re.Match[str]) -> str:
    """Return a space for a break, and for a placeholder between words, except in scripts with no spaces."""
    before, after = match.string[match.start() - 1 : match.start()], match.string[match.end() : match.end() + 1]
    if not (before and after) or _UNSPACED_SCRIPT.fullmatch(before + after):
        return ""
    ends_word = unicodedata.category(before)[0] in "LMN" or before in ".,;:!?)।"
    return " " if _BREAK in match[0] or (ends_word and after.isalnum()) else ""


def _read_variants(file: TextFile, unit: Element) -> dict[str, str]:
    """Return the text of each variant of `unit` by its normalised language tag."""
    texts = {}
    for variant in unit.iterfind("tuv"):
        tag = variant.get("{http://www.w3.org/XML/1998/namespace}lang") or variant.get("lang") or ""
        try:
            texts[_normalize_tag(tag)] = " ".join(map(extract_segment_text, variant.iterfind("seg")))
        except RecursionError:
            raise SoftTreesError(f"{file.name}: a <seg> has too many nested elements; export it again") from None
    return texts


def _select_tags(
    file: TextFile, units: Sequence[dict[str, str]], column: ColumnSelector, opposite_column: ColumnSelector
) -> list[str]:
    """Return the language tags to read for `column`, best first, and warn of the units that have only related tags."""
    code, opposite_code = (_normalize_tag(str(side.name or side.lang)) for side in (column, opposite_column))
    available_tags = sorted({tag for unit in units for tag in unit})
    related_tags = [tag for tag in available_tags if get_base_language(tag) == get_base_language(code)]
    related_tags = [tag for tag in related_tags if tag == code or tag != opposite_code]
    tags = select_language_tags(code, related_tags)
    if not tags or any(code not in unit and len(unit.keys() & tags) > 1 for unit in units):
        listing = ", ".join(related_tags or available_tags)
        problem = f"cannot tell which of its languages ({listing}) is {column.name or column.lang}"
        raise SoftTreesError(f"{file.name}: {problem}; check --src and --tgt, or name the two with --columns")
    unread_counts = Counter(
        tag for unit in units if unit.keys().isdisjoint(tags) for tag in unit if tag in related_tags
    )
    for tag, unit_count in unread_counts.items():
        file.warn(f"left out {unit_count:,} units whose language is {tag}, not {code}")
    return tags


def _normalize_tag(tag: str) -> str:
    return tag.strip().lower().replace("_", "-")
