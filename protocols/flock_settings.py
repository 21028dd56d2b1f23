"""`etc/robot/flockd.toml`, which a robot does not need. `robotctl flock join` sets the rest."""

from typing import Annotated

from pydantic import Field

from protocols.access import DaemonSettings
from protocols.shapes import Section


class BusSettings(Section):
    topic_prefix: Annotated[str, Field(max_length=128, pattern=r"^[\w.-]+(/[\w.-]+)*$")] = "quackd"


class DiscoverySettings(Section):
    announce: bool = True
    service_type: Annotated[str, Field(pattern=r"^_[a-z0-9-]{1,15}\._tcp\.local\.$")] = (
        "_quackd._tcp.local."
    )


class FlockSettings(DaemonSettings):
    bus: BusSettings = BusSettings()
    discovery: DiscoverySettings = DiscoverySettings()
