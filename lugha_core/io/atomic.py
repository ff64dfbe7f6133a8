"""Atomic, durable writes: after a crash, a reader sees the old content or the new content, never a part.

Inside an open output directory, each write is recorded in its manifest, and never replaces a user's file.
"""

import csv
import io
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lugha_core.errors import wrap_read_errors
from lugha_core.io import manifest

_FORMULA = re.compile(r"'*(\s*[=+@-]|[\t\r])")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


@contextmanager
def write_file_atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds."""
    temporary_path = _reserve_temporary_path(path)
    try:
        yield temporary_path
        _sync_file(temporary_path)
        manifest.record_files({path: temporary_path})
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def write_directory_atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary directory that is renamed to `path` if the block succeeds.

    Outside an output directory, `path` must be a cache entry, because all of its old content is deleted.
    """
    with _create_temporary_directory(path) as directory:
        yield directory
        sources = _sync_tree(directory, path)
        if manifest.is_tracked(path):
            manifest.delete_recorded(path)
        elif path.exists():
            shutil.rmtree(path)
        manifest.record_files(sources)
        with manifest.preserve_files(path):
            directory.rename(path)


@contextmanager
def add_files_atomic(directory: Path) -> Iterator[Path]:
    """Yield a temporary directory whose files move into `directory` once all of them are complete."""
    with _create_temporary_directory(directory / "files") as temporary_directory:
        yield temporary_directory
        manifest.record_files(sources := _sync_tree(temporary_directory, directory))
        for path, source in sources.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            source.replace(path)


def write_text_atomic(path: Path, text: str | Iterable[str]) -> None:
    with write_file_atomic(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="") as file:
        file.writelines([text] if isinstance(text, str) else text)


def read_json(path: Path) -> Any:
    with wrap_read_errors(path):
        return json.loads(path.read_bytes())


def write_json(path: Path, value: object) -> None:
    write_text_atomic(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(escape_formula, row) for row in (header, *rows))
    write_text_atomic(path, text.getvalue())


def escape_formula(cell: object) -> object:
    """Keep a spreadsheet from evaluating `cell`."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def unescape_formula(cell: object) -> object:
    return cell[1:] if isinstance(cell, str) and cell == escape_formula(cell[1:]) != cell[1:] else cell


def _reserve_temporary_path(target: Path) -> Path:
    path = target.with_name(f".{target.name}.partial")
    if manifest.is_tracked(target):
        manifest.record_name(path)
    return path


@contextmanager
def _create_temporary_directory(target: Path) -> Iterator[Path]:
    directory = _reserve_temporary_path(target)
    shutil.rmtree(directory, ignore_errors=True)  # A killed process leaves it behind.
    directory.mkdir(parents=True)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _sync_tree(directory: Path, target: Path) -> dict[Path, Path]:
    """Return the files of `directory`, by the paths that they will have in `target`."""
    for file in (files := manifest.list_files(directory)):
        _sync_file(file)
    return {target / file.relative_to(directory): file for file in files}


def _sync_file(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())
