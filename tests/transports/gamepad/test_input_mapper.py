"""What the sticks and buttons command, and how gaps and a second pad are handled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols import robot
from protocols.file_parsing import parse_toml
from protocols.pad_settings import PadTables
from transports.gamepad.bindings import Gesture
from transports.gamepad.input_mapper import HANDOVER_S, InputMapper
from transports.gamepad.pad_state import PadState

NEUTRAL = [robot.Twist(), robot.Head(), robot.Pose(active=False), robot.Mouth()]
ALL_STICKS = {"left_x": 0.5, "left_y": 1.0, "right_x": -1.0, "right_y": -0.5}
HALF = 0.6875
"""Half a stick gives 27.5% of the head's 2.5 rad."""


def pad_state(*buttons, trigger=0.0, **sticks):
    return PadState(sticks, trigger, frozenset(buttons))


class Harness:
    """An InputMapper in virtual time, ticked in the same way as the actor ticks it."""

    def __init__(self, toml=""):
        self.mapper = InputMapper(parse_toml(PadTables, toml.encode(), "robotd.toml"))
        self.mapper.attach(1, PadState())
        self.now = 100.0
        self.actions = []

    def hold(self, held, seconds=0.02, pad=1):
        self.actions += self.mapper.update(pad, held, self.now)
        return self.wait(seconds)

    def wait(self, seconds):
        sent = []
        for _ in range(round(seconds / 0.02)):
            if self.mapper.busy:
                setpoints, actions = self.mapper.tick(self.now)
                sent += setpoints.values()
                self.actions += actions
            self.now += 0.02
        return sent


@pytest.mark.parametrize(
    ("button", "setpoints"),
    [
        ("left", [robot.Twist(vx=0.4, vy=-0.15, vyaw=1.0)]),
        ("up", [robot.Head(neck_pitch=-HALF, head_pitch=-2.5, head_yaw=-HALF, head_roll=-2.5)]),
        ("right", [robot.Twist(vx=0.4, vyaw=-0.5), robot.Head(head_pitch=HALF, head_yaw=2.5)]),
        ("down", [robot.Head(head_pitch=HALF, head_yaw=2.5), robot.Pose(z=0.01, roll=0.13)]),
    ],
)
def test_each_mode_maps_the_sticks_and_a_resting_pad_sends_nothing(button, setpoints):
    harness = Harness()
    assert harness.hold(pad_state(button)) == []
    assert harness.hold(pad_state(**ALL_STICKS), 0.04) == setpoints * 2
    kinds = {type(setpoint) for setpoint in setpoints}
    assert harness.hold(pad_state(), 5) == [rest for rest in NEUTRAL if type(rest) in kinds]


def test_the_settings_change_skills_speeds_and_axes():
    harness = Harness(
        'pad = {a = "", x = "roulade"}\npad_drive = {vx_min = -0.1, vy_min = 0}\n'
        'pad_axes.drive.vyaw = {source = "left_x", gain = 0.5}'
    )
    sent = harness.hold(pad_state("a", "b", "x", left_x=1.0, left_y=-1.0, trigger=0.5))
    assert sent == [robot.Twist(vx=-0.1, vyaw=-0.5), robot.Mouth(open=0.5)]
    assert harness.actions == [robot.Do(skill="ground_pick"), robot.Do(skill="roulade")]


@pytest.mark.parametrize(
    ("button", "seconds", "actions"),
    [
        ("start", 0.1, [Gesture.WAKE]),
        ("start", 5, [Gesture.HOME]),
        ("select", 1.9, []),
        ("select", 2.1, [Gesture.REST]),
        ("select", 9, [Gesture.POWER_OFF]),
    ],
)
def test_start_and_select_depend_on_how_long_they_are_held(button, seconds, actions):
    harness = Harness()
    harness.hold(pad_state(button), seconds)
    harness.hold(pad_state())
    assert harness.actions == actions


def reconnect(harness, held):
    harness.mapper.detach(1)
    harness.mapper.attach(1, held)


def stall(harness, _):
    harness.now += 3


