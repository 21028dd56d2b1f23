"""What `robotctl sim` does: it stands in for systemd, and for the ducks' owner."""

from dataclasses import dataclass
from pathlib import Path

DEFAULT_PORT = 8080


class LaunchError(Exception):
    """The simulator cannot run. `status` is the exit status to give."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Options:
    root: Path
    ducks: int = 1
    seed: int = 0
    port: int = DEFAULT_PORT
    services: str | None = None
    """Names with commas between. None is all for one duck, and what a flock needs for several."""
    rescue: bool = True
    servo_power: bool = True
    robotctl: str = "robotctl"
    """How the user reaches this simulation from another terminal."""
    broker: str | None = None
    """The address of an MQTT broker to use, in place of one of our own."""
    announce: bool = False
