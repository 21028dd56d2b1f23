"""Non-blocking access to the serial device of the servo bus."""

import errno
import os
import select
import termios

import serial

from protocols.dynamixel import BAUD


class SerialPort:
    """Uses pyserial only to set up the device, because its write busy-waits on a full buffer.

    Any method but `close` may raise OSError, after which the port must be closed and opened again.
    """

    def __init__(self, path: str) -> None:
        # `exclusive` takes an advisory lock with flock(2). Unlike the TIOCEXCL ioctl, that lock
        # also applies to the root user, and is released when this process ends.
        self._serial = serial.Serial(baudrate=BAUD, timeout=0, exclusive=True)
        self._serial.port = path

    def open(self) -> None:
        self.set_baud(BAUD)
        try:
            self._serial.open()
        except (termios.error, ValueError) as error:  # pyserial raises these besides OSError.
            raise OSError from error
        self._fd = self._serial.fileno()
        self._readable = select.poll()
        self._readable.register(self._fd, select.POLLIN)

    def close(self) -> None:
        self._serial.close()

    def set_baud(self, baud: int) -> None:
        try:
            self._serial.baudrate = baud
        except (termios.error, ValueError) as error:
            raise OSError from error

    def send(self, data: bytes) -> int:
        """Returns how many bytes fitted in the kernel's buffer."""
        try:
            return os.write(self._fd, data)
        except BlockingIOError:
            return 0

    def receive(self, wait_s: float) -> bytes:
        """The bytes that have arrived. Sleeps for up to `wait_s` if there are none yet."""
        if not self._readable.poll(wait_s * 1000):
            return b""
        if data := os.read(self._fd, 4096):
            return data
        raise OSError(errno.ENODEV, "the serial device has hung up")
