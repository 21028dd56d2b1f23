"""The released duckctl program, talking to the real btd through two fake BlueZ daemons.

Behind btd are the real configd, updaterd and robotd of a simulated duck. duckctl runs on a separate
D-Bus, as it would on a laptop. The tests share one duck, and each undoes what another would see.
"""

import contextlib
import json
import subprocess
import tempfile
from pathlib import Path

import pytest

from ducksim.policies import FOLDER, OFFICIAL_SHAPED
from protocols.services import CONFIGD, UPDATERD
from tests.support.command_line import robotctl
from tests.support.daemon import Daemon
from tests.support.fake_bluez import LaptopBluez, Phone, RobotBluez
from tests.support.hub import LocalHub, files_in
from tests.support.private_bus import PrivateBus
from tests.support.releases import LOCAL_SOURCE, Board
from tests.support.simulation import Simulation
from tests.support.socket_client import CallError, ask
from tests.support.third_party import install
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


class Laptop:
    def __init__(self, stack):
        self._program = install("duckctl", "duckctl==0.17.9")
        self.root = Path(stack.enter_context(tempfile.TemporaryDirectory("", "dt-", "/tmp")))
        self.sim = stack.enter_context(Simulation(self.root, services=("robotd", "configd")))
        self.hub = stack.enter_context(LocalHub())
        self.duck = self.sim.layout().root
        no_units = 'on_apply.action = "none"\nhealth.probe = "none"'
        self.releases = Board(self.duck, "check_interval = 0", f"{LOCAL_SOURCE}\n{no_units}")
        self.releases.install("1.0.0")
        robot_bus = stack.enter_context(PrivateBus(self.duck))
        self._bus = stack.enter_context(PrivateBus(self.root))
        self.robot = RobotBluez(robot_bus)
        robot_bus.run(self.robot.start())
        self._bluez = LaptopBluez(self._bus, self.robot)
        self._bus.run(self._bluez.start())
        for daemon in ("updaterd", "btd"):
            stack.enter_context(Daemon(daemon, self.duck, env=robot_bus.env | self.hub.env))
        wait_for(lambda: self.robot.advert, "an advertisement")

    @contextlib.contextmanager
    def start(self, *arguments):
        with subprocess.Popen(
            [self._program, "--name", self.robot.advert["LocalName"], *arguments],
            env={**self._bus.env, "HOME": self.root},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()
                self._bus.run(self._bluez.disconnect_robot())

    def run(self, *arguments, status=0):
        """Return duckctl's stdout, followed by its stderr if a failure is expected."""
        with self.start(*arguments) as process:
            output, errors = process.communicate(timeout=300)
        print("duckctl", *arguments, f"\n{output}{errors}")
        assert process.returncode == status
        return output + errors if status else output

    def result(self, *arguments):
        return json.loads(self.run(*arguments))["result"]


@pytest.fixture(scope="module")
def duckctl():
    with contextlib.ExitStack() as stack:
        yield Laptop(stack)


def test_duckctl_reads_the_state_of_the_robot(duckctl):
    assert "duck-1" in duckctl.run("scan")
    assert duckctl.result("version")["api_version"] == 68
    assert duckctl.result("status")[0]["installed"] == "1.0.0"
    assert duckctl.result("info")["name"] == "duck-1"
    assert duckctl.result("health")["battery"]["volts"] > 6
    assert "control is ready" in duckctl.run("logs", "robotd")
    assert "walk" in duckctl.run("policy", "list")
    assert duckctl.result("call", "pad.status", "{}")["pads"] == []


def test_duckctl_joins_and_forgets_a_wifi_network(duckctl):
    assert "workshop" in duckctl.run("wifi", "scan")
    joined = duckctl.result("wifi", "connect", "workshop", "--psk", "breadcrumbs")
    assert joined["outcome"] == "connected"
    assert duckctl.result("wifi", "status")["ssid"] == "workshop"
    wait_for(lambda: any(duckctl.robot.advert["ManufacturerData"][0xFFFF].value), "an address")
    assert duckctl.run("ip").strip() == joined["ip4"]
    assert duckctl.result("wifi", "forget", "workshop") == {"removed": True}


def test_duckctl_quacks_runs_a_skill_and_reboots_the_motors(duckctl):
    sim = duckctl.sim
    sounds = len(sim.world("sounds")["sounds"])
    duckctl.run("quack")
    wait_for(lambda: len(sim.world("sounds")["sounds"]) > sounds, "a quack")
    duckctl.run("do", "sit_toggle")
    wait_for(lambda: sim.truth()["position"][2] < 0.07, "the duck to sit")
    with sim.connect() as robotd:
        wait_for(lambda: robotd.call("robot.safeToRestart")["safe"], "the move to end")
    assert duckctl.result("reboot-motors")["accepted"]


@pytest.mark.sweep
def test_duckctl_applies_rolls_back_and_selects_releases(duckctl):
    releases = duckctl.releases
    releases.publish("1.1.0")
    assert duckctl.result("update", "check")["candidate"] == "1.1.0"
    assert (duckctl.result("update", "apply")["outcome"], releases.live) == ("applied", "1.1.0")
    assert duckctl.result("update", "status")[0]["installed"] == "1.1.0"
    assert [each["version"] for each in duckctl.result("update", "versions")] == ["1.1.0", "1.0.0"]
    assert (duckctl.result("update", "rollback")["to"], releases.live) == ("1.0.0", "1.0.0")
    assert (duckctl.result("update", "select", "1.1.0")["to"], releases.live) == ("1.1.0", "1.1.0")
    assert [each["to"] for each in duckctl.result("update", "log")][:2] == ["1.1.0", "1.0.0"]
    with duckctl.start("update", "watch") as watching:
        assert any("idle" in line for line in watching.stderr)
        with Phone(duckctl.robot, 3) as second:  # Its refusal must not end the first phone's call.
            second.write(b"{")
            assert (second.read()["method"], second.read()) == ("system.phoneRefused", None)
        assert any("system.phoneRefused" in line for line in watching.stderr)
        assert watching.poll() is None
    assert duckctl.result("update", "select", "1.0.0")["to"] == "1.0.0"


def test_only_a_client_of_api_50_gets_the_newer_error_for_an_open_session(duckctl):
    duckctl.releases.publish("1.2.0")
    update = {"component": "daemon", "target": "latest"}
    with duckctl.sim.connect() as peer:
        peer.call("peer.declare", rank="network", name="a browser")
        with Phone(duckctl.robot, 4) as phone, duckctl.sim.connect(UPDATERD) as local:
            assert phone.call("system.authenticate", pin="000000")["authenticated"]
            for api, code in ((None, 4), (49, 4), (50, 16)):
                for client in (phone, local) if api else ():
                    client.call("hello", api_version=api)
                assert phone.call("update.apply", **update)["code"] == code
                with pytest.raises(CallError, match=f"'code': {code},"):
                    local.call("update.apply", **update)
            options = {"interrupt_sessions": True, "dry_run": True}
            assert phone.call("update.apply", **update, options=options)["candidate"] == "1.2.0"
        assert "--interrupt-sessions" in robotctl(duckctl.root, "update", "apply", status=5).stderr


def test_duckctl_installs_a_set_and_chooses_policies_skills_and_buttons(duckctl):
    def slot(name):
        slots = ask(duckctl.sim.socket(), "robot.policies")["slots"]
        return next(each for each in slots if each["slot"] == name)

    repo = "pollen-robotics/microduck-bow"
    duckctl.hub.publish("v2", files_in(OFFICIAL_SHAPED))
    duckctl.hub.publish("main", {"bow.onnx": (FOLDER / "kick_right.onnx").read_bytes()}, repo)
    assert duckctl.result("policy", "check")["available"] == "v2"
    assert duckctl.result("policy", "update", "--version", "v2")["installed"] == "v2"
    assert repo in duckctl.run("policy", "search")
    path = duckctl.result("policy", "fetch", repo)["path"]

    assert duckctl.result("policy", "load", "kick_left", path)["accepted"]
    assert slot("kick_left").items() >= {"path": path, "origin": "official"}.items()
    assert duckctl.result("policy", "reset", "kick_left")["accepted"]
    assert slot("kick_left")["path"] == str(FOLDER / "kick_left.onnx")

    assert duckctl.result("policy", "skill", "bow", "--path", path, "--duration", "2")["accepted"]
    assert duckctl.result("policy", "reload")["accepted"]
    assert duckctl.result("policy", "skills")["skills"][-1]["path"] == path
    assert duckctl.result("pad", "bind", "x", "bow")["accepted"]
    bindings = duckctl.result("pad", "bindings")["bindings"]
    assert bindings[2] == {"button": "x", "skill": "bow", "overridden": True}
    assert duckctl.result("pad", "reset", "x")["accepted"]
    assert "bow" not in str(ask(duckctl.sim.socket(), "pad.bindings"))
    assert duckctl.result("policy", "unskill", "bow")["accepted"]
    assert "bow" not in ask(duckctl.sim.socket(), "robot.policies")["skills"]


def test_duckctl_reports_a_wrong_pin_and_methods_that_are_not_served(duckctl):
    assert "PIN" in duckctl.run("--pin", "111111", "info", status=1)
    assert "not available over Bluetooth" in duckctl.run("call", "system.pairingPin", status=1)
    assert duckctl.result("account", "status")["account"] is None
    assert "keeps no Hugging Face account" in duckctl.run("account", "login", status=1)


def test_duckctl_is_told_why_it_is_refused_as_a_second_phone(duckctl):
    with Phone(duckctl.robot, 2) as first:
        assert first.call("system.authenticate", pin="000000")["authenticated"]
        assert "another phone is connected to this robot" in duckctl.run("info", status=1)
        assert first.call("system.info")["name"]


def rename(duckctl, name):
    assert duckctl.result("name", name) == {"name": name}
    with duckctl.sim.connect(CONFIGD) as configd:
        assert configd.call("system.info")["name"] == name
    wait_for(lambda: duckctl.robot.advert["LocalName"] == name, "the new name")


@pytest.mark.sweep
def test_duckctl_renames_the_robot(duckctl):
    rename(duckctl, "Señor Quack")
    rename(duckctl, "duck-1")


@pytest.mark.sweep
def test_duckctl_reboots_the_robot():
    """It uses a duck of its own, because a reboot would disturb the other tests."""
    with contextlib.ExitStack() as stack:
        duckctl = Laptop(stack)
        assert duckctl.result("reboot") == {"in_seconds": 3}
        duckctl.sim.wait_for_output("is rebooting")
