"""Reads and writes an I²C device with 16-bit register addresses, through Linux's i2c-dev."""

import fcntl
import os
from pathlib import Path

_I2C_SLAVE = 0x0703


class I2cDevice:
    """A transfer raises OSError when the device does not acknowledge it."""

    def __init__(self, bus: Path, address: int) -> None:
        self._fd = os.open(bus, os.O_RDWR)
        try:
            # This fails if a kernel driver owns the address, so we cannot write by mistake to
            # a chip that the kernel controls, such as the audio codec.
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
