"""`health`, `version` and `configure`, on a robot in each state that they must explain."""

import json
import os
import time
import tomllib
from pkgutil import resolve_name

from protocols.services import ROBOTD, UPDATERD, Layout
from tests.robotctl.scripted_service import scripted_service, welcome
from tests.support.command_line import robotctl


def status(**members):
    idle = {"component": "daemon", "installed": "1.0.0", "phase": "idle", "healthy": True}
    blank = {"pinned": None, "last_attempt": None, "last_checked": None}
    return {"update.status": [{"result": [idle | blank | members]}]}


def health(**members):
    return {"robot.health": [{"result": members}]}


def install(root, version, revision):
    folder = root / "opt/robot/daemon/releases" / version
    folder.mkdir(parents=True)
    (folder / "version.toml").write_text(f'version = "{version}"\nrevision = "{revision}"\n')
    (folder.parents[1] / "current").symlink_to(f"releases/{version}")


def identify(root, service, version, pid):
    (root / "run" / service).mkdir(parents=True)
    identity = {"service": service, "version": version, "pid": pid}
    (root / "run" / service / "identity.json").write_text(json.dumps(identity))


def test_health_reports_an_empty_battery_and_a_rollback_and_still_exits_0(root):
    attempt = {"at": int(time.time()) - 3 * 3600, "component": "daemon", "from": "1.0.0"}
    attempt |= {"to": "1.1.0", "outcome": {"kind": "rolled_back", "reason": "robotd crashed"}}
    hardware = health(healthy=True, battery={"volts": 6.6, "percent": 0})
    with (
        scripted_service(root / "run/robotd.sock", hardware),
        scripted_service(root / "run/updaterd.sock", status(pinned="1.0.0", last_attempt=attempt)),
    ):
        text = robotctl(root, "health").stdout
    assert "0%, 6.60 V" in text
    assert "pinned to 1.0.0" in text
    assert "1.0.0 to 1.1.0, 3 hours ago, rolled back: robotd crashed" in text


def test_health_reports_whichever_service_answers_and_only_robotd_sets_the_exit_code(root):
    with scripted_service(
        root / "run/robotd.sock", health(healthy=False, degraded=True, reason="no bus")
    ):
        assert "DEGRADED: no bus" in robotctl(root, "health", status=5).stdout
    with scripted_service(root / "run/updaterd.sock", status()):
        report = json.loads(robotctl(root, "health", "--json", status=3).stdout)
    assert (report["healthy"], report["robot"]) == (False, None)
    assert report["software"][0]["installed"] == "1.0.0"


def test_version_explains_an_outdated_updaterd_and_an_outdated_robotd_differently(root):
    active = {"version": "2.0.0", "active": True, "golden": False, "source_revision": "abc1234ff"}
    updaterd = {"hello": welcome("1.0.0"), "update.listInstalled": [{"result": [active]}]}
    with (
        scripted_service(root / "run/robotd.sock", {"hello": welcome("1.0.0")}),
        scripted_service(root / "run/configd.sock", {"hello": welcome("2.0.0", "abc1234")}),
        scripted_service(root / "run/updaterd.sock", updaterd),
    ):
        about_robotd, about_updaterd = json.loads(robotctl(root, "version", "--json").stdout)[
            "warnings"
        ]
    assert about_robotd.startswith("robotd runs 1.0.0")
    assert "restart did not take effect" in about_robotd
    assert about_updaterd.startswith("updaterd runs 1.0.0")
    assert "expected for a few seconds" in about_updaterd


def test_version_works_with_updaterd_down_and_sees_another_build_of_one_version(root):
    install(root, "2.0.0", "abc1234")
    identify(root, "btd", "2.0.0", os.getpid())
    identify(root, "padd", "1.0.0", 2**22 + 1)
    with scripted_service(root / "run/robotd.sock", {"hello": welcome("2.0.0", "fff0000")}):
        lines = robotctl(root, "version").stdout.splitlines()
    rows = dict(line.split(maxsplit=1) for line in lines)
    assert rows["installed"] == "2.0.0 (rev abc1234)"
    assert "not reachable" in rows["updaterd"]
    assert rows["btd"].startswith("2.0.0")
    assert "1.0.0" not in rows["padd"]
    assert rows["warning:"].startswith("robotd runs 2.0.0 (rev fff0000)")


def test_configure_shows_the_file_among_the_defaults_as_valid_toml(root):
    file = root / "etc/robot/robotd.toml"
    file.parent.mkdir(parents=True)
    file.write_bytes(b"\xef\xbb\xbf[safety]\r\nmax_vx = 0.2\r\n")
    shown = robotctl(root, "configure").stdout
    assert tomllib.loads(shown) == {"safety": {"max_vx": 0.2}}
    assert "# deadman_ms = 500" in shown


def test_configure_checks_the_gamepad_s_tables_too(root):
    (root / "draft.toml").write_text("[pad_drive]\nvx_mx = 0.1\n")
    assert "pad_drive.vx_max" in robotctl(root, "configure", root / "draft.toml", status=1).stderr
    (root / "draft.toml").write_text("[pad_drive]\nvx_max = 0.1\n")
    shown = robotctl(root, "configure", root / "draft.toml").stdout
    assert tomllib.loads(shown) == {"pad_drive": {"vx_max": 0.1}}


def test_configure_refuses_a_typo_with_the_file_the_key_and_the_nearest(root):
    (root / "draft.toml").write_text("[safety]\ndeadmen_ms = 300\n")
    error_text = robotctl(root, "configure", root / "draft.toml", status=1).stderr
    for part in ("draft.toml", "safety.deadmen_ms", "safety.deadman_ms"):
        assert part in error_text


def test_configure_objects_to_each_setting_that_a_daemon_would_silently_misread(root):
    config = root / "etc/robot"
    config.mkdir(parents=True)
    (config / "robotd.toml").write_text(
        '[policy]\nwalk = "gone.onnx"\nkick_left = "~/kick.onnx"\n[safety]\nthermal_slow_c = 70\n'
    )
    (config / "updater.toml").write_text("check_interval = 6\n[component.deamon]\n")
    (config / "btd.toml").write_text('colour = 1\n[radio]\nadapter = "usb"\n')
    said = robotctl(root, "configure", status=1).stderr
    for part in (
        "policy.walk: there is no file",
        'policy.kick_left: a daemon has no home folder, so "~"',
        "safety.thermal_slow_c: 70 is not below",
        'check_interval: it has no unit, and so counts as seconds: write "6h"',
        "component.deamon: the robot's own software must be called",
        "unknown key 'colour'\n",
        "radio.adapter: must be an adapter such as hci0",
    ):
        assert part in said
    assert resolve_name(ROBOTD.settings)(Layout(root)).safety.thermal_slow_c == 70
    assert resolve_name(UPDATERD.settings)(Layout(root)).error is None

    draft = root / "new-updater.toml"
    draft.write_text('check_interval = "1h"\n[component.daemon]\nkeep_previous = 2\n')
    shown = tomllib.loads(robotctl(root, "configure", draft).stdout)
    assert shown["component"] == {"daemon": {"keep_previous": 2}}
