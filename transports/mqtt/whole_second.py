"""Lets the jobs that run once a second share one wake-up."""

import time


def until_next_second() -> float:
    return 1 - time.monotonic() % 1
