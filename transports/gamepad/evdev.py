"""Linux's event devices, through the standard library: the `evdev` package needs a compiler."""

import contextlib
import fcntl
import logging
import os
import struct

from protocols.pad_input import Axis, Button, Device
from protocols.services import Layout
from transports.gamepad.backend import Devices, Pad, RawEvent
from transports.gamepad.event_codes import Abs, Key, Kind, name_of
from transports.gamepad.settings import InputSettings

_EVENT = struct.Struct("llHHi")
_ID = struct.Struct("4H")
_AXIS = struct.Struct("6i")
_EVENTS_A_READ = 1024
_BITMAP_BYTES, _TEXT_BYTES = 96, 256
_GET_ID, _GET_NAME, _GET_UNIQUE, _GET_KEYS, _GET_CODES, _GET_AXIS = 2, 6, 8, 0x18, 0x20, 0x40

log = logging.getLogger(__name__)


class EventDevice:
    def __init__(self, node: str) -> None:
        self._node = node
        self._fd = os.open(node, os.O_RDONLY | os.O_NONBLOCK)

    def fileno(self) -> int:
        return self._fd

    def is_gamepad(self) -> bool:
        """Keyboards, and the motion sensors and touchpads of some pads, are event devices too."""
        keys, axes = self._bits(_GET_CODES + Kind.EV_KEY), self._bits(_GET_CODES + Kind.EV_ABS)
        return Key.BTN_SOUTH in keys and Abs.ABS_X in axes and Abs.ABS_Y in axes

    def describe(self) -> Device:
        bus, vendor, product, _ = _ID.unpack(self._get(_GET_ID, _ID.size))
        pressed = self._bits(_GET_KEYS)
        return Device(
            name=self._text(_GET_NAME) or "gamepad",
            node=self._node,
            unique=self._text(_GET_UNIQUE),
            bus=bus,
            vendor=vendor,
            product=product,
            axes=tuple(map(self._axis, self._bits(_GET_CODES + Kind.EV_ABS))),
            buttons=tuple(
                Button(code=code, name=name_of(Kind.EV_KEY, code), pressed=code in pressed)
                for code in self._bits(_GET_CODES + Kind.EV_KEY)
            ),
        )

    def read(self) -> list[RawEvent]:
        try:
            data = os.read(self._fd, _EVENT.size * _EVENTS_A_READ)
        except BlockingIOError:
            return []
        if not data:
            raise OSError("the device has closed")
        events = _EVENT.iter_unpack(data)
        return [RawEvent(s * 1_000_000 + us, *event) for s, us, *event in events]

    def close(self) -> None:
        os.close(self._fd)

    def _get(self, number: int, size: int) -> bytes:
        request = 2 << 30 | size << 16 | ord("E") << 8 | number
        return fcntl.ioctl(self._fd, request, bytes(size))

    def _bits(self, number: int) -> list[int]:
        bitmap = int.from_bytes(self._get(number, _BITMAP_BYTES), "little")
        return [bit for bit in range(bitmap.bit_length()) if bitmap >> bit & 1]

    def _text(self, number: int) -> str | None:
        try:
            text = self._get(number, _TEXT_BYTES)
        except FileNotFoundError:  # The driver set none.
            return None
        return text.partition(b"\0")[0].decode(errors="replace") or None

    def _axis(self, code: int) -> Axis:
        value, low, high, fuzz, flat, _ = _AXIS.unpack(self._get(_GET_AXIS + code, _AXIS.size))
        name = name_of(Kind.EV_ABS, code)
        return Axis(code=code, name=name, min=low, max=high, flat=flat, fuzz=fuzz, value=value)


class EventDevices(Devices):
    def __init__(self, settings: InputSettings, layout: Layout) -> None:
        super().__init__(settings, layout)
        self._examined: set[tuple[str, int]] = set()
        self._forbidden: set[tuple[str, int]] = set()

    def arrivals(self) -> list[Pad]:
        nodes = self._nodes()
        self._examined &= nodes
        self._forbidden &= nodes
        pads: list[Pad] = []
        for node in sorted(nodes - self._examined):
            try:
                pads += _open_if_gamepad(node[0])
            except PermissionError:  # Tried again: udev grants access a moment after it appears.
                if node not in self._forbidden:
                    log.info("may not read %s yet: padd needs the group input", node[0])
                self._forbidden.add(node)
                continue
            except OSError as error:
                log.debug("passing over %s: %s", node[0], error)
            self._examined.add(node)
        return pads

    def _nodes(self) -> set[tuple[str, int]]:
        """With inodes, as a pad that drops out and returns between two looks keeps its name."""
        try:
            with os.scandir(self.settings.folder) as entries:
                return {(e.path, e.inode()) for e in entries if e.name.startswith("event")}
        except FileNotFoundError:  # It exists only while there is an input device.
            return set()


def _open_if_gamepad(node: str) -> list[EventDevice]:
    with contextlib.ExitStack() as stack:
        device = stack.enter_context(contextlib.closing(EventDevice(node)))
        if not device.is_gamepad():
            return []
        stack.pop_all()
        return [device]
