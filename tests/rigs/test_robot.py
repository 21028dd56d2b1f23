"""A robot under real systemd: installed from a built release, driven, updated and rescued.

The tests share one robot and may run in any order. Each leaves it running and healthy.
"""

import json
import re
import shutil

import pytest
from PIL import Image

from tests.rigs.releases import CHECKOUT, DAEMONS
from tests.rigs.robot import BASE, HEALTH_GATE_S, ROBOTD_SETTINGS, blank_robot, wait_for
from tests.support.behaviours import TURNS_FOR_EVER
from tests.support.tick_count import TickCount
from updater.release.signing import generate_key

pytestmark = [pytest.mark.rig, pytest.mark.xdist_group("rig"), pytest.mark.timeout(1200)]
sweep = pytest.mark.sweep

ACTOR = "lib/actors/robot/actor.py"
INSTALL = "sudo /mnt/install.sh --key /mnt/release.pub /mnt/published/1.0.0.manifest.json"
SHARED = ("deploy/install.sh", "docs/examples/webrtc_agent.py", "tests/support/cameras.py")
DENIED = 14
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
CREATE_LED = """
mount -t tmpfs none /sys/class; mkdir -p /sys/class/leds/eye
echo 1 | tee /sys/class/leds/eye/brightness > /sys/class/leds/eye/max_brightness
sed -n '/"leds"/{s/.*RUN+="//; s/"$//; s|%p|/class/leds/eye|p}' /etc/udev/rules.d/*robot* | sh
"""
COUNTER = """
import robotctl, time
print("started", file=open("starts", "a"), flush=True)
robotctl.behaviour.set_result(len(open("starts").readlines()))
time.sleep(3600)
"""
PROBE = """
import os, socket, robotctl
print("probing")
attempts = {
    "state": lambda: open("saved", "w"),
    "network": lambda: socket.create_connection(("127.0.0.1", 8080)),
    "own program": lambda: open(__file__, "a"),
    "settings": lambda: open("/etc/robot/robotd.toml", "a"),
    "secrets": lambda: open("/var/lib/robot/config/config.json"),
    "servos": lambda: open("/dev/ttyS2"),
    "enable": lambda: robotctl.Robot().enable(),
}
allowed = []
for name, attempt in attempts.items():
    try:
        attempt()
        allowed.append(name)
    except (OSError, robotctl.RpcError):
        pass
robotctl.behaviour.set_result([os.getuid(), *allowed])
"""
STATE_HOLDER = """robot-python -c '
import json, robotctl
holder = robotctl.Robot().state().holder
print(json.dumps(holder and holder.name))'"""


def appending(path, text):
    def edit(layer):
        with (layer / path).open("a") as file:
            file.write(f"\n{text}\n")

    return edit


def on_starting(daemon, statement):
    """An edit that runs `statement` when the daemon starts, but not in its self-test."""

    def edit(layer):
        lines = (layer / "boot.py").read_text().splitlines()
        lines.insert(-1, f"if name == {daemon!r} and '--self-test' not in sys.argv: {statement}")
        (layer / "boot.py").write_text("\n".join(lines))

    return edit


def crashing_with_a_unit_of_its_own(layer):
    on_starting("robotd", "os.abort()")(layer)
    unit = "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n"
    (layer / "systemd/extra.service").write_text(unit)


IGNORE_COMMANDS = """
_dispatch = ControlActor.dispatch
ControlActor.dispatch = lambda self, message: isinstance(message, Call) or _dispatch(self, message)
"""


@pytest.fixture(scope="module")
def robot(tree):
    with blank_robot(tree) as robot:
        robot.publisher.publish("1.0.0")
        for file in SHARED:
            shutil.copy(CHECKOUT / file, robot.share)
        generate_key(robot.share / "stranger")
        with robot.printing_journal():
            refused = robot.board.attempt(INSTALL.replace("release.pub", "stranger.pub"), "owner")
            assert "not signed by a key" in refused.stderr
            assert not robot.board.path(BASE).exists()
            robot.install(INSTALL)
        # Read now, because some tests make systemd restart a daemon.
        robot.restarts_at_install = {name: robot.board.unit(name, "NRestarts") for name in DAEMONS}
        yield robot


@pytest.fixture(autouse=True)
def _journal(robot):
    with robot.printing_journal():
        yield


