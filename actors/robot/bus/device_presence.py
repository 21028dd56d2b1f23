"""Tracks which devices answer on the servo bus, and finds the device that makes a read fail."""

from collections import Counter, deque
from collections.abc import Collection, Iterator

from actors.body.joints import IMU_ID, SERVO_IDS
from actors.robot.bus import fault_text

DEVICE_IDS = (IMU_ID, *SERVO_IDS)

MISSING_AFTER_READS = 10
BOOT_GRACE_S = 2.0
DROPOUT_WINDOW_S = 10.0
"""A dropout is one or more reads in a row that a device misses. It is forgotten after this long."""
INTERMITTENT_DROPOUTS = 5
NOISY_DROPOUTS = 25
INTERMITTENT_RATIO = 7.5
"""An intermittent device has this many times the mean dropouts of the devices that are not."""
MAX_INTERMITTENT = 12
"""With more than this, too few devices are left to compare with, and the bus is blamed."""


class DevicePresence:
    """In a sync read each device waits for the one before it, so a silent one blocks the rest.

    The first device that fails to answer is therefore moved to the end of `order`. The next read
    asks the others before that device, and loses only a short wait if it is still silent.
    """

    def __init__(self) -> None:
        self.order = DEVICE_IDS
        self.missing: frozenset[int] = frozenset()
        self.noisy = False
        self._reads = 0
        self._last_answered_read = dict.fromkeys(DEVICE_IDS, 0)
        self._misses: Counter[int] = Counter()
        self._dropouts: deque[tuple[float, int]] = deque()
        self._intermittent: set[int] = set()
        self._booting_until: dict[int, float] = {}

    @property
    def silent(self) -> bool:
        return self._reads - max(self._last_answered_read.values()) >= MISSING_AFTER_READS

    @property
    def absent(self) -> Collection[int]:
        return DEVICE_IDS if self.silent else self.missing

    def faults(self) -> Iterator[tuple[int, fault_text.FaultText]]:
        yield from ((each, fault_text.MISSING) for each in self.missing)
        yield from ((each, fault_text.INTERMITTENT) for each in self._intermittent - self.missing)

    def intermittent_last(self, ids: Collection[int]) -> list[int]:
        return sorted(ids, key=self._intermittent.__contains__)

    def expect_reboot(self, servo_id: int, now: float) -> None:
        """Do not count this servo's missed reads while it reboots."""
        self._booting_until[servo_id] = now + BOOT_GRACE_S

    def record_read(self, answered: Collection[int], now: float) -> bool:
        """Record which devices answered a sync read of the devices in `order`.

        Returns True if the read was incomplete, unless a rebooting servo was the cause.
        """
        if self._dropouts:
            self._expire_dropouts(now)
        unanswered = self.order[len(answered) :]
        self.order = (*answered, *unanswered[1:], unanswered[0]) if unanswered else DEVICE_IDS
        if self._booting_until:
            for device_id in answered:
                self._booting_until.pop(device_id, None)
            if unanswered and now < self._booting_until.get(unanswered[0], now):
                return False
        self._reads += 1
        for device_id in answered:
            self._last_answered_read[device_id] = self._reads
        if self._misses or self.missing:
            for device_id in answered:
                self._misses.pop(device_id, None)
            self.missing = self.missing.difference(answered)
        if answered and unanswered:
            self._record_miss(unanswered, now)
        elif not answered and self.silent:
            self.missing = frozenset()
            self._misses.clear()
        return bool(unanswered)

    def _record_miss(self, unanswered: tuple[int, ...], now: float) -> None:
        self._misses[unanswered[0]] += 1
        if self._misses[unanswered[0]] == 1:
            self._record_dropout(unanswered[0], now)
        # Wait until every silent device has been retried, so that all are reported together.
        if all(
            self._misses[each] >= 2
            and self._reads - self._last_answered_read[each] >= MISSING_AFTER_READS
            for each in unanswered
        ):
            self.missing = frozenset(unanswered)

    def _record_dropout(self, device_id: int, now: float) -> None:
        self._dropouts.append((now, device_id))
        counts = Counter(each for _, each in self._dropouts)
        self._intermittent |= _worse_than_the_rest(counts)
        unexplained = sum(counts[each] for each in counts.keys() - self._intermittent)
        self.noisy = unexplained >= (INTERMITTENT_DROPOUTS if self.noisy else NOISY_DROPOUTS)

    def _expire_dropouts(self, now: float) -> None:
        while self._dropouts and now - self._dropouts[0][0] > DROPOUT_WINDOW_S:
            self._dropouts.popleft()
            self._intermittent &= {each for _, each in self._dropouts}
            self.noisy = self.noisy and len(self._dropouts) >= INTERMITTENT_DROPOUTS


def _worse_than_the_rest(dropouts: Counter[int]) -> set[int]:
    """The largest group of devices that each drop out far more often than the other devices.

    Electrical noise affects all devices equally, but a bad connector affects only some.
    """
    worst_first = dropouts.most_common(MAX_INTERMITTENT)
    group_size = 0
    dropouts_of_rest = dropouts.total()
    for size, (_, count) in enumerate(worst_first, start=1):
        dropouts_of_rest -= count
        mean_of_rest = dropouts_of_rest / (len(DEVICE_IDS) - size)
        if count >= max(INTERMITTENT_DROPOUTS, INTERMITTENT_RATIO * mean_of_rest):
            group_size = size
    return {device_id for device_id, _ in worst_first[:group_size]}
