"""Notices that a service's main process has hung, as systemd's watchdog does on a robot."""

from pathlib import Path

from ducklib.rate_limiter import RateLimiter
from protocols.services import Service


class Watchdog:
    """Measures how long a service has gone without sending `WATCHDOG=1`.

    The caller must create a new Watchdog each time that the service sends a message. The time is
    counted in checks (at most one per `ping_s`) and not in seconds, so that a pause of the whole
    machine does not look like a hang.
    """

    def __init__(self, service: Service) -> None:
        self._checks = RateLimiter(1 / service.ping_s)
        self._max_checks = service.max_missed_pings + 1
        self._silent_checks = 0

    def expired(self, pid: int, now: float) -> bool:
        if self._checks.allow(now):
            self._silent_checks = 0 if _is_suspended(pid) else self._silent_checks + 1
        return self._silent_checks > self._max_checks


def _is_suspended(pid: int) -> bool:
    """Whether a process and all its children are stopped, as when a user pauses a whole service."""
    try:
        state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0]
        children = Path(f"/proc/{pid}/task/{pid}/children")
        return state in b"TtZ" and all(map(_is_suspended, map(int, children.read_text().split())))
    except OSError:  # The process has just exited.
        return True
