"""Messages and progress bars on standard error; tables on standard output."""

import io
import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from lugha_core.errors import redact_secrets

log = logging.getLogger("lugha")

_LOG_INTERVAL_SECONDS = 30


def configure_encoding(stream: object) -> None:
    """Write UTF-8 to files and pipes in any locale. A terminal keeps its encoding, and escapes other characters."""
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")


def log_to_standard_error() -> None:
    configure_encoding(sys.stderr)
    log.handlers, log.propagate = [_ErrorStreamHandler()], False
    log.setLevel(logging.INFO)


class _ErrorStreamHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A progress bar replaces sys.stderr to print messages above itself, so the stream cannot be cached.
        print(redact_secrets(self.format(record)), file=sys.stderr)


@contextmanager
def progress_bar(title: str, *, visible: bool = True) -> Iterator[Callable[[float | None, str], None]]:
    """Yield `update(fraction or None, note)`. Without a terminal, it logs a line periodically instead."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    is_animated = visible and (console.is_terminal or console.is_jupyter)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
    )
    bar = Progress(*columns, console=console, disable=not is_animated, refresh_per_second=2, redirect_stdout=False)
    with bar:
        task = bar.add_task(title, total=None, note="")
        last_log_time = time.monotonic()

        def update(fraction: float | None, note: str) -> None:
            nonlocal last_log_time
            bar.update(task, completed=fraction, total=None if fraction is None else 1, note=note)
            if visible and not is_animated and time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
                percent = "" if fraction is None else f"{fraction:.0%}"
                log.info("%s: %s", title, ", ".join(filter(None, (percent, note))))
                last_log_time = time.monotonic()

        yield update


def map_with_progress[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], title: str
) -> list[Result]:
    results = []
    with progress_bar(title) as update_progress:
        for item in items:
            results.append(function(item))
            update_progress(len(results) / len(items), "")
    return results


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(title, overflow="fold") for title in header), box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)
