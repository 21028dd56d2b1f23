"""The settings of the simulator's physics service. `ducksim.launcher` saves them as JSON."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from ducklib.files import read_record, replace_file
from ducksim.scenes import ARENA
from protocols.access import DaemonSettings
from protocols.boards import BoardName
from protocols.scene_file import MAX_DUCKS, SceneFile
from protocols.services import Layout

_FILE = "world.json"


class WorldSettings(DaemonSettings):
    ducks: Annotated[int, Field(ge=1, le=MAX_DUCKS)] = 1
    seed: int = 0
    servo_power: bool = True
    scene: SceneFile = ARENA
    board: BoardName = "zero3"

    @property
    def names(self) -> list[str]:
        return [f"duck-{number}" for number in range(1, self.ducks + 1)]

    def save(self, root: Path) -> None:
        replace_file(root / _FILE, self.model_dump_json().encode() + b"\n")


def servo_port(duck: Layout) -> Path:
    return duck.resolve("/dev/servos")


def load(layout: Layout) -> WorldSettings:
    return read_record(WorldSettings, layout.root / _FILE) or WorldSettings()
