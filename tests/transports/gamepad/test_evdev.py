"""The evdev reader, with named pipes as devices. Only the kernel's ioctl answers are faked."""

import errno
import os
import struct
from pathlib import Path

import pytest

from protocols.pad_input import Axis, Device
from protocols.services import Layout
from transports.gamepad import evdev
from transports.gamepad.backend import Framer
from transports.gamepad.event_codes import Abs, Key, make_input
from transports.gamepad.pad_state import Controls, PadState
from transports.gamepad.settings import InputSettings


def bitmap(*bits):
    return sum(1 << bit for bit in bits).to_bytes(96, "little")


# The request numbers are those of linux/input.h.
GAMEPAD = {
    0x80084502: struct.pack("4H", 5, 0x45E, 0xB13, 1),
    0x81004506: b"Pad \xff\0",
    0x80604518: bitmap(Key.BTN_START),
    0x80604521: bitmap(Key.BTN_SOUTH, Key.BTN_START),
    0x80604523: bitmap(0, 1),
    0x80184540: struct.pack("6i", 128, 0, 255, 1, 15, 0),
    0x80184541: struct.pack("6i", 0, 0, 255, 1, 15, 0),
}
KEYBOARD = {0x80604521: bitmap(30), 0x80604523: bitmap()}


@pytest.fixture
def plug_in(root, monkeypatch):
    kinds = {}
    write_fds = []

    def ioctl(fd, request, buffer):
        answers = kinds[Path(f"/proc/self/fd/{fd}").readlink().name]
        if request not in answers:
            raise OSError(errno.ENOENT, "none")
        return answers[request].ljust(len(buffer), b"\0")

    def plug_in(name, kind):
        kinds[name] = kind
        os.mkfifo(root / name)
        write_fds.append(os.open(root / name, os.O_RDWR))
        return lambda *events: os.write(
            write_fds[-1], b"".join(struct.pack("llHHi", 2, 5, *event) for event in events)
        )

    monkeypatch.setattr(evdev.fcntl, "ioctl", ioctl)
    yield plug_in
    for fd in write_fds:
        os.close(fd)


def make_scanner(folder):
    return evdev.EventDevices(InputSettings(folder=str(folder)), Layout(folder))


def test_a_gamepad_is_found_once_and_a_keyboard_never(root, plug_in):
    assert make_scanner(root / "missing").open_new_pads() == []
    scanner = make_scanner(root)
    plug_in("event0", KEYBOARD)
    assert scanner.open_new_pads() == []
    plug_in("event1", GAMEPAD)
    (pad,) = scanner.open_new_pads()
    assert scanner.open_new_pads() == []
    device = pad.describe()
    pad.close()
    assert (device.name, device.unique, device.vendor) == ("Pad \ufffd", None, 0x45E)
    assert device.axes[0] == Axis(code=0, name="ABS_X", min=0, max=255, flat=15, fuzz=1, value=128)
    assert Controls(device, 0.1).state == PadState({"left_y": 1.0}, 0.0, frozenset({"start"}))


def test_events_come_as_whole_frames_and_a_drop_is_replaced_by_the_true_state(root, plug_in):
    send = plug_in("event0", GAMEPAD)
    (pad,) = make_scanner(root).open_new_pads()
    framer = Framer(pad)
    send((3, 0, 7))
    assert framer.read() == []
    send((1, Key.BTN_SOUTH, 1), (0, 0, 0))
    (frame,) = framer.read()
    assert (frame.at_us, [e.name for e in frame.events]) == (2_000_005, ["ABS_X", "BTN_SOUTH"])

    send((3, 0, 9), (0, 3, 0), (1, Key.BTN_SOUTH, 1), (0, 0, 0), (3, 0, 11), (0, 0, 0))
    (frame,) = framer.read()
    pad.close()
    assert frame.after_drop
    state = {"ABS_X": 128, "ABS_Y": 0, "BTN_SOUTH": 0, "BTN_START": 1}
    assert {event.name: event.value for event in frame.events} == state


@pytest.mark.parametrize(
    ("right_x", "right_y", "triggers"),
    [
        (Abs.ABS_RX, Abs.ABS_RY, (Abs.ABS_Z, Abs.ABS_RZ)),
        (Abs.ABS_Z, Abs.ABS_RZ, (Abs.ABS_BRAKE, Abs.ABS_GAS)),
        (Abs.ABS_RX, Abs.ABS_RY, ()),
    ],
    ids=["usual", "xbox over bluetooth", "triggers that are keys"],
)
def test_each_layout_gives_the_same_controls(right_x, right_y, triggers):
    sticks = (Abs.ABS_X, Abs.ABS_Y, right_x, right_y)
    axes = [Axis(code=code, name="", min=0, max=65535, value=33500) for code in sticks]
    axes += [Axis(code=code, name="", min=0, max=1000) for code in triggers]
    axes.append(Axis(code=Abs.ABS_HAT0Y, name="", min=-1, max=1))
    pad = Device(name="", node="", bus=0, vendor=0, product=0, axes=axes, buttons=())
    controls = Controls(pad, 0.1)
    assert not controls.state
    events = [(3, right_x, 0), (3, right_y, 0), (3, Abs.ABS_HAT0Y, -1), (1, Key.BTN_TR2, 1)]
    controls.update(make_input(*event) for event in events + [(3, code, 500) for code in triggers])
    expected = PadState({"right_x": -1, "right_y": 1}, 0.5 if triggers else 1.0, frozenset({"up"}))
    assert controls.state == expected
