"""Finds the robot's root folder: on the board that this runs on, or in the running simulation."""

import os
import stat
import sys
from pathlib import Path

from protocols.services import ROBOTD, ROOT_VARIABLE, WORLD, Layout, Service

BOARD = Layout(Path("/"))
# Leaves room for `ducktroupe-<uid>/duck-NN/run/mediad/media.sock` within a socket's 107 bytes.
_MAX_TMPDIR_BYTES = 48


def default_sim_root() -> Path:
    """The simulator's default folder. It is created if needed, and is private to this user."""
    root = _sim_root()
    root.mkdir(mode=0o700, exist_ok=True)
    if not _is_private(root):
        raise PermissionError(
            f"{root} is not a folder that only you can open: remove it, or give --root"
        )
    return root


def named_root(root: str | Path | None = None) -> Path | None:
    """The root that the user chose, by argument or in the environment."""
    chosen = root or os.environ.get(ROOT_VARIABLE)
    return Path(chosen).expanduser().absolute() if chosen else None


def find_robot(root: str | Path | None = None, duck: int | None = None) -> Layout:
    """`root` is a robot's or a simulator's folder. `duck` picks a simulated duck, from 1."""
    folder = named_root(root)
    if folder is None and sys.platform != "linux":  # No simulator runs here.
        folder = BOARD.root
    if folder is None:
        # Any user can create a socket in /tmp, so only a private folder is trusted.
        simulated = duck is not None or not is_installed(BOARD)
        folder = _sim_root() if simulated and _is_private(_sim_root()) else BOARD.root
    # Unlike Path.is_dir, os.path.isdir does not raise if permission is denied.
    if duck is not None or os.path.isdir(folder / "duck-1"):  # noqa: PTH112
        return Layout(folder / f"duck-{duck or 1}")
    return Layout(folder)


def socket_of(service: Service, robot: Layout) -> Path:
    """A service's socket. The simulator's `world` socket is under the robot's parent folder."""
    return Layout(robot.root.parent).socket(WORLD) if service == WORLD else robot.socket(service)


def is_installed(robot: Layout) -> bool:
    return any(map(os.path.exists, (robot.config, robot.socket(ROBOTD))))


def how_to_start(service: Service, robot: Layout) -> str:
    """Advice for the user about a service that is not answering."""
    if sys.platform != "linux":
        return "name a robot with --address or --robot, as the simulator runs on Linux only"
    if service == WORLD:
        return 'start a simulator with "robotctl sim", or name one with --root'
    if robot == BOARD and is_installed(robot):
        return f'see "systemctl status {service.name}" and "journalctl -u {service.name}"'
    if socket_of(WORLD, robot).is_socket():
        if not is_installed(robot):
            return f'the simulation has no {robot.root.name}: see "robotctl sim --ducks"'
        return f"see the simulator's output, and {robot.log(service.name)}"
    return 'start a simulated robot with "robotctl sim", or name a robot with --root'


def _sim_root() -> Path:
    temporary = os.environ.get("TMPDIR", "")
    if not temporary.startswith("/") or len(os.fsencode(temporary)) > _MAX_TMPDIR_BYTES:
        temporary = "/tmp"
    return Path(temporary, f"ducktroupe-{os.getuid()}")


def _is_private(folder: Path) -> bool:
    try:
        found = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077
