"""The installer on a robot as its maker ships it, and `--uninstall` giving that robot back."""

import contextlib
import shutil
import tomllib

import pytest

from robotctl.ssh.session import _REMOTE_COMMAND
from tests.rigs import makers_software as makers
from tests.rigs.releases import CHECKOUT
from tests.rigs.robot import BASE, blank_robot, wait_for
from updater.release.signing import generate_key
from updater.trust import sha256_of

pytestmark = [pytest.mark.rig, pytest.mark.timeout(1200)]

MANIFEST = "published/1.0.0.manifest.json"
INSTALL = f"sudo /mnt/install.sh --key /mnt/release.pub /mnt/{MANIFEST}"
UNINSTALL = "sudo /mnt/install.sh --uninstall"
EVERYTHING = {*makers.DAEMONS, "robot-boot-check.timer"}
DENIED = 14
COMPATIBLE = {"zero3": "radxa,zero3", "face-board-v1": "pollen,microduck-face-board-v1"}
REPORTER = """
import robotctl
try:
    robotctl.Robot().enable()
except robotctl.RpcError as error:
    print("ran", file=open("runs", "a"), flush=True)
    robotctl.behaviour.set_result([len(open("runs").readlines()), error.message])
"""


@contextlib.contextmanager
def bought_robot(tree, lay_out, board_name):
    with blank_robot(tree, board_name) as robot, robot.printing_journal():
        robot.publisher.publish("1.0.0")
        shutil.copy(CHECKOUT / "deploy/install.sh", robot.share)
        lay_out(robot.board)
        makers.set_device_tree(robot.board, COMPATIBLE[board_name])
        yield robot


@pytest.fixture
def image(tree):
    with bought_robot(tree, makers.as_read_only_image, "face-board-v1") as robot:
        robot.install_command = f"{INSTALL} --sha256 {sha256_of(robot.share / MANIFEST)}"
        yield robot


def await_makers_software(board):
    wait_for(lambda: makers.running(board) == EVERYTHING, "the maker's software", timeout_s=60)
    assert board.run("robotctl") == "the original robotctl"
    assert board.run("robot-rescue") == "the original rescue"


def assert_only_ours_can_update(robot):
    assert makers.running(robot.board) == set()
    assert robot.board.run("ls /etc/robot/trusted_keys") == "release.pub"
    assert "maker/duck" not in robot.board.run("cat /etc/robot/updater.toml")
    assert robot.ctl("update status")[0].get("pinned") is None


def update_and_roll_back(robot):
    robot.await_health()
    robot.upgrade()
    assert robot.ctl("update rollback")["to"] == "1.0.0"
    robot.await_release("1.0.0")


def declared_board(board):
    return tomllib.loads(board.run("cat /etc/robot/robotd.toml"))["board"]["version"]


def test_on_the_read_only_image_it_installs_updates_rolls_back_and_leaves_no_trace(image):
    board = image.board
    before = makers.snapshot(board)

    image.install(image.install_command)
    warnings, _, steps = image.installer_output.partition("Going to")
    assert ("OS update" in warnings, "phone app" in warnings) == (True, True)
    assert image.ctl("system pin")["pin"] in steps
    assert declared_board(board) == "face-board-v1"
    assert_only_ours_can_update(image)
    refusal = image.call_as("netpadd", "robotd.sock", "robot.shutdown")["error"]
    assert (refusal["code"], "flockd may never" in refusal["message"]) == (DENIED, True)
    assert image.succeeds_as("configd", "cp -p robotd.toml new; mv new robotd.toml")
    image.await_health()
    assert image.install_policies().startswith("/var/lib/robot/policy-sets/")
    assert not image.succeeds_as("configd", "touch policy-sets/new")
    image.calibrate(left_knee=0.01)
    update_and_roll_back(image)

    board.run(UNINSTALL, "owner")
    await_makers_software(board)
    assert makers.changes(before, makers.snapshot(board)) == []


@pytest.mark.sweep
def test_on_the_image_a_refusal_or_a_dry_run_changes_nothing(image):
    board = image.board
    install = image.install_command
    generate_key(image.share / "stranger")
    before = makers.snapshot(board)
    refusals = {
        INSTALL: "robotctl release verify",
        f"{INSTALL} --sha256 {'0' * 64}": "not the file that --sha256 names",
        install.replace("release.pub", "stranger.pub"): "not signed by a key",
        UNINSTALL: "nothing to uninstall",
    }
    for command, cause in refusals.items():
        refused = board.attempt(command, "owner")
        assert (refused.returncode, cause in refused.stderr) == (1, True), refused.stderr
    assert "Would make / writable" in board.run(f"{install} --persist --dry-run", "owner")
    with (image.share / "published/daemon-1.0.0.zstd.tar.gz").open("ab") as unpacker:
        unpacker.write(b"\0")
    assert "not the file that the manifest names" in board.attempt(install, "owner").stderr
    assert makers.running(board) == EVERYTHING
    assert makers.changes(before, makers.snapshot(board)) == []


