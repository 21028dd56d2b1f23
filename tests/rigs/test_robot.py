"""A robot's life under real systemd: installed from a built release, driven, updated, rescued.

The tests share one board, whose servo port is the simulated duck's. Each leaves it healthy.
"""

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

import pytest
from PIL import Image

from ducksim import policies
from ducksim.world.settings import servo_port
from tests.rigs.container import Container
from tests.rigs.releases import CHECKOUT, DAEMONS, Publisher
from tests.support import waiting
from tests.support.simulation import Simulation
from updater.release.signing import generate_key

pytestmark = [pytest.mark.rig, pytest.mark.xdist_group("rig"), pytest.mark.timeout(1200)]

BASE = "/opt/robot/daemon"
INSTALL = "sudo /mnt/install.sh --key /mnt/release.pub /mnt/published/1.0.0.manifest.json"
SHARED = (
    "deploy/install.sh",
    "docs/examples/webrtc_agent.py",
    "tests/rigs/call.py",
    "tests/support/cameras.py",
)
DIALOUT_GID = 20
DENIED = 14
GATE_S = 10
# A busy host is no fault of the bus or of the loop.
ROBOTD_SETTINGS = """timeout_ms = 500
[update_gate]
min_achieved_hz = 1
stall_periods = 250
"""
# FFmpeg's test card stands in for the camera, through the real backend.
MEDIAD_SETTINGS = """[media.camera]
backend = "cameras.Filters"
device = "testsrc=size=160x120:rate=10,realtime"
width = 160
height = 120
fps = 10
[media.web]
max_round_trip_ms = 10000
indicator_led = "eye"
"""
# A container has no udev and no LED, so this makes the files and runs the rule's command.
AN_LED = """
mount -t tmpfs none /sys/class; mkdir -p /sys/class/leds/eye
echo 1 | tee /sys/class/leds/eye/brightness > /sys/class/leds/eye/max_brightness
sed -n '/"leds"/{s/.*RUN+="//; s/"$//; s|%p|/class/leds/eye|p}' /etc/udev/rules.d/*robot* | sh
"""
# These two mount a fresh /proc, whose boot id is the host's: journalctl would find no such boot.
CONFIGD_IN_A_CONTAINER = "[Service]\nProtectControlGroups=no\nProtectKernelTunables=no\n"

# Each look starts a process or several, which would starve what it waits for.
wait_for = functools.partial(waiting.wait_for, timeout_s=300, every_s=0.5)


class Robot:
    def __init__(self, board, sim, publisher):
        self.board, self.sim, self._publisher = board, sim, publisher
        self._minors = itertools.count(1)
        self.installer_said = ""

    def ctl(self, command):
        """robotctl's answer to the owner, who is not root."""
        return json.loads(self.board.run(f"robotctl {command} --json", "owner"))

    def update(self, edit=None):
        """Publish a new release and apply it. Returns its version and how robotctl ended."""
        version = f"1.{next(self._minors)}.0"
        self._publisher.publish(version, edit)
        apply = f"robotctl update apply --from /mnt/published --version {version}"
        return version, self.board.attempt(apply, "owner")

    def upgrade(self, edit=None):
        """An update that must stay."""
        version, done = self.update(edit)
        assert done.returncode == 0, done.stdout + done.stderr
        self.settle(version)
        return version

    @property
    def live(self):
        return self.board.path(f"{BASE}/current").readlink().name

    def identity(self, daemon):
        try:
            return json.loads(self.board.path(f"/run/{daemon}/identity.json").read_text())
        except FileNotFoundError:
            return {}

    def settle(self, version):
        """Wait until every daemon is ready, and runs from this release."""

        def settled():
            folder = f"{BASE}/releases/{version}/bin"
            return (
                all(self.identity(name).get("exe") == f"{folder}/{name}" for name in DAEMONS)
                and set(self.board.unit(" ".join(DAEMONS), "SubState").split()) == {"running"}
                and not self.board.run("systemctl list-units --no-legend 'robot-restart-*'")
                and '"idle"' in self.board.attempt("robotctl update status --json").stdout
            )

        wait_for(settled, f"everything to run {version}")
        assert self.live == version

    def await_health(self):
        wait_for(lambda: not self.board.attempt("robotctl health", "owner").returncode, "health")

    def await_rollback_of(self, version):
        """The reason that `update log` gives."""

        def reason():
            lines = self.board.attempt("robotctl update log", "owner").stdout
            return re.search(rf"-> {re.escape(version)} rolled back: (.*)", lines)

        return wait_for(reason, f"the rollback of {version}", every_s=2)[1]

    def call_as(self, user, socket, method, **params):
        """The answer to one call, from a program that runs under this account."""
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        script = f"echo '{request}' | runuser -u {user} -- python3 /mnt/call.py /run/{socket}"
        return json.loads(self.board.run(script))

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


