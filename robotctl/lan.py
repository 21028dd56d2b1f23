"""Robots on a LAN, for scripts. Its libraries load when they are first used.

from robotctl import lan

with lan.announce(lan.microduck("duck-01")):
    for robot in lan.discover(timeout_s=3):
        print(robot.manifest_id, robot.addresses)
"""

from protocols import flock
from protocols.discovery import DiscoveredRobot, RecordError, ServiceRecord
from protocols.flock_membership import Broker
from protocols.manifest import Manifest, microduck
from robotctl.client import Robot
from transports.lan_extra import MissingExtraError
from transports.mdns.announcement import Announcement, announce
from transports.mdns.browser import discover
from transports.mqtt.connection import BrokerConnection as Connection
from transports.mqtt.flock_bus import Bus, MqttBus, Subscription

__all__ = [
    "Announcement", "Broker", "Bus", "Connection", "DiscoveredRobot", "Manifest", "MismatchError",
    "MissingExtraError", "MqttBus", "RecordError", "ServiceRecord", "Subscription", "announce",
    "discover", "fetch_manifest", "microduck",
]  # fmt: skip


class MismatchError(ValueError):
    """A manifest is not the one that was announced."""


def fetch_manifest(robot: Robot, announced: DiscoveredRobot | None = None) -> Manifest:
    """Ask a robot for its manifest, and check it against what was announced.

    It takes a robot that you have chosen, as anyone can announce an address to collect a token.
    """
    manifest = Manifest.model_validate(robot.call(flock.MANIFEST).manifest)
    if announced and not announced.matches(manifest):
        raise MismatchError(
            f"the robot's manifest has the digest {manifest.digest()}, "
            f"but {announced.instance!r} announces {announced.digest!r}"
        )
    return manifest