def test_the_installer_prints_the_pin_and_prepares_the_board(robot):
    board = robot.board
    assert robot.ctl("system pin")["pin"] in robot.installer_output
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
    board = robot.board
    pid = robot.identity(daemon)["pid"]
    status = dict(re.findall(r"(\w+):\s+(.*)", board.run(f"cat /proc/{pid}/status")))
    user = "root" if daemon == "updaterd" else daemon
    assert board.run(f"ps -o user:20=,group:20= -p {pid}").split() == [user, "robot"]
    assert status["NoNewPrivs"] == "1"
    assert int(status["CapEff"], 16).bit_count() == (5 if user == "root" else 0)
    assert "Read-only" in board.attempt(f"nsenter -t {pid} -m touch /usr/written").stderr
    assert robot.restarts_at_install[daemon] == "0"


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


def test_only_the_group_may_read_and_only_an_admin_may_change_anything(robot):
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


def test_only_configd_writes_the_owners_settings_and_it_cannot_move_the_others_state(robot):
    replace = "touch .robotd.toml.new; mv -f .robotd.toml.new robotd.toml"
    robot.board.run("touch /var/lib/robot/robotd.toml")  # As an editor under sudo leaves it.
    robot.ctl("configure --set safety.max_vx=0.3")
    assert robot.succeeds_as("mediad", "grep max_vx robotd.toml")
    assert not robot.succeeds_as("mediad", replace)
    for folder in ("updater", "policies", "policy-sets", "robotd"):
        assert not robot.succeeds_as("configd", f"mv {folder} moved")
    robot.board.run("rm /var/lib/robot/robotd.toml")


def test_updaterd_writes_policies_and_robotd_only_reads_them(robot):
    for folder in ("/var/lib/robot/policies/new", "/opt/robot/policies/new"):
        assert robot.succeeds_as("updaterd", f"mkdir {folder}; touch {folder}/walk.onnx")
        assert robot.succeeds_as("robotd", f"cat {folder}/walk.onnx")
        assert not robot.succeeds_as("robotd", f"touch {folder}/walk.onnx")
        assert robot.succeeds_as("updaterd", f"rm -r {folder}")


@pytest.mark.sweep
def test_mediad_lets_a_webrtc_peer_see_and_walk_the_duck(robot):
    board = robot.board
    settings = board.path("/etc/robot/robotd.toml")
    plain = settings.read_text()
    settings.write_text(plain + MEDIAD_SETTINGS)
    token = robot.ctl("token create drive")["token"]
    robot.ctl("consent on")
    board.run(CREATE_LED)
    board.run(f"""
        ip address add 192.0.2.7/32 dev lo  # WebRTC offers no 127.0.0.1.
        cp /mnt/cameras.py {BASE}/current/lib; systemctl restart mediad
    """)
    settings.write_text(plain)
    session = f"http://192.0.2.7:8080/session?token={token}"
    fetch = f"python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' {session}"
    wait_for(lambda: not board.attempt(fetch).returncode, "mediad to admit the token")

    peer = f"timeout 300 robot-python /mnt/webrtc_agent.py ws://192.0.2.7:8443 {token}"
    robot.walk(f"cd /home/owner; {peer}")
    with Image.open(board.path("/home/owner/frame.png")) as frame:
        assert frame.size == (160, 120)
        assert frame.entropy() > 4
    assert token not in board.run("journalctl")
    wait_for(lambda: board.run("cat /sys/class/leds/eye/brightness") == "0", "the LED to go out")
    assert "chiming instead" not in board.run("journalctl -u mediad; umount /sys/class")


def test_mediads_account_can_neither_claim_the_gamepad_priority_nor_update(robot):
    def code(user, socket, method, **params):
        return robot.call_as(user, socket, method, **params).get("error", {}).get("code")

    def claim(user, priority):
        return code(user, "robotd.sock", "peer.declare", rank=priority, name="test")

    assert (claim("mediad", "network"), claim("padd", "gamepad")) == (None, None)
    assert {claim("mediad", priority) for priority in ("gamepad", "local", "app")} == {DENIED}
    apply = {"component": "daemon", "target": "latest"}
    assert code("mediad", "updaterd.sock", "update.apply", **apply) == DENIED
    assert code("mediad", "updaterd.sock", "update.rollback", component="daemon") == DENIED
    assert code("mediad", "configd.sock", "system.pairingPin") == DENIED
    assert code("btd", "configd.sock", "system.pairingPin") is None
    assert code("tofd", "mediad/media.sock", "media.get_frame") == DENIED
    assert code("flockd", "robotd.sock", "robot.shutdown") == DENIED


