"""Limits the forward speed that a remote caller may command, from what the depth sensor sees.

A remote caller is a network client or another robot.
The "path" is a box straight ahead of the trunk, level with the floor. Lengths are in metres.
"""

import math
from collections import deque
from typing import NamedTuple

from actors.body import kinematics
from actors.body.depth_zone_directions import BEAMS
from actors.body.kinematics import Transform
from actors.body.rotations import UP, about, multiply, rotate, yaw_of
from actors.robot.bus_data import BusSample
from protocols import tof
from protocols.actor_messages import Message
from protocols.base_models import Vector
from protocols.errors import RpcError
from protocols.robot_settings import GuardSettings

PATH_HALF_WIDTH = 0.12
# The box's bottom is above the toy ball (0.07 high), so that the ball is not an obstacle. Its top
# is above the robot (0.27 high). Both leave a margin for the body's sway.
PATH_BOTTOM = 0.10
PATH_TOP = 0.32
BEAK_REACH = 0.10
"""How far the beak is ahead of the trunk's centre."""
MIN_VISIBLE_PAST_BEAK = 0.02
REACTION_S = 0.5
CREEP_VX = 0.12
"""The speed allowed when little of the path is visible, as when the head looks down at a ball."""
MIN_OBSTACLE_ZONES = 2
"""An obstacle must show in this many zones (the sensor's pixels), because the sensor's cover glass
can cause a false short reading in a single zone."""
MAX_UNKNOWN_SHARE = 0.25
"""Of the zones that look along the path. Sunlight and dark surfaces make a few of them fail."""
# Hysteresis: a blocked path is clear only once a longer and lower box has been empty for a time.
RELEASE_FARTHER = 0.05
RELEASE_LOWER = 0.015
RELEASE_AFTER_S = 0.5

_POSES_KEPT = 16


class Clearance(Message):
    """The allowed forward speed. It expires, so that a silent sensor stops forward motion."""

    max_vx: float
    until: float

    def at(self, now: float) -> float:
        return self.max_vx if now <= self.until else 0.0

    @property
    def armed(self) -> bool:
        return self not in (UNGUARDED, UNDECIDED)


UNGUARDED = Clearance(math.inf, math.inf)
UNDECIDED = Clearance(0.0, 0.0)
"""tofd is starting, and has not yet said whether there is a sensor."""
STANDBY = Clearance(0.0, math.inf)
"""A sensor is fitted. It is stopped for lack of demand, or is starting."""
EXPIRED = Clearance(0.0, -math.inf)


class _TimedPose(NamedTuple):
    at: float
    sample: BusSample
    trunk_height: float


def _scan_path(frame: tof.DepthFrame, sensor: Transform, bottom: float) -> tuple[float, float]:
    """How far ahead the path is blocked, and how far ahead the sensor can see it.

    `sensor` is relative to the floor below the trunk, with x along the robot's heading.
    """
    box = ((0.0, math.inf), (-PATH_HALF_WIDTH, PATH_HALF_WIDTH), (bottom, PATH_TOP))
    hits = []
    visible_left = 0.0
    visible_right = 0.0
    known_by_column: list[list[bool]] = [[] for _ in range(tof.SIDE)]
    zones = zip(BEAMS, frame.distance_mm, frame.status, strict=True)
    for zone, (beam, distance_mm, status) in enumerate(zones):
        ray = rotate(sensor.quat, beam)
        enters, leaves = _intersect(sensor.pos, ray, box)
        if ray[0] <= 0 or enters > leaves:
            continue
        known = status == tof.EMPTY or status in tof.VALID_STATUSES
        known_by_column[zone % tof.SIDE].append(known)
        distance = math.inf if status == tof.EMPTY else distance_mm / 1000
        if known and enters <= distance:
            ahead, left, _ = (
                a + b * min(distance, leaves) for a, b in zip(sensor.pos, ray, strict=True)
            )
            if left > 0:
                visible_left = max(visible_left, ahead)
            else:
                visible_right = max(visible_right, ahead)
            if distance < leaves:
                hits.append(ahead)
    obstacle = sorted(hits)[MIN_OBSTACLE_ZONES - 1] if len(hits) >= MIN_OBSTACLE_ZONES else math.inf
    if _may_hide_an_obstacle(known_by_column):
        return obstacle, 0.0
    # A wall that slants at 45 degrees is this much nearer in the half that is seen less far.
    less_far, farther = sorted((visible_left, visible_right))
    return obstacle, max(less_far, farther - PATH_HALF_WIDTH)


