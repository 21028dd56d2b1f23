"""A release is blamed for what it broke, and for nothing else."""

import pytest

from actors.robot.bus import fault_text
from protocols.dynamixel import ErrorBit
from protocols.errors import Code, RpcError
from protocols.health import Health
from tests.support.releases import UNIT, NoFlushDisk, script

TOFD = {"systemd/tofd.service": UNIT, "systemd/padd.service": UNIT}


class PowerCut(BaseException):
    pass


class PowerCutAfterRestart(NoFlushDisk):
    """The power fails once robotd has been restarted this many times."""

    def __init__(self, board, restarts=1):
        self.board = board
        self.restarts = restarts

    def step(self, action, path):
        if self.board.calls.count(("restart", "robotd.service")) >= self.restarts:
            raise PowerCut


def known_bad(board):
    return board.component.history.known_bad("daemon")


def apply_through_a_power_cut(board, files, restarts=1):
    board.publish("1.1.0", files)
    with pytest.raises(PowerCut):
        board.apply(disk=PowerCutAfterRestart(board, restarts))


@pytest.mark.parametrize("dead_parts", [[], ["left_knee"]])
def test_a_release_that_breaks_the_servo_driver_is_rolled_back(board, dead_parts):
    board.dead_parts = dead_parts
    outcome = board.install("1.1.0", {"behaviour": "degraded"})
    assert (outcome.reverted_to, known_bad(board)) == ("1.0.0", {"1.1.0"})
    assert "the servo bus is silent" in outcome.reason


def test_a_robot_that_was_degraded_in_the_same_way_is_updated_at_once(board):
    board.dead_parts = ["the servo bus"]
    outcome = board.install("1.1.0")
    assert (outcome.to, board.calls) == ("1.1.0", [("restart", "robotd.service")])
    assert "the servo bus is silent" in outcome.warnings[0]


@pytest.mark.parametrize("pending", [None, b"", b"{}"], ids=["kept", "emptied", "no trial"])
@pytest.mark.parametrize(("behaviour", "live"), [("degraded", "1.0.0"), ("", "1.1.0")])
def test_the_comparison_survives_a_reboot_during_the_trial(board, pending, behaviour, live):
    board.dead_parts = ["left_knee"]
    apply_through_a_power_cut(board, {"behaviour": behaviour})
    if pending is not None:
        (board.component.state.folder / "pending.json").write_bytes(pending)
    board.engine().recover(starting=True)
    assert (board.live, known_bad(board)) == (live, {"1.1.0"} - {live})


def test_servo_power_that_is_switched_off_during_the_trial_is_not_the_releases_fault(board):
    apply_through_a_power_cut(board, {})
    board.dead_parts = ["the servo bus"]
    board.engine().recover(starting=True)
    assert (board.live, known_bad(board)) == ("1.1.0", set())


def test_a_robotd_that_was_restarting_before_the_update_excuses_nothing(board):
    board.behaviour = "silent"
    assert board.install("1.1.0", {"behaviour": "degraded"}).reverted_to == "1.0.0"


def test_a_release_that_repairs_robotd_is_kept_on_a_robot_with_no_servo_power(board):
    (board.install_dir / "current/behaviour").write_text("crashes")
    board.behaviour = "crashes"
    board.dead_parts = ["the servo bus"]
    assert board.install("1.1.0").to == "1.1.0"


OVERHEATED = fault_text.HARDWARE_ERRORS[ErrorBit.HEAT].about("left_knee")


@pytest.mark.parametrize(
    "health",
    [
        Health(healthy=True, limited_by=("thermal", "battery", "halt")),
        Health(healthy=False, degraded=True, reason=str(OVERHEATED), faults=(OVERHEATED,)),
    ],
)
def test_heat_a_low_battery_and_a_halt_never_fail_a_trial(board, health):
    apply_through_a_power_cut(board, {})
    board.answers["robot.health"] = health
    board.calls.clear()
    board.engine().recover(starting=True)
    assert (board.live, len(board.calls)) == ("1.1.0", 1)


@pytest.mark.parametrize("units", [{"tofd.service"}, {"tofd.service", "padd.service"}])
def test_a_typo_in_a_units_settings_blocks_neither_an_update_nor_a_rollback(board, units):
    board.install("1.1.0", TOFD)
    board.mistyped_units = units
    for outcome in (board.install("1.2.0", TOFD), board.engine().switch("rollback")):
        assert "tofd.service did not restart: it refuses its settings" in outcome.warnings[-1]
    assert (board.live, known_bad(board)) == ("1.1.0", set())
    assert "unknown key 'rnage'" in board.component.history.entries()[0].outcome.reason


def test_a_power_cut_while_the_old_release_is_compared_marks_nothing_bad(board):
    (board.install_dir / "current/systemd/tofd.service").write_text(UNIT)
    board.mistyped_units = {"tofd.service"}
    apply_through_a_power_cut(board, TOFD, restarts=2)
    board.engine().recover(starting=True)
    assert (board.live, known_bad(board)) == ("1.1.0", set())


def test_a_typo_does_not_hide_what_a_release_breaks(board):
    board.install("1.1.0", TOFD)
    board.mistyped_units = {"padd.service"}
    outcome = board.install("1.2.0", {**TOFD, "behaviour": "deaf to robot.stop"})
    assert (outcome.reverted_to, known_bad(board)) == ("1.1.0", {"1.2.0"})


def test_with_a_typo_in_robotds_settings_no_update_is_kept_but_a_rollback_is(board):
    board.install("1.1.0")
    board.install("1.2.0")
    board.mistyped_units = {"robotd.service"}
    with pytest.raises(RpcError, match=r"unknown key 'rnage'; 1\.3\.0 is not marked bad") as caught:
        board.install("1.3.0")
    assert (caught.value.code, board.live) == (Code.ROLLBACK_FAILED, "1.2.0")
    assert board.engine().switch("rollback").to == "1.1.0"
    assert known_bad(board) == set()


def test_the_schedule_returns_to_a_release_that_could_not_be_judged(board):
    board.configure('auto_apply = "all"')
    board.mistyped_units = {"robotd.service"}
    with pytest.raises(RpcError):
        board.install("1.1.0")
    board.mistyped_units = set()
    assert board.engine().on_schedule().to == "1.1.0"


def test_settings_that_only_the_newer_release_reads_do_not_mark_the_older_one_bad(board):
    board.install("1.1.0", TOFD)
    board.install("1.2.0", TOFD)
    (board.component.store.path("1.1.0") / "tofd.service.refuses").touch()
    assert "it refuses its settings" in board.engine().switch("rollback").reason
    assert (board.live, known_bad(board)) == ("1.2.0", set())


def test_a_newer_release_that_refuses_working_settings_is_bad(board):
    board.install("1.1.0", {**TOFD, "tofd.service.refuses": ""})
    assert (board.live, known_bad(board)) == ("1.0.0", {"1.1.0"})


def test_a_hook_that_fails_in_both_releases_blocks_no_rollback(board):
    hook = {"hooks/postinstall": script('[ ! -e "$ROBOT_ROOT/no-dbus" ]')}
    board.install("1.1.0", hook)
    board.install("1.2.0", hook)
    (board.root / "no-dbus").touch()
    assert (board.engine().switch("rollback").to, known_bad(board)) == ("1.1.0", set())