def behaviour(robot, name):
    return next(each for each in robot.ctl("behaviour list")["behaviours"] if each["name"] == name)


def add_behaviour(robot, name, source):
    (robot.share / f"{name}.py").write_text(source)
    robot.ctl(f"behaviour add /mnt/{name}.py")


def test_a_behaviour_is_sandboxed_and_has_the_network_only_if_allowed(robot):
    def run():
        robot.ctl("behaviour start probe")
        wait_for(lambda: behaviour(robot, "probe")["state"] in ("finished", "failed"), "its end")
        return behaviour(robot, "probe").get("result") or behaviour(robot, "probe")

    robot.board.run("install -D -m 644 /dev/null /usr/lib/python3/dist-packages/from_apt.py")
    assert robot.board.run(
        "robot-python -c 'import from_apt, robotctl; print(robotctl.Robot)'", "owner"
    )
    add_behaviour(robot, "probe", PROBE)
    uid, *allowed = run()
    assert (uid >= 61184, allowed) == (True, ["state"])
    robot.ctl("behaviour allow probe network")
    assert run() == [uid, "state", "network"]
    assert "probing" in robot.board.run("robotctl behaviour logs probe", "owner")
    unit = "robot-behaviour@probe.service"
    assert robot.board.unit(unit, "MemoryMax") == str(128 * 2**20)
    robot.ctl("behaviour remove probe --with-state")
    wait_for(lambda: not robot.board.run("ls /var/lib/private/robot/behaviours"), "no state")


@sweep
def test_behaviours_that_eat_memory_and_cpu_leave_the_loop_at_its_rate(robot):
    def count():
        return TickCount.of(robot.call_as("root", "robotd.sock", "robot.health")["result"])

    robot.stand()
    hogs = {
        "glutton": "kept = []\nwhile True: kept.append(bytearray(b'x') * 10**7)",
        "spinner": "while True: pass",
        "sly_spinner": "import signal\nsignal.setitimer(signal.ITIMER_PROF, 0)\nwhile True: pass",
    }
    for name, source in hogs.items():
        add_behaviour(robot, name, source)
    before = count()
    for name in hogs:
        robot.ctl(f"behaviour start {name}")
    wait_for(lambda: behaviour(robot, "spinner")["state"] == "failed", "the spinner's end")
    robot.sim.wait(15)
    after = count()
    hz = after.hz_since(before)
    print(f"{hz:.2f} Hz, with {after.missed - before.missed} ticks missed")
    assert behaviour(robot, "glutton")["cause"] == "out_of_memory"
    assert "MemoryError" in robot.board.attempt("robotctl doctor", "owner").stdout
    for name in hogs:
        robot.ctl(f"behaviour remove {name}")
    assert (hz > 49.5, robot.sim.truth()["upright"]) == (True, True)


def test_the_duck_walks_before_and_after_an_update_and_keeps_its_state_through_a_rollback(robot):
    board = robot.board
    old = robot.live
    robot.calibrate(left_knee=0.001)
    robot.walk()
    robot.ctl("system set-name Gosling")
    add_behaviour(robot, "counter", COUNTER)
    robot.ctl("behaviour start counter")
    wait_for(lambda: behaviour(robot, "counter").get("result") == 1, "the behaviour to run")
    kept = (
        "find /etc/robot /var/lib/robot/config /var/lib/robot/robotd -type f | sort | xargs cksum"
    )
    before = board.run(kept)

    new = robot.upgrade()
    assert robot.sim.truth()["upright"], "it sat down for the restart"
    assert robot.identity("robotd")["revision"] == f"rev-{new}"
    assert board.run(kept) == before
    wait_for(lambda: behaviour(robot, "counter").get("result", 0) > 1, "its state to be kept")
    robot.ctl("behaviour stop counter")
    robot.walk()

    robot.ctl("update rollback")
    robot.await_release(old)
    assert board.run(kept) == before
    assert robot.ctl("system info")["name"] == "Gosling"
    assert [(e["from"], e["to"]) for e in robot.ctl("update log -n 2")] == [(new, old), (old, new)]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (crashing_with_a_unit_of_its_own, "robotd.service did not restart"),
        pytest.param(appending(ACTOR, "import no_such_module"), "no_such_module", marks=sweep),
        pytest.param(appending(ACTOR, IGNORE_COMMANDS), "commands", marks=sweep),
        pytest.param(
            on_starting("updaterd", "os.abort()"), "its updaterd does not start", marks=sweep
        ),
    ],
    ids=["crashes at start", "fails to import", "hangs on commands", "breaks updaterd"],
)
def test_a_bad_release_is_rolled_back_unaided(robot, edit, reason):
    good = robot.live
    bad, _ = robot.update(edit)
    assert reason in robot.await_rollback_of(bad)
    robot.await_release(good)
    robot.await_health()
    assert robot.board.unit("extra", "LoadState") == "not-found"


