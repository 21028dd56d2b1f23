"""Back-off, the rate limiter, the fault log and the file lock."""

import logging
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ducklib.backoff import Backoff
from ducklib.fault_log import FaultLog
from ducklib.file_lock import file_lock
from ducklib.rate_limiter import RateLimiter
from tests.support.waiting import require_program


def test_delays_double_up_to_the_longest_and_start_again_after_a_success():
    backoff = Backoff(0.5, 3)
    assert [backoff.next_delay_s() for _ in range(5)] == [0.5, 1, 2, 3, 3]
    backoff.reset()
    assert backoff.next_delay_s() == 0.5


def test_jitter_spreads_delays_below_their_nominal_value():
    delays = {Backoff(2, 2, jitter=0.5).next_delay_s() for _ in range(50)}
    assert len(delays) > 1
    assert all(1 <= delay <= 2 for delay in delays)


@given(st.lists(st.integers(0, 8)), st.integers(1, 5))
def test_a_rate_limiter_allows_exactly_what_a_token_bucket_would(gaps, burst):
    limiter = RateLimiter(per_s=0.25, burst=burst)
    now, tokens = 0, burst
    for gap_s in gaps:
        now += gap_s
        tokens = min(burst, tokens + gap_s / 4)
        assert limiter.allow(now) == (tokens >= 1)
        if tokens >= 1:
            tokens -= 1


def test_an_emptied_rate_limiter_waits_a_whole_interval():
    limiter = RateLimiter(per_s=1, burst=3)
    limiter.empty(10)
    assert [limiter.allow(now) for now in (10.9, 11, 11)] == [False, True, False]


def test_a_fault_is_logged_when_it_begins_changes_or_returns(caplog):
    faults = FaultLog(logging.getLogger("test"), "no sensor: %s")
    for text in ("unplugged", "unplugged", "too hot"):
        faults.set(text)
    faults.clear()
    faults.set("too hot")
    assert caplog.messages == ["no sensor: unplugged", "no sensor: too hot", "no sensor: too hot"]


def test_a_file_lock_excludes_a_second_holder_and_a_shell_script(tmp_path):
    path = tmp_path / "lock"
    script = [require_program("flock"), "--nonblock", path, "true"]
    with file_lock(path, 0):
        assert subprocess.run(script).returncode == 1
        with pytest.raises(TimeoutError), file_lock(path, 0):
            pass
    assert path.exists()  # Deleting it would let two processes lock two different files.
    assert subprocess.run(script).returncode == 0
