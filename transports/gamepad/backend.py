"""What padd knows of input devices, whatever is on the other end."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from protocols.pad_input import Device, Input
from protocols.services import Layout
from transports.gamepad.event_codes import Kind, Syn, named
from transports.gamepad.settings import InputSettings

MAX_FRAME_EVENTS = 256


class RawEvent(NamedTuple):
    at_us: int
    kind: int
    code: int
    value: int


class Pad(Protocol):
    """No call waits. `describe` and `read` raise OSError once the pad is gone."""

    def fileno(self) -> int: ...

    def describe(self) -> Device:
        """With every control's state as it is now."""

    def read(self) -> list[RawEvent]: ...

    def close(self) -> None: ...


class Devices(ABC):
    def __init__(self, settings: InputSettings, layout: Layout) -> None:
        self.settings, self.layout = settings, layout

    @abstractmethod
    def arrivals(self) -> list[Pad]:
        """The pads that have come since the last call, opened."""


@dataclass(frozen=True)
class Frame:
    """Changes that happened together."""

    at_us: int
    events: tuple[Input, ...]
    after_drop: bool = False


class Framer:
    """Groups a pad's events into frames, and asks the pad for its state when some were lost."""

    def __init__(self, pad: Pad) -> None:
        self._pad = pad
        self._events: list[Input] = []
        self._dropped = False

    def read(self) -> list[Frame]:
        frames = []
        for at_us, kind, code, value in self._pad.read():
            if (kind, code) == (Kind.EV_SYN, Syn.SYN_REPORT):
                if self._dropped:
                    # What else was read is older than this state, and would undo it.
                    self._events, self._dropped = [], False
                    return [Frame(at_us, state_of(self._pad.describe()), after_drop=True)]
                frames.append(Frame(at_us, tuple(self._events)))
                self._events = []
            elif (kind, code) == (Kind.EV_SYN, Syn.SYN_DROPPED):
                self._dropped = True
            elif len(self._events) < MAX_FRAME_EVENTS:
                self._events.append(named(kind, code, value))
            else:
                self._dropped = True
        return frames


def state_of(device: Device) -> tuple[Input, ...]:
    return (
        *(named(Kind.EV_ABS, axis.code, axis.value) for axis in device.axes),
        *(named(Kind.EV_KEY, button.code, int(button.pressed)) for button in device.buttons),
    )
