"""Draws one robot from its `robot.state` events."""

from math import asin, atan2

from actors.body.rotations import about, multiply
from ducklib.blocking_client import BlockingClient
from protocols.base_models import Quaternion, Vector
from protocols.robot import HEALTH
from protocols.state import STATE, SUBSCRIBE, State, Subscribe
from robotctl.cli import state_text
from robotctl.view.duck import Duck
from robotctl.view.stage import WORLD, Stage

_STATE_HZ = 25
_STATE_TIMEOUT_S = 2.0


class RobotView:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._duck = Duck(stage.scene, f"{WORLD}/duck")

    def show(self, robotd: BlockingClient) -> None:
        robotd.subscribe(SUBSCRIBE, Subscribe(hz=_STATE_HZ))
        while self._stage.watched:
            if state := robotd.next_event(STATE, _STATE_TIMEOUT_S):
                self._draw(state)
            else:
                reason = robotd.call(HEALTH).reason or "waiting for the control loop"
                self._stage.set_status("The robot sends no state.", reason)

    def _draw(self, state: State) -> None:
        odom = state.odom
        imu = state.imu.quat if state.imu else tilt_from_gravity(state.safety.gravity)
        with self._stage.server.atomic():
            if self._duck.pose_from_sensors(odom.position, odom.yaw, imu, state.joints):
                self._stage.follow(odom.position)
        lines = [", ".join([state.policy, *state_text.alarms(state)])]
        lines.append(state_text.twist(state.move.applied))
        if state.holder:
            lines.append(f"driven by {state.holder}")
        if state.move.limited_by:
            lines.append(f"limited by {', '.join(state.move.limited_by)}")
        self._stage.set_status(*lines)


def tilt_from_gravity(gravity: Vector) -> Quaternion:
    """An orientation in which gravity points this way, for a robot whose state has no `imu`."""
    x, y, z = gravity
    pitch = asin(min(1.0, max(-1.0, x)))
    return multiply(about((0.0, 1.0, 0.0), pitch), about((1.0, 0.0, 0.0), atan2(-y, -z)))
