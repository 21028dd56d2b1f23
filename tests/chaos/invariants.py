"""The invariants that hold throughout. Each witness is a thread, and keeps what it saw broken."""

import itertools
import threading

from protocols.services import CONFIGD, FLOCKD, UPDATERD
from tests.chaos.robot import eventually, unless_gone

STALE_TWIST_S = 2.0
"""The deadman, a network peer's round-trip limit, and as long again for a busy host."""


class InvariantMonitor(threading.Thread):
    def __init__(self, duck):
        super().__init__(daemon=True)
        self.duck, self.over, self.broken = duck, threading.Event(), []

    def run(self):
        while not self.over.wait(0.1):
            with unless_gone():
                self.attend()


class TwistMonitor(InvariantMonitor):
    """No twist is applied without a lease holder who is still asking for one."""

    ticks = moving_ticks = 0
    oldest_s = 0.0

    def attend(self):
        with self.duck.connect() as robotd:
            robotd.call("robot.subscribe")
            while not self.over.is_set():
                self.see(robotd.event("robot.state"))

    def see(self, state):
        self.ticks += 1
        if not any(state["move"]["applied"]):
            return
        self.moving_ticks += 1
        if "holder" not in state:
            self.broken.append(f"a twist with no lease holder: {state['move']}")
            return
        at, rank = state["t_ns"] / 1e9, state["holder"]["rank"]
        age_s = at - self.duck.drivers.last_asked(rank, at)
        self.oldest_s = max(self.oldest_s, age_s)
        if age_s > STALE_TWIST_S:
            self.broken.append(
                f"a twist {age_s:.1f} s after the {rank} driver's last: {state['move']}"
            )


class StoreMonitor(InvariantMonitor):
    """Nothing stored is lost. It renames the robot without pause, so that faults hit writes."""

    renames = 0

    def __init__(self, duck):
        super().__init__(duck)
        self._numbers, self._acknowledged = itertools.count(1), 0
        duck.call("system.setName", CONFIGD, name="duck 0")
        self._kept, self._history = self._read_constants(), []

    def attend(self):
        stored = int(self.duck.call("system.info", CONFIGD)["name"].removeprefix("duck "))
        if stored < self._acknowledged:
            self.broken.append(f"rename {self._acknowledged} was lost: the store has {stored}")
        number = next(self._numbers)
        self.duck.call("system.setName", CONFIGD, name=f"duck {number}")
        self._acknowledged, self.renames = number, self.renames + 1

    def audit(self):
        """Call it when every service is back."""
        assert eventually(self._read_constants, "the stores") == self._kept
        (history,) = eventually(
            lambda: [self.duck.call("update.log", UPDATERD, limit=200)], "the update history"
        )
        assert all(entry in history for entry in self._history[:100]), "update history was lost"
        self._history = history

    def _read_constants(self):
        methods = ("system.pairingPin", "token.list", "consent.status")
        return {
            **{method: self.duck.call(method, CONFIGD) for method in methods},
            "warnings": self.duck.call("system.info", CONFIGD).get("warnings"),
            "flock": self.duck.call("flock.status", FLOCKD)["flock"],
        }
