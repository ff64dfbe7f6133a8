"""Cached downloads of URLs and Hub datasets, with one retry policy."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lugha_core.errors import UserError, format_error_line
from lugha_core.io.atomic import read_json, write_directory_atomic, write_file_atomic, write_json
from lugha_core.io.hashing import hash_json

HUB_PREFIX = "hf:"
_MAX_ATTEMPTS = 4
_MAX_RETRY_AFTER_SECONDS = 60
# By name, because the HTTP client under `datasets` differs between its versions.
_NETWORK_ERRORS = {
    *("ConnectionError", "TimeoutError"),  # built in
    *("Timeout", "ChunkedEncodingError"),  # requests
    *("NetworkError", "TimeoutException", "RemoteProtocolError"),  # httpx
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
}

log = logging.getLogger("lugha")


def get_cache_directory() -> Path:
    import pooch

    return Path(os.environ.get("LUGHA_CACHE") or pooch.os_cache("lugha"))


def download_url(url: str) -> Path:
    return retry_download(url, lambda: _fetch_url(url))


def download_hub_dataset(source: str, cache_name: str, save: Callable[[Any, Path], None], split: str | None) -> Path:
    """Stream `hf:OWNER/NAME[:CONFIG]` into `save(dataset, directory)`, unless that directory is already cached."""
    repository, _, config = source.removeprefix(HUB_PREFIX).partition(":")
    directory = get_cache_directory() / cache_name / re.sub(r"[^\w.-]+", "--", f"{repository}/{config}")

    def stream_dataset(temporary_directory: Path) -> None:
        import datasets

        try:
            save(datasets.load_dataset(repository, config or None, split=split, streaming=True), temporary_directory)
        except (ValueError, FileNotFoundError) as error:
            raise UserError(f"cannot stream {repository}: {str(error)[:300]}") from None

    return _fill_cache_directory(source, directory, lambda path: retry_download(source, lambda: stream_dataset(path)))


def download_url_list(url: str) -> Path:
    """Return a directory with the files that `url` lists, one URL on each line, unless it is already cached."""

    def save_files(directory: Path) -> None:
        for index, file_url in enumerate(download_url(url).read_text(encoding="utf-8").split()):
            path = download_url(file_url)
            path.replace(directory / f"{index:06d}-{path.name}")

    return _fill_cache_directory(url, get_cache_directory() / "url-lists" / hash_json(url), save_files)


def download_labeled_dataset(source: str) -> Path:
    """Return a directory with one Parquet file per split."""

    def save_splits(dataset: Any, directory: Path) -> None:
        from datasets import Dataset

        for split, rows in dataset.items():
            Dataset.from_list(list(rows), features=rows.features).to_parquet(directory / f"{Path(split).name}.parquet")

    return download_hub_dataset(source, "labelled-data-sets", save_splits, split=None)


def fetch_column_names(source: str) -> list[str]:
    """Download only the first training row."""

    def save_columns(rows: Any, directory: Path) -> None:
        write_json(directory / "columns.json", list(next(iter(rows), ())))

    return read_json(download_hub_dataset(source, "columns", save_columns, split="train") / "columns.json")


def retry_download[Result](source: str, download: Callable[[], Result]) -> Result:
    """Call `download`, with exponential backoff on network errors and HTTP 429. The last error becomes a UserError."""
    import tenacity

    backoff = tenacity.wait_exponential(multiplier=0.5)

    def log_retry(state: Any) -> None:
        log.warning("Retrying in %.1f s (%s)", state.next_action.sleep, _describe_error(state.outcome.exception()))

    try:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_retryable),
            stop=tenacity.stop_after_attempt(_MAX_ATTEMPTS),
            wait=lambda state: max(backoff(state), _get_retry_after(state)),
            before_sleep=log_retry,
            reraise=True,
        )(download)
    except UserError:
        raise
    except Exception as error:  # The HTTP clients, file systems and decoders share no base exception.
        raise UserError(f"cannot fetch {source} ({_describe_error(error)})") from None


def _fill_cache_directory(source: str, directory: Path, save: Callable[[Path], None]) -> Path:
    from filelock import FileLock

    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if not (directory / ".complete").exists():
            log.info("Streaming %s into %s", source, directory)
            with write_directory_atomic(directory) as temporary_directory:
                save(temporary_directory)
                (temporary_directory / ".complete").touch()
    return directory


def _fetch_url(url: str) -> Path:
    """The cache key includes the ETag or Last-Modified header, so a changed file is downloaded again."""
    import requests
    from filelock import FileLock

    # One GET gives the headers and, on a cache miss, the body. A URL that is signed for GET rejects HEAD.
    with requests.get(url, stream=True, timeout=30) as response:
        response.raise_for_status()
        version = response.headers.get("ETag") or response.headers.get("Last-Modified")
        directory = get_cache_directory() / "urls" / hash_json([url, version, response.headers.get("Content-Length")])
        path = directory / (Path(urlsplit(url).path).name.strip(".") or "index")
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{directory}.lock"):
            if not (version and path.exists()):
                with write_file_atomic(path) as temporary_path, temporary_path.open("wb") as file:
                    file.writelines(response.iter_content(1 << 20))
    return path


def _describe_error(error: BaseException) -> str:
    """One line, truncated before any query string, which may contain a token."""
    return f"{type(error).__name__}: {format_error_line(error).partition('?')[0][:200]}"


def _is_retryable(error: BaseException) -> bool:
    causes = list(_walk_causes(error))
    if not isinstance(error, Exception) or any(type(cause).__name__ == "OfflineModeIsEnabled" for cause in causes):
        return False
    for cause in causes:
        if status := getattr(getattr(cause, "response", None), "status_code", None):
            return status == 429
        if any(base.__name__ in _NETWORK_ERRORS for base in type(cause).__mro__):
            return True
    return False


def _get_retry_after(state: Any) -> int:
    """The seconds in the response's Retry-After header, or 0."""
    for cause in _walk_causes(state.outcome.exception()):
        seconds = getattr(getattr(cause, "response", None), "headers", {}).get("Retry-After", "")
        if seconds.isdecimal():
            return min(int(seconds), _MAX_RETRY_AFTER_SECONDS)
    return 0


def _walk_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Outermost first. The Hub's libraries wrap network errors in others, such as FileNotFoundError."""
    seen_ids = set()
    while error is not None and id(error) not in seen_ids:
        seen_ids.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
