"""Reads and writes a VL53L8CX's registers through Linux's spidev."""

import fcntl
import os
import struct
from array import array
from pathlib import Path

CLOCK_HZ = 2_000_000
MODE = 3
MAX_TRANSFER_BYTES = 4096

# From linux/spi/spidev.h.
SPI_IOC_WR_MODE = 0x40016B01
SPI_IOC_MESSAGE_1 = 0x40206B00
TRANSFER = struct.Struct("=QQIIHB5x")
"""Where to send from and receive to, the length, the clock, a delay, and the bits in a word."""

_WRITE_BIT = 0x8000
_ADDRESS_BYTES = 2
_CHUNK_BYTES = MAX_TRANSFER_BYTES - _ADDRESS_BYTES


class SpiDevice:
    """SPI has no acknowledgement, so a chip that is absent reads as all zeros or all ones."""

    def __init__(self, device: Path) -> None:
        self._fd = os.open(device, os.O_RDWR)
        try:
            fcntl.ioctl(self._fd, SPI_IOC_WR_MODE, bytes([MODE]))
        except OSError:
            self.close()
            raise

    def read(self, register: int, size: int) -> bytes:
        return b"".join(
            self._transfer(register + start, bytes(min(_CHUNK_BYTES, size - start)))
            for start in range(0, size, _CHUNK_BYTES)
        )

    def write(self, register: int, data: bytes) -> None:
        for start in range(0, len(data), _CHUNK_BYTES):
            self._transfer(_WRITE_BIT | (register + start), data[start : start + _CHUNK_BYTES])

    def close(self) -> None:
        os.close(self._fd)

    def _transfer(self, address: int, data: bytes) -> bytes:
        """Send the address and the data under one chip select. Returns what came with the data."""
        buffer = array("B", address.to_bytes(_ADDRESS_BYTES) + data)
        pointer, length = buffer.buffer_info()
        transfer = TRANSFER.pack(pointer, pointer, length, CLOCK_HZ, 0, 8)
        fcntl.ioctl(self._fd, SPI_IOC_MESSAGE_1, transfer)
        return buffer[_ADDRESS_BYTES:].tobytes()
