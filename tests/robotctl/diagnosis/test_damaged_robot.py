"""doctor and bundle on bad files and bad replies, which the simulator cannot produce."""

import json
import shutil
import time
from types import SimpleNamespace

import pytest

from protocols import recording
from protocols.services import SERVICES, Layout, Service
from robotctl.address import LocalAddress
from robotctl.diagnosis import bundle, doctor, snapshot
from robotctl.diagnosis.redaction import Redactor
from tests.robotctl.scripted_service import error, scripted_service
from tests.support.command_line import robotctl

SETTINGS_FILES = [row.settings_file for row in SERVICES.values() if row.settings_file]


@pytest.fixture
def robot(root):
    (root / "etc/robot").mkdir(parents=True)
    return Layout(root)


def doctor_report(robot):
    findings = doctor.examine(snapshot.take(LocalAddress(robot), 30), robot)
    return "\n".join(doctor.report(findings))


@pytest.mark.parametrize("command", ["doctor", "bundle"])
def test_where_there_is_no_robot_one_line_says_so(root, command):
    (line,) = robotctl(root, command, status=3).stderr.splitlines()
    assert "there is no robot" in line


@pytest.mark.parametrize("name", SETTINGS_FILES)
def test_a_typo_in_any_settings_file_is_found_before_the_service_restarts(robot, name):
    (robot.config / name).write_text("formt_version = 1\n")
    says = "has a mistake" if name == "robotd.toml" else "cannot be used"
    assert doctor_report(robot).count(f"{name} {says}: unknown key 'formt_version'") == 1


def test_a_new_row_of_the_service_table_is_checked_and_bundled(robot, monkeypatch):
    settings = SERVICES["tofd"].settings
    row = Service("newd", "run/newd.sock", settings=settings, settings_file="newd.toml")
    monkeypatch.setitem(SERVICES, row.name, row)
    (robot.root / "log").mkdir()
    (robot.root / "log/newd.log").write_text("started\n")
    with scripted_service(robot.socket(row), {}):
        files = bundle.collect(LocalAddress(robot), robot, 30)
    assert b"ok         newd runs 0.1.0" in files["doctor.txt"]
    assert "newd" in json.loads(files["settings.json"])
    assert files["logs/newd.log"] == b"started\n"


def test_a_simulated_robot_s_owner_is_sent_to_its_log_and_not_to_systemd(robot):
    report = doctor_report(robot)
    assert f"see why in {robot.root}/log/robotd.log" in report
    assert "systemctl" not in report


def test_no_part_drops_out_of_the_report_because_its_service_is_down(robot):
    report = doctor_report(robot)
    for part in ("servos", "battery", "camera", "network", "flock", "processor", "software"):
        assert f"the {part} could not be checked" in report


def test_a_full_disk_and_a_clock_in_the_past_fail(robot, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
    monkeypatch.setattr(time, "time", lambda: 86400.0)
    report = doctor_report(robot)
    assert "FAIL       the disk is full" in report
    assert "FAIL       the clock says 1970-01-02" in report


def test_broken_peripherals_are_named(robot):
    configd = {
        "net.status": [{"result": {"state": "unavailable", "reason": "no wifi device"}}],
        "pad.status": [{"result": {"pads": [], "driver": "active", "unavailable": "no adapter"}}],
    }
    idle = {"state": "idle"}
    status = {"camera": idle, "microphone": idle, "speaker": idle, "session_open": False}
    status |= {"peers": 0, "watching": 0, "port": None, "signalling_port": None}
    mediad = {
        "media.status": [{"result": status}],
        "media.get_frame": [error(-32603, "no frames: /dev/video0 is missing")],
    }
    tofd = {"tof.stream": [{"result": {"accepted": True, "unavailable": "nothing at 0x29"}}]}
    with (
        scripted_service(robot.root / "run/configd.sock", configd),
        scripted_service(robot.root / "run/mediad/media.sock", mediad),
        scripted_service(robot.root / "run/tofd/tof.sock", tofd),
    ):
        report = doctor_report(robot)
    assert "FAIL       the network is unavailable: no wifi device" in report
    assert "FAIL       the Bluetooth radio is unavailable: no adapter" in report
    assert "FAIL       the camera gives no frames: /dev/video0 is missing" in report
    assert "the depth sensor was not found: nothing at 0x29" in report


def test_a_service_that_denies_access_is_reported_as_unchecked(robot):
    with scripted_service(robot.root / "run/robotd.sock", {"hello": [error(14)]}):
        assert "robotd may not be checked by you" in doctor_report(robot)


def test_a_bundle_follows_no_link_and_quotes_no_broken_settings(robot):
    key = robot.root / "key"
    key.write_bytes(b"\x89MCAP sesame")
    for link in ("log/robotd.log", recording.folder(robot) / "0001-20260101T000000Z-fall.mcap"):
        (robot.root / link).parent.mkdir(parents=True)
        (robot.root / link).symlink_to(key)
    (robot.config / "robotd.toml").write_text("credential = sesame\n")
    (robot.config / "flockd.toml").write_text('[bus]\nnew_thing = "sesame"\n')
    files = bundle.collect(LocalAddress(robot), robot, 30)
    assert not any(b"sesame" in data for data in files.values())
    assert "0001-" in json.loads(files["bundle.json"])["left_out"][0]
    assert "left out: 0001-" in robotctl(robot.root, "bundle", robot.root / "b.tar.gz").stderr


@pytest.mark.parametrize(
    "line",
    [
        "GET /ws?token=sesame&x=1",
        "Authorization: Bearer sesame-sesame",
        "mqtt://me:sesame@127.0.0.1",
        '{"psk": "open sesame"}',
        "Broker(password='open sesame')",
        "ghp_sesame",
        "-----BEGIN PRIVATE KEY-----\nsesame\n-----END PRIVATE KEY-----",
    ],
)
def test_what_looks_like_a_secret_is_removed_although_no_store_holds_it(line):
    cleaned = Redactor([]).text(f"before {line} after")
    assert "sesame" not in cleaned
    assert cleaned.startswith("before ")
    assert cleaned.endswith(" after")
