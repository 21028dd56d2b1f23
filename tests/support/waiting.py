"""Waits for a condition with a deadline, and skips tests whose requirements are missing."""

import os
import shutil
import time

import pytest


def wait_for(condition, what="the condition", timeout_s=60, every_s=0.05):
    """Poll until `condition()` is truthy, and return its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(every_s)
    return value


def require(present, reason):
    """Skip the test if something that it needs is missing. In CI, fail it instead."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def require_program(name):
    require(shutil.which(name), f"{name} is not installed")
    return shutil.which(name)
