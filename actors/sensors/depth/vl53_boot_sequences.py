"""The register writes that boot a VL53L5CX or VL53L8CX, before and after its firmware upload.

The registers are undocumented: these are the values that ST's own driver writes, in the same order.
"""

from dataclasses import dataclass

PAGE = 0x7FFF
"""The register that selects which page of registers is addressed."""
COMMAND_PAGE = 2


@dataclass(frozen=True)
class Until:
    """A step that polls a register until the condition is met."""

    register: int
    mask: int
    value: int

    def is_met(self, data: bytes) -> bool:
        return data[0] & self.mask == self.value


@dataclass(frozen=True)
class Pause:
    seconds: float


Step = tuple[int, int] | Until | Pause
"""A tuple is a step that writes one byte: (register, value)."""


@dataclass(frozen=True)
class Chip:
    name: str
    before_upload: tuple[Step, ...]
    after_upload: tuple[Step, ...]
    checksum: bytes | None = None
    """The checksum that the chip reports after a correct firmware upload."""


_READ = Until(PAGE, 0, 0)
"""A dummy read, which succeeds whatever the value."""

# fmt: off
_POWER = ((0x101, 0), (0x102, 0), (0x10A, 1), (0x4002, 1), (0x4002, 0), (0x10A, 3), (0x103, 1))
_REBOOT = (
    (PAGE, 0), (0x09, 0x04), (0x0F, 0x40), (0x0A, 0x03), _READ, (0x0C, 1), *_POWER,
    (0x0C, 0), (0x0F, 0x43), Pause(0.001), (0x0F, 0x40), (0x0A, 0x01), Pause(0.1),
    (PAGE, 0), Until(0x06, 0xFF, 1), (0x0E, 1), (PAGE, 2),
)
_POWER_ON = (
    (PAGE, 0), _READ, (0x0C, 1), (PAGE, 0), *_POWER, (0x400F, 0),
    (0x21A, 0x43), (0x21A, 0x03), (0x21A, 0x01), (0x21A, 0), (0x219, 0), (0x21B, 0),
    (PAGE, 0), _READ,
)
_RUN_FIRMWARE = (
    (PAGE, 0), _READ, (0x0C, 1), (PAGE, 0), (0x114, 0), (0x115, 0), (0x116, 0x42), (0x117, 0),
    (0x0B, 0), _READ, (0x0C, 0), (0x0B, 1),
)
_L5_ACCESS = ((0x03, 0x0D), (PAGE, 1), Until(0x21, 0x10, 0x10))

CHIPS = {
    b"\xf0\x02": Chip(
        "VL53L5CX",
        (*_REBOOT, *_L5_ACCESS, *_POWER_ON, (0x0C, 0), (PAGE, 1), (0x20, 7), (0x20, 6)),
        ((PAGE, 1), (PAGE, 2), *_L5_ACCESS, *_RUN_FIRMWARE),
    ),
    b"\xf0\x0c": Chip(
        "VL53L8CX",
        (*_REBOOT, (PAGE, 1), (0x06, 1), Until(0x21, 0xFF, 4), *_POWER_ON, (PAGE, 1)),
        ((PAGE, 1), (PAGE, 1), (0x06, 3), Pause(0.005), *_RUN_FIRMWARE),
        checksum=bytes.fromhex("56be6b24"),
    ),
}
"""Keyed by the chip's device id and revision bytes."""
# fmt: on
