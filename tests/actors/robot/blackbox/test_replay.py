"""Replaying recordings, by `robotctl replay` and from any checkpoint."""

import dataclasses
import json
import pickle
import shutil
import sys
from dataclasses import replace
from enum import Enum
from pathlib import Path

import pytest
from PIL import Image

from actors.robot.blackbox import checkpoint_format, mcap_file
from actors.robot.blackbox.entries import Tick
from actors.robot.controller_state import ControllerState
from actors.robot.depth_guard import EXPIRED, Clearance
from actors.robot.motion_state_machine import MachineState
from actors.robot.policy.runner import RunnerState
from ducksim import policies
from robotctl.cli.exit_codes import CommandError
from robotctl.commands.replay import command as replay_command
from tests.support.black_box import buffered_segments, differing, recorded_duck, replayed
from tests.support.callers import caller
from tests.support.command_line import robotctl

pytestmark = pytest.mark.xdist_group("black_box")


@pytest.mark.slow
def test_a_recorded_fall_replays_with_no_differing_tick(root, fall):
    done = robotctl(root, "replay", fall, "--plot", root / "fall.png")
    assert done.stdout.endswith("no tick differs\n")
    assert "saved for a fall" in done.stdout
    assert "limp_fall" in done.stdout
    assert len(Image.open(root / "fall.png").getcolors(1 << 20)) > 4


@pytest.mark.slow
def test_the_recording_starts_mid_walk_and_covers_30_s(fall):
    ticks = [entry for entry in mcap_file.read(fall).entries if isinstance(entry, Tick)]
    assert ticks[0].decision.command.twist[2] > 0.3
    assert 30 <= ticks[-1].at - ticks[0].at <= 33
    assert [tick.number for tick in ticks] == list(range(ticks[0].number, ticks[-1].number + 1))


@pytest.mark.slow
@pytest.mark.parametrize("through", ["flag", "file"])
def test_a_changed_limit_shows_the_first_tick_that_differs(root, fall, through):
    (root / "robotd.toml").write_bytes(b"\xef\xbb\xbf[safety]\r\nmax_vx = 0.05\r\n")
    how = (
        ["--set", "safety.max_vx=0.05"] if through == "flag" else ["--config", root / "robotd.toml"]
    )
    first = json.loads(robotctl(root, "replay", fall, *how, "--json", status=5).stdout)
    ticks = (entry for entry in mcap_file.read(fall).entries if isinstance(entry, Tick))
    faster = next(tick for tick in ticks if tick.decision.requested[0] > 0.05)
    assert first["first_difference"]["tick"] == faster.number
    limits, twist, *_ = first["first_difference"]["fields"]
    assert limits == {"field": "limits", "recorded": [], "replayed": ["speed"]}
    assert twist["field"] == "command.twist.vx"


@pytest.mark.slow
def test_a_mistyped_setting_is_refused_with_the_nearest(root, fall):
    done = robotctl(root, "replay", fall, "--set", "safety.max_v=1", status=2)
    assert "the nearest valid one is 'safety.max_v" in done.stderr


@pytest.mark.slow
def test_changing_a_setting_that_a_replay_does_not_use_is_refused(root, fall):
    done = robotctl(root, "replay", fall, "--set", "depth_guard.stop_mm=2000", status=2)
    assert "does not use depth_guard" in done.stderr


@pytest.mark.slow
def test_an_existing_picture_is_replaced_only_with_force(root, fall):
    (root / "mine.png").write_text("mine")
    done = robotctl(root, "replay", fall, "--plot", root / "mine.png", status=2)
    assert "--force" in done.stderr
    assert (root / "mine.png").read_text() == "mine"


@pytest.mark.slow
def test_policies_are_found_by_their_content_and_never_silently_swapped(root, fall):
    made = mcap_file.read(fall)
    settings = {**made.setup.settings, "policy": {"folder": "/on/the/robot"}}
    for name, checksums in (("moved", made.setup.policies), ("other", {"walk": 1})):
        setup = made.setup.model_copy(update={"settings": settings, "policies": checksums})
        short = replace(made, setup=setup, entries=made.entries[:50])
        (root / name).write_bytes(mcap_file.encode(short))
    assert "no tick differs" in robotctl(root, "replay", root / "moved").stdout
    assert "--policies" in robotctl(root, "replay", root / "other", status=1).stderr
    shutil.copytree(policies.FOLDER, root / "mine")
    done = robotctl(root, "replay", root / "other", "--policies", root / "mine")
    assert "not the ones that were recorded" in done.stderr


