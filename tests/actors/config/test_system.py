import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.configd import HOME_KEY
from tests.support.socket_client import CallError, SocketClient
from tests.support.waiting import wait_for


def fake_journalctl(board, script):
    program = board.programs / "journalctl"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)


def test_the_name_comes_from_the_serial_and_a_set_name_and_pin_survive_a_restart(own_board):
    board = own_board
    serial = board.root / "sys/firmware/devicetree/base/serial-number"
    serial.parent.mkdir(parents=True)
    serial.write_bytes(b"c3d9b8674f4b94f6\0")
    first = board.call("system.pairingPin")
    assert re.fullmatch(r"\d{6}", first["pin"])
    assert not first["is_default"]
    board.restart()
    info = board.call("system.info")
    assert info.pop("uptime_seconds") > 0
    assert info == {"name": "duck-726f", "serial": "c3d9b8674f4b94f6"}
    assert board.call("system.pairingPin") == first
    assert board.call("system.setName", name=" Dame\x1b Édith\n") == {"name": "Dame Édith"}
    assert board.call("system.setPairingPin", pin="000000")["is_default"]
    board.restart()
    assert board.call("system.info")["name"] == "Dame Édith"
    assert board.call("system.pairingPin")["pin"] == "000000"


def test_a_damaged_store_is_reported_and_the_pin_still_works(board):
    board.call("system.setPairingPin", pin="012345")
    board.store.write_bytes(b"\0" * 200)
    assert board.call("system.pairingPin")["pin"] == "012345"
    (warning,) = board.call("system.info")["warnings"]
    assert "config.json.damaged-1" in warning
    assert "the store is damaged" in board.daemon.log


def test_services_combines_systemd_s_state_with_each_daemon_s_identity(board, systemd):
    systemd.add_units(configd="active", robotd="activating", btd="failed", padd="inactive")
    with subprocess.Popen(["true"]) as gone:
        pass
    for name, text in {
        "robotd": json.dumps({"service": "robotd", "version": "1.0.0", "pid": gone.pid}),
        "btd": "{",
    }.items():
        (board.root / "run" / name).mkdir(exist_ok=True)
        (board.root / "run" / name / "identity.json").write_text(text)
    units = {unit.pop("unit"): unit for unit in board.call("system.services")}
    assert units["configd.service"]["identity"]["pid"] == board.daemon.process.pid
    assert [units[f"{name}.service"] for name in ("robotd", "btd", "padd", "tofd")] == [
        {"state": state} for state in ("restarting", "failed", "inactive", "absent")
    ]


def test_logs_are_the_journal_s_last_lines_within_the_limits(board):
    fake_journalctl(board, r'printf "%s\n" "$@"; printf "caf\351\n"')
    log = board.call("system.logs", unit="btd.service", lines=40, boot=-1)
    assert log["lines"][:3] == ["--unit=btd.service", "--lines=40", "--boot=-1"]
    assert (log["unit"], log["lines"][-1], log["truncated"]) == ("btd.service", "caf\ufffd", False)
    fake_journalctl(board, 'seq "${2#--lines=}"')
    assert not board.call("system.logs", unit="btd", lines=500, boot=0)["truncated"]
    log = board.call("system.logs", unit="btd", lines=10**9, boot=0)
    assert (len(log["lines"]), log["lines"][-1], log["truncated"]) == (500, "501", True)
    fake_journalctl(board, "echo 'No such boot ID in journal' >&2; exit 1")
    with pytest.raises(CallError, match="No such boot"):
        board.call("system.logs", unit="btd", lines=1, boot=-9)
    with pytest.raises(CallError, match="logs are served for robotd"):
        board.call("system.logs", unit="ssh", lines=1, boot=0)


def test_a_reboot_is_answered_before_it_happens(board, logind):
    assert board.call("system.reboot") == {"in_seconds": 3}
    wait_for(lambda: logind.power_calls)
    assert board.call("system.powerOff") == {"in_seconds": 0}
    assert logind.power_calls == [("Reboot", False), ("PowerOff", False)]


