"""The Linux input event types and codes that gamepads use, from linux/input-event-codes.h."""

from enum import IntEnum

from protocols.pad_input import Input


class Kind(IntEnum):
    EV_SYN = 0
    EV_KEY = 1
    EV_ABS = 3


class Syn(IntEnum):
    SYN_REPORT = 0
    SYN_DROPPED = 3


class Abs(IntEnum):
    ABS_X = 0x00
    ABS_Y = 0x01
    ABS_Z = 0x02
    ABS_RX = 0x03
    ABS_RY = 0x04
    ABS_RZ = 0x05
    ABS_GAS = 0x09
    ABS_BRAKE = 0x0A
    ABS_HAT0X = 0x10
    ABS_HAT0Y = 0x11


class Key(IntEnum):
    KEY_BACK = 0x9E
    BTN_SOUTH = 0x130
    BTN_EAST = 0x131
    BTN_NORTH = 0x133
    BTN_WEST = 0x134
    BTN_TL = 0x136
    BTN_TR = 0x137
    BTN_TL2 = 0x138
    BTN_TR2 = 0x139
    BTN_SELECT = 0x13A
    BTN_START = 0x13B
    BTN_MODE = 0x13C
    BTN_THUMBL = 0x13D
    BTN_THUMBR = 0x13E
    BTN_DPAD_UP = 0x220
    BTN_DPAD_DOWN = 0x221
    BTN_DPAD_LEFT = 0x222
    BTN_DPAD_RIGHT = 0x223


NAMES: dict[tuple[int, int], str] = {
    (kind.value, code.value): code.name
    for kind, codes in ((Kind.EV_SYN, Syn), (Kind.EV_KEY, Key), (Kind.EV_ABS, Abs))
    for code in codes
}


def name_of(kind: int, code: int) -> str:
    return NAMES.get((kind, code), f"{kind}:{code}")


def make_input(kind: int, code: int, value: int) -> Input:
    return Input(kind=kind, code=code, value=value, name=name_of(kind, code))
