"""Finds and reads gamepads through Linux's evdev interface, using only the standard library.

The `evdev` package needs a compiler to install, and its prebuilt form, `evdev-binary`, has no
aarch64 wheel in the package registry that releases are built from.
"""

import contextlib
import fcntl
import logging
import os
import struct
from pathlib import Path

from protocols.pad_input import Axis, Button, Device
from protocols.services import Layout
from transports.gamepad.backend import Pad, PadScanner, RawEvent
from transports.gamepad.event_codes import Abs, Key, Kind, name_of
from transports.gamepad.settings import InputSettings

_EVENT = struct.Struct("llHHi")
_ID = struct.Struct("4H")
_AXIS = struct.Struct("6i")
_EVENTS_PER_READ = 1024
_BITMAP_BYTES = 96
_TEXT_BYTES = 256
# The ioctl numbers from linux/input.h.
_EVIOCGID = 0x02
_EVIOCGNAME = 0x06
_EVIOCGUNIQ = 0x08
_EVIOCGKEY = 0x18
_EVIOCGBIT = 0x20
_EVIOCGABS = 0x40

log = logging.getLogger(__name__)


class EventDevice:
    def __init__(self, node: str) -> None:
        self._node = node
        self._fd = os.open(node, os.O_RDONLY | os.O_NONBLOCK)

    def fileno(self) -> int:
        return self._fd

    def is_gamepad(self) -> bool:
        """False for other event devices: keyboards, and a pad's motion sensor or touchpad."""
        keys = self._bits(_EVIOCGBIT + Kind.EV_KEY)
        axes = self._bits(_EVIOCGBIT + Kind.EV_ABS)
        return Key.BTN_SOUTH in keys and Abs.ABS_X in axes and Abs.ABS_Y in axes

    def describe(self) -> Device:
        bus, vendor, product, _ = _ID.unpack(self._ioctl(_EVIOCGID, _ID.size))
        pressed = self._bits(_EVIOCGKEY)
        return Device(
            name=self._text(_EVIOCGNAME) or "gamepad",
            node=self._node,
            unique=self._text(_EVIOCGUNIQ),
            bus=bus,
            vendor=vendor,
            product=product,
            axes=tuple(map(self._axis, self._bits(_EVIOCGBIT + Kind.EV_ABS))),
            buttons=tuple(
                Button(code=code, name=name_of(Kind.EV_KEY, code), pressed=code in pressed)
                for code in self._bits(_EVIOCGBIT + Kind.EV_KEY)
            ),
        )

    def read(self) -> list[RawEvent]:
        try:
            data = os.read(self._fd, _EVENT.size * _EVENTS_PER_READ)
        except BlockingIOError:
            return []
        if not data:
            raise OSError("the device has closed")
        events = _EVENT.iter_unpack(data)
        return [RawEvent(s * 1_000_000 + us, *event) for s, us, *event in events]

    def close(self) -> None:
        os.close(self._fd)

    def _ioctl(self, number: int, size: int) -> bytes:
        request = 2 << 30 | size << 16 | ord("E") << 8 | number  # The _IOR macro.
        return fcntl.ioctl(self._fd, request, bytes(size))

    def _bits(self, number: int) -> list[int]:
        bitmap = int.from_bytes(self._ioctl(number, _BITMAP_BYTES), "little")
        return [bit for bit in range(bitmap.bit_length()) if bitmap >> bit & 1]

    def _text(self, number: int) -> str | None:
        try:
            text = self._ioctl(number, _TEXT_BYTES)
        except FileNotFoundError:  # The kernel driver has not set this string.
            return None
        return text.partition(b"\0")[0].decode(errors="replace") or None

    def _axis(self, code: int) -> Axis:
        value, low, high, fuzz, flat, _ = _AXIS.unpack(self._ioctl(_EVIOCGABS + code, _AXIS.size))
        name = name_of(Kind.EV_ABS, code)
        return Axis(code=code, name=name, min=low, max=high, flat=flat, fuzz=fuzz, value=value)


class EventDevices(PadScanner):
    def __init__(self, settings: InputSettings, layout: Layout) -> None:
        super().__init__(settings, layout)
        # systemd watches only this folder, and only on a robot.
        self.new_pad_starts_padd = settings.folder == "/dev/input" and layout.root == Path("/")
        self._examined: set[tuple[str, int]] = set()
        self._forbidden: set[tuple[str, int]] = set()

    def open_new_pads(self) -> list[Pad]:
        nodes = self._nodes()
        self._examined &= nodes
        self._forbidden &= nodes
        pads: list[Pad] = []
        for node in sorted(nodes - self._examined):
            try:
                with contextlib.ExitStack() as cleanup:
                    device = cleanup.enter_context(contextlib.closing(EventDevice(node[0])))
                    if device.is_gamepad():
                        pads.append(device)
                        cleanup.pop_all()
            except PermissionError:  # Retry at the next scan: udev grants access a moment later.
                if node not in self._forbidden:
                    log.info("may not read %s yet: padd needs the group input", node[0])
                self._forbidden.add(node)
                continue
            except OSError as error:
                log.debug("skipping %s: %s", node[0], error)
            self._examined.add(node)
        return pads

    def _nodes(self) -> set[tuple[str, int]]:
        """Each device's path and inode. A reconnected pad may reuse a path, but has a new inode."""
        try:
            with os.scandir(self.settings.folder) as entries:
                return {(e.path, e.inode()) for e in entries if e.name.startswith("event")}
        except FileNotFoundError:  # The folder exists only while there is an input device.
            return set()
