"""What tofd knows of a depth sensor, whatever is on the other end."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from actors.sensors.depth.settings import SensorSettings
from protocols.services import Layout


class SensorError(Exception):
    """The message says what is wrong, and what the owner can do."""


class Reading(NamedTuple):
    distance_mm: tuple[int, ...]
    status: tuple[int, ...]


class Sensor(ABC):
    """One attempt to use the sensor. A method may raise SensorError, and never blocks for long."""

    def __init__(self, settings: SensorSettings, layout: Layout) -> None:
        self.settings, self.layout = settings, layout

    @abstractmethod
    def find(self) -> str:
        """The model that is fitted."""

    async def start(self) -> None:
        """This may take seconds."""

    @abstractmethod
    async def read(self) -> Reading:
        """The next measurement, whenever it comes."""

    @abstractmethod
    def close(self) -> None: ...
