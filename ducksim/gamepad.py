"""Simulated gamepads. Each client of `run/padd/plug.sock` is a pad until it disconnects.

Each line from a client holds simultaneous evdev events, such as `ABS_Y=-32767 BTN_SOUTH=1`. A
line that is already waiting when padd (the gamepad daemon) finds the pad is its initial state.
"""

import contextlib
import select
import socket
import time
from pathlib import Path

from actors.runtime.socket_activation import inherited_listener, listen
from protocols.line_splitter import LineSplitter
from protocols.pad_input import Axis, Button, Device
from protocols.services import PADD, Layout
from transports.gamepad.backend import Pad, PadScanner, RawEvent
from transports.gamepad.event_codes import NAMES, Abs, Key, Kind, Syn
from transports.gamepad.settings import InputSettings

MAX_LINE_BYTES = 1024
FULL_STICK = 32767

_VIRTUAL_BUS = 6
_RANGES = {
    **dict.fromkeys((Abs.ABS_X, Abs.ABS_Y, Abs.ABS_RX, Abs.ABS_RY), (-FULL_STICK, FULL_STICK)),
    **dict.fromkeys((Abs.ABS_Z, Abs.ABS_RZ), (0, 255)),
    **dict.fromkeys((Abs.ABS_HAT0X, Abs.ABS_HAT0Y), (-1, 1)),
}
_CODES = {name: code for code, name in NAMES.items()}


def plug_socket(layout: Layout) -> Path:
    return layout.runtime(PADD.name) / "plug.sock"


class SimulatedPad:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._connection = connection
        self._splitter = LineSplitter(MAX_LINE_BYTES)
        self._values: dict[tuple[int, int], int] = {}
        self._opened = False

    def fileno(self) -> int:
        return self._connection.fileno()

    def describe(self) -> Device:
        if not self._opened:
            self._opened = True
            with contextlib.suppress(BlockingIOError):
                first = self._connection.recv(MAX_LINE_BYTES, socket.MSG_PEEK).find(b"\n") + 1
                self._events(self._connection.recv(first) if first else b"")
        held = self._values
        return Device(
            name="Simulated gamepad",
            node="plug.sock",
            bus=_VIRTUAL_BUS,
            vendor=0,
            product=0,
            axes=tuple(
                Axis(code=a, name=a.name, min=low, max=high, value=held.get((Kind.EV_ABS, a), 0))
                for a, (low, high) in _RANGES.items()
            ),
            buttons=tuple(
                Button(code=key, name=key.name, pressed=bool(held.get((Kind.EV_KEY, key))))
                for key in Key
            ),
        )

    def read(self) -> list[RawEvent]:
        data = self._connection.recv(4096)
        if not data:
            raise OSError("unplugged")
        return self._events(data)

    def close(self) -> None:
        self._connection.close()

    def _events(self, data: bytes) -> list[RawEvent]:
        at_us = time.time_ns() // 1000
        events = []
        for line in self._splitter.feed(data):
            if not isinstance(line, bytes):
                raise OSError(f"a line is longer than {MAX_LINE_BYTES} bytes")
            for word in line.decode(errors="replace").split():
                name, _, value = word.partition("=")
                try:
                    code = _CODES[name]
                    self._values[code] = int(value)
                except (KeyError, ValueError):
                    raise OSError(f"{word!r} is not like ABS_Y=-32767 or BTN_SOUTH=1") from None
                events.append(RawEvent(at_us, *code, int(value)))
            events.append(RawEvent(at_us, Kind.EV_SYN, Syn.SYN_REPORT, 0))
        return events


class SimulatedPads(PadScanner):
    new_pad_starts_padd = True

    def __init__(self, settings: InputSettings, layout: Layout) -> None:
        super().__init__(settings, layout)
        path = plug_socket(layout)
        self._listener = inherited_listener(path) or listen(path)
        self._listener.setblocking(False)

    def open_new_pads(self) -> list[Pad]:
        with contextlib.suppress(BlockingIOError):
            while _has_hung_up(connection := self._listener.accept()[0]):
                connection.close()  # Unplugged before padd looked: its input must not be replayed.
            return [SimulatedPad(connection)]
        return []


def _has_hung_up(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLHUP)
    return bool(poll.poll(0))
