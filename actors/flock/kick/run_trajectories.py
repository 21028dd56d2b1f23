"""Collects the paths of the robots and the ball during a run, from the members' presence messages.

Each robot's odometry has its own origin, so the ball is the shared landmark. Each path is shifted
until that robot's first sighting of the ball lies on the ball's last known position. A robot that
never saw the ball cannot be placed, and is left out.
"""

from actors.body.planar_geometry import Point
from protocols.flock import Trail
from protocols.flock_messages import Presence

MAX_POINTS = 4000
_ROBOT_SPACING_M = 0.04
_BALL_SPACING_M = 0.2


class Trajectories:
    def __init__(self) -> None:
        self.ball_path: list[Point] = []
        self._paths: dict[str, list[Point]] = {}
        self._yaws: dict[str, float] = {}
        self._offsets: dict[str, Point] = {}
        self._points_left = MAX_POINTS

    def on_presence(self, presence: Presence, kicker: str | None) -> None:
        name = presence.src
        if presence.pose:
            x, y, yaw = presence.pose
            self._yaws[name] = yaw
            self._extend(self._paths.setdefault(name, []), Point(x, y), _ROBOT_SPACING_M)
        if presence.ball:
            ball = Point(*presence.ball)
            self.ball_path = self.ball_path or [Point()]
            offset = self._offsets.setdefault(name, self.ball_path[-1] - ball)
            if name == kicker or presence.done:
                self._extend(self.ball_path, ball + offset, _BALL_SPACING_M)

    def robot_trails(self) -> tuple[Trail, ...]:
        return tuple(
            Trail(name=name, path=tuple((p + offset).rounded() for p in path), yaw=self._yaws[name])
            for name, offset in sorted(self._offsets.items())
            if (path := self._paths.get(name))
        )

    def _extend(self, path: list[Point], point: Point, spacing_m: float) -> None:
        if self._points_left and (not path or (point - path[-1]).length >= spacing_m):
            self._points_left -= 1
            path.append(point)
