"""The Debian root tree that every rig test boots."""

import os

import pytest

from tests.rigs.tree import root_tree
from tests.support.waiting import require, require_program


@pytest.fixture(scope="session")
def tree():
    require(os.geteuid() == 0, "a container needs root")
    require_program("mmdebstrap")
    return root_tree(("iproute2", "minisign", "netplan.io", "network-manager", "sudo"))
