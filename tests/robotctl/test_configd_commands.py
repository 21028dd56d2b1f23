"""The commands that call configd, against the real daemon on simulated hardware."""

import json
import tempfile
from pathlib import Path

import pytest

from actors.config.store import ConfigStore
from ducksim.board.host import power_request
from ducksim.board.saved_state import PAD_MAC, PHONE_MAC
from ducksim.service_setup import Duck, console_token, provision
from protocols.services import CONFIGD
from tests.support.command_line import robotctl
from tests.support.daemon import Daemon
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for


def no_bus(root):
    return {"DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={root}/absent.sock"}


@pytest.fixture(scope="module")
def duck():
    with tempfile.TemporaryDirectory("", "dt-", "/tmp") as folder:
        duck = Duck(1, Path(folder), 0)
        provision(CONFIGD, duck)
        with Daemon("configd", duck.layout.root, env=no_bus(folder)):
            yield duck


@pytest.fixture
def run(duck):
    def run(*arguments, typed=b"", status=0):
        with tempfile.TemporaryFile(buffering=0) as stdin:
            stdin.write(typed)
            stdin.seek(0)
            return robotctl(duck.layout.root, *arguments, stdin=stdin, status=status)

    return run


def test_wifi_is_scanned_joined_and_forgotten(run):
    assert "44      open        no     caf\\xe9" in run("net", "scan").stdout
    wrong = run("net", "connect", "workshop", "--psk", "not-the-key", "--json", status=5)
    assert json.loads(wrong.stdout)["reason"] == "bad_key"
    assert "not-the-key" not in wrong.stderr
    assert json.loads(run("net", "status", "--json").stdout)["ssid"] == "duckpond"
    assert "no password" in run("net", "connect", "workshop", "--psk-stdin", status=2).stderr
    from_notepad = b"\xef\xbb\xbfbreadcrumbs\r\n"
    joined = run("net", "connect", "workshop", "--psk-stdin", typed=from_notepad)
    assert joined.stdout == "joined workshop as 127.0.0.1\n"
    assert "joined caf\\xe9" in run("net", "connect", "caf\udce9").stdout
    assert run("net", "forget", "caf\\xe9").stdout == "forgot caf\\xe9\n"
    assert "disconnected" in run("net", "status").stdout


def test_the_name_and_the_pin_are_changed_and_shown(run):
    assert run("system", "set-name", "<b>Édith\x1b[2J").stdout == "the robot is now <b>Édith[2J\n"
    assert "<b>Édith[2J" in run("system", "info").stdout
    assert "everyone knows" in run("system", "pin").stderr
    assert "six digits" in run("system", "set-pin", "1234", status=2).stderr
    assert run("system", "set-pin", "012345").stdout == "012345\n"


@pytest.mark.slow
def test_a_gamepad_is_paired_and_a_phone_revoked(run):
    assert PAD_MAC in run("pad", "pair").stdout
    assert f"{PAD_MAC}  connected" in run("pad", "status").stdout
    assert run("pad", "forget", PAD_MAC.lower()).stdout == f"forgot {PAD_MAC}\n"
    assert "not_found" in run("pad", "pair", "02:00:00:00:00:77", "--timeout=0", status=5).stderr
    assert PHONE_MAC in run("system", "phones").stdout
    run("system", "revoke-phone", PHONE_MAC)
    run("system", "revoke-phone", PHONE_MAC, status=1)


def test_tokens_and_consent_outlive_the_next_provisioning(run, duck):
    store = ConfigStore(duck.layout)
    secret = run("token", "create", "view").stdout.strip()
    assert run("consent", "status").stdout.startswith("on")
    run("consent", "off")
    first = console_token(duck)
    provision(CONFIGD, duck)
    second = console_token(duck)
    grants = store.read().grants
    assert (grants.check(secret).kind, grants.check(second).kind) == ("view", "drive")
    assert (grants.check(first), grants.consent) == (None, False)
    assert "view-1   view" in run("token", "list").stdout
    run("token", "revoke", "view1", status=1)
    run("token", "revoke", "view-1")
    assert store.read().grants.check(secret) is None


@pytest.mark.slow
def test_a_reboot_needs_a_yes(run, duck):
    run("system", "reboot", status=2)
    assert run("system", "reboot", "--yes").stdout == "rebooting in 3 s\n"
    wait_for(power_request(duck.layout).exists)
    assert power_request(duck.layout).read_text() == "reboot\n"


@pytest.mark.slow
def test_the_simulator_s_duck_has_services_logs_and_a_power_switch(root):
    with Simulation(root, services=("configd",), env=no_bus(root)) as sim:
        listed = robotctl(root, "system", "services").stdout.splitlines()
        states = dict(line.split()[:2] for line in listed)
        assert (states["configd.service"], states["btd.service"]) == ("active", "absent")
        assert 'starting service="configd"' in robotctl(root, "system", "logs", "configd").stdout
        with sim.connect(CONFIGD) as configd:
            assert configd.call("system.logs", unit="configd", lines=0)["lines"] == []
            info = configd.call("system.info")
            assert (info["name"], info["simulated"]) == ("duck-1", True)
            configd.call("system.powerOff")
        assert power_request(sim.layout()).read_text() == "power-off\n"