def appending(path, text):
    def edit(layer):
        with (layer / path).open("a") as file:
            file.write(f"\n{text}\n")

    return edit


def on_starting(daemon, statement):
    """An edit that the self-test does not notice."""

    def edit(layer):
        lines = (layer / "boot.py").read_text().splitlines()
        lines.insert(-1, f"if name == {daemon!r} and '--self-test' not in sys.argv: {statement}")
        (layer / "boot.py").write_text("\n".join(lines))

    return edit


def crashing_with_a_unit_of_its_own(layer):
    on_starting("robotd", "os.abort()")(layer)
    unit = "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
    (layer / "systemd/extra.service").write_text(unit)


DEAF_TO_COMMANDS = """
_receive = ControlActor.receiveMessage
ControlActor.receiveMessage = lambda self, message, sender: (
    None if isinstance(message, Call) else _receive(self, message, sender)
)
"""


@pytest.fixture(scope="module")
def robot(tree):
    with tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as name:
        share = Path(name, "share")
        publisher = Publisher(share)
        publisher.publish("1.0.0")
        for file in SHARED:
            shutil.copy(CHECKOUT / file, share)
        shutil.copytree(policies.FOLDER, share / "policies")
        generate_key(share / "stranger")
        with Simulation(Path(name, "sim"), services=()) as sim:
            port = servo_port(sim.layout()).resolve()
            os.chown(port, 0, DIALOUT_GID)
            port.chmod(0o660)
            with Container(
                tree, Path(name, "console"), {share: "/mnt", port: "/dev/ttyS2"}
            ) as board:
                robot = Robot(board, sim, publisher)
                with journal_shown(board):
                    install(robot)
                yield robot


@pytest.fixture(autouse=True)
def _journal(robot):
    with journal_shown(robot.board):
        yield


@contextlib.contextmanager
def journal_shown(board):
    """pytest shows what is printed only when a test fails."""
    since = int(time.time())
    try:
        yield
    finally:
        units = " ".join(f"--unit={name}" for name in (*DAEMONS, "robot-boot-check"))
        print(board.attempt(f"journalctl --no-hostname --since=@{since} {units}").stdout)


def install(robot):
    board = robot.board
    board.run("""
        for user in owner guest; do useradd --create-home $user; done
        echo 'owner ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/owner
        mkdir -p /etc/robot /etc/bluetooth /opt/robot/policies /etc/systemd/system/configd.service.d
        cp -r /mnt/policies /opt/robot/policies/current
        printf 'verbosity=1\\nconsole=both\\n' > /boot/armbianEnv.txt
        printf '[General]\\nReverseServiceDiscovery = true\\n' > /etc/bluetooth/main.conf
    """)
    board.path("/etc/systemd/system/configd.service.d/rig.conf").write_text(CONFIGD_IN_A_CONTAINER)
    stock = (CHECKOUT / "deploy/config/robotd.toml").read_text()
    board.path("/etc/robot/robotd.toml").write_text(stock + ROBOTD_SETTINGS)

    refused = board.attempt(INSTALL.replace("release.pub", "stranger.pub"), "owner")
    assert "not signed by a key" in refused.stderr
    assert not board.path(BASE).exists()

    robot.installer_said = board.run(INSTALL, "owner")
    settings = board.path("/etc/robot/updater.toml")
    gate = f"[component.daemon.health]\ntimeout = {GATE_S}\n"
    # Other tests would starve a job of low priority.
    settings.write_text(f"job_nice = 0\n{settings.read_text()}{gate}")
    board.run("systemctl restart updaterd")
    robot.settle("1.0.0")


def test_the_installer_prints_the_pin_and_prepares_the_board(robot):
    board = robot.board
    assert robot.ctl("system pin")["pin"] in robot.installer_said
    assert board.unit("serial-getty@ttyS2", "LoadState") == "masked"
    assert board.run("grep ^console= /boot/armbianEnv.txt") == "console=display"
    assert board.run("grep ^Reverse /etc/bluetooth/main.conf") == "ReverseServiceDiscovery = false"
    assert board.run(f"readlink {BASE}/golden") == "releases/1.0.0"
    assert board.run(f"systemd-analyze verify {BASE}/current/systemd/* 2>&1") == ""


