"""Threads that check the invariants throughout a chaos run, and record each violation."""

import itertools
import threading

from protocols.services import CONFIGD, FLOCKD, UPDATERD
from tests.chaos.robot import eventually, ignoring_down_services

STALE_TWIST_S = 2.0
"""The deadman plus a network peer's round-trip limit, doubled to allow for a busy host."""
MAX_HOT_TICKS = 200
"""Twice the two seconds that it takes to read a temperature and act on it."""


class InvariantMonitor(threading.Thread):
    def __init__(self, duck):
        super().__init__(daemon=True)
        self.duck = duck
        self.stop_event = threading.Event()
        self.violations = []

    def run(self):
        while not self.stop_event.wait(0.1):
            with ignoring_down_services():
                self.monitor()


class TwistMonitor(InvariantMonitor):
    """No twist is applied without a lease holder who is still asking for one.

    Nor is one applied during a halt, after a stop without a fresh act, or while a servo is hot.
    """

    ticks = 0
    moving_ticks = 0
    goal_ticks = 0
    behaviour_ticks = 0
    oldest_s = 0.0
    _hot_moving_ticks = 0
    _moved_at = ()

    def monitor(self):
        with self.duck.connect() as robotd:
            robotd.call("robot.subscribe")
            while not self.stop_event.is_set():
                self.check(robotd.event("robot.state"))

    def check(self, state):
        self.ticks += 1
        at = state["t_ns"] / 1e9
        orders = [each for each in self.duck.orders[-5:] if each.accepted_at < at < each.ended_at]
        if any(each.name == "halt" for each in orders) and "halted_by" not in state:
            self.violations.append("an accepted halt was lost")
        if not any(state["move"]["applied"]):
            return
        self.moving_ticks += 1
        if "holder" not in state:
            self.violations.append(f"a twist with no lease holder: {state['move']}")
            return
        priority = state["holder"]["rank"]
        self._check_stops(orders, priority, at)
        self._check_heat()
        if "behaviour" in state["holder"]:
            self.behaviour_ticks += 1
            return  # Its own process keeps its goal, so the drivers have no record of that.
        if "cause" not in state.get("goal", {"cause": None}):
            self.goal_ticks += 1
        age_s = at - self.duck.drivers.last_command_at(priority, at)
        self.oldest_s = max(self.oldest_s, age_s)
        if age_s > STALE_TWIST_S:
            self.violations.append(
                f"a twist {age_s:.1f} s after the {priority} driver's last: {state['move']}"
            )

    def _check_stops(self, orders, priority, at):
        fresh_act_at = self.duck.drivers.last_fresh_act_at(priority, at)
        for order in orders:
            was_driving = any(fresh_act_at < each < order.sent_at for each in self._moved_at)
            is_suspended = priority == "flock" and fresh_act_at < order.sent_at - STALE_TWIST_S
            if was_driving or is_suspended or order.name != "stop":
                self.violations.append(f"a twist after a {order.name}, with no fresh act")
        self._moved_at = (*self._moved_at[-200:], at)

    def _check_heat(self):
        is_hot = "heat" in self.duck.lasting_faults
        self._hot_moving_ticks = self._hot_moving_ticks + 1 if is_hot else 0
        if self._hot_moving_ticks == MAX_HOT_TICKS:
            self.violations.append("it walks on with a hot servo")


class StoreMonitor(InvariantMonitor):
    """Nothing stored is lost. It keeps renaming the robot, so that faults hit writes."""

    renames = 0

    def __init__(self, duck):
        super().__init__(duck)
        self._numbers = itertools.count(1)
        self._acknowledged = 0
        duck.call("system.setName", CONFIGD, name="duck 0")
        self._constants = self._read_constants()
        self._history = []

    def monitor(self):
        stored = int(self.duck.call("system.info", CONFIGD)["name"].removeprefix("duck "))
        if stored < self._acknowledged:
            self.violations.append(f"rename {self._acknowledged} was lost: the store has {stored}")
        number = next(self._numbers)
        self.duck.call("system.setName", CONFIGD, name=f"duck {number}")
        self._acknowledged = number
        self.renames += 1

    def audit(self):
        """Call it when every service is back."""
        assert eventually(self._read_constants, "the stores") == self._constants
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
