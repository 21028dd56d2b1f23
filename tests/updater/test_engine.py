"""The update engine's operations, on a fake board in virtual time."""

import itertools
import os
import shutil
import subprocess

import pytest

from protocols import robot, update
from protocols.errors import Code, RpcError
from protocols.update import Exact, Phase
from tests.support.releases import LOCAL_SOURCE, UNIT, Board, NoFlushDisk, contents, script
from updater import history, install_hooks


def error_from(work, *arguments, **options):
    with pytest.raises(RpcError) as caught:
        work(*arguments, **options)
    return caught.value


def installed(board):
    return board.component.store.installed()


def test_an_update_goes_through_every_phase_and_leaves_a_transcript(board):
    hooks = {f"hooks/{name}install": script(f"echo {name}") for name in ("pre", "post")}
    assert board.install("1.1.0", hooks) == update.Applied(from_="1.0.0", to="1.1.0")
    phases = [phase for phase, _ in itertools.groupby(each.phase for each in board.progress)]
    assert list(dict.fromkeys(phases)) == list(Phase)[1:-1]
    assert os.readlink(board.install_dir / "current") == "releases/1.1.0"  # noqa: PTH115
    assert board.log() == [("1.0.0", "1.1.0", "success"), (None, "1.0.0", "success")]
    events = board.component.history.transcript(None).events
    assert (events[0].requested_by, events[-1].outcome) == ("a test", {"kind": "success"})
    assert [e.output for e in events if e.event == "hook"] == ["pre\n", "post\n"]
    assert [e.signed_by for e in events if e.event == "manifest"] == ["release.pub"]
    assert sorted(os.listdir(board.install_dir)) == [  # noqa: PTH208
        *("current", "downloads", "golden", "last-good", "releases")
    ]
    assert not contents(board.install_dir / "downloads")


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"behaviour": "crashes"}, "robotd.service did not restart"),
        ({"behaviour": "silent"}, "robotd does not answer"),
        ({"behaviour": "unhealthy"}, "the loop is stalled"),
        ({"behaviour": "hangs"}, "but not commands"),
        ({"behaviour": "deaf to robot.enable"}, "robot.enable gets no answer"),
        ({"behaviour": "deaf to robot.move"}, "robot.move gets no answer"),
        ({"behaviour": "deaf to robot.stop"}, "robot.stop gets no answer"),
        ({"behaviour": "degraded"}, "the servo bus is silent"),
        ({"behaviour": "degraded, hangs"}, "but not commands"),
        ({"hooks/postinstall": script("echo no such user; exit 3")}, "status 3: no such user"),
        ({"bin/configd": script("echo ImportError: x >&2; exit 1")}, "ImportError: x"),
    ],
)
def test_a_bad_release_is_rolled_back_with_its_reason(board, files, reason):
    outcome = board.install("1.1.0", files)
    assert (outcome.outcome, outcome.attempted, outcome.reverted_to) == (
        "rolled_back",
        "1.1.0",
        "1.0.0",
    )
    assert (board.live, board.behaviour) == ("1.0.0", "")
    assert board.log()[0] == ("1.0.0", "1.1.0", "rolled_back")
    assert reason in board.component.history.entries()[0].outcome.reason
    assert not board.component.state.trial()


def test_a_slow_starter_is_kept(board):
    assert board.install("1.1.0", {"behaviour": "slow"}).outcome == "applied"


def test_a_robotd_that_still_runs_the_old_release_fails_the_health_gate(board):
    board.runs_from("robotd", "1.0.0")
    assert "robotd still runs 1.0.0" in board.install("1.1.0").reason


def test_a_first_release_that_fails_is_stuck_and_never_golden(root):
    board = Board(root)
    assert board.install("1.0.0", {"behaviour": "silent"}).outcome == "stuck"
    assert board.install("1.0.1").outcome == "applied"
    assert board.component.golden() == "1.0.1"


def test_a_rollback_that_cannot_restart_the_robot_says_so(board):
    (board.install_dir / "current/behaviour").write_text("crashes")
    error = error_from(board.install, "1.1.0", {"behaviour": "silent"})
    assert (error.code, board.live) == (Code.ROLLBACK_FAILED, "1.0.0")
    assert "1.0.0 is back, but robotd.service did not restart" in error.message


