"""The serial device, as bytes that never block the caller for longer than it allows."""

import errno
import os
import select
import termios
from typing import Protocol

import serial

from protocols.dynamixel import BAUD

# termios.error is no OSError, and pyserial lets it through once a device has gone.
_DEVICE_ERRORS = (OSError, termios.error, ValueError)


class PortError(Exception):
    """The device cannot be used until it is opened again."""

    def __init__(self, code: int | None = None) -> None:
        self.errno = code


class BusPort(Protocol):
    """Every method but `close` may raise LineError."""

    def open(self) -> None: ...

    def close(self) -> None: ...

    def set_baud(self, baud: int) -> None: ...

    def send(self, data: bytes) -> int:
        """Returns how many bytes there was room for."""

    def receive(self, wait_s: float) -> bytes:
        """Whatever has arrived, after sleeping up to `wait_s` for the first of it."""


class SerialPort:
    """pyserial sets the device up. Its own reads and writes would spin, so they are not used."""

    def __init__(self, path: str) -> None:
        # An flock, which stops root too and dies with its holder. TIOCEXCL does neither.
        self._serial = serial.Serial(baudrate=BAUD, timeout=0, exclusive=True)
        self._serial.port = path
        self._fd = -1
        self._readable = select.poll()

    def open(self) -> None:
        try:
            self._serial.baudrate = BAUD
            self._serial.open()
        except _DEVICE_ERRORS as error:
            raise PortError(getattr(error, "errno", None)) from error
        self._fd = self._serial.fileno()
        self._readable = select.poll()
        self._readable.register(self._fd, select.POLLIN)

    def close(self) -> None:
        self._serial.close()

    def set_baud(self, baud: int) -> None:
        try:
            self._serial.baudrate = baud
        except _DEVICE_ERRORS as error:
            raise PortError from error

    def send(self, data: bytes) -> int:
        try:
            return os.write(self._fd, data)
        except BlockingIOError:
            return 0
        except OSError as error:
            raise PortError(error.errno) from error

    def receive(self, wait_s: float) -> bytes:
        if not self._readable.poll(wait_s * 1000):
            return b""
        try:
            data = os.read(self._fd, 4096)
        except OSError as error:
            raise PortError(error.errno) from error
        if not data:
            raise PortError(errno.ENODEV)
        return data
