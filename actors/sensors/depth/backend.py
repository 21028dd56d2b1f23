"""The interface between tofd and a real or simulated depth sensor."""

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
    """Methods block only briefly. After a SensorError, tofd closes and replaces the instance."""

    def __init__(self, settings: SensorSettings, layout: Layout) -> None:
        self.settings = settings
        self.layout = layout

    @abstractmethod
    def find(self) -> str:
        """Detect the sensor, and return its model name."""

    async def start(self) -> None:
        """Start measuring. This may take seconds."""

    @abstractmethod
    async def read(self) -> Reading:
        """Wait for the next measurement, with no timeout."""

    @abstractmethod
    def close(self) -> None: ...
