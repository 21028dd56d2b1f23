"""Builds and boots the QEMU guest for the tests in this folder."""

import os
import platform
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.support.waiting import require, require_program
from tests.vm import guest as guests
from tests.vm import image


@pytest.fixture(scope="session")
def guest():
    """All tests share one boot, as emulation is slow. configd and btd are running."""
    require(os.geteuid() == 0, "building the guest needs root")
    require(platform.machine() == "x86_64", "the guest is built for x86-64, on x86-64")
    for program in ("ip", "mmdebstrap", "mke2fs", "qemu-system-x86_64"):
        require_program(program)
    folder = Path(tempfile.mkdtemp(prefix="dt-", dir="/tmp"))
    try:
        image.build(folder)
        with guests.booted(folder) as running:
            running.sh("bash /rig/radios.sh; systemctl start configd btd")
            yield running
    finally:
        shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def journal(guest):
    """Print the guest's journal, which pytest shows if the test fails."""
    yield
    units = "-u btd -u configd -u padd -u bluetooth"
    print(guest.sh(f"journalctl --no-pager --cursor-file=/run/shown {units}"))
