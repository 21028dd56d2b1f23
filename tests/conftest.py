import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
_SLOW_FOLDERS = ("rigs", "chaos", "interop", "system", "updater")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--vm", action="store_true", help="run only the tests in the QEMU guest")
    parser.addoption("--sweep", action="store_true", help="run only the many-seed sweeps")


def pytest_xdist_auto_num_workers(config):
    """The whole suite mostly waits on processes, so it runs two tests for each core."""
    chosen = config.option.file_or_dir or config.option.vm or config.option.sweep
    return 0 if chosen else min(8, 2 * os.cpu_count())


@pytest.hookimpl(tryfirst=True)  # xdist reads the groups in its own hook.
def pytest_collection_modifyitems(config, items):
    tier = next((name for name in ("vm", "sweep") if config.getoption(name)), None)

    def tier_of(item):
        return next((name for name in ("vm", "sweep") if item.get_closest_marker(name)), None)

    config.hook.pytest_deselected(items=[item for item in items if tier_of(item) != tier])
    items[:] = [item for item in items if tier_of(item) == tier]
    items.sort(key=_slowest_first)
    for item in items:
        if not item.get_closest_marker("xdist_group"):  # A file's tests share its fixtures.
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))
        if item.get_closest_marker("rig") and os.environ.get("CI") != "true" and tier is None:
            item.add_marker(pytest.mark.skip(reason="a rig: run with CI=true, as root"))


def _slowest_first(item):
    folder = item.nodeid.split("/")[1]
    return _SLOW_FOLDERS.index(folder) if folder in _SLOW_FOLDERS else len(_SLOW_FOLDERS)


@pytest.fixture
def root():
    """A folder short enough to hold sockets, which pytest's own are not."""
    folder = Path(tempfile.mkdtemp(prefix="dt-", dir="/tmp"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)
