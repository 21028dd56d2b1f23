"""A serial line from the servo driver to the emulated bus, with no device between them."""

from collections.abc import Callable

from actors.robot.bus.serial_port import SerialPort
from ducksim.bus.emulator import EmulatedBus
from protocols.dynamixel import BAUD


class InMemoryPort(SerialPort):
    """The emulator answers within `send`, so `receive` never waits."""

    def __init__(self, emulator: EmulatedBus, clock: Callable[[], float]) -> None:
        self.emulator = emulator
        self.clock = clock
        self.incoming = b""
        self.baud = BAUD

    def open(self) -> None:
        self.baud = BAUD

    def close(self) -> None:
        self.incoming = b""

    def set_baud(self, baud: int) -> None:
        self.baud = baud

    def send(self, data: bytes) -> int:
        self.incoming += self.emulator.receive(data, self.clock(), self.baud)
        return len(data)

    def receive(self, wait_s: float) -> bytes:
        data = self.incoming
        self.incoming = b""
        return data
