"""Goals, gains and torque: what the servos have been asked, and whether they hold to it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import copysign, isfinite, pi

from actors.body.joints import SERVO_IDS, Angles
from actors.robot.bus import fault_text
from actors.robot.bus.dynamixel_client import DynamixelClient
from actors.robot.hardware import Drive
from protocols import dynamixel as dxl
from protocols.dynamixel import Trip

EASE_RAD_S = 1.5
MAX_REFUSALS = 3
RESTART_REPORTED_S = 30.0

_CUTS_TORQUE = Trip.HEAT | Trip.SHOCK | Trip.OVERLOAD
_MAX_ANGLE = dxl.to_angle(dxl.MAX_POSITION)


@lru_cache(maxsize=8)
def _gains(gain: int) -> bytes:
    return dxl.GAIN_D.encode(0) + dxl.GAIN_I.encode(0) + dxl.GAIN_P.encode(gain)


@dataclass
class _Servo:
    torque: bool | None = None
    trips: int = 0
    gain_owed: bool = False
    torque_owed: bool = False
    torque_sent: bool = False
    refusals: int = 0
    lost_torque: bool = False
    restart_reported_until: float | None = None
    ease: float = 0.0
    """Added to the target. It starts as the distance to the joint, so that nothing jumps."""

    def owe_torque(self, owed: bool) -> None:
        self.torque_owed = owed
        self.torque_sent = self.lost_torque = False
        self.refusals = 0


class ServoCommands:
    """Changes go out as sync writes, which no silent servo can delay, until they are read back."""

    def __init__(self, wire: DynamixelClient) -> None:
        self._wire = wire
        self._servos = {servo_id: _Servo() for servo_id in SERVO_IDS}
        self._gains: bytes | None = None
        self._torque: bool | None = None
        self._driven_at = 0.0

    @property
    def torque_on(self) -> bool | None:
        known = {servo.torque for servo in self._servos.values()}
        return False if False in known else None if None in known else True

    def is_limp(self, servo_id: int) -> bool:
        servo = self._servos[servo_id]
        return servo.torque is False and not servo.torque_sent

    def awaits_read_back(self, ids: Collection[int]) -> bool:
        return any(s.gain_owed or s.torque_sent for each, s in self._servos.items() if each in ids)

    def troubles(self) -> Iterator[tuple[int, fault_text.FaultText]]:
        for servo_id, servo in self._servos.items():
            if servo.trips:
                latched = (text for trip, text in fault_text.TRIPS.items() if servo.trips & trip)
                yield from ((servo_id, text) for text in latched)
            if servo.lost_torque and not servo.trips & _CUTS_TORQUE:
                yield servo_id, fault_text.LOST_TORQUE
            if servo.restart_reported_until is not None:
                yield servo_id, fault_text.RESTARTED

    def drive(self, drive: Drive, positions: Angles | None, now: float) -> None:
        """Torque comes on only with this tick's `positions`. It goes off whatever is known."""
        self._want(drive)
        usable = all(map(isfinite, drive.targets))
        switching = {each: servo for each, servo in self._servos.items() if servo.torque_owed}
        self._fade_easing(now)
        if switching and self._torque:
            if usable and positions is not None:
                self._begin_easing(drive.targets, positions)
            else:
                switching = {}
        if usable:
            self._write_goals(drive.targets)
        if self._gains and (owed := [each for each, s in self._servos.items() if s.gain_owed]):
            self._wire.sync_write(dxl.GAINS, dict.fromkeys(owed, self._gains))
        if switching:
            self._wire.sync_write(dxl.TORQUE, dict.fromkeys(switching, bytes([bool(self._torque)])))
            for servo in switching.values():
                servo.torque, servo.torque_sent = self._torque, True

    def rebooted(self, servo_id: int) -> None:
        self._servos[servo_id] = _Servo(
            torque=False, gain_owed=self._gains is not None, torque_owed=bool(self._torque)
        )

    def observe(self, servo_id: int, status: bytes, now: float) -> None:
        """Take in a read of STATUS."""
        servo = self._servos[servo_id]
        had_torque = servo.torque
        servo.torque = bool(dxl.TORQUE.decode(status, dxl.STATUS.address))
        servo.trips = dxl.HARDWARE_ERROR.decode(status, dxl.STATUS.address)
        gains = status[-dxl.GAINS.size :]
        forgot = not servo.gain_owed and self._gains not in (None, gains)
        servo.gain_owed = self._gains not in (None, gains)
        if servo.restart_reported_until is not None and now >= servo.restart_reported_until:
            servo.restart_reported_until = None
        restarted = forgot and gains == _gains(dxl.BOOT_GAIN)
        if restarted:
            servo.restart_reported_until = now + RESTART_REPORTED_S

        if servo.torque_owed:
            self._confirm_torque(servo)
        elif servo.torque:
            servo.owe_torque(self._torque is False)
        elif restarted:
            servo.owe_torque(bool(self._torque))
        elif had_torque:
            servo.lost_torque = True

    def _confirm_torque(self, servo: _Servo) -> None:
        if servo.torque == self._torque:
            servo.owe_torque(False)
        elif self._torque and servo.torque_sent:
            servo.refusals += 1
            servo.torque_sent = False
            if servo.refusals >= MAX_REFUSALS or servo.trips & _CUTS_TORQUE:
                servo.torque_owed, servo.lost_torque = False, True

    def _want(self, drive: Drive) -> None:
        gains = _gains(max(0, min(dxl.MAX_GAIN, drive.gain)))
        if gains != self._gains:
            self._gains = gains
            for servo in self._servos.values():
                servo.gain_owed = True
        if drive.torque != self._torque:
            self._torque = drive.torque
            for servo in self._servos.values():
                servo.owe_torque(drive.torque is not None)

    def _begin_easing(self, targets: Angles, positions: Angles) -> None:
        for servo, target, position in zip(self._servos.values(), targets, positions, strict=True):
            if servo.torque_owed and not servo.torque:
                servo.ease = position - _reachable(target)

    def _fade_easing(self, now: float) -> None:
        step = EASE_RAD_S * min(now - self._driven_at, 0.1)
        self._driven_at = now
        for servo in self._servos.values():
            if servo.ease:
                servo.ease = copysign(max(0.0, abs(servo.ease) - step), servo.ease)

    def _write_goals(self, targets: Angles) -> None:
        goals = {}
        for (servo_id, servo), target in zip(self._servos.items(), targets, strict=True):
            angle = _reachable(_reachable(target) + servo.ease if servo.ease else target)
            goals[servo_id] = dxl.GOAL.encode(dxl.to_counts(angle))
        self._wire.sync_write(dxl.GOAL, goals)


def _reachable(angle: float) -> float:
    return -pi if angle < -pi else _MAX_ANGLE if angle > _MAX_ANGLE else angle
