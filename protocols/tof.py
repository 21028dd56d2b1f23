"""`tof.stream`: frames of 8x8 distances from the time-of-flight sensor in the head."""

from typing import Annotated, Literal

from pydantic import Field

from protocols.base_models import Maybe, NoParams, Result
from protocols.method import Event, Lane, Method
from protocols.services import ON_DEMAND_START_S, TOFD
from protocols.via_and_priority import Via

SIDE = 8
ZONES = SIDE * SIDE
HZ = 15
FIELD_DEG = 45.0
RANGE_MM = 4000
START_TIMEOUT_S = 15.0
"""How long to wait for a first frame, while tofd starts and uploads the sensor's firmware."""

VALID = 5
VALID_STATUSES = frozenset({4, VALID, 6, 9, 10, 12, 13})
"""With only 5 and 9, which ST calls valid, a hand or a dark object vanishes past about 30 cm."""
EMPTY = 255
"""The status of a zone with nothing in range. A status that is neither EMPTY nor in VALID_STATUSES
means that the zone is unknown, and never that it is clear."""

Zones = Annotated[tuple[int, ...], Field(min_length=ZONES, max_length=ZONES)]


class DepthFrame(Result):
    """Zones run row by row from the top left."""

    seq: int
    at_us: int
    """Microseconds since tofd started."""
    t_ns: int
    """On the monotonic clock, as in `robot.state`."""
    rows: int = SIDE
    cols: int = SIDE
    distance_mm: Zones
    status: Zones

    def rows_mm(self) -> list[list[int | None]]:
        """The distances as a grid, with None for each zone that has no valid reading."""
        zones = zip(self.distance_mm, self.status, strict=True)
        cells = [mm if status in VALID_STATUSES else None for mm, status in zones]
        return [cells[n : n + self.cols] for n in range(0, len(cells), self.cols)]


class Streaming(Result):
    """If both `sensor` and `unavailable` are set, a sensor is fitted but has failed."""

    accepted: bool
    sensor: Maybe[str] = None
    unavailable: Maybe[str] = None
    rows: int = SIDE
    cols: int = SIDE
    hz: int = HZ


class FoundSensor(Result):
    """`run/tofd/sensor.json`. Until a reboot, it tells a broken sensor from no sensor."""

    format_version: Literal[1] = 1
    model: str


# fmt: off
FRAME = Event("tof.frame", DepthFrame, "One measurement of every zone.", perishable=True)
STREAM = Method("tof.stream", NoParams, Streaming,
                "Stream `tof.frame`. Accepted even with no sensor.",
                service=TOFD, via=Via.NETWORK, lane=Lane.STREAM, streams=FRAME,
                timeout_s=ON_DEMAND_START_S)
# fmt: on
