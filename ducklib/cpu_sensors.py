"""Reads the CPU's temperature and throttling from sysfs. Each is None if the board lacks it."""

from pathlib import Path

from protocols.health import Throttle
from protocols.services import Layout


def cpu_temp_c(layout: Layout) -> float | None:
    millidegrees = _read(layout.resolve("/sys/class/thermal/thermal_zone0/temp"))
    return None if millidegrees is None else millidegrees / 1000


def cpu_throttle(layout: Layout) -> Throttle | None:
    cooling = layout.resolve("/sys/class/thermal/cooling_device0")
    clock = layout.resolve("/sys/devices/system/cpu/cpu0/cpufreq")
    readings = {
        "level": _read(cooling / "cur_state"),
        "max_level": _read(cooling / "max_state"),
        "khz": _read(clock / "scaling_cur_freq"),
        "max_khz": _read(clock / "cpuinfo_max_freq"),
    }
    return None if None in readings.values() else Throttle.model_validate(readings)


def _read(path: Path) -> int | None:
    try:
        return int(path.read_text())
    except (OSError, ValueError):
        return None
