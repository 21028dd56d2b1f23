"""`etc/robot/flockd.toml`, which a robot does not need. `robotctl flock join` sets the rest."""

from typing import Annotated

from pydantic import AfterValidator, Field

from protocols.access import DaemonSettings
from protocols.discovery import SERVICE_TYPE, check_service_type
from protocols.models import Section

Metres = Annotated[float, Field(ge=-1000, le=1000)]


class MqttSettings(Section):
    topic_prefix: Annotated[str, Field(max_length=128, pattern=r"^[\w.-]+(/[\w.-]+)*$")] = "quackd"


class DiscoverySettings(Section):
    announce: bool = True
    service_type: Annotated[str, AfterValidator(check_service_type)] = SERVICE_TYPE


class MemberSettings(Section):
    start: tuple[Metres, Metres, Metres] | None = None
    """x, y and yaw of where the robot stands when robotd starts, on axes that the flock shares.
    Without it, the robot neither gives nor follows hints."""
    clock: str = "actors.flock.clock.Clock"


class FlockSettings(DaemonSettings):
    member: MemberSettings = MemberSettings()
    bus: MqttSettings = MqttSettings()
    discovery: DiscoverySettings = DiscoverySettings()
