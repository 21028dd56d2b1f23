"""A robot that runs the first release updates to this checkout and rolls back, losing nothing."""

import shutil
import subprocess
import sys

import pytest

from tests.rigs.makers_software import set_device_tree
from tests.rigs.releases import DAEMONS
from tests.rigs.robot import BASE, blank_robot, wait_for
from tests.support.first_release import unpack_first_release

pytestmark = [pytest.mark.rig, pytest.mark.timeout(1200)]

# Runs in that commit's source folder, so it imports that commit's release builder.
BUILD = """
import pathlib, sys
from tests.rigs.releases import Publisher
from updater.release import packing
assert pathlib.Path(packing.__file__).is_relative_to(pathlib.Path.cwd())
Publisher(pathlib.Path(sys.argv[1])).publish("1.0.0")
"""
INSTALL = (
    "sudo /mnt/first/install.sh --key /mnt/first.pub --key /mnt/release.pub "
    "/mnt/first/published/1.0.0.manifest.json"
)


@pytest.fixture
def first_source(tmp_path):
    return unpack_first_release(tmp_path)


@pytest.fixture
def robot(tree, first_source):
    """Installed from the first release, by that release's own installer."""
    with blank_robot(tree) as robot, robot.printing_journal():
        first = robot.share / "first"
        subprocess.run([sys.executable, "-c", BUILD, first], cwd=first_source, check=True)
        shutil.copy(first_source / "deploy/install.sh", first)
        shutil.copy(first / "release.pub", robot.share / "first.pub")
        robot.install(INSTALL)
        yield robot


def stored_state(robot):
    """What the owner has set, as the running services report it."""
    robot.await_health()
    return {
        "name": robot.ctl("system info")["name"],
        "pin": robot.ctl("system pin")["pin"],
        "tokens": robot.ctl("token list")["tokens"],
        "halted": is_halted(robot),
    }


def is_halted(robot):
    health = robot.call_as("root", "robotd.sock", "robot.health")["result"]
    return "halt" in " ".join(health.get("limited_by", ()))


def admits(robot, token):
    """Whether mediad accepts this token from a network peer."""
    url = f"http://127.0.0.1:8080/session?token={token}"
    fetch = f"python3 -c 'import sys, urllib.request as r; r.urlopen(sys.argv[1])' '{url}'"
    return robot.board.attempt(fetch).returncode == 0


def assert_every_service_runs(robot, version):
    robot.await_release(version)
    assert {robot.identity(name)["revision"] for name in DAEMONS} == {f"rev-{version}"}


def assert_pad_and_depth_answer(robot):
    assert robot.call_as("owner", "padd/pad.sock", "pad.input")["result"]["accepted"]
    assert robot.call_as("owner", "tofd/tof.sock", "tof.stream")["result"]["accepted"]


def assert_padd_and_tofd_run_on_demand(robot):
    """It leaves both idle."""

    def await_idle():
        def idle():
            units = robot.call_as("root", "configd.sock", "system.services")["result"]
            return [unit["unit"] for unit in units if unit.get("idle")]

        wait_for(lambda: idle() == ["padd.service", "tofd.service"], "both to exit", every_s=0.3)

    board = robot.board
    (robot.share / "idle.env").write_text("DUCK_IDLE_S=1")
    board.run("systemctl restart robotd padd tofd")
    await_idle()
    assert_pad_and_depth_answer(robot)
    await_idle()
    last_run = board.unit("padd", "InvocationID")
    board.run("mkdir -p /dev/input && touch /dev/input/event9")
    wait_for(lambda: board.unit("padd", "InvocationID") != last_run, "a device to start padd")
    await_idle()
    assert board.unit("padd tofd", "Result").split() == ["success", "success"]
    assert board.unit("padd tofd", "NRestarts").split() == ["0", "0"]


def test_an_update_and_a_rollback_keep_the_name_pin_tokens_halt_and_history(robot):
    assert robot.board.path(f"{BASE}/current/lib/actors/runtime/desk.py").exists()
    robot.await_health()
    robot.ctl("system set-name Gosling")
    robot.ctl("system set-pin 481516")
    kept = robot.ctl("token create drive --name kept")["token"]
    revoked = robot.ctl("token create view --name revoked")["token"]
    robot.ctl("robot halt")
    wait_for(lambda: is_halted(robot), "the halt")
    assert robot.board.attempt("robotctl update select daemon 9.9.9", "owner").returncode == 5
    first_state = stored_state(robot)
    first_history = robot.ctl("update log")
    assert (first_state["name"], first_state["pin"]) == ("Gosling", "481516")
    assert len(first_history) == 1

    new = robot.upgrade()
    assert_every_service_runs(robot, new)
    assert stored_state(robot) == first_state
    wait_for(lambda: admits(robot, kept) and admits(robot, revoked), "mediad to admit the tokens")
    update, *earlier = robot.ctl("update log")
    assert (update["from"], update["to"], update["outcome"]) == ("1.0.0", new, {"kind": "success"})
    assert earlier == first_history
    transcript = robot.ctl(f"update show {update['run']}")["events"]

    # The new code writes every file again, so that the first release has to read its output.
    robot.ctl("system set-name Drake")
    robot.ctl("system set-pin 234200")
    robot.ctl("token revoke revoked")
    added = robot.ctl("token create view --name added")["token"]
    halt_file = robot.board.path("/var/lib/robot/robotd/halt.json")
    robot.ctl("robot resume")
    wait_for(lambda: not halt_file.exists() and not is_halted(robot), "the halt to lift")
    robot.calibrate(left_knee=0.01)
    robot.ctl("robot halt")
    wait_for(lambda: halt_file.exists() and is_halted(robot), "the new halt")
    robot.ctl(f"update pin daemon {new}")
    new_state = stored_state(robot)
    assert (new_state["name"], new_state["pin"]) == ("Drake", "234200")
    assert {token["name"] for token in new_state["tokens"]} == {"kept", "added"}

    (robot.share / "sleeper.py").write_text("import time; time.sleep(3600)")
    robot.ctl("behaviour add /mnt/sleeper.py")
    robot.ctl("behaviour start sleeper")
    wait_for(lambda: "running" in robot.board.run("robotctl behaviour list"), "the behaviour")

    set_device_tree(robot.board, "radxa,zero3")
    declare = f"robot-python {BASE}/current/setup/installer/declare_board.py /etc/robot"
    assert robot.board.run(declare) == "zero3"
    robot.board.run("echo 'safety.max_vx = 0.3' > /var/lib/robot/robotd.toml")
    assert_padd_and_tofd_run_on_demand(robot)
    limits, calibration = robot.ctl("update rollback")["warnings"]
    assert ("safety.max_vx" in limits, "calibration" in calibration) == (True, True)
    assert_every_service_runs(robot, "1.0.0")
    assert_pad_and_depth_answer(robot)
    assert robot.board.unit("robot-behaviour@sleeper", "ActiveState") != "active"
    assert stored_state(robot) == new_state
    wait_for(lambda: admits(robot, kept) and admits(robot, added), "mediad to admit the tokens")
    assert not admits(robot, revoked)
    rollback, *earlier = robot.ctl("update log")
    assert (rollback["from"], rollback["to"]) == (new, "1.0.0")
    assert earlier == [update, *first_history]
    assert robot.ctl(f"update show {update['run']}")["events"] == transcript
    assert robot.ctl(f"update show {rollback['run']}")["events"][-1]["event"] == "ended"
    assert robot.ctl("update status")[0]["pinned"] == new
    robot.ctl("robot resume")
    wait_for(lambda: not is_halted(robot), "the first release to lift the halt")
