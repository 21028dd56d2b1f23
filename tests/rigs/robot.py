"""A robot for the rig tests: a systemd container whose servo port is a simulated duck's."""

import contextlib
import functools
import itertools
import json
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from ducksim import policies
from ducksim.world.settings import servo_port
from tests.rigs.container import Container
from tests.rigs.releases import CHECKOUT, DAEMONS, Publisher
from tests.support import waiting
from tests.support.hub import LocalHub, files_in
from tests.support.simulation import Simulation

BASE = "/opt/robot/daemon"
PYTHON = "$(command -v python3 || command -v robot-python)"
DIALOUT_GID = 20
HEALTH_GATE_S = 10
# Relaxed, so that a busy host does not look like a fault of the servo bus or the control loop.
ROBOTD_SETTINGS = """timeout_ms = 500
[update_gate]
min_achieved_hz = 1
stall_periods = 250
"""
# These two options mount a fresh /proc with the host's boot id, which journalctl would not find.
CONFIGD_OVERRIDE = "[Service]\nProtectControlGroups=no\nProtectKernelTunables=no\n"
# Unless a test changes this file, padd and tofd never exit, however long the test takes.
ON_DEMAND_OVERRIDE = "[Service]\nEnvironmentFile=/mnt/idle.env\n"

# Each poll starts several processes, so polling faster would slow down what it waits for.
wait_for = functools.partial(waiting.wait_for, timeout_s=300, every_s=1)


@contextlib.contextmanager
def blank_robot(tree, board_name="zero3"):
    """A booted robot that has its users, policies and robotd settings, but no release yet.

    It has an empty /data, which outlives a reboot and is on the host's disk.
    """
    with tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as name:
        share = Path(name, "share")
        publisher = Publisher(share)
        (share / "idle.env").write_text("DUCK_IDLE_S=inf")
        shutil.copytree(policies.FOLDER, share / "policies")
        shutil.copy(CHECKOUT / "tests/rigs/socket_call.py", share)
        with Simulation(Path(name, "sim"), "--board", board_name, services=()) as sim:
            port = servo_port(sim.layout()).resolve()
            os.chown(port, 0, DIALOUT_GID)
            port.chmod(0o660)
            Path(name, "data").mkdir()
            binds = {share: "/mnt", port: "/dev/ttyS2", Path(name, "data"): "/data"}
            with Container(tree, Path(name, "console"), binds) as board:
                _prepare(board)
                yield Robot(board, sim, publisher, share)


def _prepare(board):
    board.run("""
        for user in owner guest; do useradd --create-home $user; done
        echo 'owner ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/owner
        mkdir -p /etc/robot /etc/bluetooth /opt/robot/policies /lib/systemd/system/configd.service.d
        cp -r /mnt/policies /opt/robot/policies/current
        printf 'verbosity=1\\nconsole=both\\n' > /boot/armbianEnv.txt
        printf '[General]\\nReverseServiceDiscovery = true\\n' > /etc/bluetooth/main.conf
    """)
    board.path("/usr/lib/systemd/system/configd.service.d/rig.conf").write_text(CONFIGD_OVERRIDE)
    for name in ("robotd", "padd", "tofd"):
        board.run(f"mkdir /lib/systemd/system/{name}.service.d")
        board.path(f"/usr/lib/systemd/system/{name}.service.d/rig.conf").write_text(
            ON_DEMAND_OVERRIDE
        )
    stock = (CHECKOUT / "deploy/config/robotd.toml").read_text()
    board.path("/etc/robot/robotd.toml").write_text(stock + ROBOTD_SETTINGS)


