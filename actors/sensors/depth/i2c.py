"""A device with 16-bit register addresses, on Linux's i2c-dev."""

import fcntl
import os
from pathlib import Path
from typing import Protocol

_I2C_SLAVE = 0x0703


class Registers(Protocol):
    """A transfer raises OSError when the device does not acknowledge it."""

    def read(self, register: int, size: int) -> bytes: ...
    def write(self, register: int, data: bytes) -> None: ...
    def close(self) -> None: ...


class I2cDevice:
    def __init__(self, bus: Path, address: int) -> None:
        self._fd = os.open(bus, os.O_RDWR)
        try:
            # Refused if a kernel driver has the address: the audio codec shares this bus.
            fcntl.ioctl(self._fd, _I2C_SLAVE, address)
        except OSError:
            self.close()
            raise

    def read(self, register: int, size: int) -> bytes:
        self.write(register, b"")
        return os.read(self._fd, size)

    def write(self, register: int, data: bytes) -> None:
        os.write(self._fd, register.to_bytes(2) + data)

    def close(self) -> None:
        os.close(self._fd)
