"""Keeps a simulated duck's wifi profiles and Bluetooth bonds in a file, across restarts."""

from pydantic import Field

from ducklib.files import read_record, replace_file
from protocols.base_models import Result
from protocols.services import Layout

PAD_MAC = "02:00:00:00:00:0A"
PHONE_MAC = "02:00:00:00:00:0B"


class BoardState(Result):
    format_version: int = 1
    profiles: dict[str, str] = Field(default={"1": "duckpond"})
    """The SSID of each saved network, keyed by profile handle."""
    joined: str | None = "1"
    bonded: tuple[str, ...] = (PHONE_MAC,)


class BoardStateFile:
    def __init__(self, layout: Layout) -> None:
        self._path = layout.resolve("/var/lib/sim/board.json")

    def read(self) -> BoardState:
        return read_record(BoardState, self._path) or BoardState()

    def set(self, **members: object) -> None:
        replace_file(self._path, self.read().model_copy(update=members).model_dump_json().encode())
