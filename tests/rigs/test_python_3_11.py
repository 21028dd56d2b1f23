"""A release that carries Debian 12's Python, and not the default."""

import os
import subprocess

import pytest

from tests.rigs.releases import Publisher
from tests.support.waiting import require, require_program

UNPACK_AND_TEST = """
tar -xzf published/daemon-1.0.0.zstd.tar.gz; mkdir release
runtime/lib/ld.so --library-path runtime/lib runtime/libexec/zstd -dc \
    < published/daemon-1.0.0.tar.zst | tar -xf - -C release
for program in release/bin/*d; do "$program" --self-test; done
release/bin/robot-python -V
"""


@pytest.mark.sweep
def test_it_unpacks_itself_and_every_daemon_passes_its_self_test(root):
    require(os.geteuid() == 0, "the rigs' cache belongs to root")
    require_program("mmdebstrap")
    Publisher(root, python="3.11").publish("1.0.0")
    output = subprocess.check_output(["sh", "-ec", UNPACK_AND_TEST], cwd=root, text=True)
    assert "Python 3.11" in output
