"""Conversion of input files to UTF-8 text in the cache, because a stage reads its corpus several times."""

import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock

from lugha_core.corpus.extractors import EXTRACTORS, ExtractorSpec
from lugha_core.corpus.extractors.base import CorpusFile, ExtractionJob, record_warnings
from lugha_core.io.atomic import read_json, write_json, write_text_atomic
from lugha_core.io.download import get_cache_directory
from lugha_core.io.files import get_file_extension, open_text, warn_once
from lugha_core.io.hashing import hash_files, hash_json
from lugha_core.runs.output_directory import count_usable_cores
from lugha_core.runs.progress import progress_bar
from lugha_core.runs.workers import open_worker_pool

# Increase it when an extractor's output changes, to invalidate the cache.
_REVISION = 1
# Starting the workers takes about this long, so a smaller input is extracted without them.
_SERIAL_SECONDS = 1.0
_PENDING_JOBS_PER_WORKER = 4


def extract_files(extractors: Mapping[CorpusFile, ExtractorSpec]) -> Path:
    """Return one plain text file with the documents of all the files, in order."""
    options = [
        (str(file.path.resolve()), file.encoding, file.is_named, spec is EXTRACTORS["tmx"] and file.language)
        for file, spec in extractors.items()
    ]
    path = _get_cache_path([_REVISION, options, hash_files(file.path for file in extractors)], ".txt")
    warnings_path = path.with_suffix(".json")
    with FileLock(path.with_suffix(".lock")):
        if path.exists() and warnings_path.exists():
            for message in read_json(warnings_path):
                warn_once(message)
        else:
            with record_warnings() as messages, closing(_generate_text(extractors, messages)) as text:
                write_text_atomic(path, text)
            write_json(warnings_path, list(dict.fromkeys(messages)))
    return path


def transcode_file(file: CorpusFile) -> Path:
    """Return a UTF-8 copy of a text file whose encoding was stated."""
    path = _get_cache_path(
        [file.encoding, hash_files([file.path])], f"-{file.path.stem}{get_file_extension(file.path)}"
    )
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with open_text(file.path, file.encoding) as lines:
                write_text_atomic(path, lines)
    return path


def _get_cache_path(key: object, suffix: str) -> Path:
    (directory := get_cache_directory() / "extracted").mkdir(parents=True, exist_ok=True)
    return directory / f"{hash_json(key)}{suffix}"


def _generate_text(extractors: Mapping[CorpusFile, ExtractorSpec], messages: list[str]) -> Generator[str, None, None]:
    """Yield each document and a blank line, and add the workers' warnings to `messages`."""
    total_bytes, text_bytes = sum(file.path.stat().st_size for file in extractors) or 1, 0

    def generate_jobs() -> Iterator[tuple[ExtractionJob, Path, float]]:
        start_bytes = 0
        for file, spec in extractors.items():
            file_bytes = file.path.stat().st_size
            for job in spec.create_jobs(file):
                yield job, file.path, (start_bytes + job.file_fraction * file_bytes) / total_bytes
            start_bytes += file_bytes

    with progress_bar("Extracting text") as update_progress:
        for (text, job_messages), fraction in _run_jobs(generate_jobs()):
            messages += job_messages
            text_bytes += len(text.encode())
            update_progress(fraction, f"{text_bytes / 1e6:,.0f} MB of text")
            yield text


def _run_jobs(jobs: Iterator[tuple[ExtractionJob, Path, float]]) -> Iterator[tuple[tuple[str, list[str]], float]]:
    """Yield the results in order. Few jobs are pending at a time, which bounds memory use."""
    worker_count, deadline = count_usable_cores(), time.monotonic() + _SERIAL_SECONDS
    for job, _, fraction in jobs:
        yield job.execute(), fraction
        if worker_count > 1 and time.monotonic() > deadline:
            break
    else:
        return
    pending: deque[tuple[Any, Path, float]] = deque()
    message = "a parser crashed or ran out of memory on {} or a file after it"
    with open_worker_pool(worker_count, 1, lambda: message.format(pending[0][1])) as pool:
        for job, path, fraction in jobs:
            pending.append((pool.submit(job.execute), path, fraction))
            if len(pending) > worker_count * _PENDING_JOBS_PER_WORKER:
                yield pending[0][0].result(), pending.popleft()[2]
        while pending:
            yield pending[0][0].result(), pending.popleft()[2]
