"""Builds the `robot.state` event from a tick report. It runs outside the control loop."""

from actors.body import kinematics
from actors.body.joints import Angles
from actors.body.rotations import inverse, multiply
from actors.robot.control_reports import TickReport
from protocols.standing_orders import Stop
from protocols.state import (
    Driver,
    Frame,
    Frames,
    Imu,
    LastStop,
    Loop,
    Motion,
    Odometry,
    Safety,
    State,
)


def state_of(tick: TickReport, started_at: float, *, with_load: bool) -> State | None:
    """Returns None if the tick report has no sensor readings from the servo bus yet."""
    sample = tick.sample
    if sample is None:
        return None
    return State(
        t=tick.began_at - started_at,
        t_ns=round(tick.began_at * 1e9),
        move=Motion(
            requested=tick.requested,
            applied=tick.applied,
            limited_by=tick.limits,
            source=tick.source,
        ),
        head=tick.head,
        policy=tick.activity,
        safety=Safety(fallen=tick.fallen, limp=tick.limp, gravity=sample.gravity, gain=tick.gain),
        loop=Loop(hz=tick.achieved_hz or 0.0, missed=tick.missed),
        joints=sample.positions,
        targets=tuple(tick.targets or sample.positions),
        velocities=sample.velocities if with_load else None,
        currents_ma=sample.currents_ma if with_load else None,
        odom=Odometry(position=tick.position, yaw=tick.yaw),
        imu=Imu(gyro=sample.gyro, quat=sample.quat),
        frames=frames_at(sample.positions),
        skeleton=tuple(map(_frame, kinematics.skeleton(sample.positions))),
        holder=Driver.of(tick.holder),
        head_holder=Driver.of(tick.head_holder),
        halted_by=Driver.of(tick.halted_by),
        last_stop=_last_stop(tick.last_stop) if tick.last_stop else None,
        goal=tick.goal,
        busy=tick.busy or None,
    )


def frames_at(angles: Angles) -> Frames:
    camera, tof = kinematics.sensor_poses(angles)
    ahead = multiply(tof.quat, inverse(kinematics.HEAD_TO_OPTICAL))
    return Frames(camera=_frame(camera), tof=Frame(pos=tof.pos, quat=ahead))


def _last_stop(stop: Stop) -> LastStop:
    by = Driver(rank=stop.by.rank, name=stop.by.name, behaviour=stop.by.behaviour)
    return LastStop(by=by, t_ns=round(stop.at * 1e9))


def _frame(pose: kinematics.Transform) -> Frame:
    return Frame(pos=pose.pos, quat=pose.quat)
