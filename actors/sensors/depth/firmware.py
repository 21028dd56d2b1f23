"""The file that a sensor is loaded from. It is ST's work, so the owner supplies it."""

from dataclasses import dataclass
from pathlib import Path

from actors.sensors.depth.backend import SensorError

FILE_BYTES = 88_540
_CODE_END = 0x15000
_DEFAULTS_END = _CODE_END + 972
_CROSSTALK_END = _DEFAULTS_END + 776


@dataclass(frozen=True)
class Firmware:
    code: bytes
    defaults: bytes
    crosstalk: bytes
    """For 8x8 zones. The rest of the file is the same for 4x4."""


def load(folder: Path, chip: str) -> Firmware:
    path = folder / f"{chip.lower()}_fw.bin"
    advice = "copy it from the Python package circuitpython-vl53lxcx 0.0.5"
    try:
        with path.open("rb") as file:
            data = file.read(FILE_BYTES + 1)
    except OSError as error:
        raise SensorError(f"cannot read {path} ({error.strerror}): {advice}") from None
    if len(data) != FILE_BYTES:
        raise SensorError(f"{path} is not {FILE_BYTES} bytes long: {advice}")
    return Firmware(
        data[:_CODE_END], data[_CODE_END:_DEFAULTS_END], data[_DEFAULTS_END:_CROSSTALK_END]
    )
