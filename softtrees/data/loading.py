"""Loading and saving soft-tree datasets (Parquet splits and provenance per language pair), and sampling Hub bitext."""

import errno
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset, load_from_disk
from datasets.config import DATASET_STATE_JSON_FILENAME, DATASETDICT_JSON_FILENAME
from datasets.data_files import DataFilesDict, DataFilesList
from datasets.exceptions import DatasetGenerationError
from datasets.utils import are_progress_bars_disabled, disable_progress_bars, enable_progress_bars
from datasets.utils import logging as datasets_logging

from softtrees.core.labels import ProjectedLabels
from softtrees.core.languages import choose_language, match_language_codes
from softtrees.core.provenance import PROVENANCE_FILE_NAME, SPLITS, Origin, Provenance, get_split_file_name
from softtrees.data.features import build_features, encode_label_columns, replace_columns
from softtrees.data.rows import TreeTable
from softtrees.exceptions import SoftTreesError
from softtrees.hub.download import check_path_or_repo_id, download_repo, list_repo_files
from softtrees.io.columns import PairColumnSelector
from softtrees.io.delimited import RecordPairs
from softtrees.io.output_directory import read_provenance
from softtrees.utils.hashing import hash_file, hash_values

WIKIMATRIX = "sentence-transformers/parallel-sentences-wikimatrix"
DEFAULT_PAIR_COUNT = 5000
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EFBIG)
# Two codes, each perhaps with a script or region, as in en-de, en-zh_CN and en-pt-br.
_PAIR_FILE_PATTERN = re.compile(r"([a-z]{2,3}(?:_\w+)?)-([a-z]{2,3}(?:[-_]\w+)?)/train[^/]*\.parquet")

type DatasetSource = str | os.PathLike[str] | Dataset | Mapping[str, Dataset]


@dataclass(frozen=True)
class SoftTreeDataset:
    """The splits of one target language. The revision in `origin` is a hash of the rows."""

    origin: Origin
    splits: Mapping[str, TreeTable]

    def get_language(self, column: str = "lang") -> str:
        return next((rows.get_cell(column, 0) for rows in self.splits.values() if len(rows)), None) or "und"

    def get_ordered_rows(self) -> list[tuple[TreeTable, int]]:
        """Return every row of every split as `(split, row index)`, sorted by its line in the bitext."""
        entries = [
            (line, rows, index)
            for rows in self.splits.values()
            for index, line in enumerate(rows.table["line"].to_pylist())
        ]
        return [(rows, index) for _, rows, index in sorted(entries, key=lambda entry: entry[0])]


@contextmanager
def silence_datasets() -> Iterator[None]:
    """Hide the progress bars and log of `datasets`, and unwrap the errors that its builders wrap."""
    had_progress_bars = not are_progress_bars_disabled()
    verbosity = datasets_logging.get_verbosity()
    disable_progress_bars()
    datasets_logging.set_verbosity(datasets_logging.CRITICAL)
    try:
        yield
    except DatasetGenerationError as error:
        raise error.__cause__ or error from None
    finally:
        datasets_logging.set_verbosity(verbosity)
        if had_progress_bars:
            enable_progress_bars()


def write_splits(directory: Path, tables: Iterable[pa.Table], labels: ProjectedLabels) -> dict[str, int]:
    """Stream the stages' `tables` to a Parquet file per split, and return the row count of each nonempty split.

    The second line of every ten goes to the validation split, so two lines fill both splits.
    """
    directory.mkdir(parents=True)
    schema = build_features(labels).arrow_schema
    row_counts = dict.fromkeys(SPLITS, 0)
    line_count = 0
    writers: dict[str, pq.ParquetWriter] = {}
    with ExitStack() as stack:
        for table in tables:
            table = replace_columns(table, encode_label_columns(table, labels)).select(schema.names).cast(schema)
            line_indices = line_count + np.unique(table["line"], return_inverse=True)[1]
            line_count = line_indices[-1] + 1
            is_validation = line_indices % 10 == 1
            for split, mask in zip(SPLITS, (~is_validation, is_validation), strict=True):
                if not mask.any():
                    continue
                if split not in writers:
                    path = directory / get_split_file_name(split)
                    writers[split] = stack.enter_context(pq.ParquetWriter(path, schema))
                writers[split].write_table(table.filter(mask))
                row_counts[split] += int(mask.sum())
    return {split: count for split, count in row_counts.items() if count}


