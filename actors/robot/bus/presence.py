"""Who answers, and who is to blame when a read fails."""

from collections import Counter, deque
from collections.abc import Collection, Iterator

from actors.body.joints import IMU_ID, SERVO_IDS
from actors.robot.bus import fault_text

DEVICE_IDS = (IMU_ID, *SERVO_IDS)

MISSING_AFTER_READS = 10
BOOT_GRACE_S = 2.0
LAPSE_WINDOW_S = 10.0
INTERMITTENT_LAPSES = 5
NOISY_LAPSES = 25


class DevicePresence:
    """Each device in a sync read waits for the one before it, so a silent one hides the rest.

    Whoever breaks the chain therefore goes to its end. The next read then hears from all the
    others and tries the suspect again, and costs only the short wait that ends a reply.
    """

    def __init__(self) -> None:
        self.order = DEVICE_IDS
        self.missing: frozenset[int] = frozenset()
        self.noisy = False
        self._reads = 0
        self._heard_at_read = dict.fromkeys(DEVICE_IDS, 0)
        self._misses: Counter[int] = Counter()
        self._lapses: deque[tuple[float, int]] = deque()
        self._intermittent: set[int] = set()
        self._booting_until: dict[int, float] = {}

    @property
    def silent(self) -> bool:
        return self._reads - max(self._heard_at_read.values()) >= MISSING_AFTER_READS

    @property
    def absent(self) -> Collection[int]:
        return DEVICE_IDS if self.silent else self.missing

    def troubles(self) -> Iterator[tuple[int, fault_text.FaultText]]:
        yield from ((each, fault_text.MISSING) for each in self.missing)
        yield from ((each, fault_text.INTERMITTENT) for each in self._intermittent - self.missing)

    def suspects_last(self, ids: Collection[int]) -> list[int]:
        return sorted(ids, key=self._intermittent.__contains__)

    def excuse(self, servo_id: int, now: float) -> None:
        """It has been told to reboot."""
        self._booting_until[servo_id] = now + BOOT_GRACE_S

    def note(self, heard: Collection[int], now: float) -> bool:
        """Record a read of `order`. Returns whether it failed with no excuse."""
        self._age_lapses(now)
        unheard = self.order[len(heard) :]
        self.order = (*heard, *unheard[1:], unheard[0]) if unheard else DEVICE_IDS
        if self._booting_until:
            for device_id in heard:
                self._booting_until.pop(device_id, None)
            if unheard and now < self._booting_until.get(unheard[0], now):
                return False
        self._reads += 1
        for device_id in heard:
            self._heard_at_read[device_id] = self._reads
            self._misses.pop(device_id, None)
        self.missing = self.missing.difference(heard)
        if heard and unheard:
            self._blame(unheard, now)
        elif not heard and self.silent:
            self.missing = frozenset()
            self._misses.clear()
        return bool(unheard)

    def _blame(self, unheard: tuple[int, ...], now: float) -> None:
        self._misses[unheard[0]] += 1
        if self._misses[unheard[0]] == 1:
            self._lapse(unheard[0], now)
        # The verdict waits until each has had its turns, so that it is given once and whole.
        if all(
            self._misses[each] >= 2
            and self._reads - self._heard_at_read[each] >= MISSING_AFTER_READS
            for each in unheard
        ):
            self.missing = frozenset(unheard)

    def _lapse(self, device_id: int, now: float) -> None:
        self._lapses.append((now, device_id))
        own = sum(each == device_id for _, each in self._lapses)
        # Noise on the line strikes all alike. A bad connector strikes one far more often.
        if own >= INTERMITTENT_LAPSES and own * 3 >= len(self._lapses):
            self._intermittent.add(device_id)
        if sum(each not in self._intermittent for _, each in self._lapses) >= NOISY_LAPSES:
            self.noisy = True

    def _age_lapses(self, now: float) -> None:
        while self._lapses and now - self._lapses[0][0] > LAPSE_WINDOW_S:
            self._lapses.popleft()
            self._intermittent &= {each for _, each in self._lapses}
            self.noisy &= len(self._lapses) >= INTERMITTENT_LAPSES
