"""Makes and replays black box recordings in virtual time."""

from actors.robot.blackbox import mcap_file
from actors.robot.blackbox.replay import replay
from actors.robot.blackbox.replay_settings import settings_for
from actors.robot.blackbox.retention import list_recordings
from actors.robot.policy.registry import PolicyRegistry
from protocols import recording
from robotctl.local_root import BOARD
from tests.support.virtual_robot import VirtualRobot


def recorded_duck(root, **settings):
    return VirtualRobot(root, black_box={"enabled": True}, **settings)


def saved(duck):
    folder = recording.folder(duck.layout)
    return list_recordings(folder) if folder.exists() else []


def buffered_segments(duck):
    return duck.socket.inline._black_box._buffer.segments


def replayed(source, **changes):
    """The steps of replaying a file or a Recording. `changes` are tables of robotd.toml."""
    found = source if isinstance(source, mcap_file.Recording) else mcap_file.read(source)
    settings = settings_for(found.setup, changes)
    return list(replay(found, settings, PolicyRegistry(settings.policy, BOARD)))


def differing(steps):
    return [(step.recorded.number, step.differences) for step in steps if step.differences]
