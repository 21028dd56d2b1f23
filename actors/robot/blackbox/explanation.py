"""Says in words why a robot fell or stopped, using only what its recording holds."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from actors.body.joints import JOINTS
from actors.robot.blackbox import entries
from actors.robot.blackbox.entries import Command, Entry, Tick
from actors.robot.blackbox.mcap_file import Recording
from actors.robot.bus.fault_text import BUS, SILENT
from actors.robot.bus_data import BRIDGED_READS, BusStatus
from actors.robot.controller_state import Decision
from actors.robot.depth_guard import STANDBY
from actors.robot.policy.command import ZERO
from protocols import goal, robot
from protocols.base_models import Vector
from protocols.health import Fault
from protocols.state import Limit

MAX_EVENTS = 20
_BEFORE_FALL_S = 3.0
_AFTER_FALL_S = 1.5
"""robotd reads the servos' status about once a second, so it may learn of a fault this late."""
_UPRIGHT_GRAVITY_Z = -0.87
"""A tilt of 30 degrees."""
_GAITS = ("walk", "stand")
_GOAL_CALLS = (goal.GO_TO.name, goal.TURN.name, goal.APPROACH.name, goal.KEEP_GOAL.name)

# For each order: what its sender did, and its name if it can bring a robot down.
_ORDERS = {
    robot.HALT.name: ("halted it", None),
    robot.RELAX.name: ("relaxed it, which cuts the torque", "the relax"),
    robot.REBOOT_MOTORS.name: ("rebooted its servos, which cuts the torque", "the reboot"),
    robot.SHUTDOWN.name: ("shut it down", "the shutdown"),
}
_LIMITS: dict[str, str] = {
    Limit.DEADMAN: "the deadman stopped it: no move had come from {driver} for {silence}",
    Limit.DEPTH: "the depth guard slowed it",
    Limit.THERMAL: "the heat limit was in force: {hottest}",
    Limit.BATTERY: "the battery counted as empty, which forbids walking: {volts}",
    Limit.NOT_FINITE: "the policy gave a target that is not a number, so the joints held still",
    Limit.LIMP_FALL: "it went limp to soften a fall",
}


@dataclass(frozen=True)
class Incident:
    seconds: float
    """Since the recording's first tick."""
    text: str


@dataclass(frozen=True)
class _Hazard:
    """Something that can bring a robot down. A fall mentions those that were close to it."""

    name: str
    began_at: float
    ended_at: float
    reported_late: bool = False


def explain(recording: Recording) -> list[Incident]:
    """The last MAX_EVENTS events, oldest first. One that repeats is listed once, with a count."""
    reader = _Reader(recording)
    for entry in recording.entries:
        reader.read(entry)
    events = sorted(reader.finish(), key=lambda event: event.seconds)
    counts = Counter(event.text for event in events)
    latest = sorted({e.text: e for e in events}.values(), key=lambda event: event.seconds)
    return [
        replace(e, text=f"{e.text} (the last of {counts[e.text]} times)")
        if counts[e.text] > 1
        else e
        for e in latest[-MAX_EVENTS:]
    ] or [Incident(0.0, "nothing in the recording made it fall or stop")]


