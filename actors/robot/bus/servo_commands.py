"""Sends goals, gains and torque to the servos, and checks that they have taken effect."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import copysign, isfinite, pi

from actors.body.joints import SERVO_IDS, Angles
from actors.robot.bus import fault_text
from actors.robot.bus.dynamixel_client import DynamixelClient
from actors.robot.bus_data import Drive
from protocols import dynamixel as dxl
from protocols.dynamixel import ErrorBit

EASE_RAD_S = 1.5
MAX_TORQUE_FAILURES = 3
RESTART_REPORTED_S = 30.0

_CUTS_TORQUE = ErrorBit.HEAT | ErrorBit.SHOCK | ErrorBit.OVERLOAD
_MAX_ANGLE = dxl.to_angle(dxl.MAX_POSITION)


@lru_cache(maxsize=8)
def _encode_gains(gain: int) -> bytes:
    gain = max(0, min(dxl.MAX_GAIN, gain))
    return dxl.GAIN_D.encode(0) + dxl.GAIN_I.encode(0) + dxl.GAIN_P.encode(gain)


@dataclass
class _Servo:
    torque: bool | None = None
    hardware_errors: int = 0
    gain_pending: bool = False
    torque_pending: bool = False
    torque_sent: bool = False
    torque_failures: int = 0
    lost_torque: bool = False
    missed_read: bool = False
    """Whether it has missed a read since its last STATUS, as a servo does while it restarts."""
    restart_reported_until: float | None = None
    ease_rad: float = 0.0
    """An offset to the target that fades to zero, so the joint does not jump as torque comes on."""

    @property
    def settled(self) -> bool:
        return not (self.gain_pending or self.torque_pending or self.ease_rad)

    def set_torque_pending(self, pending: bool) -> None:
        self.torque_pending = pending
        self.torque_sent = False
        self.lost_torque = False
        self.torque_failures = 0


class ServoCommands:
    """Commands the servos with sync writes. These get no reply, so a silent servo delays nothing.

    A change of gain or torque is sent again until the servo's status shows the new value. Switching
    torque on is given up after MAX_TORQUE_FAILURES, or if a hardware error prevents it.
    """

    def __init__(self, client: DynamixelClient) -> None:
        self.offsets: Angles = (0.0,) * len(SERVO_IDS)
        """What each servo reads, less its joint's true angle."""
        self.torque_on: bool | None = None
        """Whether every servo has torque, as last read or written."""
        self._client = client
        self._servos = {servo_id: _Servo() for servo_id in SERVO_IDS}
        self._gains: bytes | None = None
        self._torque: bool | None = None
        self._driven_at = 0.0
        self._settled = True
        """True while no servo has a pending change or easing, so that a tick only writes goals."""

    @property
    def all_limp(self) -> bool:
        return all(map(self.is_limp, SERVO_IDS))

    def will_switch_on(self, drive: Drive) -> bool:
        """Whether `drive` would switch on the torque of a servo that has not been sent that yet."""
        if self._settled:
            return bool(drive.torque) and not self._torque
        waiting = (
            servo.torque_pending and not servo.torque_sent for servo in self._servos.values()
        )
        return bool(drive.torque) and (not self._torque or any(waiting))

    def is_limp(self, servo_id: int) -> bool:
        servo = self._servos[servo_id]
        return servo.torque is False and not servo.torque_sent

    def awaits_read_back(self, ids: Collection[int]) -> bool:
        if self._settled:
            return False
        servos = (self._servos[each] for each in ids)
        return any(servo.gain_pending or servo.torque_sent for servo in servos)

    def faults(self) -> Iterator[tuple[int, fault_text.FaultText]]:
        for servo_id, servo in self._servos.items():
            if errors := servo.hardware_errors:
                texts = fault_text.HARDWARE_ERRORS.items()
                yield from ((servo_id, text) for bit, text in texts if errors & bit)
            if servo.lost_torque and not servo.hardware_errors & _CUTS_TORQUE:
                yield servo_id, fault_text.LOST_TORQUE
            if servo.restart_reported_until is not None:
                yield servo_id, fault_text.RESTARTED

    def drive(self, drive: Drive, positions: Angles | None, now: float) -> None:
        """Torque is switched on only if `positions` is known, but is switched off regardless."""
        self._set_desired(drive)
        usable = all(map(isfinite, drive.targets))
        elapsed_s = now - self._driven_at
        self._driven_at = now
        if self._settled:
            if usable:
                self._write_goals(drive.targets)
            return
        switching = {each: servo for each, servo in self._servos.items() if servo.torque_pending}
        self._fade_easing(elapsed_s)
        if switching and self._torque:
            if usable and positions is not None:
                self._begin_easing(drive.targets, positions)
            else:
                switching = {}
        if usable:
            self._write_goals(drive.targets)
        pending = [each for each, servo in self._servos.items() if servo.gain_pending]
        if self._gains and pending:
            self._client.sync_write(dxl.GAINS, dict.fromkeys(pending, self._gains))
        if switching:
            value = dxl.TORQUE.encode(1 if self._torque else 0)
            self._client.sync_write(dxl.TORQUE, dict.fromkeys(switching, value))
            for servo in switching.values():
                servo.torque = self._torque
                servo.torque_sent = True
            self._update_torque_on()
        self._settled = all(servo.settled for servo in self._servos.values())

    def on_reboot(self, servo_id: int) -> None:
        self._servos[servo_id] = _Servo(
            torque=False, gain_pending=self._gains is not None, torque_pending=bool(self._torque)
        )
        self._settled = False
        self._update_torque_on()

    def on_incomplete_read(self, answered: Collection[int]) -> None:
        for servo_id, servo in self._servos.items():
            if servo_id not in answered:
                servo.missed_read = True

    def on_status(self, servo_id: int, status: bytes, now: float) -> None:
        """Compare a servo's STATUS block with what was sent, and schedule any correction."""
        servo = self._servos[servo_id]
        had_torque = servo.torque
        servo.torque = bool(dxl.TORQUE.decode(status, dxl.STATUS.address))
        if servo.torque != had_torque:
            self._update_torque_on()
        servo.hardware_errors = dxl.HARDWARE_ERROR.decode(status, dxl.STATUS.address)
        gains = status[-dxl.GAINS.size :]
        wrong_gains = self._gains not in (None, gains)
        if servo.gain_pending:
            # New gains may have overwritten its power-on gains. The remaining sign of a restart is
            # that it missed a read, and then had lost its torque with no error to explain that.
            was_driven = bool(self._torque and had_torque) and not servo.torque_pending
            unexplained = not servo.torque and not servo.hardware_errors & _CUTS_TORQUE
            restarted = was_driven and unexplained and servo.missed_read
        else:
            # A servo that had our gains, and now has its power-on gains, must have restarted.
            restarted = wrong_gains and gains == _encode_gains(dxl.BOOT_GAIN)
        servo.gain_pending = wrong_gains
        servo.missed_read = False
        if servo.restart_reported_until is not None and now >= servo.restart_reported_until:
            servo.restart_reported_until = None
        if restarted:
            servo.restart_reported_until = now + RESTART_REPORTED_S

        if servo.torque_pending:
            self._confirm_torque(servo)
        elif servo.torque:
            servo.set_torque_pending(self._torque is False)
        elif restarted:
            servo.set_torque_pending(bool(self._torque))
        elif had_torque:
            servo.lost_torque = True
        self._settled = self._settled and servo.settled

    def _update_torque_on(self) -> None:
        known = {servo.torque for servo in self._servos.values()}
        if False in known:
            self.torque_on = False
        else:
            self.torque_on = None if None in known else True

    def _confirm_torque(self, servo: _Servo) -> None:
        if servo.torque == self._torque:
            servo.set_torque_pending(False)
        elif self._torque and servo.torque_sent:
            servo.torque_failures += 1
            servo.torque_sent = False
            if servo.torque_failures >= MAX_TORQUE_FAILURES or servo.hardware_errors & _CUTS_TORQUE:
                servo.torque_pending = False
                servo.lost_torque = True

    def _set_desired(self, drive: Drive) -> None:
        gains = _encode_gains(drive.gain)
        if gains != self._gains:
            self._gains = gains
            self._settled = False
            for servo in self._servos.values():
                servo.gain_pending = True
        if drive.torque != self._torque:
            self._torque = drive.torque
            self._settled = False
            for servo in self._servos.values():
                servo.set_torque_pending(drive.torque is not None)

    def _begin_easing(self, targets: Angles, positions: Angles) -> None:
        for servo, target, position in zip(self._servos.values(), targets, positions, strict=True):
            if servo.torque_pending and not servo.torque:
                servo.ease_rad = position - _clamp_angle(target)

    def _fade_easing(self, elapsed_s: float) -> None:
        step = EASE_RAD_S * min(elapsed_s, 0.1)
        for servo in self._servos.values():
            if servo.ease_rad:
                servo.ease_rad = copysign(max(0.0, abs(servo.ease_rad) - step), servo.ease_rad)

    def _write_goals(self, targets: Angles) -> None:
        goals = {}
        servos = zip(self._servos.items(), targets, self.offsets, strict=True)
        for (servo_id, servo), target, offset in servos:
            eased = _clamp_angle(target) + servo.ease_rad if servo.ease_rad else target
            goals[servo_id] = dxl.GOAL.encode(dxl.to_counts(_clamp_angle(eased + offset)))
        self._client.sync_write(dxl.GOAL, goals)


def _clamp_angle(angle: float) -> float:
    return -pi if angle < -pi else _MAX_ANGLE if angle > _MAX_ANGLE else angle