def test_every_swap_runs_the_live_releases_postinstall_so_its_units_come_back(board):
    hook = {"hooks/postinstall": script('cp systemd/robotd.service "$ROBOT_ROOT/unit"')}
    board.install("1.1.0", {**hook, "systemd/robotd.service": UNIT + "# good"})
    board.install(
        "1.2.0", {**hook, "systemd/robotd.service": UNIT + "# bad", "behaviour": "silent"}
    )
    assert (board.root / "unit").read_text().endswith("# good")


def test_hooks_see_only_their_own_variables(board, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "secret")
    board.install(
        "1.1.0", {"hooks/preinstall": script('env > "$ROBOT_ROOT/env"')}, schema_version=2
    )
    seen = dict(line.split("=", 1) for line in (board.root / "env").read_text().splitlines())
    assert "GITHUB_TOKEN" not in seen
    versions = [
        seen[f"UPDATE_{age}{kind}_VERSION"] for kind in ("", "_SCHEMA") for age in ("OLD", "NEW")
    ]
    assert versions == ["1.0.0", "1.1.0", "1", "2"]


def test_a_preinstall_that_hangs_is_killed_and_changes_nothing(board, monkeypatch):
    monkeypatch.setitem(install_hooks.HOOKS, "preinstall", (Phase.RUNNING_PRE_HOOK, 0.2))
    error = error_from(board.install, "1.1.0", {"hooks/preinstall": script("sleep 600")})
    assert (error.code, installed(board)) == (Code.HOOK_FAILED, ["1.0.0"])


def test_only_the_end_of_a_hooks_output_is_kept(board):
    board.install("1.1.0", {"hooks/preinstall": script("seq 100000")})
    (hook,) = (e for e in board.component.history.transcript(None).events if e.event == "hook")
    assert (len(hook.output), hook.output[-7:]) == (8192, "100000\n")


def test_units_restart_in_order_and_updaterd_and_btd_last(board):
    board.configure(component=f'{LOCAL_SOURCE}\non_apply.units = ["extra"]')
    board.runs_from("updaterd", "1.0.0")
    files = {f"systemd/{name}.service": UNIT for name in ("updaterd", "btd", "configd")}
    files |= {"systemd/once.service": "Type=oneshot\n[Install]", "systemd/static.service": ""}
    board.install("1.1.0", files)
    restarts = [("restart", f"{name}.service") for name in ("configd", "extra", "robotd")]
    assert board.calls == [*restarts, ("later", "btd.service", "updaterd.service")]
    board.calls.clear()
    board.install("1.2.0")
    assert (board.calls[0], board.calls[-1][0]) == (("cancel",), "later")


def test_a_second_component_has_its_own_releases_reload_and_probe(board):
    board.configure(
        component=f'[component.models]\ninstall_dir = "/opt/models"\n{LOCAL_SOURCE}\n'
        'on_apply = { action = "reload", unit = "robotd", signal = "SIGUSR1" }\n'
        'health = { probe = "command", program = "bin/robot", timeout = "1m" }'
    )
    board.publish("7.0.0", channel="models")
    engine = board.engine(component="models")
    assert engine.apply("latest", update.ApplyOptions()).to == "7.0.0"
    assert (board.calls, board.live) == ([("SIGUSR1", "robotd.service")], "1.0.0")
    board.publish("8.0.0", {"bin/robot": script("exit 1")}, channel="models")
    assert engine.apply("latest", update.ApplyOptions()).reverted_to == "7.0.0"
    assert error_from(board.engine, component="nope").code == Code.UNKNOWN_COMPONENT


def test_pruning_keeps_the_good_release_rather_than_the_higher_failed_one(board):
    board.install("1.1.0")
    board.install("1.2.0")
    board.install("1.3.0", {"behaviour": "silent"})
    board.install("1.4.0")
    assert installed(board) == ["1.4.0", "1.2.0", "1.0.0"]


def test_a_release_that_a_process_runs_from_is_not_pruned(board):
    board.install("1.1.0")
    board.runs_from("btd", "1.1.0")
    board.install("1.2.0")
    board.install("1.3.0")
    assert installed(board) == ["1.3.0", "1.2.0", "1.1.0", "1.0.0"]


