"""The logic behind `drive` and `monitor`."""

import math

from hypothesis import given
from hypothesis import strategies as st

from protocols.robot import Twist
from robotctl.cli.keyboard_drive import HOLD_S, KeyboardDrive, KeyDecoder
from robotctl.cli.odometry_map import OdometryMap

TYPED = {b"w": "w", b"W": "w", b" ": " ", b"\x1b[A": "w", b"\x1bOD": "a", b"\x1b[1;5C": "d"}
IGNORED = (b"\x1bOQ", b"\x1b[15~", b"\x1b[H", b"\x1bw", b"\x1b[[A")


@given(st.lists(st.sampled_from([*TYPED, *IGNORED])), st.integers(1, 7))
def test_keys_read_the_same_however_the_input_is_split_and_function_keys_never_steer(presses, size):
    data, keys = b"".join(presses), KeyDecoder()
    read = [key for at in range(0, len(data), size) for key in keys.feed(data[at : at + size])]
    assert read == [TYPED[press] for press in presses if press in TYPED]


def test_a_lone_escape_does_not_swallow_a_later_key():
    keys = KeyDecoder()
    assert keys.feed(b"\x1b") + keys.feed(b"") + keys.feed(b" ") == ["\x1b", " "]


def test_a_key_steers_until_it_stops_repeating_or_another_is_pressed():
    keys = KeyboardDrive(Twist(vx=0.1, vy=0.1, vyaw=0.5))
    keys.press("e", 0)
    assert keys.twist(HOLD_S - 0.01).model_dump() == {"vx": 0.1, "vy": 0, "vyaw": -0.5}
    assert keys.twist(HOLD_S) is None
    keys.press("w", 1)
    keys.press("?", 1)
    assert keys.twist(1) is None


def test_the_trail_puts_forward_up_and_left_to_the_left():
    trail = OdometryMap()
    for step in range(101):
        trail.add(step / 50, 0, 0)
    for step in range(101):
        trail.add(2, step / 50, math.pi / 2)
    picture, width_m = trail.draw(20, 10)
    assert picture[0][0] == "←"
    assert " " not in picture[0]
    assert [bool(line[-1].strip()) and not line[:-1].strip() for line in picture[1:]] == [True] * 9
    assert 2 <= width_m < 2.1


COORDINATE = st.floats(-1e4, 1e4) | st.just(math.nan)


@given(st.lists(st.tuples(*[COORDINATE] * 3)), st.integers(1, 40), st.integers(1, 20))
def test_any_trail_fits_any_window(poses, columns, rows):
    trail = OdometryMap()
    for pose in poses:
        trail.add(*pose)
    picture, _ = trail.draw(columns, rows)
    assert [len(line) for line in picture] == [columns] * rows