@pytest.mark.parametrize("method", ["system.reboot", "system.powerOff"])
def test_a_power_action_that_logind_would_refuse_is_an_error(board, logind, method):
    logind.deny()
    with pytest.raises(CallError, match="logind"):
        board.call(method)
    logind.stop()
    with pytest.raises(CallError, match="logind is not running"):
        board.call(method)


def test_an_inhibitor_does_not_keep_the_power_on(board, logind):
    logind.inhibit()
    board.call("system.powerOff")
    assert logind.power_calls == [("PowerOff", False), ("PowerOffWithFlags", 16)]


def test_a_subscriber_receives_each_change_to_tokens_and_consent(board):
    with SocketClient(board.socket) as mediad:

        def wait_for_grants(condition):
            wait_for(lambda: condition(mediad.event("consent.grants")))

        assert mediad.call("consent.subscribe") == {"consent": False, "tokens": []}
        made = board.call("token.create", kind="drive", name="laptop")
        wait_for_grants(lambda grants: [token["name"] for token in grants["tokens"]] == ["laptop"])
        del made["token"]
        assert board.call("token.list") == {"tokens": [made]}
        board.call("consent.set", granted=True)
        wait_for_grants(lambda grants: grants["consent"])
        assert board.call("consent.status")["granted"]
        assert board.call("token.revoke", name="laptop") == {"removed": True}
        wait_for_grants(lambda grants: grants == {"consent": True, "tokens": []})
        board.call("consent.set", granted=False)
        wait_for_grants(lambda grants: not grants["consent"])


def test_no_secret_reaches_the_debug_log_and_only_the_pin_reaches_the_disk(board):
    pin = "902107"
    wrong = "not-the-key"
    for psk in (HOME_KEY, wrong, wrong + "\0", wrong * 99):
        with pytest.raises(CallError) as refusal:
            board.call("net.connect", ssid="home", psk=psk, typo=psk)
        assert psk not in refusal.value.message
        assert psk not in str(board.call("net.connect", ssid="home", psk=psk[:200]))
    board.call("system.setPairingPin", pin=pin)
    board.call("system.pairingPin")
    token = board.call("token.create", kind="view")["token"]
    files = [path for path in board.root.rglob("*") if path.is_file()]
    everything = board.daemon.log + "".join(path.read_text() for path in files)
    assert "audit: net.connect" in everything
    assert not [secret for secret in (HOME_KEY, wrong, token) if secret in everything]
    assert not re.search(rf"(?<!pid )\b{pin}\b", board.daemon.log)
    assert {path.stat().st_mode & 0o777 for path in board.store.parent.glob("*.json")} == {0o600}


@pytest.mark.slow
def test_configd_imports_filelock_only_to_write_the_store(own_board):
    own_board.call("system.info")  # Creates the store.
    own_board.restart(PYTHONPROFILEIMPORTTIME="1")  # Python then logs each import.
    for method in ("system.info", "system.pairingPin", "consent.subscribe", "net.status"):
        own_board.call(method)
    assert "filelock" not in own_board.daemon.log
    own_board.call("system.setName", name="Ada")
    assert "filelock" in own_board.daemon.log


def test_the_recovery_path_loads_nothing_heavy_and_leaks_no_connection(board, systemd):
    worker = next(p for p in board.daemon.tree() if p.pid == board.daemon.pid("config"))
    board.call("net.status")
    before = worker.num_fds()
    for _ in range(20):
        for method in ("net.status", "pad.status", "system.services"):
            board.call(method)
    wait_for(lambda: worker.num_fds() <= before)
    for process in board.daemon.tree():
        maps = Path(f"/proc/{process.pid}/maps").read_text()
        assert not re.search(r"/(numpy|av|onnxruntime|mujoco)/", maps)
