"""flockd's optional settings file, `etc/robot/flockd.toml`.

Which flock the robot has joined is stored elsewhere: see `protocols.flock_membership_record`.
"""

from typing import Annotated

from pydantic import AfterValidator, Field

from protocols.access import DaemonSettings
from protocols.base_models import Section, matching
from protocols.discovery import SERVICE_TYPE, check_service_type

Coordinate = Annotated[float, Field(ge=-1000, le=1000)]


class MqttSettings(Section):
    topic_prefix: Annotated[
        str, matching(r"^[\w.-]+(/[\w.-]+)*$", "words joined by slashes", max_length=128)
    ] = "quackd"


class DiscoverySettings(Section):
    announce: bool = True
    service_type: Annotated[str, AfterValidator(check_service_type)] = SERVICE_TYPE


class MemberSettings(Section):
    start: tuple[Coordinate, Coordinate, Coordinate] | None = None
    """The robot's x, y and yaw when robotd starts, in a frame that the whole flock shares.
    Without it, the robot neither sends nor follows hints about the ball's position."""
    clock: str = "actors.flock.clock.Clock"


class FlockSettings(DaemonSettings):
    member: MemberSettings = MemberSettings()
    bus: MqttSettings = MqttSettings()
    discovery: DiscoverySettings = DiscoverySettings()