class Robot:
    """`share` is a folder on the host that the container sees as /mnt."""

    def __init__(self, board, sim, publisher, share):
        self.board = board
        self.sim = sim
        self.publisher = publisher
        self.share = share
        self.installer_output = ""
        self._minor_versions = itertools.count(1)

    def install(self, command):
        """Run an installer for release 1.0.0, and wait until that release is running."""
        self.installer_output = self.board.run(command, "owner")
        settings = self.board.path("/etc/robot/updater.toml")
        gate = f"[component.daemon.health]\ntimeout = {HEALTH_GATE_S}\n"
        # Other tests would starve a job of low priority.
        settings.write_text(f"job_nice = 0\n{settings.read_text()}{gate}")
        self.board.run("systemctl restart updaterd")
        self.await_release("1.0.0")

    @contextlib.contextmanager
    def printing_journal(self):
        """Print what the services log meanwhile. pytest shows it only if the test fails."""
        since = int(time.time())
        try:
            yield
        finally:
            units = " ".join(f"--unit={name}" for name in (*DAEMONS, "robot-boot-check"))
            print(self.board.attempt(f"journalctl --no-hostname --since=@{since} {units}").stdout)

    def ctl(self, command):
        """Run robotctl as the owner, who is not root, and return its JSON output."""
        return json.loads(self.board.run(f"robotctl {command} --json", "owner"))

    def update(self, edit=None):
        """Publish a new release and apply it. Returns its version and the robotctl process."""
        version = f"1.{next(self._minor_versions)}.0"
        self.publisher.publish(version, edit)
        apply = f"robotctl update apply --from /mnt/published --version {version}"
        return version, self.board.attempt(apply, "owner")

    def upgrade(self, edit=None):
        """Apply a new release that must not be rolled back, and return its version."""
        version, done = self.update(edit)
        assert done.returncode == 0, done.stdout + done.stderr
        self.await_release(version)
        return version

    @property
    def live(self):
        return self.board.path(f"{BASE}/current").readlink().name

    def identity(self, daemon):
        try:
            return json.loads(self.board.path(f"/run/{daemon}/identity.json").read_text())
        except FileNotFoundError:
            return {}

    def await_release(self, version):
        """Wait until every daemon is ready, and runs from this release."""

        def is_running():
            folder = f"{BASE}/releases/{version}/bin"
            return (
                all(self.identity(name).get("exe") == f"{folder}/{name}" for name in DAEMONS)
                and set(self.board.unit(" ".join(DAEMONS), "SubState").split()) == {"running"}
                and not self.board.run("systemctl list-units --no-legend 'robot-restart-*'")
                and '"idle"' in self.board.attempt("robotctl update status --json").stdout
            )

        wait_for(is_running, f"everything to run {version}")
        assert self.live == version

    def await_health(self):
        wait_for(lambda: not self.board.attempt("robotctl health", "owner").returncode, "health")

    def await_rollback_of(self, version):
        """Wait until `update log` shows the rollback, and return the reason that it gives."""

        def reason():
            lines = self.board.attempt("robotctl update log", "owner").stdout
            return re.search(rf"-> {re.escape(version)} rolled back: (.*)", lines)

        return wait_for(reason, f"the rollback of {version}", every_s=2)[1]

    def call_as(self, user, socket, method, **params):
        """The answer to one call, from a program that runs under this account."""
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        client = f"runuser -u {user} -g robot -- {PYTHON} /mnt/socket_call.py /run/{socket}"
        return json.loads(self.board.run(f"echo '{request}' | {client}"))

    def succeeds_as(self, daemon, script):
        """Run a script in /var/lib/robot, with a daemon's account and its view of the disk."""
        pid = self.identity(daemon)["pid"]
        user = self.board.unit(daemon, "User")
        enter = f"nsenter -t {pid} -m setpriv --reuid={user} --regid=robot --init-groups"
        return self.board.attempt(f"{enter} sh -ec 'cd /var/lib/robot; {script}'").returncode == 0

    def install_policies(self):
        """Install a set from a Hub on the container's loopback. Returns the gait's path."""
        hub = LocalHub()
        hub.publish("v10", files_in(policies.FOLDER))
        hub.socket.close()
        hub.socket = self.board.socket()
        hub.server_bind()
        hub.server_activate()
        self.board.run(f"echo HF_ENDPOINT={hub.url} > /etc/robot/updater.env")
        self.board.run("systemctl restart updaterd")
        self.await_release(self.live)
        with hub:
            assert self.ctl("policy install")["reloaded"]
        slots = {slot["slot"]: slot for slot in self.ctl("robot policies")["slots"]}
        return self.board.run(f"realpath {slots['walk']['path']}")

    def calibrate(self, left_knee):
        self.ctl("robot relax --yes")
        offsets = {"left_knee": left_knee}

        def is_stored():  # It is refused until the servos are limp.
            return "result" in self.call_as(
                "root", "robotd.sock", "robot.setCalibration", joint_offsets=offsets
            )

        wait_for(is_stored, "the calibration to be stored", timeout_s=60)

    def stand(self):
        def balancing():
            return self.ctl("robot policies")["homed"] and self.sim.truth()["torque"]

        self.await_health()
        self.sim.world("placeDuck", x=-1.0, y=0.0)
        self.ctl("robot enable")
        wait_for(balancing, "the policy to drive")
        self.sim.wait(1)
        self.sim.world("release")

    def walk(self, driver="robotctl robot move --vx 0.15 --for 2"):
        def has_walked():
            self.board.run(driver, "owner")
            assert self.sim.truth()["upright"]
            return self.sim.truth()["position"][0] > -0.8

        self.stand()
        wait_for(has_walked, "the duck to walk 20 cm")
        self.sim.wait(2)  # A robot that is still moving refuses an update.
