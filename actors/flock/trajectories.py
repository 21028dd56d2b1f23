"""Where the ducks and the ball went in a run, from the members' own reports.

Each duck's odometry has an origin of its own. Its first sighting of the ball pins that to the
others', so a duck that never saw the ball has no trail.
"""

from protocols.flock import Trail
from protocols.flock_messages import Presence

MAX_POINTS = 4000
_STRIDE_M, _ROLL_M = 0.04, 0.2


class Trajectories:
    def __init__(self) -> None:
        self._paths: dict[str, list[complex]] = {}
        self._yaws: dict[str, float] = {}
        self._shifts: dict[str, complex] = {}
        self._ball: list[complex] = []
        self._room = MAX_POINTS

    def hear(self, presence: Presence, *, kicker: str | None) -> None:
        name = presence.src
        if presence.pose:
            x, y, self._yaws[name] = presence.pose
            self._extend(self._paths.setdefault(name, []), complex(x, y), _STRIDE_M)
        if presence.ball:
            seen = complex(*presence.ball)
            self._ball = self._ball or [0j]
            shift = self._shifts.setdefault(name, self._ball[-1] - seen)
            if name == kicker or presence.done:
                self._extend(self._ball, seen + shift, _ROLL_M)

    def ducks(self) -> tuple[Trail, ...]:
        return tuple(
            Trail(name=name, path=_pairs(self._paths[name], shift), yaw=self._yaws[name])
            for name, shift in sorted(self._shifts.items())
            if self._paths.get(name)
        )

    def ball(self) -> tuple[tuple[float, float], ...]:
        return _pairs(self._ball, 0j)

    def _extend(self, path: list[complex], point: complex, least_m: float) -> None:
        if self._room and (not path or abs(point - path[-1]) >= least_m):
            self._room -= 1
            path.append(point)


def _pairs(path: list[complex], shift: complex) -> tuple[tuple[float, float], ...]:
    return tuple((round((p + shift).real, 3), round((p + shift).imag, 3)) for p in path)