def test_without_matplotlib_the_plot_option_says_to_use_a_laptop(root, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(CommandError, match="copy the recording to a laptop"):
        replay_command(root / "fall.mcap", plot=root / "fall.png")


def attributes(owner, path=""):
    """The path and repr of every attribute under a controller, except the state records."""
    for name, value in vars(owner).items():
        ours = type(value).__module__.startswith("actors.") and not isinstance(value, Enum)
        if ours and name not in ("state", "last_model"):
            yield from attributes(value, f"{path}{name}.")
        elif name not in ("state", "_orders"):
            yield path + name, repr(value)


def leaves(record, path=""):
    """The path of every field of a state record, and of the records nested in it."""
    for name, value in vars(record).items():
        if dataclasses.is_dataclass(value) and type(value).__name__.endswith(("State", "Orders")):
            yield from leaves(value, f"{path}{name}.")
        else:
            yield path + name


def test_a_checkpoint_stores_every_field_of_the_controller_state():
    state = ControllerState(MachineState(200), RunnerState("walk"))
    members = checkpoint_format.MEMBERS | checkpoint_format.OPTIONAL_MEMBERS
    assert sorted(leaves(state)) == sorted(members.values())


def eventful_run(duck):
    """Yields after each of a series of events that change every part of the controller's state."""
    remote = caller("network", "far away")
    yield duck.stand()
    duck.call("robot.pose", z=-0.005)
    duck.call("robot.mouth", open=0.5)
    duck.call("robot.look", x=1, y=0.3)
    yield duck.run(1.1)
    duck.system.tell("control", Clearance(0.05, duck.system.now + 0.5))
    yield duck.drive(1, remote, vx=0.1)
    duck.system.tell("control", EXPIRED)
    duck.call("robot.stop")
    yield duck.drive(0.3, remote, vx=0.1)
    duck.disconnect(remote)
    duck.call("robot.halt")
    yield duck.drive(0.4, vx=0.1)
    duck.call("robot.resume")
    duck.inject("lost_reads", count=9)
    yield duck.run(0.5)
    duck.call("robot.do", skill="kick_left")
    yield duck.run(1.5)
    yield duck.until(lambda: duck.state["policy"] == "walk")
    duck.body.shove(1.2, 0)
    yield duck.until(lambda: duck.state["policy"] == "held")
    duck.call("robot.enable", on=True)
    yield duck.run(1)
    yield duck.until(lambda: duck.state["policy"] == "walk")
    duck.inject("heat", celsius=70)
    yield duck.until(lambda: duck.seated)
    duck.call("robot.shutdown")
    yield duck.until(lambda: duck.state["safety"]["limp"])


@pytest.mark.sweep
def test_a_replay_can_start_from_any_checkpoint_of_an_eventful_run(root, monkeypatch):
    monkeypatch.setattr("actors.robot.blackbox.recorder.SEGMENTS_PER_CHECKPOINT", 1)
    monkeypatch.setattr("actors.robot.blackbox.ring_buffer.WINDOW_S", 1000)
    monkeypatch.setattr("actors.robot.blackbox.save_scheduler.AFTERMATH_S", 1000)
    duck = recorded_duck(root)
    at_first = dict(attributes(duck.controller))
    changed = set()
    for _ in eventful_run(duck):
        changed |= {path for path, now in attributes(duck.controller) if now != at_first[path]}
    # Each tick sets `finished_stop` afresh, and `last_model` is stored as `recurrent_state`.
    assert {path.rpartition(".")[2] for path in changed} <= {"finished_stop", "last_model"}

    whole = mcap_file.read(Path(duck.call("robot.record")["path"]))
    steps = replayed(whole)
    assert not differing(steps)
    assert {"kick_left", "get_up", "sit"} < {step.replayed.activity for step in steps}

    segments = buffered_segments(duck)
    for place in range(0, len(segments) - 2, 7):
        entries = [entry for each in segments[place:][:2] for entry in pickle.loads(each.entries)]
        part = replace(whole, checkpoint=pickle.loads(segments[place].checkpoint), entries=entries)
        (root / "part.mcap").write_bytes(mcap_file.encode(part))
        assert not differing(replayed(root / "part.mcap"))
