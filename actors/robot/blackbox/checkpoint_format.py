"""The controller's state between two ticks, as plain data, so that a replay can start mid-run.

What follows from the settings is left out, so that a replay can change them.
"""

from operator import attrgetter
from typing import Any

from actors.robot.arbiter import ActiveCommand, BodyPart, Lease
from actors.robot.command_filter import Setpoint
from actors.robot.controller import Controller, Memento, StopSequence
from actors.robot.depth_guard import Clearance
from actors.robot.hardware import BusSample, BusStatus
from actors.robot.monitors import ThermalLevel
from actors.robot.policy.command import HeadAngles, PolicyCommand
from actors.robot.state_machine import MotionState
from actors.runtime.rpc_messages import Caller
from protocols.models import Quaternion, Vector
from protocols.session import Peer

Checkpoint = dict[str, Any]
"""A value for each row of STATE."""

_Floats = tuple[float, ...]

STATE: dict[str, object] = {
    "condition": BusStatus,
    "sample": BusSample | None,
    "clearance": Clearance,
    "ending": StopSequence | None,
    "_ending_since": float,
    "_lost_reads": int,
    "_last_step_at": float,
    "_gauges_due_at": float,
    "_inherited": tuple[Memento, float] | None,
    "authority.halted_by": Peer | None,
    "authority._leases": dict[BodyPart, Lease],
    "authority.pushes": list[tuple[Caller | Peer, ActiveCommand]],
    "steering._asked": Setpoint,
    "steering._slewed_head": HeadAngles,
    "steering.head": HeadAngles,
    "steering.pose": Vector,
    "steering.mouth": float,
    "steering.command": PolicyCommand,
    "thermostat.level": ThermalLevel,
    "battery.volts": float | None,
    "battery.empty": bool,
    "battery._low_readings": int,
    "odometer.position": Vector,
    "odometer.yaw": float,
    "odometer._from_imu": Quaternion | None,
    "odometer._corners": list[Vector],
    "posture.stage": MotionState,
    "posture.enabled": bool,
    "posture.homed": bool,
    "posture.targets": _Floats | None,
    "posture._gain": int,
    "posture._ticks": int,
    "posture._start": _Floats,
    "posture.falls.fallen._count": int,
    "posture.falls.toppling._count": int,
    "posture.falls.at_rest._count": int,
    "posture.performer.mode": str,
    "posture.performer.cues": list[tuple[str, int]],
    "posture.performer.memory": tuple[str, list[float]] | None,
    "posture.performer._gait_activity": str,
    "posture.performer._underway": bool,
    "posture.performer._tick": int,
    "posture.performer._in_seat": bool,
    "posture.performer._heed": float,
    "posture.performer._still_ticks": int,
    "posture.performer._steady_ticks": int,
    "posture.performer._pipeline._obs": list[float],
    "posture.performer._pipeline._targets": list[float],
}
"""Paths from a Controller, and their types. A test fails if an attribute that changes is absent."""

_read = attrgetter(*STATE)


def capture(controller: Controller) -> Checkpoint:
    """The values are the controller's own, not copies."""
    return dict(zip(STATE, _read(controller), strict=True))


def restore(controller: Controller, checkpoint: Checkpoint) -> None:
    for path in STATE:
        owner, _, name = path.rpartition(".")
        setattr(attrgetter(owner)(controller) if owner else controller, name, checkpoint[path])
