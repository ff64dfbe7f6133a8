import os
import time

import psutil
import pytest

from lugha_core.errors import UserError
from lugha_core.runs.workers import create_worker_pool, open_worker_pool


@pytest.mark.filterwarnings("always")
def test_worker_that_grew_is_restarted_without_a_warning(monkeypatch, recwarn):
    def sleep_and_get_pid():
        time.sleep(0.6)  # Memory is checked at most once a second.
        return os.getpid()

    monkeypatch.setenv("LOKY_MAX_MEMORY_LEAK_SIZE", "-1e12")
    with create_worker_pool(1, 1) as pool:
        futures = [pool.submit(sleep_and_get_pid) for _ in range(4)]
        assert len({future.result() for future in futures}) > 1
    assert not [warning for warning in recwarn if "restarted" in str(warning.message)]


def test_crash_is_a_user_error_also_when_a_later_submit_detects_it():
    with pytest.raises(UserError, match="the cause"), open_worker_pool(1, 1, lambda: "the cause") as pool:
        assert pool.submit(os._exit, 1).exception()
        pool.submit(os.getpid)


def test_leaving_the_block_kills_a_busy_worker():
    with open_worker_pool(1, 1, str) as pool:
        pid = pool.submit(os.getpid).result()
        pool.submit(time.sleep, 600)
    assert not psutil.pid_exists(pid)
