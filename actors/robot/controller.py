"""One tick of control: from a sample of the bus to what the servos should do. No I/O, no clock."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import TYPE_CHECKING

from actors.body.odometry import Odometer
from actors.robot.arbiter import BodyPart, CommandArbiter
from actors.robot.command_filter import CommandFilter
from actors.robot.depth_guard import UNGUARDED
from actors.robot.hardware import BRIDGED_READS, BusSample, BusStatus, Drive
from actors.robot.monitors import BatteryMonitor, ThermalLevel, ThermalMonitor
from actors.robot.state_machine import MotionState, MotionStateMachine
from protocols.callers import Priority
from protocols.models import Vector
from protocols.robot_settings import RobotSettings
from protocols.session import Peer
from protocols.state import Limit

if TYPE_CHECKING:
    from actors.robot.policy.registry import PolicyRegistry
    from actors.robot.policy.runner import PolicyRunner

RECOVERABLE_GAP_S = 1.5
PAUSE_S = 0.2
SIT_DOWN_LIMIT_S = 8.0

_THE_BUS = Peer(rank=Priority.LOCAL, name="a gap in the servo bus")
_A_FALL = Peer(rank=Priority.LOCAL, name="a fall")


class StopSequence(StrEnum):
    """Why the robot is sitting down for good."""

    SERVICE_STOP = auto()
    POWER_OFF = auto()


@dataclass(frozen=True)
class Memento:
    """What a control actor leaves for its successor."""

    balancing: bool
    seated: bool
    mode: str
    position: Vector
    yaw: float


class Controller:
    def __init__(
        self,
        settings: RobotSettings,
        repertoire: PolicyRegistry,
        performer: PolicyRunner,
        halted_by: Peer | None = None,
    ) -> None:
        self.settings, self.repertoire = settings, repertoire
        self.authority = CommandArbiter(halted_by)
        self.steering = CommandFilter(settings, repertoire.envelope)
        self.posture = MotionStateMachine(settings, performer)
        self.thermostat = ThermalMonitor(settings.safety)
        self.battery = BatteryMonitor()
        self.odometer = Odometer()
        self.condition = BusStatus()
        self.sample: BusSample | None = None
        self.limits: set[Limit] = set()
        self.clearance = UNGUARDED
        """The depth guard's last word."""
        self.ending: StopSequence | None = None
        self._ended: StopSequence | None = None
        self._ending_since = 0.0
        self._lost_reads = 0
        self._last_step_at = 0.0
        self._gauges_due_at = 0.0
        self._inherited: tuple[Memento, float] | None = None

    @property
    def blind(self) -> bool:
        return self.sample is None or self._lost_reads > BRIDGED_READS

    @property
    def must_rest(self) -> bool:
        return self.thermostat.level is ThermalLevel.SIT or self.battery.empty

    @property
    def memento(self) -> Memento:
        posture, odometer = self.posture, self.odometer
        balancing = posture.stage is MotionState.POLICY
        mode = posture.performer.mode
        return Memento(balancing, posture.seated, mode, odometer.position, odometer.yaw)

    def is_guarded(self, now: float) -> bool:
        """Whether a network or flock driver has the legs of a robot with a depth sensor."""
        holder = self.authority.holder(BodyPart.LEGS, now)
        remote = holder is not None and Priority.APP.outranks(holder.peer.rank)
        return remote and self.clearance != UNGUARDED

    def inherit(self, memento: Memento, balance_until: float) -> None:
        """Carry on from a predecessor, and balance if the bus is up by `balance_until`."""
        self.odometer = Odometer(memento.position, memento.yaw)
        self.posture.performer.mode = memento.mode
        self._inherited = (memento, balance_until)

    def end(self, ending: StopSequence, now: float) -> None:
        """Start to sit down. `take_ended` tells when that is over."""
        if self.ending is None:
            self._ending_since = now
        if self.ending is not StopSequence.SERVICE_STOP:
            self.ending = ending

    def take_ended(self) -> StopSequence | None:
        ended, self._ended = self._ended, None
        return ended

    def standing_limits(self) -> set[Limit]:
        """The limits that hold whatever is asked."""
        in_force = {
            Limit.HALT: self.authority.halted_by is not None,
            Limit.THERMAL: self.thermostat.level > ThermalLevel.COOL,
            Limit.BATTERY: self.battery.empty,
            Limit.SHUTDOWN: self.ending is not None,
            Limit.LIMP_FALL: self.posture.stage in (MotionState.LIMP_FALL, MotionState.LIMP_POSE),
            Limit.HARDWARE: self.blind or self.condition.disabling_fault is not None,
        }
        return {limit for limit, holds in in_force.items() if holds}

    def tick(self, sample: BusSample | None, condition: BusStatus, now: float) -> Drive | None:
        """None until the bus has given a first sample."""
        self.condition = condition
        self._track_bus(sample, now)
        self._read_gauges(now)
        self._look_after_itself(now)
        self.limits = self.standing_limits()
        self.limits |= self._steer(now)
        if self.sample is not None and not self.blind:
            steering = self.steering
            self.posture.step(self.sample, steering.command, steering.mouth, self.battery.volts)
            self.limits |= self.posture.limits
            self._last_step_at = now
        if self.posture.stage is MotionState.LIMP_FALL:
            self.interrupt(_A_FALL)
        return self.posture.drive

    def interrupt(self, by: Peer) -> None:
        self.steering.stop()
        self.authority.stop(by)

    def _track_bus(self, sample: BusSample | None, now: float) -> None:
        if sample is None:
            self._lost_reads += 1
            if self._lost_reads == BRIDGED_READS + 1:
                self.interrupt(_THE_BUS)
            return
        if self._inherited:
            self._take_over(sample, now, *self._inherited)
        elif self._lost_reads > RECOVERABLE_GAP_S * self.settings.control.hz:
            self.posture.let_go()  # The servos may have lost power, and the robot been moved.
        elif self.posture.stage is MotionState.POLICY and now - self._last_step_at > PAUSE_S:
            self.posture.performer.reset(sample)
        self.sample, self._lost_reads = sample, 0
        self.odometer.update(sample.positions, sample.quat)

    def _take_over(self, sample: BusSample, now: float, memento: Memento, deadline: float) -> None:
        self._inherited = None
        usable = not (self.repertoire.problem or self.repertoire.absent)
        upright = sample.gravity[2] <= self.settings.safety.fall_gravity_z
        if memento.balancing and now <= deadline and upright and usable:
            self.posture.balance(sample, seated=memento.seated)

    def _read_gauges(self, now: float) -> None:
        if now < self._gauges_due_at or self.blind or self.condition.volts is None:
            return
        self._gauges_due_at = now + 1.0
        was_empty = self.battery.empty
        self.battery.update(self.condition.volts)
        if self.battery.empty and not was_empty and self.settings.safety.battery_empty_shutdown:
            self.end(StopSequence.POWER_OFF, now)
        if self.condition.temps_c:
            self.thermostat.update(max(self.condition.temps_c))

    def _look_after_itself(self, now: float) -> None:
        if self.sample and not self.sample.imu_ready and self.condition.disabling_fault:
            self.posture.disable()  # It would see no fall, and flail on the floor.
        if self.ending is None:
            if self.must_rest:
                self.posture.sit_down(before_relaxing=True)
            return
        powering_off = self.ending is StopSequence.POWER_OFF
        down = self.blind or self.posture.sit_down(before_relaxing=powering_off)
        if down or now - self._ending_since > SIT_DOWN_LIMIT_S:
            if powering_off:
                self.posture.relax()
            self._ended, self.ending = self.ending, None

    def _steer(self, now: float) -> set[Limit]:
        posture, heat = self.posture, self.thermostat.level
        walking = posture.stage is MotionState.POLICY and not (posture.seated or posture.in_motion)
        return self.steering.advance(
            now,
            self.authority.holder(BodyPart.LEGS, now),
            frozen=not walking or heat is ThermalLevel.SIT or bool(self.limits - {Limit.THERMAL}),
            hot=heat is ThermalLevel.SLOW,
            max_vx=self.clearance.at(now) if self.is_guarded(now) else math.inf,
        )
