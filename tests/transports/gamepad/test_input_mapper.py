import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols import robot
from protocols.pad_settings import PadTables
from protocols.parsing import parse_toml
from transports.gamepad.bindings import Gesture
from transports.gamepad.input_mapper import HANDOVER_S, InputMapper
from transports.gamepad.pad_state import PadState

AT_REST = [robot.Twist(), robot.Head(), robot.Pose(active=False), robot.Mouth()]
ALL_STICKS = {"left_x": 0.5, "left_y": 1.0, "right_x": -1.0, "right_y": -0.5}


def grip(*buttons, trigger=0.0, **sticks):
    return PadState(sticks, trigger, frozenset(buttons))


class Hands:
    """A pilot, ticked as the actor ticks it."""

    def __init__(self, toml=""):
        self.pilot = InputMapper(parse_toml(PadTables, toml.encode(), "robotd.toml"))
        self.pilot.attach(1, PadState())
        self.now, self.errands = 100.0, []

    def hold(self, held, seconds=0.02, pad=1):
        self.errands += self.pilot.feel(pad, held, self.now)
        return self.wait(seconds)

    def wait(self, seconds):
        sent = []
        for _ in range(round(seconds / 0.02)):
            if self.pilot.busy:
                intents, errands = self.pilot.tick(self.now)
                sent += [params for _, params in intents]
                self.errands += errands
            self.now += 0.02
        return sent


@pytest.mark.parametrize(
    ("button", "intents"),
    [
        ("left", [robot.Twist(vx=0.3, vy=-0.15, vyaw=1.5)]),
        ("up", [robot.Head(neck_pitch=-1.25, head_pitch=-2.5, head_yaw=-1.25, head_roll=-2.5)]),
        ("right", [robot.Twist(vx=0.3, vyaw=-0.75), robot.Head(head_pitch=1.25, head_yaw=2.5)]),
        ("down", [robot.Head(head_pitch=1.25, head_yaw=2.5), robot.Pose(z=0.01, roll=0.13)]),
    ],
)
def test_each_mode_maps_the_sticks_and_a_resting_pad_sends_nothing(button, intents):
    hands = Hands()
    assert hands.hold(grip(button)) == []
    assert hands.hold(grip(**ALL_STICKS), 0.04) == intents * 2
    kinds = {type(intent) for intent in intents}
    assert hands.hold(grip(), 5) == [rest for rest in AT_REST if type(rest) in kinds]


def test_the_owner_s_tables_change_skills_speeds_and_axes():
    hands = Hands(
        'pad = {a = "", x = "roulade"}\npad_drive = {vx_min = -0.1, vy_min = 0}\n'
        'pad_axes.drive.vyaw = {source = "left_x", gain = 0.5}'
    )
    sent = hands.hold(grip("a", "b", "x", left_x=1.0, left_y=-1.0, trigger=0.5))
    assert sent == [robot.Twist(vx=-0.1, vyaw=-0.75), robot.Mouth(open=0.5)]
    assert hands.errands == [robot.Do(skill="ground_pick"), robot.Do(skill="roulade")]


@pytest.mark.parametrize(
    ("button", "seconds", "errands"),
    [
        ("start", 0.1, [Gesture.WAKE]),
        ("start", 5, [Gesture.HOME]),
        ("select", 1.9, []),
        ("select", 2.1, [Gesture.REST]),
        ("select", 9, [Gesture.POWER_OFF]),
    ],
)
def test_start_and_select_depend_on_how_long_they_are_held(button, seconds, errands):
    hands = Hands()
    hands.hold(grip(button), seconds)
    hands.hold(grip())
    assert hands.errands == errands


def reconnect(hands, held):
    hands.pilot.detach(1)
    hands.pilot.attach(1, held)


def stall(hands, _):
    hands.now += 3


