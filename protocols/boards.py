"""The table of boards: everything that differs between the computers that a Microduck is built on.

`[board] version` in robotd.toml declares the board. The device tree only serves to check that.
"""

from dataclasses import dataclass, replace
from math import sqrt
from typing import Annotated, Literal

from pydantic import ConfigDict

from protocols.base_models import Quaternion, Section, matching

BoardName = Literal["zero3", "beta", "face-board-v1"]

Distortion = tuple[float, float, float, float, float]
"""k1, k2, p1, p2 and k3, in OpenCV's order."""
SoundDeviceName = Annotated[
    str, matching(r"^[A-Za-z0-9_:=,.-]+$", "an ALSA name, such as plughw:1,0")
]
"""Other characters would let ALSA's `file` plug-in write to a path, or run a command."""

NO_DISTORTION: Distortion = (0.0, 0.0, 0.0, 0.0, 0.0)
DEFAULT_SOUND_DEVICE = "plughw:aic3104"
"""On a board without this card, ALSA's `default` is used."""
DEVICE_TREE_COMPATIBLE = "proc/device-tree/compatible"
"""Relative to the robot's root. It holds NUL-separated names, the most specific first."""


@dataclass(frozen=True)
class Lens:
    """A pinhole with Brown-Conrady distortion, in pixels of an unrotated picture of this size."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: Distortion = NO_DISTORTION

    def scaled_to(self, width: int, height: int) -> "Lens":
        x = width / self.width
        y = height / self.height
        scaled = (self.fx * x, self.fy * y, self.cx * x, self.cy * y)
        return Lens(width, height, *scaled, self.distortion)


@dataclass(frozen=True)
class CameraModule:
    sensor: str
    """The sensor's part name, as its media entity spells it: `m00_b_imx219 2-0010`."""
    rotate: Literal[0, 90, 180, 270]
    """The clockwise turn, in degrees, that makes the picture upright."""
    lens: Lens
    exposure_by_mediad: bool
    """Otherwise the system controls the exposure, and a second controller makes it flash."""
    mode: tuple[int, int] = (1920, 1080)
    """The size that the sensor is set to. The ISP scales it to the size that is captured."""


@dataclass(frozen=True)
class TofLink:
    bus: Literal["i2c", "spi"]
    devices: tuple[str, ...]
    """Tried in this order."""


@dataclass(frozen=True)
class Board:
    name: BoardName
    hw_rev: int
    """The hardware revision that a release's manifest is compared with."""
    imu_mount: Quaternion
    """The rotation that takes a vector from the IMU's axes to the trunk's."""
    camera: CameraModule
    tof: TofLink
    sound_card: str
    """The speaker's card, by its id in /proc/asound/cards."""
    camera_led: str | None
    """The name in /sys/class/leds of the LED that is lit while pictures leave the robot."""
    bonds_while_advertising: bool
    """Otherwise a new gamepad bonds only with btd off the radio, and the adapter restarted."""


_ZERO3 = Board(
    name="zero3",
    hw_rev=1,
    imu_mount=(sqrt(0.5), 0.0, sqrt(0.5), 0.0),
    camera=CameraModule(
        sensor="imx219",
        rotate=90,
        lens=Lens(
            *(1280, 720, 1061.81, 1062.19, 596.78, 474.52),
            distortion=(-0.34695, 0.14616, -0.00074, -0.00222, -0.01644),
        ),
        exposure_by_mediad=True,
    ),
    tof=TofLink("i2c", ("/dev/i2c-pihat", "/dev/i2c-3")),
    sound_card="aic3104",
    camera_led=None,
    bonds_while_advertising=False,
)
_BETA = Board(
    name="beta",
    hw_rev=2,
    imu_mount=(1.0, 0.0, 0.0, 0.0),
    camera=CameraModule(
        sensor="gc2093",
        rotate=0,
        lens=Lens(
            *(1280, 720, 695.62, 696.02, 627.47, 363.61),
            distortion=(-0.36861, 0.13550, 0.00013, 0.00087, -0.02237),
        ),
        exposure_by_mediad=False,
    ),
    tof=TofLink("spi", ("/dev/spidev3.0",)),
    sound_card="rockchiprk809",
    camera_led="face:cam:red",
    bonds_while_advertising=True,
)
_FACE_BOARD_V1 = replace(_BETA, name="face-board-v1", hw_rev=3)

BOARDS: dict[BoardName, Board] = {board.name: board for board in (_ZERO3, _BETA, _FACE_BOARD_V1)}


class BoardSettings(Section):
    version: BoardName = "zero3"

    @property
    def row(self) -> Board:
        return BOARDS[self.version]


class BoardFile(Section):
    """robotd.toml, for a program that needs only the board."""

    model_config = ConfigDict(extra="ignore")

    board: BoardSettings = BoardSettings()


def board_in_device_tree(compatible: bytes) -> Board | None:
    """The board that the contents of `DEVICE_TREE_COMPATIBLE` name, or None if they name none."""
    for name in compatible.split(b"\0"):
        if name == b"pollen,microduck-face-board-v1":
            return _FACE_BOARD_V1
        if name.startswith((b"pollen,microduck", b"seeed,microduck")):
            return _BETA
        if name.startswith((b"radxa,zero3", b"radxa,zero-3")):
            return _ZERO3
    return None
