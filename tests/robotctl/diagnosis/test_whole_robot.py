"""doctor and bundle, on a simulated robot with all eight services."""

import contextlib
import json
import os
import signal
import tarfile
import tempfile
from pathlib import Path

import pytest

from ducksim.depth import fault_file
from protocols.services import CONFIGD, FLOCKD, SERVICES, SOCKETS
from robotctl.address import LocalAddress
from robotctl.diagnosis import bundle, doctor, peripheral_checks, snapshot
from robotctl.testing.simulator_process import free_port
from tests.support.command_line import robotctl, start
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for

LONG_TIMEOUT = ("--timeout", 60)
PIN = "739184"
PSK = "breadcrumbs"
BROKER = 'bro"ker pw'
TURN = "relay-pw-77"
GITHUB = "hub-pw-88"


@pytest.fixture(scope="module")
def shared_duck():
    with (
        tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as root,
        Simulation(Path(root), services=None) as simulation,
    ):
        yield simulation


@pytest.fixture
def duck(shared_duck):
    """The robot, once it has recovered from whatever the previous test did to it."""
    wait_for(lambda: failures(shared_duck) == {}, "a robot with no failure")
    return shared_duck


def failures(duck, timeout_s=60):
    robot = duck.layout()
    found = doctor.examine(snapshot.take(LocalAddress(robot), timeout_s), robot)
    return {each.part: each.says for each in found if each.level == "fail"}


def unpacked(path):
    with tarfile.open(path) as tar:
        return {each.name.partition("/")[2]: tar.extractfile(each).read() for each in tar}


@contextlib.contextmanager
def frozen(signal_to, pid):
    signal_to(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        signal_to(pid, signal.SIGCONT)


def test_a_healthy_robot_passes_with_every_part_named(duck):
    def passes():
        with start(duck.root, "doctor", "--json", *LONG_TIMEOUT) as process:
            report = json.load(process.stdout)
        return process.returncode == 0 and report

    report = wait_for(passes, "doctor to pass")
    parts = " ".join(each["part"] for each in report["findings"])
    wanted = ("left_knee", "IMU", "battery", "camera", "depth", "radio", "network", "clock", "disk")
    assert report["passed"]
    assert [part for part in (*wanted, *SERVICES) if part not in parts] == []


@pytest.mark.parametrize("name", SOCKETS)
@pytest.mark.slow
def test_one_unreachable_service_is_the_only_failure(duck, name):
    path = duck.socket(SOCKETS[name])
    hidden = path.rename(path.with_suffix(".hidden"))
    try:
        wait_for(lambda: failures(duck) == {name: "is running, but not answering"}, "the verdict")
        files = bundle.collect(LocalAddress(duck.layout()), duck.layout(), 60)
    finally:
        hidden.rename(path)
    assert f"FAIL       {name} ".encode() in files["doctor.txt"]
    assert b"starting service" in files[f"logs/{name}.log"]


def test_a_bundle_holds_logs_and_recordings_and_none_of_the_robot_s_secrets(duck, root):
    with duck.connect(CONFIGD) as configd, duck.connect(FLOCKD) as flockd:
        token = configd.call("token.create", kind="drive")["token"]
        configd.call("system.setPairingPin", pin=PIN)
        configd.call("net.connect", ssid="workshop", psk=PSK)
        broker = {"url": f"mqtt://127.0.0.1:{free_port()}", "username": "me", "password": BROKER}
        flockd.call("flock.leave")
        flockd.call("flock.join", flock="pond", name="ente", broker=broker)
    config = duck.layout().config
    (config / "updater.env").write_text(f"GITHUB_TOKEN={GITHUB}\n")
    with (config / "robotd.toml").open("a") as settings:
        print(f"\n# wifi: {PSK}\n[[media.web.ice_servers]]", file=settings)
        print(f'url = "turn:127.0.0.1"\nusername = "me"\ncredential = "{TURN}"', file=settings)
    # No daemon logs a secret, but a library's traceback might.
    with (duck.layout().root / "log/btd.log").open("a") as log:
        print("oops", PIN, BROKER, TURN, GITHUB, token, f"psk={PSK}", "the end", file=log)
    recording = Path(json.loads(robotctl(duck.root, "record", "--json").stdout)["path"])

    robotctl(duck.root, "bundle", root / "help.tar.gz", *LONG_TIMEOUT)

    files = unpacked(root / "help.tar.gz")
    assert files.pop(f"recordings/{recording.name}") == recording.read_bytes()
    assert b"oops [removed]" in files["logs/btd.log"]
    assert b"[removed] the end" in files["logs/btd.log"]
    assert json.loads(files["answers.json"])["wifi"]["ssid"] == "workshop"
    stored = json.loads((duck.layout().state / "config/config.json").read_text())
    hashes = [each["sha256"] for each in stored["tokens"]]
    everything = b"\n".join(files.values()).decode()
    secrets = (f" {PIN} ", f'"{PIN}"', PSK, "ker pw", TURN, GITHUB, token, *hashes)
    assert [secret for secret in secrets if secret in everything] == []
    assert "exists" in robotctl(duck.root, "bundle", root / "help.tar.gz", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "cause"), [("stale", "sent nothing"), ("absent", "no depth")])
def test_each_fault_of_the_simulated_depth_sensor_is_named(duck, fault, cause):
    def depth():
        answers = snapshot.take(LocalAddress(duck.layout()), 2)
        return next(each for each in peripheral_checks.examine(answers) if "depth" in each.part)

    (flag := fault_file(duck.layout(), fault)).touch()
    try:
        wait_for(lambda: (found := depth()).level == "fail" and cause in found.says, "the verdict")
    finally:
        flag.unlink()
    wait_for(lambda: depth().level == "ok", "the sensor's return")


@pytest.mark.slow
def test_a_fault_injected_in_the_world_is_printed_last(duck):
    duck.inject("hardware_error", joint="mouth")
    try:
        wait_for(lambda: list(failures(duck)) == ["mouth (servo 34)"], "the fault")
        report = robotctl(duck.root, "doctor", *LONG_TIMEOUT, status=5).stdout
    finally:
        robotctl(duck.root, "robot", "reboot-motors")
    *_, fault, next_step, _ = report.splitlines()
    assert fault == "FAIL       mouth (servo 34) has latched an overload error"
    assert "robotctl robot reboot-motors" in next_step


@pytest.mark.slow
def test_a_frozen_service_is_called_frozen(duck):
    with frozen(os.killpg, duck.pid(daemon="configd")):
        report = robotctl(duck.root, "doctor", "--timeout", 1, status=5).stdout
    assert "configd is frozen" in report
    assert "the network could not be checked" in report


@pytest.mark.slow
def test_with_every_service_dead_doctor_and_bundle_still_work(duck, root):
    with frozen(os.kill, duck.process.pid):  # Otherwise the simulator would restart them.
        for name in SERVICES:
            os.killpg(duck.pid(daemon=name), signal.SIGKILL)
        dead = dict.fromkeys(SERVICES, "is not running")
        # The frozen simulator holds padd's and tofd's sockets, so calls to those time out.
        wait_for(lambda: failures(duck, timeout_s=1) == dead, "the verdict")
        robotctl(duck.root, "bundle", root / "help.tar.gz", "--timeout", 1)
    files = unpacked(root / "help.tar.gz")
    assert all(b"starting service" in files[f"logs/{name}.log"] for name in SERVICES)
    assert b"ok         the disk" in files["doctor.txt"]