@pytest.mark.parametrize(
    "gap",
    [reconnect, stall, lambda h, held: h.pilot.resync(1, held), lambda h, _: h.pilot.distrust()],
    ids=["the pad", "padd", "the kernel", "robotd"],
)
def test_nothing_held_across_a_gap_counts_until_it_is_let_go(gap):
    hands, held = Hands(), grip("select", left_y=1.0, trigger=1.0)
    hands.hold(held, 3)
    gap(hands, held)
    assert hands.hold(held, 10) == [robot.Twist(), robot.Mouth()]
    hands.hold(grip())
    assert hands.errands == []
    assert hands.hold(grip(left_y=1.0)) == [robot.Twist(vx=0.3)]


def test_a_stick_that_was_turning_the_head_does_not_walk():
    hands = Hands()
    hands.hold(grip("up"))
    hands.hold(grip(left_y=1.0))
    assert hands.hold(grip("left", left_y=1.0), 1) == [robot.Head()]


def test_a_second_pad_waits_until_the_first_has_been_put_down():
    hands = Hands()
    hands.pilot.attach(2, grip())
    hands.hold(grip(left_y=1.0), 2 * HANDOVER_S)
    assert hands.hold(grip("a", left_y=-1.0), pad=2) == [robot.Twist(vx=0.3)]
    hands.hold(grip(), pad=2)
    hands.hold(grip(), HANDOVER_S - 1)
    assert hands.hold(grip("a", left_y=-1.0), pad=2) == []
    hands.hold(grip(), 2, pad=2)
    assert hands.hold(grip(left_y=-1.0), pad=2) == [robot.Twist(vx=-0.3)]
    assert hands.errands == []


grips = st.builds(
    PadState,
    st.dictionaries(st.sampled_from(list(ALL_STICKS)), st.sampled_from([-1.0, 0.3]), max_size=2),
    st.sampled_from([0.0, 1.0]),
    st.frozensets(st.sampled_from(["a", "start", "select", "up", "down", "left"]), max_size=2),
)
steps = st.tuples(
    st.sampled_from(["feel", "feel", "plug", "resync"]),
    st.sampled_from([1, 2]),
    grips,
    st.sampled_from([0.02, 2.5, 11]),
)


def act(hands, held, action, pad, new):
    """True if the pad was felt, with no gap since its last state."""
    hands.errands.clear()
    plugged, held[pad] = pad in held, new
    if not plugged:
        hands.pilot.attach(pad, new)
    elif action == "plug":
        hands.pilot.detach(pad)
        del held[pad]
    elif action == "resync":
        hands.pilot.resync(pad, new)
    else:
        hands.errands += hands.pilot.feel(pad, new, hands.now)
        assert pad == hands.pilot.in_charge or not hands.errands
    return plugged and action == "feel"


@given(st.lists(steps, max_size=15))
def test_whatever_happens_only_a_hand_moves_the_robot_and_it_ends_at_rest(story):
    hands, held, last = Hands(), {1: PadState()}, {}
    centred, selected_at = {1: True}, {}
    for action, pad, new, seconds in story:
        old = held.get(pad)
        felt = act(hands, held, action, pad, new)
        centred[pad] = (felt and centred[pad]) or not new.sticks
        if not felt or "select" not in new.buttons:
            selected_at.pop(pad, None)
        elif "select" not in old.buttons:
            selected_at[pad] = hands.now

        driver = hands.pilot.in_charge
        for intent in hands.wait(seconds):
            last[type(intent)] = intent
            if isinstance(intent, robot.Twist) and intent != robot.Twist():
                assert held[driver].sticks
                assert centred[driver]
        if Gesture.POWER_OFF in hands.errands:
            assert hands.now - selected_at[driver] >= 4

    for pad in held:
        hands.pilot.detach(pad)
    last.update((type(intent), intent) for intent in hands.wait(0.02))
    assert all(intent in AT_REST for intent in last.values())
    assert not hands.pilot.busy
