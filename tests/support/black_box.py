"""Recordings, made and replayed in virtual time."""

from actors.robot.blackbox import mcap_file, replay_settings
from actors.robot.blackbox.replay import replay
from actors.robot.blackbox.retention import filed
from protocols import recording
from robotctl.locate import BOARD
from tests.support.virtual_robot import VirtualRobot


def recorded_duck(root, **settings):
    return VirtualRobot(root, black_box={"enabled": True}, **settings)


def saved(duck):
    folder = recording.folder(duck.layout)
    return filed(folder) if folder.exists() else []


def replayed(path, **changes):
    """Each step, given a file or a Recording, and tables of robotd.toml."""
    found = path if isinstance(path, mcap_file.Recording) else mcap_file.read(path)
    settings = replay_settings.settings_for(found.setup, [changes])
    return list(replay(found, replay_settings.controller_for(settings, BOARD)))


def differing(steps):
    return [(step.recorded.number, step.differences) for step in steps if step.differences]