def test_rollback_select_and_golden(board):
    engine = board.engine()
    assert error_from(engine.switch, "rollback").code == Code.NOT_INSTALLED
    board.configure(component=f"{LOCAL_SOURCE}\nkeep_previous = 5")
    board.install("1.1.0")
    board.install("1.3.0")
    board.publish("1.2.0", {"behaviour": "silent"})
    assert board.apply(Exact(exact="1.2.0")).reverted_to == "1.3.0"
    engine = board.engine()
    assert engine.switch("1.2.0").reverted_to == "1.3.0"
    assert engine.switch("rollback").to == "1.1.0"
    assert engine.switch("golden").to == "1.0.0"
    assert engine.switch("1.3.0").to == "1.3.0"
    assert engine.switch("1.3.0").outcome == "already_current"
    assert error_from(engine.switch, "9.0.0").code == Code.NOT_INSTALLED


def test_config_calibration_and_history_survive_update_and_rollback(board):
    own = {"etc/robot/robotd.toml": "[bus]", "var/lib/robot/calibration.json": "{}"}
    own["var/lib/robot/config/config.json"] = '{"name": "Quackers"}'
    for name, text in own.items():
        (board.root / name).parent.mkdir(parents=True, exist_ok=True)
        (board.root / name).write_text(text)
    config = contents(board.layout.config)
    board.install("1.1.0", dict.fromkeys(own, "shipped by the release"))
    board.install("1.2.0", {"behaviour": "silent"})
    board.engine().switch("rollback")
    assert {name: (board.root / name).read_text() for name in own} == own
    assert contents(board.layout.config) == config
    assert [to for _, to, _ in board.log()] == ["1.0.0", "1.2.0", "1.1.0", "1.0.0"]


def test_a_pin_overrides_the_settings_and_refuses_other_versions(board):
    board.configure(component=f'{LOCAL_SOURCE}\npinned = "1.0.0"')
    assert error_from(board.install, "1.1.0").code == Code.INCOMPATIBLE
    assert "pinned to 1.0.0" in board.engine().check().reason
    board.engine().pin("1.1.0")
    assert board.apply().to == "1.1.0"
    assert error_from(board.engine().switch, "1.0.0").code == Code.INCOMPATIBLE
    board.engine().pin(None)
    assert board.install("1.2.0").to == "1.2.0"


def test_a_dry_run_changes_nothing(board):
    board.publish("1.1.0", {"hooks/preinstall": script("exit 1")})
    assert board.apply(dry_run=True) == update.DryRunPassed(candidate="1.1.0")
    assert os.listdir(board.install_dir / "releases") == ["1.0.0"]  # noqa: PTH208
    assert (board.calls, len(board.log())) == ([], 1)


def test_already_current_restarts_what_runs_an_older_release(board):
    board.install("1.1.0")
    board.runs_from("padd", "1.0.0")
    assert board.apply() == update.AlreadyCurrent(version="1.1.0", stale=("padd.service",))
    assert board.calls[-1] == ("restart", "padd.service")


@pytest.mark.parametrize(
    ("method", "answer", "words"),
    [
        (robot.SAFE_TO_RESTART, robot.RestartSafety(safe=False, reason="walking"), "walking"),
        (robot.SAFE_TO_RESTART, RpcError(Code.PARSE_ERROR, "not JSON"), "cannot tell"),
        (robot.REMOTE_SESSION, robot.RemoteSession(active=True), "--interrupt-sessions"),
    ],
)
def test_preflight_refuses_a_robot_in_use(board, method, answer, words):
    board.answers[method.name] = answer
    error = error_from(board.install, "1.1.0")
    code = Code.SESSION_ACTIVE if method is robot.REMOTE_SESSION else Code.PREFLIGHT_FAILED
    assert (error.code, words in error.message) == (code, True)
    if method is robot.REMOTE_SESSION:
        assert board.apply(interrupt_sessions=True).to == "1.1.0"


def test_a_robot_that_starts_moving_during_the_download_is_not_restarted(board):
    class Disk(NoFlushDisk):
        def step(self, action, path):
            if ".staging" in str(path):
                board.answers[robot.SAFE_TO_RESTART.name] = robot.RestartSafety(safe=False)

    board.publish("1.1.0")
    assert error_from(board.apply, disk=Disk()).code == Code.PREFLIGHT_FAILED
    assert (board.calls, installed(board)) == ([], ["1.0.0"])


