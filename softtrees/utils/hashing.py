"""Content hashes, which detect that an input, a model or an option changed between runs."""

import hashlib
import json
from pathlib import Path

import xxhash

_MODEL_FILE_PATTERNS = ("*config.json", "tokenizer.json", "segmenters.json", "vocab.*", "*.model", "*.safetensors")


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def hash_values(*values: object) -> str:
    """Hash `values` as JSON. A value that JSON cannot represent is hashed as its `str`."""
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True, default=str).encode())


def hash_model(model_directory: Path) -> str:
    """Hash the files in `model_directory` that determine the model's output."""
    paths = [path for pattern in _MODEL_FILE_PATTERNS for path in sorted(model_directory.glob(pattern))]
    return hash_values([(path.name, hash_file(path)) for path in paths])
