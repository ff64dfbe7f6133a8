"""Worker processes that have a thread limit and exit with their parent."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any

import psutil

from lugha_core.errors import UserError
from lugha_core.runs.progress import log, log_to_standard_error


def create_worker_pool(worker_count: int, thread_count: int, gpu: str | None = None) -> Any:
    """Return an executor. Unlike the standard library's, it does not import the user's script in each worker."""
    import loky

    # A worker that grew by 300 MB is restarted between jobs. That releases a model's memory, and is no leak.
    warnings.filterwarnings("ignore", "A worker was restarted", UserWarning, "loky")
    # Several progress bars cannot share a terminal, so workers log lines.
    environment = {"OMP_NUM_THREADS": str(thread_count), "TTY_COMPATIBLE": "0", "PYTHONSAFEPATH": "1"}
    environment |= {"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}
    arguments = (os.getpid(), log.getEffectiveLevel())
    return loky.ProcessPoolExecutor(worker_count, initializer=_initialize_worker, initargs=arguments, env=environment)


@contextmanager
def open_worker_pool(worker_count: int, thread_count: int, describe_crash: Callable[[], str]) -> Iterator[Any]:
    """Leaving the block kills the workers. A worker's crash is a `UserError`, whose message `describe_crash` gives."""
    pool = create_worker_pool(worker_count, thread_count)
    try:
        yield pool
    except BrokenExecutor:
        raise UserError(describe_crash()) from None
    finally:
        pool.shutdown(kill_workers=True)


def _initialize_worker(parent_pid: int, log_level: int) -> None:
    log_to_standard_error()
    log.setLevel(log_level)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    """An orphaned worker would keep writing to its output directory."""
    while psutil.Process().ppid() == parent_pid and psutil.pid_exists(parent_pid):
        time.sleep(0.2)
    os._exit(1)