def test_an_unset_clock_blocks_the_source_but_not_a_folder(board):
    board.now = 1000.0
    assert "clock" in error_from(board.install, "1.1.0").message
    assert board.apply(from_dir=str(board.publisher.folder)).to == "1.1.0"


def test_too_little_space_is_refused_before_the_download(board, monkeypatch):
    usage = shutil.disk_usage(board.root)._replace(free=100_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    board.publish("1.1.0", unpacked_size=300_000_000)
    assert "100 MB are free" in error_from(board.apply).message
    assert Phase.DOWNLOADING not in {each.phase for each in board.progress}


def test_a_release_that_lacks_what_a_unit_runs_is_refused(board):
    assert "lacks bin/robot" in error_from(board.install, "1.1.0", {"bin/robot": None}).message
    (units := board.root / "etc/systemd/system").mkdir(parents=True)
    (units / "mine.service").write_text("ExecStart=/opt/robot/daemon/current/bin/mine --flag")
    assert "mine.service" in error_from(board.install, "1.1.0").message


def test_a_second_run_is_busy(board):
    with board.component.state.locked():
        assert error_from(board.apply).code == Code.BUSY


def test_the_lock_and_a_shell_scripts_flock_exclude_each_other(board):
    """robot-rescue and the first release's updaterd both use flock(2) on this file."""
    flock = ["flock", "--nonblock", board.layout.state / "updater/update.lock"]
    with board.component.state.locked():
        assert subprocess.run([*flock, "true"]).returncode == 1
    holding = [*flock, "sh", "-c", "echo locked; read -r _"]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"locked\n"
        assert error_from(board.apply).code == Code.BUSY
    assert board.apply().outcome == "already_current"


@pytest.mark.parametrize(
    ("policy", "floor", "live"),
    [
        ("off", "1.1.0", "1.0.0"),
        ("mandatory", None, "1.0.0"),
        ("mandatory", "1.1.0", "1.1.0"),
        ("all", None, "1.1.0"),
    ],
)
def test_the_schedule_installs_what_auto_apply_allows(board, policy, floor, live):
    board.configure(f'auto_apply = "{policy}"')
    board.publish("1.1.0", min_supported=floor)
    board.engine().on_schedule()
    assert board.live == live


def test_the_schedule_never_returns_to_a_release_that_was_rolled_back(board):
    board.configure('auto_apply = "all"')
    board.publish("1.1.0", {"behaviour": "silent"})
    assert board.engine().on_schedule().outcome == "rolled_back"
    assert board.engine().on_schedule() is None
    board.publish("1.2.0")
    assert board.engine().on_schedule().to == "1.2.0"
    board.engine().switch("rollback")
    assert (board.engine().on_schedule(), board.live) == (None, "1.0.0")


def test_the_schedule_does_not_undo_part_of_a_reset_to_golden(board):
    board.configure('auto_apply = "all"')
    board.install("1.1.0")
    board.install("1.2.0")
    (board.publisher.folder / "1.2.0.manifest.json").unlink()
    board.engine().switch("golden")
    assert (board.engine().on_schedule(), board.live) == (None, "1.0.0")
    board.publish("1.3.0")
    assert board.engine().on_schedule().to == "1.3.0"


def test_status_shows_a_failed_check_beside_the_last_good_one(board):
    good_at = board.status().last_checked
    board.now += 3600
    (board.publisher.folder / "1.0.0.manifest.json").unlink()
    error_from(board.engine().check)
    status = board.status()
    assert (status.last_checked, status.last_check_attempt.at) == (good_at, good_at + 3600)
    assert "holds no" in status.last_check_attempt.error


def test_the_history_is_capped_and_survives_a_partial_line(board, monkeypatch):
    monkeypatch.setattr(history, "MAX_ENTRIES", 25)
    with (board.layout.state / "updater/update-log.jsonl").open("ab") as file:
        file.write(b'{"at": 17\xff')
    for count in range(2, 30):
        error_from(board.engine().switch, "9.0.0")
        assert len(board.log()) == min(count, 25)
    assert board.component.history.runs() == list(range(10, 30))
    assert "10 to 29" in error_from(board.component.history.transcript, 1).message