def _may_hide_an_obstacle(known_by_column: list[list[bool]]) -> bool:
    """Whether the path's unknown zones are many, or fill a column as a post would."""
    known = [each for column in known_by_column for each in column]
    blind_column = any(
        len(column) >= MIN_OBSTACLE_ZONES and not any(column) for column in known_by_column
    )
    return blind_column or known.count(False) > MAX_UNKNOWN_SHARE * len(known)


def _intersect(
    origin: Vector, ray: Vector, box: tuple[tuple[float, float], ...]
) -> tuple[float, float]:
    """The distances at which a ray enters and leaves a box. If it misses, the first is larger."""
    enters = 0.0
    leaves = tof.RANGE_MM / 1000
    for start, step, (low, high) in zip(origin, ray, box, strict=True):
        to_low = (low - start) / (step or 1e-9)
        to_high = (high - start) / (step or 1e-9)
        enters = max(enters, min(to_low, to_high))
        leaves = min(leaves, max(to_low, to_high))
    return enters, leaves


class DepthGuard:
    """Once a sensor has been seen the guard stays armed, so a loose cable cannot switch it off."""

    def __init__(self, settings: GuardSettings) -> None:
        self.clearance = EXPIRED if settings.mode == "required" else UNGUARDED
        self._settings = settings
        self._poses: deque[_TimedPose] = deque(maxlen=_POSES_KEPT)
        self._error: str | None = "tofd has not answered"
        self._blocked_by: str | None = None
        self._blocked_at = -math.inf

    @property
    def armed(self) -> bool:
        return self.clearance.armed

    def arm(self) -> None:
        if not self.armed:
            self.clearance = EXPIRED

    def add_pose(self, sample: BusSample, trunk_height: float, at: float) -> None:
        self._poses.append(_TimedPose(at, sample, trunk_height))

    def on_event(self, event: tof.Streaming | tof.DepthFrame | RpcError) -> None:
        if isinstance(event, RpcError):
            self._error = "tofd is not answering"
        elif isinstance(event, tof.Streaming):
            self._error = event.unavailable
            if event.sensor and not self.armed:
                self.clearance = STANDBY
            if event.unavailable and self.armed:
                self.clearance = EXPIRED
        else:
            self._error = None
            self.arm()
            self._update_clearance(event)

    def status(self, now: float) -> str:
        if self._settings.mode == "off":
            return "off: switched off in robotd.toml"
        if not self.armed:
            return f"off: {self._error}"
        if self.clearance == STANDBY:
            return "standby: the sensor starts when the robot is told to move"
        if now > self.clearance.until:
            return f"stale: {self._error or 'no depth frames'}; remote drivers cannot go forward"
        return f"blocked: {self._blocked_by}" if self._blocked_by else "clear"

    def _update_clearance(self, frame: tof.DepthFrame) -> None:
        at = frame.t_ns / 1e9
        stale_s = self._settings.stale_ms / 1000
        pose = min(self._poses, key=lambda each: abs(each.at - at), default=None)
        if pose is None or abs(pose.at - at) > stale_s:
            return
        tilt = multiply(about(UP, -yaw_of(pose.sample.quat)), pose.sample.quat)
        trunk = Transform((0.0, 0.0, pose.trunk_height), tilt)
        _, sensor = kinematics.sensor_poses(pose.sample.positions, trunk)
        bottom = PATH_BOTTOM
        stop_distance = self._settings.stop_mm / 1000
        if self._blocked_by:
            bottom -= RELEASE_LOWER
            stop_distance += RELEASE_FARTHER
        obstacle, visible = _scan_path(frame, sensor, bottom)
        if obstacle < stop_distance:
            self._blocked_by = f"something is {obstacle:.2f} m ahead"
            self._blocked_at = at
        elif visible < BEAK_REACH + MIN_VISIBLE_PAST_BEAK:
            self._blocked_by = "the sensor cannot see the path"
            self._blocked_at = at
        elif at - self._blocked_at > RELEASE_AFTER_S:
            self._blocked_by = None
        max_vx = 0.0 if self._blocked_by else max(CREEP_VX, (visible - BEAK_REACH) / REACTION_S)
        self.clearance = Clearance(max_vx, at + stale_s)