def test_installing_again_changes_nothing(robot):
    files = "find /etc /boot /usr/local /var/lib/robot/config -type f | sort | xargs cksum"
    before = robot.board.run(files), robot.identity("robotd")
    assert robot.ctl("system pin")["pin"] in robot.board.run(INSTALL, "owner")
    assert (robot.board.run(files), robot.identity("robotd")) == before
    assert ROBOTD_SETTINGS in robot.board.path("/etc/robot/robotd.toml").read_text()


@pytest.mark.parametrize("daemon", DAEMONS)
def test_each_daemon_runs_sandboxed_under_its_own_account(robot, daemon):
    board, pid = robot.board, robot.identity(daemon)["pid"]
    status = dict(re.findall(r"(\w+):\s+(.*)", board.run(f"cat /proc/{pid}/status")))
    user = "root" if daemon == "updaterd" else daemon
    assert board.run(f"ps -o user:20=,group:20= -p {pid}").split() == [user, "robot"]
    assert status["NoNewPrivs"] == "1"
    assert int(status["CapEff"], 16).bit_count() == (5 if user == "root" else 0)
    assert "Read-only" in board.attempt(f"nsenter -t {pid} -m touch /usr/written").stderr
    assert board.unit(daemon, "NRestarts") == "0"


@pytest.mark.parametrize(
    ("daemon", "groups"),
    [
        ("robotd", {"dialout", "audio"}),
        ("mediad", {"video", "audio"}),
        ("padd", {"input"}),
        ("tofd", {"i2c"}),
    ],
)
def test_a_daemon_with_hardware_has_its_groups_and_the_boards_devices(robot, daemon, groups):
    pid = robot.identity(daemon)["pid"]
    assert set(robot.board.run(f"ps -o supgrp:99= -p {pid}").split(",")) == {"robot", *groups}
    assert robot.board.attempt(f"nsenter -t {pid} -m test -c /dev/ttyS2").returncode == 0


def test_only_the_group_may_look_and_only_an_admin_may_act(robot):
    def status_of(command):
        return robot.board.attempt(f"robotctl {command}", "guest").returncode

    assert status_of("update status") != 0
    robot.board.run("usermod --append --groups robot guest")
    assert status_of("update status") == 0
    assert [status_of(c) for c in ("robot enable", "system pin", "update rollback")] == [6, 6, 6]
    assert robot.board.attempt("ls /var/lib/robot/config", "guest").returncode != 0


def test_configd_reaches_systemd_the_journal_and_networkmanager(robot):
    states = {unit["unit"]: unit["state"] for unit in robot.ctl("system services")}
    assert {states[f"{daemon}.service"] for daemon in DAEMONS} == {"active"}
    lines = robot.ctl("system logs robotd -n 500")["lines"]
    assert any('starting service="robotd"' in line for line in lines)
    permissions = "setpriv --reuid=configd --regid=robot --init-groups nmcli -t general permissions"
    for action in ("network-control", "wifi.scan", "settings.modify.system"):
        assert f"NetworkManager.{action}:yes" in robot.board.run(permissions)


def test_mediad_lets_a_webrtc_peer_see_and_walk_the_duck(robot):
    board, settings = robot.board, robot.board.path("/etc/robot/robotd.toml")
    plain = settings.read_text()
    settings.write_text(plain + MEDIAD_SETTINGS)
    token = robot.ctl("token create drive")["token"]
    robot.ctl("consent on")
    board.run(AN_LED)
    board.run(f"""
        ip address add 192.0.2.7/32 dev lo  # WebRTC offers no 127.0.0.1.
        cp /mnt/cameras.py {BASE}/current/lib; systemctl restart mediad
    """)
    settings.write_text(plain)
    session = f"http://192.0.2.7:8080/session?token={token}"
    fetch = f"python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' {session}"
    wait_for(lambda: not board.attempt(fetch).returncode, "mediad to admit the token")

    peer = f"timeout 300 python3 /mnt/webrtc_agent.py ws://192.0.2.7:8443 {token}"
    robot.walk(f"cd /home/owner; PYTHONPATH={BASE}/current/lib {peer}")
    with Image.open(board.path("/home/owner/frame.png")) as frame:
        assert frame.size == (160, 120)
        assert frame.entropy() > 4
    assert token not in board.run("journalctl")
    wait_for(lambda: board.run("cat /sys/class/leds/eye/brightness") == "0", "the LED to go out")
    assert "chiming instead" not in board.run("journalctl -u mediad; umount /sys/class")


