"""The battery's voltage and each servo's temperature, from whichever servos can be read."""

from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean

from actors.body.joints import SERVO_IDS
from protocols import dynamixel as dxl

UNREAD_AFTER_READS = 50
"""A failed read is retried after 0.1 s, so this is about five seconds."""


class SupplyReadings:
    """A reading stays until there is a newer one, so a hot servo that goes silent is still hot."""

    def __init__(self) -> None:
        self.volts: float | None = None
        self._temps_c: dict[int, float] = {}
        self._order = list(SERVO_IDS)
        self._misses: Counter[int] = Counter()

    @property
    def temps_c(self) -> tuple[float | None, ...] | None:
        return tuple(map(self._temps_c.get, SERVO_IDS)) if self._temps_c else None

    @property
    def unread(self) -> list[int]:
        """The servos that keep failing to give these readings."""
        return [each for each in SERVO_IDS if self._misses[each] >= UNREAD_AFTER_READS]

    def in_read_order(self, ids: Collection[int]) -> list[int]:
        return [each for each in self._order if each in ids]

    def record(self, asked: Sequence[int], found: dict[int, bytes]) -> None:
        """Take the SUPPLY blocks from a sync read of `asked`."""
        start = dxl.SUPPLY.address
        readings = [dxl.VOLTAGE.decode(data, start) for data in found.values()]
        if powered := [counts for counts in readings if counts]:
            self.volts = round(fmean(powered) * dxl.VOLTS_PER_COUNT, 3)
        for servo_id, data in found.items():
            self._temps_c[servo_id] = float(dxl.TEMPERATURE.decode(data, start))
            del self._misses[servo_id]
        if unanswered := [each for each in asked if each not in found]:
            self._misses.update(unanswered)
            # A silent servo blocks those after it in a sync read. Next time they go first, and it
            # goes last.
            silent, *blocked = unanswered
            self._order.sort(key=lambda each: (each == silent, each not in blocked))
