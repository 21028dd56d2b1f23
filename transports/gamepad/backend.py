"""The gamepad daemon's interface to input devices, and the grouping of events into frames."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from protocols.pad_input import Device, Input
from protocols.services import Layout
from transports.gamepad.event_codes import Kind, Syn, make_input
from transports.gamepad.settings import InputSettings

MAX_FRAME_EVENTS = 256


class RawEvent(NamedTuple):
    at_us: int
    kind: int
    code: int
    value: int


class Pad(Protocol):
    """One open gamepad. No method blocks. `describe` and `read` raise OSError once it is gone."""

    def fileno(self) -> int: ...

    def describe(self) -> Device:
        """Return the pad's identity, and the current state of every axis and button."""

    def read(self) -> list[RawEvent]: ...

    def close(self) -> None: ...


class PadScanner(ABC):
    new_pad_starts_padd = False
    """Whether padd may exit while it has no pad."""

    def __init__(self, settings: InputSettings, layout: Layout) -> None:
        self.settings = settings
        self.layout = layout

    @abstractmethod
    def open_new_pads(self) -> list[Pad]:
        """Open and return the pads that have been connected since the last call."""


@dataclass(frozen=True)
class Frame:
    """The events that the kernel reported together, up to a SYN_REPORT."""

    at_us: int
    events: tuple[Input, ...]
    after_drop: bool = False


class Framer:
    """Groups a pad's events into frames, and reads the pad's whole state if events were lost."""

    def __init__(self, pad: Pad) -> None:
        self._pad = pad
        self._events: list[Input] = []
        self._dropped = False

    def read(self) -> list[Frame]:
        frames = []
        for at_us, kind, code, value in self._pad.read():
            if (kind, code) == (Kind.EV_SYN, Syn.SYN_REPORT):
                if self._dropped:
                    # `describe` gives the pad's current state, which is newer than every event
                    # read so far. Return that state alone, and discard the events.
                    self._events = []
                    self._dropped = False
                    return [Frame(at_us, state_of(self._pad.describe()), after_drop=True)]
                frames.append(Frame(at_us, tuple(self._events)))
                self._events = []
            elif (kind, code) == (Kind.EV_SYN, Syn.SYN_DROPPED):
                self._dropped = True
            elif len(self._events) < MAX_FRAME_EVENTS:
                self._events.append(make_input(kind, code, value))
            else:
                self._dropped = True
        return frames


def state_of(device: Device) -> tuple[Input, ...]:
    """One event for each axis and button, with its current value."""
    return (
        *(make_input(Kind.EV_ABS, axis.code, axis.value) for axis in device.axes),
        *(make_input(Kind.EV_KEY, button.code, int(button.pressed)) for button in device.buttons),
    )
