"""The Python API for announcing and discovering robots on a LAN, and for a flock's MQTT bus.

from robotctl import lan

with lan.announce(lan.microduck("duck-01")):
    for robot in lan.discover(timeout_s=3):
        print(robot.manifest_id, robot.addresses)
"""

from protocols import flock
from protocols.capability_manifest import Manifest, microduck
from protocols.discovery import DiscoveredRobot, RecordError, ServiceRecord
from protocols.flock_membership_record import Broker
from robotctl.client import Robot
from transports.lan_extra import MissingExtraError
from transports.mdns.announcer import Announcement, announce
from transports.mdns.browser import discover
from transports.mqtt.flock_bus import Bus, MqttBus, Subscription
from transports.mqtt.reconnecting_client import BrokerConnection as Connection

__all__ = [
    "Announcement", "Broker", "Bus", "Connection", "DiscoveredRobot", "Manifest", "MismatchError",
    "MissingExtraError", "MqttBus", "RecordError", "ServiceRecord", "Subscription", "announce",
    "discover", "fetch_manifest", "microduck",
]  # fmt: skip


class MismatchError(ValueError):
    """A robot's manifest does not match the digest that it announced."""


def fetch_manifest(robot: Robot, announced: DiscoveredRobot | None = None) -> Manifest:
    """Ask a robot for its manifest, and check it against what was announced.

    The caller supplies the connection. Connecting to an announced address would be unsafe, because
    anyone on the LAN could announce their own address and so receive the access token.
    """
    manifest = Manifest.model_validate(robot.call(flock.MANIFEST).manifest)
    if announced and not announced.matches(manifest):
        raise MismatchError(
            f"the robot's manifest has the digest {manifest.digest()}, "
            f"but {announced.instance!r} announces {announced.digest!r}"
        )
    return manifest