@pytest.mark.sweep
def test_the_watchdog_replaces_a_frozen_robotd(robot):
    frozen = robot.identity("robotd")["pid"]
    robot.board.run("systemctl kill --signal=STOP robotd")
    wait_for(lambda: robot.identity("robotd").get("pid", frozen) != frozen, "a new robotd")
    assert "Watchdog timeout" in robot.board.run("journalctl -u robotd")
    robot.await_release(robot.live)
    robot.await_health()


@pytest.mark.sweep
def test_the_watchdog_replaces_any_service_whose_main_process_alone_is_frozen(robot):
    """The main process supervises the workers, so only systemd can notice that it hangs."""
    board = robot.board
    frozen = {name: board.unit(name, "MainPID") for name in DAEMONS}
    old_pids = board.run(f"pgrep -d, -P {','.join(frozen.values())}")
    board.run(f"systemctl kill --kill-who=main --signal=STOP {' '.join(DAEMONS)}")
    for name, pid in frozen.items():
        wait_for(lambda n=name, p=pid: board.unit(n, "MainPID") not in (p, "0"), f"a new {name}")
        assert "Watchdog timeout" in board.run(f"journalctl -u {name}")
    assert not board.attempt(f"ps -o pid= -p {old_pids}").stdout, "an old worker survived"
    robot.await_release(robot.live)
    robot.await_health()


@sweep
def test_a_release_that_is_slow_to_start_on_a_board_without_servo_power_stays(robot):
    robot.sim.inject("no_power")
    try:
        robot.upgrade(on_starting("robotd", f"import time; time.sleep({HEALTH_GATE_S + 1})"))
        assert "DEGRADED" in robot.board.attempt("robotctl health", "owner").stdout
    finally:
        robot.sim.clear()
    robot.await_health()


@pytest.mark.sweep
def test_a_release_that_is_damaged_on_disk_is_rescued_at_the_next_boot(robot):
    damaged = robot.upgrade()
    robot.board.run(f"truncate --size=0 {BASE}/current/bin/robotd")
    robot.board.reboot("robotctl system reboot --yes", "owner")
    assert "robotd restarted" in robot.await_rollback_of(damaged)
    robot.await_release("1.0.0")
    robot.await_health()


@pytest.mark.sweep
def test_a_shutdown_sits_the_duck_and_powers_off_and_a_behaviour_starts_at_the_boot(robot):
    robot.stand()
    add_behaviour(robot, "spinner", TURNS_FOR_EVER)
    robot.ctl("behaviour enable spinner")
    # With an inhibitor in place, logind asks polkit for an extra permission.
    robot.board.run("systemd-run systemd-inhibit --what=shutdown sleep infinity")
    wait_for(lambda: "sleep infinity" in robot.board.run("systemd-inhibit --list"), "the inhibitor")
    robot.ctl("robot shutdown --yes")
    robot.board.await_power_off()
    has_torque = robot.sim.truth()["torque"]
    robot.board.power_on()
    robot.await_release(robot.live)
    robot.await_health()
    assert not has_torque

    def driver():
        return json.loads(robot.board.run(STATE_HOLDER, "owner"))

    wait_for(lambda: behaviour(robot, "spinner")["state"] == "waiting", "it to start at boot")
    robot.stand()
    wait_for(lambda: driver() == "behaviour spinner", "the behaviour to drive")
    token = robot.ctl("token create drive")["token"]
    as_a_peer = f"ROBOT_TOKEN={token} robotctl --address ws://127.0.0.1:8080 robot"
    take_over = f"{as_a_peer} move --vyaw -0.3 --for 1"
    wait_for(lambda: not robot.board.attempt(take_over).returncode, "a network peer to take over")
    robot.board.run(f"{as_a_peer} stop")
    wait_for(lambda: behaviour(robot, "spinner")["state"] == "suspended", "the suspension")
    robot.ctl("behaviour remove spinner")
