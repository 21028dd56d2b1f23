"""Finds the head's sensor and the ISP's main path with `media-ctl`, and sets the sensor's mode."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from protocols.boards import CameraModule
from protocols.services import Layout

MAIN_PATH = "rkisp_mainpath"

_TIMEOUT_S = 4.0
_ENTITY = re.compile(
    r"^- entity \d+: (?P<name>.+) \(\d+ pads?, .*\n"
    r"\s+type (?P<kind>.*)\n"
    r"\s+device node name (?P<node>\S+)",
    re.MULTILINE,
)


class Entity(NamedTuple):
    media_device: Path
    name: str
    is_sensor: bool
    node: str


class CameraDevices(NamedTuple):
    capture: Path
    sensor: Path
    """The device node on which the exposure and the gain are set."""


def prepare_camera(layout: Layout, module: CameraModule) -> CameraDevices:
    """Set the sensor's mode. Raises OSError, or ValueError if the devices are not as expected."""
    entities = list_entities(layout)
    check_sensor([each.name for each in entities if each.is_sensor], module)
    sensor = next(each for each in entities if each.is_sensor and module.sensor in each.name)
    width, height = module.mode
    mode = f'"{sensor.name}":0[fmt:SRGGB10_1X10/{width}x{height}]'
    _media_ctl(sensor.media_device, "--set-v4l2", mode)
    # With several ISPs, the one in the sensor's own graph is the right one.
    for each in sorted(entities, key=lambda each: each.media_device != sensor.media_device):
        if each.name == MAIN_PATH:
            return CameraDevices(layout.resolve(each.node), layout.resolve(sensor.node))
    raise ValueError(f"the {module.sensor} is there, but no {MAIN_PATH} is: see the ISP in dmesg")


def check_sensor(found: Sequence[str], module: CameraModule) -> None:
    """Another sensor is refused, because this one's lens and exposure would be wrong for it."""
    if not found:
        raise ValueError(
            f"no {module.sensor} was found: check its ribbon cable and the board's overlays. "
            "For a USB camera, set device in [media.camera]"
        )
    if not any(module.sensor in name for name in found):
        raise ValueError(
            f"the sensor is {', '.join(found)}, and not the expected {module.sensor}: "
            "correct [board] version, or name the sensor in [media] sensor"
        )


def list_entities(layout: Layout) -> list[Entity]:
    """The entities that have a device node, from every media device."""
    return [
        Entity(device, found["name"], "subtype Sensor" in found["kind"], found["node"])
        for device in sorted(layout.resolve("/dev").glob("media[0-9]"))
        for found in _ENTITY.finditer(_media_ctl(device, "--print-topology"))
    ]


def _media_ctl(device: Path, *arguments: str) -> str:
    command = ["media-ctl", "--device", str(device), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_TIMEOUT_S)
    except FileNotFoundError:
        raise OSError("media-ctl is not installed: it is in the package v4l-utils") from None
    if done.returncode:
        output = " ".join((done.stdout + done.stderr).split())
        raise OSError(f"media-ctl {arguments[0]} failed on {device}: {output[:200]}")
    return done.stdout
