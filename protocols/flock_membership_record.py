"""A robot's flock membership: the flock, the robot's name in it, and the MQTT broker to use."""

import ipaddress
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from protocols.base_models import Params, matching
from protocols.flock_messages import COORDINATOR

Name = Annotated[str, matching(r"^[a-z0-9][a-z0-9-]{0,63}$", "up to 64 of a-z, 0-9 and -")]
"""A member's name. It is safe in an MQTT topic, and valid in quackd (other flocking software)."""

MAX_CA_BYTES = 32 * 1024

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_RESERVED_NAMES = (COORDINATOR, "flock", "all")


class Broker(Params):
    url: Annotated[str, matching(r"^\S*$", "without spaces", max_length=300)]
    """`mqtt://host[:port]`, or `mqtts://` for TLS."""
    username: Annotated[str, Field(min_length=1, max_length=256)] | None = None
    password: Annotated[str | None, Field(min_length=1, max_length=1024, repr=False)] = None
    ca_pem: Annotated[str | None, Field(min_length=1, max_length=MAX_CA_BYTES, repr=False)] = None
    """The certificates to trust, instead of the system's certificates."""

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if "@" in url:
            raise ValueError("give the username and password apart from the address")
        extras = parts.path.strip("/") or parts.query or parts.fragment
        try:
            bad_port = parts.port == 0
        except ValueError:
            bad_port = True
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or bad_port or extras:
            raise ValueError("write the broker as mqtt://host:port or mqtts://host:port")
        return url

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.ca_pem and not self.tls:
            raise ValueError("certificates need an mqtts:// address")
        if not self.password and not self.on_loopback:
            raise ValueError(
                "whoever can publish to the broker can move this robot, "
                "so one on another machine needs a username and a password"
            )
        return self

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        parts = urlsplit(self.url)
        return parts.port or _DEFAULT_PORTS[parts.scheme]

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def on_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


class Membership(Params):
    flock: Annotated[
        str, matching(r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$", "up to 64 letters, digits and _.-")
    ]
    name: Name
    broker: Broker

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if name in _RESERVED_NAMES:
            raise ValueError(f"{', '.join(_RESERVED_NAMES)} mean something else on the bus")
        return name


class MembershipRecord(Params):
    """`var/lib/robot/flockd/membership.json`, which exists only while the robot is in a flock."""

    format_version: Literal[1] = 1
    membership: Membership