def test_mediads_account_can_neither_claim_the_gamepad_class_nor_update(robot):
    def code(user, socket, method, **params):
        return robot.call_as(user, socket, method, **params).get("error", {}).get("code")

    def claim(user, rank):
        return code(user, "robotd.sock", "peer.declare", rank=rank, name="test")

    assert (claim("mediad", "network"), claim("padd", "gamepad")) == (None, None)
    assert {claim("mediad", rank) for rank in ("gamepad", "local", "app")} == {DENIED}
    apply = {"component": "daemon", "target": "latest"}
    assert code("mediad", "updaterd.sock", "update.apply", **apply) == DENIED
    assert code("mediad", "updaterd.sock", "update.rollback", component="daemon") == DENIED
    assert code("mediad", "configd.sock", "system.pairingPin") == DENIED
    assert code("btd", "configd.sock", "system.pairingPin") is None


def test_the_duck_walks_before_and_after_an_update_and_keeps_its_state_through_a_rollback(robot):
    board, old = robot.board, robot.live
    robot.walk()
    robot.ctl("system set-name Gosling")
    board.run("echo '{\"left_knee\": 0.01}' > /var/lib/robot/robotd/calibration.json")
    kept = (
        "find /etc/robot /var/lib/robot/config /var/lib/robot/robotd -type f | sort | xargs cksum"
    )
    before = board.run(kept)

    new = robot.upgrade()
    assert robot.sim.truth()["upright"], "it sat down for the restart"
    assert robot.identity("robotd")["revision"] == f"rev-{new}"
    assert board.run(kept) == before
    robot.walk()

    robot.ctl("update rollback")
    robot.settle(old)
    assert board.run(kept) == before
    assert robot.ctl("system info")["name"] == "Gosling"
    assert [(e["from"], e["to"]) for e in robot.ctl("update log -n 2")] == [(new, old), (old, new)]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (crashing_with_a_unit_of_its_own, "robotd.service did not restart"),
        (appending("lib/actors/robot/actor.py", "import no_such_module"), "no_such_module"),
        (appending("lib/actors/robot/actor.py", DEAF_TO_COMMANDS), "commands"),
        (on_starting("updaterd", "os.abort()"), "its updaterd does not start"),
    ],
    ids=["crashes at start", "fails to import", "hangs on commands", "breaks updaterd"],
)
def test_a_bad_release_is_rolled_back_unaided(robot, edit, reason):
    good = robot.live
    bad, _ = robot.update(edit)
    assert reason in robot.await_rollback_of(bad)
    robot.settle(good)
    robot.await_health()
    assert robot.board.unit("extra", "LoadState") == "not-found"


def test_the_watchdog_replaces_a_frozen_robotd(robot):
    frozen = robot.identity("robotd")["pid"]
    robot.board.run("systemctl kill --signal=STOP robotd")
    wait_for(lambda: robot.identity("robotd").get("pid", frozen) != frozen, "a new robotd")
    assert "Watchdog timeout" in robot.board.run("journalctl -u robotd")
    robot.settle(robot.live)
    robot.await_health()


def test_a_release_that_is_slow_to_start_on_a_board_without_servo_power_stays(robot):
    robot.sim.inject("no_power")
    try:
        robot.upgrade(on_starting("robotd", f"import time; time.sleep({GATE_S + 1})"))
        assert "DEGRADED" in robot.board.attempt("robotctl health", "owner").stdout
    finally:
        robot.sim.clear()
    robot.await_health()


def test_a_release_that_rots_on_disk_is_rescued_at_the_next_boot(robot):
    rotten = robot.upgrade() if robot.live == "1.0.0" else robot.live
    robot.board.run(f"truncate --size=0 {BASE}/current/bin/robotd")
    robot.board.reboot("robotctl system reboot --yes", "owner")
    assert "robotd restarted" in robot.await_rollback_of(rotten)
    robot.settle("1.0.0")
    robot.await_health()


def test_shutting_down_sits_the_duck_and_powers_the_board_off(robot):
    """Last, as it ends the board. An inhibitor makes logind ask polkit for more."""
    robot.stand()
    robot.board.run("systemd-run systemd-inhibit --what=shutdown sleep infinity")
    wait_for(lambda: "sleep infinity" in robot.board.run("systemd-inhibit --list"), "the inhibitor")
    robot.ctl("robot shutdown --yes")
    robot.board.await_power_off()
    assert not robot.sim.truth()["torque"]
