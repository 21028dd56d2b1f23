"""Runs trials on several cores, and reports progress."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from operator import call
from typing import TypeVar

T = TypeVar("T")
OnProgress = Callable[[str, int, int], None]
"""Receives what is being measured, how many of its trials are done, and how many it has."""

_ROBOTD_LOG = logging.getLogger("actors")


class TrialPool:
    """With one job, trials run in this process."""

    def __init__(self, jobs: int, on_progress: OnProgress) -> None:
        self._on_progress = on_progress
        # Forking is unsafe here, as a progress bar has a thread.
        context = multiprocessing.get_context("spawn")
        self._executor = ProcessPoolExecutor(jobs, context, _start_worker) if jobs > 1 else None
        self._log_level = _ROBOTD_LOG.level
        _silence_robotd()

    def run(self, title: str, trials: Sequence[Callable[[], T]]) -> list[T]:
        results: list[T] = []
        self._on_progress(title, 0, len(trials))
        for result in self._executor.map(call, trials) if self._executor else map(call, trials):
            results.append(result)
            self._on_progress(title, len(results), len(trials))
        return results

    def close(self) -> None:
        _ROBOTD_LOG.setLevel(self._log_level)
        if self._executor:
            self._executor.shutdown(cancel_futures=True)


def _silence_robotd() -> None:
    """robotd would log every fall. Only a crash is worth showing."""
    _ROBOTD_LOG.setLevel(logging.CRITICAL)


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends the pool on Ctrl-C.
    _silence_robotd()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
