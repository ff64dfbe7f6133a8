"""Hashes of files, JSON values and texts."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import xxhash

if TYPE_CHECKING:
    import polars as pl


def hash_files(paths: Iterable[Path]) -> str:
    """Hash the contents, independent of names and locations."""
    hasher = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as file:
            hasher.update(hashlib.file_digest(file, xxhash.xxh3_128).digest())
    return hasher.hexdigest()


def hash_json(value: object) -> str:
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode(value))


def hash_texts(texts: pl.Series) -> pl.Series:
    """Unlike the hashes of polars, these are stable across machines and versions."""
    import polars as pl

    return pl.Series("hash", list(map(xxhash.xxh3_64_intdigest, texts.cast(pl.Binary).to_list())), pl.UInt64)