@pytest.mark.parametrize(
    "gap",
    [
        reconnect,
        stall,
        lambda h, held: h.mapper.resync(1, held),
        lambda h, _: h.mapper.ignore_held_controls(),
    ],
    ids=["the pad", "padd", "the kernel", "robotd"],
)
def test_a_control_held_across_a_gap_is_ignored_until_it_is_released(gap):
    harness = Harness()
    held = pad_state("select", left_y=1.0, trigger=1.0)
    harness.hold(held, 3)
    gap(harness, held)
    assert harness.hold(held, 10) == [robot.Twist(), robot.Mouth()]
    harness.hold(pad_state())
    assert harness.actions == []
    assert harness.hold(pad_state(left_y=1.0)) == [robot.Twist(vx=0.4)]


def test_a_stick_that_was_turning_the_head_does_not_walk():
    harness = Harness()
    harness.hold(pad_state("up"))
    harness.hold(pad_state(left_y=1.0))
    assert harness.hold(pad_state("left", left_y=1.0), 1) == [robot.Head()]


def test_a_second_pad_waits_until_the_first_has_been_idle():
    harness = Harness()
    harness.mapper.attach(2, pad_state())
    harness.hold(pad_state(left_y=1.0), 2 * HANDOVER_S)
    assert harness.hold(pad_state("a", left_y=-1.0), pad=2) == [robot.Twist(vx=0.4)]
    harness.hold(pad_state(), pad=2)
    harness.hold(pad_state(), HANDOVER_S - 1)
    assert harness.hold(pad_state("a", left_y=-1.0), pad=2) == []
    harness.hold(pad_state(), 2, pad=2)
    assert harness.hold(pad_state(left_y=-1.0), pad=2) == [robot.Twist(vx=-0.3)]
    assert harness.actions == []


pad_states = st.builds(
    PadState,
    st.dictionaries(st.sampled_from(list(ALL_STICKS)), st.sampled_from([-1.0, 0.3]), max_size=2),
    st.sampled_from([0.0, 1.0]),
    st.frozensets(st.sampled_from(["a", "start", "select", "up", "down", "left"]), max_size=2),
)
steps = st.tuples(
    st.sampled_from(["update", "update", "plug", "resync"]),
    st.sampled_from([1, 2]),
    pad_states,
    st.sampled_from([0.02, 2.5, 11]),
)


def apply_step(harness, held, kind, pad, new):
    """Apply one step. Return True if it was an ordinary update, with no gap before it."""
    harness.actions.clear()
    plugged = pad in held
    held[pad] = new
    if not plugged:
        harness.mapper.attach(pad, new)
    elif kind == "plug":
        harness.mapper.detach(pad)
        del held[pad]
    elif kind == "resync":
        harness.mapper.resync(pad, new)
    else:
        harness.actions += harness.mapper.update(pad, new, harness.now)
        assert pad == harness.mapper.active_pad or not harness.actions
    return plugged and kind == "update"


@given(st.lists(steps, max_size=15))
def test_only_a_deliberate_input_moves_the_robot_and_unplugging_leaves_it_at_rest(sequence):
    harness = Harness()
    held = {1: PadState()}
    last = {}
    centred = {1: True}
    selected_at = {}
    for kind, pad, new, seconds in sequence:
        old = held.get(pad)
        updated = apply_step(harness, held, kind, pad, new)
        centred[pad] = (updated and centred[pad]) or not new.sticks
        if not updated or "select" not in new.buttons:
            selected_at.pop(pad, None)
        elif "select" not in old.buttons:
            selected_at[pad] = harness.now

        active_pad = harness.mapper.active_pad
        for setpoint in harness.wait(seconds):
            last[type(setpoint)] = setpoint
            if isinstance(setpoint, robot.Twist) and setpoint != robot.Twist():
                assert held[active_pad].sticks
                assert centred[active_pad]
        if Gesture.POWER_OFF in harness.actions:
            assert harness.now - selected_at[active_pad] >= 4

    for pad in held:
        harness.mapper.detach(pad)
    last.update((type(setpoint), setpoint) for setpoint in harness.wait(0.02))
    assert all(setpoint in NEUTRAL for setpoint in last.values())
    assert not harness.mapper.busy
