import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--vm", action="store_true", help="run only the tests in the QEMU guest")
    parser.addoption("--sweep", action="store_true", help="run only the many-seed sweeps")


def pytest_collection_modifyitems(config, items):
    tier = next((name for name in ("vm", "sweep") if config.getoption(name)), None)

    def tier_of(item):
        return next((name for name in ("vm", "sweep") if item.get_closest_marker(name)), None)

    config.hook.pytest_deselected(items=[item for item in items if tier_of(item) != tier])
    items[:] = [item for item in items if tier_of(item) == tier]
    if os.environ.get("CI") != "true" and tier is None:
        for item in items:
            if item.get_closest_marker("rig"):
                item.add_marker(pytest.mark.skip(reason="a rig: run with CI=true, as root"))


@pytest.fixture
def root():
    """A folder short enough to hold sockets, which pytest's own are not."""
    folder = Path(tempfile.mkdtemp(prefix="dt-", dir="/tmp"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)
