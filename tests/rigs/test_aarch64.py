"""An aarch64 release under qemu-user, in a read-only tree that holds only BusyBox and qemu."""

import contextlib
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from ducksim import policies
from ducksim.world.settings import servo_port
from tests.rigs.releases import DAEMONS, Publisher, cached
from tests.rigs.robot import BASE, ROBOTD_SETTINGS
from tests.support.simulation import Simulation
from tests.support.socket_client import SocketClient
from tests.support.waiting import require, require_program, wait_for
from updater.release import runtime_layer

pytestmark = [pytest.mark.rig, pytest.mark.timeout(1200)]

RELEASE = f"{BASE}/current"
# Whatever runs in the tree ends with this wrapper, and the wrapper with the tests.
WRAPPER = "setpriv --pdeathsig=KILL unshare --mount --net --pid --kill-child sh -ec"
ENTER = """
mount --bind "$1" "$1"; mount -t proc none "$1/proc"; mount --rbind /dev "$1/dev"
for folder in run tmp var $3; do mount --bind "$1/$folder" "$1/$folder"; done
mount -o remount,bind,ro "$1"
exec chroot "$1" /bin/sh -ec "$2"
"""
# binfmt_misc would change the whole machine, so a script in the loader's place starts qemu.
EMULATE = """
emulate() {
    mv $1/runtime/lib/ld.so $1/runtime/lib/ld.aarch64
    printf '#!/bin/sh\\nexec qemu-aarch64 -cpu cortex-a55 "${0%%.so}.aarch64" "$@"\\n' \
        > $1/runtime/lib/ld.so
    chmod +x $1/runtime/lib/ld.so
}
"""
UNPACK = f"""{EMULATE}
tar -xzf /mnt/published/daemon-1.0.0.zstd.tar.gz -C /tmp; emulate /tmp
/tmp/runtime/lib/ld.so --library-path /tmp/runtime/lib /tmp/runtime/libexec/zstd -dc \
    < /mnt/published/daemon-1.0.0.tar.zst | tar -xf - -C {RELEASE}
emulate {RELEASE}; rm -r /tmp/runtime
"""


def stage_tools(folder):
    """Both are static. Debian 12's qemu has no Cortex-A55, and crashes in onnxruntime."""
    packages = ("qemu-user", "busybox-static")
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        debian = Path(scratch, "debian")
        runtime_layer.extract_packages("trixie", platform.machine(), packages, debian)
        for program in ("qemu-aarch64", "busybox"):
            shutil.copy(debian / "usr/bin" / program, folder)


@contextlib.contextmanager
def started(tree, script, writable="", **options):
    command = [*WRAPPER.split(), ENTER, "sh", tree, script, writable]
    with subprocess.Popen(command, env={"PATH": "/bin:/usr/sbin"}, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def run(tree, script, writable=""):
    with started(tree, script, writable, stdout=subprocess.PIPE) as process:
        output, _ = process.communicate()
        assert process.returncode == 0, f"{script}\n{output}"
    return output.strip()


@pytest.fixture(scope="module")
def board():
    require(os.geteuid() == 0, "chroot needs root")
    require_program("mmdebstrap")
    with tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as name:
        tree = Path(name)
        shutil.copytree(cached("qemu", (), stage_tools), tree / "bin")
        for applet in subprocess.check_output([tree / "bin/busybox", "--list"], text=True).split():
            with contextlib.suppress(FileExistsError):
                (tree / "bin" / applet).symlink_to("busybox")
        for folder in ("dev", "etc/robot", "proc", "run", "tmp", "var/lib/robot", RELEASE[1:]):
            (tree / folder).mkdir(parents=True)
        Publisher(tree / "mnt", arch="aarch64").publish("1.0.0")
        run(tree, UNPACK, writable="opt")
        yield tree


def test_every_program_passes_its_self_test(board):
    for program in (*DAEMONS, "robotctl"):
        run(board, f"{RELEASE}/bin/{program} --self-test")
    describe = "import os, ssl, sysconfig; os.memfd_create('a'); print(sysconfig.get_platform())"
    assert run(board, f'{RELEASE}/bin/robot-python -c "{describe}"') == "linux-aarch64"


def test_robotd_holds_the_simulated_duck_up(board, root):
    shutil.copytree(policies.FOLDER, board / "opt/robot/policies/current")
    socket = board / "run/robotd.sock"
    with Simulation(root, services=(), duck_timeout_s=30) as sim:
        port = servo_port(sim.layout()).resolve()
        settings = f'board.version = "face-board-v1"\n[bus]\nport = "{port}"\n{ROBOTD_SETTINGS}'
        (board / "etc/robot/robotd.toml").write_text(settings)
        with started(board, f"exec {RELEASE}/bin/robotd"):
            wait_for(socket.exists, "robotd's socket", 300)
            with SocketClient(socket) as robotd:
                wait_for(lambda: robotd.call("robot.health")["healthy"], "health", 300, every_s=1)
                assert robotd.call("robot.enable", on=True)["accepted"]
                wait_for(lambda: robotd.call("robot.policies")["homed"], "homing", 300, every_s=1)
                sim.wait(1)
                sim.world("release")
                sim.wait(3)
                truth = sim.truth()
                assert (truth["upright"], truth["held"], truth["torque"]) == (True, False, True)
