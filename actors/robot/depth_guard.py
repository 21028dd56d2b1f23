"""How fast a driver who is not in the room may go forward, from what the depth sensor sees.

The path is a box straight ahead of the trunk, level with the floor. Lengths are in metres.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from actors.body import kinematics
from actors.body.depth_zones import BEAMS
from actors.body.kinematics import Transform
from actors.body.rotations import UP, about, multiply, rotate, yaw_of
from actors.robot.hardware import BusSample
from protocols import tof
from protocols.errors import RpcError
from protocols.models import Vector
from protocols.robot_settings import GuardSettings

HALF_WIDTH = 0.12
LOWEST, HIGHEST = 0.10, 0.32
"""The ball is 0.07 high and the robot 0.27. The margins are for its sway."""
BEAK = 0.10
MIN_SIGHT = 0.02
REACTION_S = 0.5
CREEP_VX = 0.12
"""Allowed however little of the path is in sight, as when the head follows a ball to the feet."""
MIN_ZONES = 2
"""The cover glass can put a short return in a lone zone."""
RELEASE_FARTHER, RELEASE_LOWER, RELEASE_AFTER_S = 0.05, 0.015, 0.5

_POSES_KEPT = 16


@dataclass(frozen=True)
class Clearance:
    """Permission to go forward. It runs out by itself, so that silence stops the robot."""

    max_vx: float
    until: float

    def at(self, now: float) -> float:
        return self.max_vx if now <= self.until else 0.0


UNGUARDED = Clearance(math.inf, math.inf)
BARRED = Clearance(0.0, -math.inf)


class View(NamedTuple):
    obstacle: float
    """How far ahead the path is blocked."""
    sight: float
    """How far ahead the sensor can vouch for the path, which the head's angle limits."""


class _Stance(NamedTuple):
    at: float
    sample: BusSample
    height: float


def survey(frame: tof.DepthFrame, sensor: Transform, lowest: float = LOWEST) -> View:
    """`sensor` is relative to the floor below the trunk, with x along the robot's heading."""
    box = ((0.0, math.inf), (-HALF_WIDTH, HALF_WIDTH), (lowest, HIGHEST))
    hits, sight = [], 0.0
    for beam, distance_mm, status in zip(BEAMS, frame.distance_mm, frame.status, strict=True):
        if status != tof.EMPTY and status not in tof.VALID_STATUSES:
            continue
        ray = rotate(sensor.quat, beam)
        enters, leaves = _crossing(sensor.pos, ray, box)
        distance = math.inf if status == tof.EMPTY else distance_mm / 1000
        if ray[0] > 0 and enters <= min(distance, leaves):
            ahead = sensor.pos[0] + ray[0] * min(distance, leaves)
            sight = max(sight, ahead)
            if distance < leaves:
                hits.append(ahead)
    return View(sorted(hits)[MIN_ZONES - 1] if len(hits) >= MIN_ZONES else math.inf, sight)


def _crossing(
    origin: Vector, ray: Vector, box: tuple[tuple[float, float], ...]
) -> tuple[float, float]:
    """How far along it a ray enters and leaves a box. If it misses, it leaves before it enters."""
    enters, leaves = 0.0, tof.RANGE_MM / 1000
    for start, step, (low, high) in zip(origin, ray, box, strict=True):
        first, second = (low - start) / (step or 1e-9), (high - start) / (step or 1e-9)
        enters, leaves = max(enters, min(first, second)), min(leaves, max(first, second))
    return enters, leaves


class DepthGuard:
    """Once it knows of a sensor it stays armed: a cable that falls out must not switch it off."""

    def __init__(self, settings: GuardSettings) -> None:
        self._settings = settings
        self.clearance = BARRED if settings.mode == "required" else UNGUARDED
        self._stances: deque[_Stance] = deque(maxlen=_POSES_KEPT)
        self._trouble: str | None = "tofd has not answered"
        self._blocked_by: str | None = None
        self._blocked_at = -math.inf

    @property
    def armed(self) -> bool:
        return self.clearance != UNGUARDED

    def arm(self) -> None:
        if not self.armed:
            self.clearance = BARRED

    def track(self, sample: BusSample, trunk_height: float, at: float) -> None:
        self._stances.append(_Stance(at, sample, trunk_height))

    def hear(self, news: tof.Streaming | tof.DepthFrame | RpcError) -> None:
        if isinstance(news, RpcError):
            self._trouble = "tofd is not answering"
        elif isinstance(news, tof.Streaming):
            self._trouble = news.unavailable
            if news.sensor:
                self.arm()
        else:
            self._trouble = None
            self.arm()
            self._judge(news)

    def status(self, now: float) -> str:
        if self._settings.mode == "off":
            return "off: switched off in robotd.toml"
        if not self.armed:
            return f"off: {self._trouble}"
        if now > self.clearance.until:
            return f"stale: {self._trouble or 'no depth frames'}; remote drivers cannot go forward"
        return f"blocked: {self._blocked_by}" if self._blocked_by else "clear"

    def _judge(self, frame: tof.DepthFrame) -> None:
        at, stale_s = frame.t_ns / 1e9, self._settings.stale_ms / 1000
        stance = min(self._stances, key=lambda each: abs(each.at - at), default=None)
        if stance is None or abs(stance.at - at) > stale_s:
            return
        quat = stance.sample.quat
        trunk = Transform((0.0, 0.0, stance.height), multiply(about(UP, -yaw_of(quat)), quat))
        sensor = kinematics.sensor_poses(stance.sample.positions, trunk)[1]
        wary = self._blocked_by is not None
        view = survey(frame, sensor, LOWEST - wary * RELEASE_LOWER)
        if view.obstacle < self._settings.stop_mm / 1000 + wary * RELEASE_FARTHER:
            self._blocked_by, self._blocked_at = f"something is {view.obstacle:.2f} m ahead", at
        elif view.sight < BEAK + MIN_SIGHT:
            self._blocked_by, self._blocked_at = "the sensor cannot see the path", at
        elif at - self._blocked_at > RELEASE_AFTER_S:
            self._blocked_by = None
        max_vx = 0.0 if self._blocked_by else max(CREEP_VX, (view.sight - BEAK) / REACTION_S)
        self.clearance = Clearance(max_vx, at + stale_s)