class _Reader:
    """Goes through the entries in order, and notes each change that matters."""

    def __init__(self, recording: Recording) -> None:
        before = recording.checkpoint
        self._start = next(each.at for each in recording.entries if isinstance(each, Tick))
        self._now = self._start
        self._incidents: list[Incident] = []
        self._hazards: list[_Hazard] = []
        self._falls: list[tuple[float, str]] = []
        self._status = BusStatus()
        self._clearance = before.clearance
        self._driver = before.filter.setpoint.sender
        self._driven_at = before.filter.setpoint.at
        self._driver_left = False
        self._driver_refused = False
        self._last_walk = (-math.inf, ZERO)
        self._moving = any(before.filter.output.twist)
        self._enabled = before.motion.enabled
        self._limit_texts: set[str] = set()
        self._lost_reads: list[float] = []
        self._gravity: Vector = (0.0, 0.0, -1.0)
        self._last_upright: Decision | None = None
        self._fallen = False
        if halted_by := before.orders.halted_by:
            self._note(f"{halted_by} had halted it before the recording began")
        self._on_status(before.bus_status)

    def read(self, entry: Entry) -> None:
        self._now = entry.at
        match entry:
            case Tick():
                self._on_tick(entry)
            case Command(refusal=None):
                self._on_command(entry)
            case Command(method=robot.MOVE.name):
                self._driver_refused |= entry.caller == self._driver
            case entries.BusStatusChanged(condition=status):
                self._on_status(status)
            case entries.ClearanceChanged(clearance=clearance):
                self._clearance = clearance
            case entries.CallerLeft(caller=None):
                self._note("part of robotd restarted, which stops every driver", "the restart")
            case entries.CallerLeft(caller=caller):
                self._driver_left |= caller == self._driver
            case entries.StopRequested():
                self._note("robotd was told to exit, so it began to sit down", "robotd's exit")

    def finish(self) -> list[Incident]:
        self._end_bus_gap(", until the recording ends")
        falls = self._falls[-MAX_EVENTS:]
        return self._incidents + [
            self._incident(at, text + self._evidence(at)) for at, text in falls
        ]

    def _incident(self, at: float, text: str) -> Incident:
        return Incident(max(0.0, round(at - self._start, 2)), text)

    def _note(self, text: str, hazard: str | None = None) -> None:
        self._incidents.append(self._incident(self._now, text))
        if hazard:
            self._hazards.append(_Hazard(hazard, self._now, self._now))

    def _on_command(self, command: Command) -> None:
        who = command.caller.peer
        if command.method in _ORDERS:
            action, hazard = _ORDERS[command.method]
            self._note(f"{who} {action}", hazard)
        elif command.method == robot.STOP.name and self._moving:
            self._note(f"{who} stopped it")
        elif command.method in (robot.MOVE.name, *_GOAL_CALLS):
            is_twist = command.method == robot.MOVE.name
            if is_twist and self._moving and not any(command.params.values()):
                self._note(f"{who} asked it to stand still")
            self._driver = command.caller
            self._driven_at = command.entered_at
            self._driver_left = False
            self._driver_refused = False
        elif command.method == robot.ENABLE.name:
            on = not self._enabled if command.params.get("toggle") else command.params.get("on")
            if self._enabled and not on:
                self._note(f"{who} disabled the policy that balances it", "the policy was disabled")
            self._enabled = bool(on)

    def _on_status(self, status: BusStatus) -> None:
        # A silent bus is reported as a gap, with its length.
        known = set(map(_fault_text, (*self._status.faults, SILENT.about(BUS))))
        for fault in status.faults:
            if _fault_text(fault) not in known:
                self._note(_fault_text(fault))
                name = f"the fault of {fault.part}"
                self._hazards.append(_Hazard(name, self._now, self._now, reported_late=True))
        self._status = status

    def _on_tick(self, tick: Tick) -> None:
        if tick.sample is None:
            self._lost_reads.append(tick.at)
        else:
            self._end_bus_gap()
            self._gravity = tick.sample.gravity
        if (decision := tick.decision) is None:
            self._note("the control loop crashed", "the crash")
            return
        self._on_limits(decision)
        if decision.fallen and not self._fallen:
            self._fallen = True
            self._on_fall()
        going_limp = Limit.LIMP_FALL in decision.limits
        if tick.sample and self._gravity[2] < _UPRIGHT_GRAVITY_Z and not going_limp:
            self._last_upright = decision
            self._fallen = False
        self._moving = any(decision.requested) and any(decision.command.twist)
        if self._moving:
            self._last_walk = (tick.at, decision.command.twist)
        if decision.activity in ("held", *_GAITS):
            self._enabled = decision.activity != "held"

    def _end_bus_gap(self, ending: str = "") -> None:
        if len(self._lost_reads) > BRIDGED_READS:
            began_at = self._lost_reads[0]
            text = f"the servo bus gave no full reading for {self._now - began_at:.1f} s{ending}"
            self._incidents.append(self._incident(began_at, text))
            self._hazards.append(_Hazard("the gap in the bus began", began_at, self._now))
        self._lost_reads.clear()

    def _on_limits(self, decision: Decision) -> None:
        texts = {self._limit_text(limit, decision) for limit in decision.limits} - {""}
        for text in sorted(texts - self._limit_texts):
            self._note(text.format_map(self._readings()))
        self._limit_texts = texts

    def _limit_text(self, limit: str, decision: Decision) -> str:
        """A template for `_readings`, so that a new reading does not make a new event."""
        match limit:
            case Limit.DEADMAN if self._driver_refused:
                return ""  # The driver did not go silent: another limit refuses its moves.
            case Limit.DEADMAN if self._driver_left:
                return "it stopped because its driver, {driver}, disconnected"
            case Limit.DEPTH if self._now > self._clearance.until or self._clearance == STANDBY:
                return "the depth guard stopped it going forward, having no fresh depth reading"
            case Limit.DEPTH if self._clearance.max_vx <= 0:
                return "the depth guard stopped it going forward: its path was blocked or unseen"
            case Limit.THERMAL if decision.activity in _GAITS:
                return "the heat limit lowered its top speed: {hottest}"
            case Limit.THERMAL if decision.activity in ("sit", "rest"):
                return "it sat down under the heat limit: {hottest}"
        return _LIMITS.get(limit, "")

    def _readings(self) -> dict[str, str]:
        status = self._status
        temps = zip(status.temps_c or (), JOINTS, strict=False)
        known = [(celsius, str(joint)) for celsius, joint in temps if celsius is not None]
        return {
            "driver": str(self._driver.peer) if self._driver else "its driver",
            "silence": f"{self._now - self._driven_at:.1f} s",
            "hottest": "{1} was at {0:.0f} C".format(*max(known)) if known else "no reading",
            "volts": "no reading" if status.volts is None else f"it read {status.volts:.1f} V",
        }

    def _on_fall(self) -> None:
        if self._last_upright is None:
            self._note("it was already down, or falling, when the recording began")
            return
        x, y, _ = self._gravity
        if abs(x) > abs(y):
            direction = "forward" if x > 0 else "backward"
        else:
            direction = "to its left" if y > 0 else "to its right"
        walked_at, twist = self._last_walk
        doing = _doing(
            self._last_upright, twist if self._now - walked_at < _BEFORE_FALL_S else ZERO
        )
        self._falls.append((self._now, f"it fell {direction} {doing}"))

    def _evidence(self, fell_at: float) -> str:
        found = {}
        for hazard in self._hazards:
            lead_s = fell_at - hazard.began_at
            if lead_s >= 0 and fell_at - hazard.ended_at <= _BEFORE_FALL_S:
                found[hazard.name] = f"{lead_s:.1f} s after {hazard.name}"
            elif hazard.reported_late and 0 < -lead_s <= _AFTER_FALL_S:
                found.setdefault(hazard.name, f"{-lead_s:.1f} s before {hazard.name} was reported")
        if found:
            return ", " + " and ".join(list(found.values())[:3])
        return (
            f". No fault or loss of torque began in the {_BEFORE_FALL_S:.0f} s before, so it may "
            "have been pushed, or have tripped or lost its balance"
        )


def _fault_text(fault: Fault) -> str:
    return f"{fault.part} {fault.cause}"


def _doing(decision: Decision, recent_twist: Vector) -> str:
    if decision.drive and decision.drive.torque is False:
        return "with its torque off"
    if decision.activity == "held":
        return "while holding a pose, with no policy to balance it"
    if decision.activity not in _GAITS:
        return f"during {decision.activity}"
    speeds = zip(recent_twist, ("vx", "vy", "vyaw"), ("m/s", "m/s", "rad/s"), strict=True)
    asked = [f"{axis} {speed:.2f} {unit}" for speed, axis, unit in speeds if abs(speed) >= 0.005]
    when = "while" if any(decision.requested) else "just after"
    return f"{when} walking (commanded {', '.join(asked)})" if asked else "while standing"