def is_dataset_directory(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` is a directory of Parquet splits or of language pairs, or the output of `save_to_disk`."""
    directory = Path(path)
    return any(directory.glob("*.parquet")) or any(directory.glob("*/*.parquet")) or _is_saved_to_disk(directory)


def open_datasets(source: DatasetSource) -> list[SoftTreeDataset]:
    """Open and validate every language pair in `source`.

    Args:
        source: A directory from `project` or `save_to_disk`, a Hub id, `ID:CONFIG`, a `Dataset` or a `DatasetDict`.

    Returns:
        A dataset for each target language of each config.
    """
    if not isinstance(source, str | os.PathLike):
        return _open_loaded_splits(source if isinstance(source, Mapping) else {"train": source})
    name, config = str(source), ""
    if not Path(name).exists() and ":" in name:
        name, _, config = name.rpartition(":")
    check_path_or_repo_id(name if config else source)
    if Path(name).exists():
        root, public_name = Path(name), Path(name).resolve().name
    else:
        patterns = [f"{config or '*'}/*.parquet", f"{config or '*'}/{PROVENANCE_FILE_NAME}"]
        root, public_name = download_repo(name, "dataset", patterns), name
    if not config and _is_saved_to_disk(root):
        return _open_saved_splits(root, public_name)

    candidates = [root / config] if config else [root, *sorted(root.glob("[!.]*/"))]
    # Read every record, since a later format may store its rows elsewhere. Rows saved by other tools have no record.
    provenances = {path: read_provenance(path) for path in candidates if (path / PROVENANCE_FILE_NAME).exists()}
    pair_directories = [path for path in candidates if any(path.glob("train*.parquet"))]
    if not pair_directories:
        raise SoftTreesError(f"{source} holds no finished dataset; run softtrees project, or check the name")
    datasets = []
    for directory in pair_directories:
        needs_config = directory != root and (bool(config) or len(pair_directories) > 1)
        origin_name = f"{public_name}:{directory.name}" if needs_config else public_name
        datasets += _open_parquet_splits(directory, provenances.get(directory), origin_name, str(source))
    return datasets


def open_dataset(source: DatasetSource) -> SoftTreeDataset:
    """Open `source` as `open_datasets` does, and raise a `SoftTreesError` if it has several language pairs."""
    dataset, *remaining = open_datasets(source)
    if remaining and not isinstance(source, str | os.PathLike):
        raise SoftTreesError("the dataset holds several languages; filter it by its lang column")
    if remaining:
        config = f"{dataset.get_language('source_lang')}-{dataset.get_language()}"
        raise SoftTreesError(f"{source} holds several language pairs; choose one, as in {source}:{config}")
    return dataset


def _open_loaded_splits(splits: Mapping[str, Dataset]) -> list[SoftTreeDataset]:
    if not isinstance(splits.get("train"), Dataset):
        raise SoftTreesError("expected a Dataset, or a DatasetDict with a train split; give one of those")
    tables = {split: TreeTable.from_rows(splits[split], f"the {split} split") for split in SPLITS if split in splits}
    revision = hash_values([splits[split]._fingerprint for split in tables])
    return _group_by_language({"name": "a loaded dataset", "revision": revision}, tables)


def _is_saved_to_disk(directory: Path) -> bool:
    return (directory / DATASETDICT_JSON_FILENAME).is_file() or (directory / DATASET_STATE_JSON_FILENAME).is_file()


def _open_saved_splits(directory: Path, origin_name: str) -> list[SoftTreeDataset]:
    """Open the `Dataset` or `DatasetDict` that `save_to_disk` wrote. A `Dataset` is the train split."""
    try:
        with silence_datasets():
            saved = load_from_disk(str(directory.resolve()))
    except pa.ArrowException, OSError, ValueError, KeyError, IndexError:
        raise SoftTreesError(f"{directory} is empty, incomplete or damaged; call save_to_disk again") from None
    splits = saved if isinstance(saved, Mapping) else {"train": saved}
    splits = {split: splits[split] for split in SPLITS if split in splits}
    tables = {split: TreeTable.from_rows(rows, f"{directory} ({split})") for split, rows in splits.items()}
    paths = [Path(file["filename"]) for rows in splits.values() for file in rows.cache_files]
    return _group_by_language({"name": origin_name, "revision": hash_values(list(map(hash_file, paths)))}, tables)


def _open_parquet_splits(
    directory: Path, provenance: Provenance | None, origin_name: str, source_name: str
) -> list[SoftTreeDataset]:
    """`origin_name` is published in records, so it has no path. `source_name` is for error messages."""
    split_paths = {split: sorted(directory.glob(f"{split}*.parquet")) for split in SPLITS}
    tables = {}
    for split, paths in split_paths.items():
        try:
            nonempty_paths = [path for path in paths if pq.read_metadata(path).num_rows]
            rows = _load_parquet_files(nonempty_paths) if nonempty_paths else None
        except (pa.ArrowException, OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS:
                raise SoftTreesError(
                    f"{gettempdir()} has no room to unpack {source_name}; free some disk space, or set TMPDIR"
                ) from None
            if isinstance(error, OSError) and error.errno:  # Arrow's decoding errors have no errno.
                raise
            raise SoftTreesError(
                f"{source_name}: a Parquet file in {directory.name} is damaged; fetch or project it again"
            ) from None
        if rows is not None:
            tables[split] = TreeTable.from_rows(rows, f"{source_name} ({directory.name}, {split})", provenance)
    revision = hash_values([hash_file(path) for paths in split_paths.values() for path in paths])
    return _group_by_language({"name": origin_name, "revision": revision}, tables)


def _load_parquet_files(paths: Sequence[Path]) -> Dataset:
    """Load `paths` with the Parquet builder of `datasets`, memory-mapped, through a cache that is deleted at once.

    A new cache is never stale and never accumulates. The mapping outlives its deleted file, except on Windows, which
    reads the rows into memory. `load_dataset("parquet")` runs the same builder, but also sends a download count.
    """
    # Resolved files, since plain strings would be glob patterns and a directory's name may contain brackets.
    data_files = DataFilesDict(train=DataFilesList([str(path.absolute()) for path in paths], [()] * len(paths)))
    with TemporaryDirectory() as cache_directory, silence_datasets():
        return Dataset.from_parquet(data_files, cache_dir=cache_directory, keep_in_memory=os.name == "nt")["train"]


def _group_by_language(origin: Origin, splits: Mapping[str, TreeTable]) -> list[SoftTreeDataset]:
    split_tables = {split: rows.split_by_language() for split, rows in splits.items()}
    if not split_tables.get("train"):
        raise SoftTreesError(f"{origin['name']} has no rows in its train split; check the dataset")
    return [
        SoftTreeDataset(origin, {split: tables[lang] for split, tables in split_tables.items() if lang in tables})
        for lang in split_tables["train"]
    ]


class HubBitextSample(RecordPairs):
    """A seeded sample of `pair_count` pairs from the first Parquet file of a Hub corpus's `train` split."""

    def __init__(self, repo_id: str, columns: PairColumnSelector, pair_count: int, seed: int) -> None:
        self.revision, file_names = list_repo_files(repo_id, "dataset")
        file_name, columns = _find_train_file(repo_id, file_names, columns)
        path = download_repo(repo_id, "dataset", [file_name], self.revision) / file_name
        super().__init__(_sample_rows(path, pair_count, seed), columns, repo_id)

    def describe(self) -> Origin:
        return {"name": self.name, "revision": self.revision, "sample": self.compute_digest()}


def _find_train_file(
    repo_id: str, file_names: list[str], columns: PairColumnSelector
) -> tuple[str, PairColumnSelector]:
    """Return the first train file for the language pair, and `columns` with the corpus's language codes."""
    pair_files: dict[str, dict[str, str]] = {}  # Indexed by both language codes, in either order.
    for file_name in file_names:
        if match := _PAIR_FILE_PATTERN.fullmatch(file_name):
            pair_files.setdefault(match[1], {}).setdefault(match[2], file_name)
            pair_files.setdefault(match[2], {}).setdefault(match[1], file_name)
    source_codes = match_language_codes(columns.src, pair_files)
    paired_codes = [code for code in source_codes if match_language_codes(columns.tgt, pair_files[code])]
    src = choose_language(columns.src, paired_codes, repo_id)
    if src and (tgt := choose_language(columns.tgt, pair_files[src], repo_id)):
        return pair_files[src][tgt], PairColumnSelector(src, tgt, columns.names)
    for prefix in (f"{columns.src}-{columns.tgt}/", f"{columns.tgt}-{columns.src}/", "data/", ""):
        for file_name in file_names:
            if file_name.startswith(f"{prefix}train") and file_name.endswith(".parquet"):
                return file_name, columns

    hint = ""
    if target_codes := sorted({target_code for code in source_codes for target_code in pair_files[code]}):
        hint = f" (it pairs {columns.src} with {', '.join(target_codes)})"
    elif pair_files:
        hint = f" (it has {', '.join(sorted(pair_files))})"
    raise SoftTreesError(
        f"{repo_id} has no {columns.src}-{columns.tgt} Parquet files{hint}; give other text with --bitext"
    )


def _sample_rows(path: Path, sample_size: int, seed: int) -> Iterator[dict]:
    file = pq.ParquetFile(path)
    row_count = file.metadata.num_rows
    indices = np.sort(np.random.default_rng(seed).choice(row_count, min(sample_size, row_count), replace=False))
    start = 0
    for batch in file.iter_batches():
        is_in_batch = (start <= indices) & (indices < start + len(batch))
        yield from batch.take(indices[is_in_batch] - start).to_pylist()
        start += len(batch)