@pytest.mark.sweep
def test_on_the_image_a_trial_ends_at_a_reboot_and_persist_outlasts_one(image):
    board = image.board

    def run_behaviour():
        def ended():
            (found,) = image.ctl("behaviour list")["behaviours"]
            return found["state"] in ("finished", "failed") and (found.get("result") or found)

        image.ctl("behaviour start reporter")
        return wait_for(ended, "the behaviour to end")

    before = makers.snapshot(board)
    image.install(image.install_command)
    image.walk()
    assert board.run(f"echo '\"print(6 * 7)\"' | {_REMOTE_COMMAND}", "owner") == "42"  # As by ssh.
    image.ctl("system set-name Gosling")
    image.ctl("configure --set safety.max_vx=0.3")
    (image.share / "reporter.py").write_text(REPORTER)
    image.ctl("behaviour add /mnt/reporter.py")
    assert run_behaviour() == [1, "a behaviour may not call robot.enable"]
    assert board.run("grep ^Reverse /etc/bluetooth/main.conf") == "ReverseServiceDiscovery = false"
    board.reboot("robotctl system reboot --yes", "owner")
    await_makers_software(board)
    changed = makers.changes(before, makers.snapshot(board))
    assert all(path.startswith("/var/lib/robot/") for path in changed)
    assert board.run("cat /var/lib/robot/config/config.json") == '{"name": "theirs"}'

    board.run(f"{image.install_command} --persist", "owner")
    assert "Read-only" in board.attempt("touch /etc/written").stderr
    damaged = image.upgrade()
    board.run(f"cd {BASE}/current; : > bin/robotd; : > hooks/postinstall")
    board.reboot()
    assert "robotd restarted" in image.await_rollback_of(damaged)
    image.await_release("1.0.0")
    assert makers.running(board) == set()
    assert image.ctl("system info")["name"] == "Gosling"
    assert run_behaviour()[0] == 2
    assert board.run("robot-boot-check --dry-run") == "the release is up"

    assert "Would delete" in board.run(f"{UNINSTALL} --dry-run", "owner")
    board.run(UNINSTALL, "owner")
    await_makers_software(board)
    board.reboot()
    await_makers_software(board)
    assert makers.changes(before, makers.snapshot(board)) == ["/var/lib/robot/robotd.toml"]
    assert "max_vx = 0.3" in board.run("cat /var/lib/robot/robotd.toml")


@pytest.mark.sweep
def test_on_the_image_the_makers_software_runs_if_ours_is_lost(image):
    board = image.board
    image.install(f"{image.install_command} --persist")
    board.run(f"rm -r {BASE}/releases")
    board.reboot()
    await_makers_software(board)
    board.run("rm -r /var/lib/robot/ducktroupe")
    board.reboot()
    await_makers_software(board)
    assert "ducktroupe.service" in board.attempt(UNINSTALL, "owner").stderr


@pytest.mark.sweep
def test_on_armbian_it_sets_the_overlays_and_gives_the_original_back(tree):
    with bought_robot(tree, makers.as_armbian, "zero3") as robot:
        board = robot.board
        before = makers.snapshot(board)
        assert "Would stop" in board.run(f"{INSTALL} --dry-run", "owner")
        assert makers.changes(before, makers.snapshot(board)) == []

        robot.install(INSTALL)
        assert "rk3568-aic3104-i2c3.dtbo, so that overlay stays off" in robot.installer_output
        assert set(board.run("cat /boot/armbianEnv.txt").splitlines()) == {
            *("verbosity=1", "console=display", "overlay_prefix=rk3568"),
            "overlays=mine uart2-m0 i2c3-pihat radxa-zero3-rpi-camera-v2",
        }
        assert board.path(f"{makers.OVERLAYS}/rk3568-radxa-zero3-rpi-camera-v2.dtbo").exists()
        assert declared_board(board) == "zero3"
        assert_only_ours_can_update(robot)
        board.reboot()
        robot.await_release("1.0.0")
        assert makers.running(board) == set()
        update_and_roll_back(robot)

        board.run(UNINSTALL, "owner")
        await_makers_software(board)
        accounts = {
            f"/etc/{n}{end}" for n in ("passwd", "shadow", "group", "gshadow") for end in ("", "-")
        }
        assert set(makers.changes(before, makers.snapshot(board))) - accounts == set()

        robot.install(INSTALL)
        board.run("echo rootdev=mine >> /boot/armbianEnv.txt")
        board.run(f"touch {makers.OVERLAYS}/rk3568-aic3104-i2c3.dtbo")
        board.run(INSTALL, "owner")
        board.run("ln -sfn releases/lost /opt/robot/daemon/current")
        assert "edited since" in board.run(UNINSTALL, "owner")
        await_makers_software(board)
        assert "rootdev=mine" in board.run("cat /boot/armbianEnv.txt")
        left = set(makers.changes(before, makers.snapshot(board))) - accounts
        assert {path for path in left if not path.startswith("/boot")} == set()
