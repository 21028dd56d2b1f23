import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

SLOWER_TIERS = {
    "vm": "sudo ./dev test --vm      real BlueZ, NetworkManager and uinput in a QEMU guest",
    "sweep": "./dev test --sweep        more seeds and cases than CI has time for",
    "rig": "sudo CI=true ./dev test   the default and slow tiers, and the rigs that need root",
    "slow": "./dev test --slow         outside clients, the browsers and long simulator runs",
}
"""By marker. A test that has several markers is in the first of their tiers."""
_LONGEST_FOLDERS = ("rigs", "console", "webrtc", "chaos", "faults", "interop", "system", "updater")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run only the slow tier")
    parser.addoption("--sweep", action="store_true", help="run only the sweeps")
    parser.addoption("--vm", action="store_true", help="run only the tests in the QEMU guest")


def pytest_xdist_auto_num_workers(config):
    """Tests often wait. But a waiting test's simulator uses CPU, so more workers are no faster."""
    serial = config.option.file_or_dir or config.option.vm or config.option.sweep
    return 0 if serial else min(8, os.cpu_count() + 1)


def _chosen_tiers(config):
    if asked := {tier for tier in ("slow", "sweep", "vm") if config.getoption(tier)}:
        return asked
    if os.environ.get("CI") == "true":
        return {"default", "slow", "rig"}
    return {"default", "slow"} if config.option.file_or_dir else {"default"}


def _tier_of(item):
    return next((tier for tier in SLOWER_TIERS if item.get_closest_marker(tier)), "default")


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in its own hook.
def pytest_collection_modifyitems(config, items):
    tiers = _chosen_tiers(config)
    config.hook.pytest_deselected(items=[item for item in items if _tier_of(item) not in tiers])
    items[:] = sorted((item for item in items if _tier_of(item) in tiers), key=_longest_first)
    for item in items:
        if not item.get_closest_marker("xdist_group"):  # A file's tests share its fixtures.
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))


def pytest_collection_finish():
    gc.freeze()  # Else each full collection walks every module and test that has been imported.


def _longest_first(item):
    folders = item.nodeid.partition("::")[0].split("/")
    places = (place for place, name in enumerate(_LONGEST_FOLDERS) if name in folders)
    return next(places, len(_LONGEST_FOLDERS))


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("tiers that were not run", sep="-")
    for tier, command in reversed(SLOWER_TIERS.items()):
        if tier not in _chosen_tiers(config):
            terminalreporter.line(command)


@pytest.fixture
def root():
    """A folder whose path is short enough for unix sockets, which pytest's own are not."""
    folder = Path(tempfile.mkdtemp(prefix="dt-", dir="/tmp"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)
