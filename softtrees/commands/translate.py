"""The `translate` command: makes bitext by machine translation."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import MISSING, dataclass
from pathlib import Path

from softtrees import __version__
from softtrees.core.sentence import get_passage_text
from softtrees.exceptions import SoftTreesError
from softtrees.io.columns import ColumnSelector
from softtrees.io.delimited import TableWriter
from softtrees.io.formats import open_input, read_passages
from softtrees.io.output_directory import STATE_DIRECTORY_NAME, check_output_distinct
from softtrees.io.output_file import OutputFile, acquire_lock, write_text
from softtrees.io.text import TextFile, split_chunks
from softtrees.utils.arguments import (
    POSITIVE_INTEGER,
    FilePath,
    LanguageArguments,
    command,
    declare_argument,
)
from softtrees.utils.hashing import hash_values

CHUNK_SENTENCE_COUNT = 256  # Translations are saved in chunks of this size, from which an interrupted run resumes.


@dataclass(frozen=True)
class TranslateArguments(LanguageArguments):
    """Make bitext by machine translation."""

    input: FilePath = declare_argument(MISSING, "one sentence a line, or a CoNLL-U file", positional=True)
    translator: FilePath = declare_argument(
        "facebook/m2m100_418M", "a Hub translation model or a directory", metavar="MODEL"
    )
    beams: int = declare_argument(1, "the width of the beam search", **POSITIVE_INTEGER)
    out: FilePath = declare_argument(MISSING, "the TSV file to write", metavar="FILE.tsv")


@dataclass(frozen=True)
class TranslateOutput:
    """The TSV file, the number of pairs in it, and the number of dropped translations for each reason."""

    path: Path
    kept: int
    dropped: dict[str, int]

    def __str__(self) -> str:
        reasons = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in self.dropped.items())
        dropped_count = sum(self.dropped.values())
        return f"Kept {self.kept:,} translations and dropped {dropped_count:,} ({reasons}).\nBitext: {self.path}"


@command(TranslateArguments)
def translate(options: TranslateArguments) -> TranslateOutput:
    """Write each sentence beside its translation, if that passes the paper's filters. An interrupted run resumes.

    Example:
        print(softtrees.translate("english.txt", src="en", tgt="is", out="en-is.tsv").kept)
    """
    from softtrees.projection.translation import DROP_REASONS, Translator
    from softtrees.utils.batching import chunk_by_size
    from softtrees.utils.devices import ComputeConfig
    from softtrees.utils.distributed import create_progress_bar, get_world_size

    output_path = Path(options.out)
    file = open_input(options.input)
    check_output_distinct(output_path, [options.input, options.translator])
    if options.out == "-" or (output_path.exists() and not output_path.is_file()):
        raise SoftTreesError(f"--out {output_path} is not a file; name one, such as bitext.tsv")
    if get_world_size() > 1:
        raise SoftTreesError("translate runs in one process; start it without accelerate launch")
    table = TableWriter(output_path, options.src, options.tgt)
    has_text = [bool(sentence) for sentence in _read_source_sentences(file, options.src)]
    if not any(has_text):
        raise SoftTreesError(f"{file.name} has no sentences; check the file")

    output_file = OutputFile(
        output_path,
        f"translate --src {options.src} --tgt {options.tgt}",
        accepts_first_line=lambda line: table.is_plausible_first_line(line, _read_source_sentences(file, options.src)),
    )
    state_directory = output_path.resolve().with_name(f".{output_path.name}{STATE_DIRECTORY_NAME}")
    compute_config = ComputeConfig.select(options.device)
    translator = Translator(options.translator, options.src, options.tgt, compute_config, options.beams)
    settings = (options.src, options.tgt, options.beams, compute_config.dtype)
    fingerprint = hash_values(__version__, file.compute_digest(), translator.revision, settings)
    drop_counts: Counter[str | None] = Counter()  # The key `None` counts the translations that are kept.

    def generate_lines() -> Iterator[str]:
        yield table.header
        chunks = chunk_by_size(_read_source_sentences(file, options.src), lambda _: 1, CHUNK_SENTENCE_COUNT)
        for chunk_index, sentences in enumerate(chunks):
            chunk_path = state_directory / f"{fingerprint}-{chunk_index}"
            if not chunk_path.exists():
                write_text([json.dumps(translator(sentences))], chunk_path)
            for source, (target, drop_reason) in zip(sentences, json.loads(chunk_path.read_bytes()), strict=True):
                drop_counts[drop_reason] += 1
                if not drop_reason:
                    yield table.format_row(source, target)
            progress_bar.update(len(sentences))

    state_directory.mkdir(parents=True, exist_ok=True)
    with (
        acquire_lock(state_directory / "lock", output_path),
        create_progress_bar("Translating", len(has_text), "sentences") as progress_bar,
    ):
        try:
            output_file.write(generate_lines(), temporary_directory=state_directory)
        except SoftTreesError:
            if output_file.is_unknown:  # Leave no state beside a file that softtrees did not write.
                shutil.rmtree(state_directory, ignore_errors=True)
            raise
    shutil.rmtree(state_directory, ignore_errors=True)
    return TranslateOutput(output_path, drop_counts[None], {reason: drop_counts[reason] for reason in DROP_REASONS})


def _read_source_sentences(file: TextFile, lang: str) -> Iterator[str]:
    """Yield each passage of `file` with its whitespace collapsed."""
    for passage in read_passages(file, ColumnSelector(lang)):
        yield " ".join(split_chunks(get_passage_text(passage.content)))
