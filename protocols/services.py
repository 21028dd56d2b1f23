"""Where each service listens, and where things are under a root."""

from dataclasses import dataclass
from pathlib import Path

ROOT_VARIABLE = "ROBOT_ROOT"
MAX_SOCKET_PATH_BYTES = 107


@dataclass(frozen=True)
class Service:
    name: str
    socket: str
    max_line_bytes: int = 64 * 1024


ROBOTD = Service("robotd", "run/robotd.sock")
CONFIGD = Service("configd", "run/configd.sock")
UPDATERD = Service("updaterd", "run/updaterd.sock", max_line_bytes=1024 * 1024)
PADD = Service("padd", "run/padd/pad.sock")
TOFD = Service("tofd", "run/tofd/tof.sock")
MEDIAD = Service("mediad", "run/mediad/media.sock")
FLOCKD = Service("flockd", "run/flockd.sock")
WORLD = Service("world", "world.sock")

SOCKETS = {row.name: row for row in (ROBOTD, CONFIGD, UPDATERD, PADD, TOFD, MEDIAD, FLOCKD)}
"""A robot's own."""


@dataclass(frozen=True)
class Layout:
    """A robot's files. The root is `/` on a board, and a folder per duck in the simulator."""

    root: Path

    def socket(self, service: Service) -> Path:
        return self.root / service.socket

    def runtime(self, daemon: str) -> Path:
        return self.root / "run" / daemon

    def identity(self, daemon: str) -> Path:
        return self.runtime(daemon) / "identity.json"

    def resolve(self, path: str | Path) -> Path:
        """A robot's absolute path, such as `/var/lib/robot`, under this root."""
        return self.root / str(path).lstrip("/")

    @property
    def config(self) -> Path:
        return self.root / "etc/robot"

    @property
    def state(self) -> Path:
        return self.root / "var/lib/robot"

    @property
    def policies(self) -> Path:
        return self.root / "opt/robot/policies/current"
