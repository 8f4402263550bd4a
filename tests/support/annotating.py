"""Simulations of the edits that annotators and annotation tools make to a CoNLL-U file."""

import re
import unicodedata


def split_blocks(text):
    return [block + "\n\n" for block in text.split("\n\n")[:-1]]


def map_rows(text, transform_row):
    lines = (line.split("\t") for line in text.split("\n"))
    return "\n".join("\t".join(transform_row(row) if len(row) == 10 else row) for row in lines)


def set_cell(sentence, word, column, value):
    return map_rows(sentence, lambda row: [*row[:column], value, *row[column + 1 :]] if row[0] == str(word) else row)


def correct_relations(sentence):
    """Change every relation but the root, as an annotator who corrects the whole tree."""
    return map_rows(sentence, lambda row: [*row[:7], "root" if row[6] == "0" else "list", *row[8:]])


def strip_comments(text, but=("nothing",)):
    return re.sub(rf"# (?!({'|'.join(but)}) =).*\n", "", text)


def simulate_inception(text):
    """Keep only `sent_id`, `text` and, in MISC, `SpaceAfter`, as INCEpTION does."""
    stripped = strip_comments(text, but=("sent_id", "text"))
    return map_rows(stripped, lambda row: [*row[:9], "SpaceAfter=No" if "SpaceAfter=No" in row[9] else "_"])


def simulate_arborator(text):
    """Add a user and a timestamp, truncate comments at a second ` = `, and sort FEATS and MISC, as Arborator does."""
    text = re.sub(r"(?m)^(# [^=]+ = .*?) = .*", r"\1", text)
    text = re.sub(r"(?m)^(# text = .*\n)", r"\1# user_id = linguist\n# timestamp = 1700000000000.5\n", text)
    return map_rows(
        text,
        lambda row: ["|".join(sorted(cell.split("|"), key=str.lower, reverse=i == 9)) for i, cell in enumerate(row)],
    )


def simulate_conllu_editor(text):
    """Move `sent_id` and `text` before the other comments and add highlights, as ConlluEditor does."""

    def reorder_comments(block):
        lines = block.splitlines(keepends=True)
        leading = [line for line in lines if re.match("# (sent_id|text)", line)]
        return "".join([*leading, "# highlight tokens = 1\n", *(line for line in lines if line not in leading)])

    return "".join(map(reorder_comments, split_blocks(text)))


SAVE_TRANSFORMS = {
    "as it is": str,
    "NFC": lambda text: unicodedata.normalize("NFC", text),
    "NFD": lambda text: unicodedata.normalize("NFD", text),
    "reversed": lambda text: "".join(split_blocks(text)[::-1]),
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no comments": strip_comments,
    "INCEpTION": simulate_inception,
    "ArboratorGrew": simulate_arborator,
    "ConlluEditor": simulate_conllu_editor,
}
