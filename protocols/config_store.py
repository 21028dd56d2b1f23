"""`var/lib/robot/config/config.json`: what configd keeps. No wifi secret is ever part of it."""

from typing import Annotated

from pydantic import ConfigDict, Field

from protocols.consent import Consent, Grants, HashedToken
from protocols.models import Result
from protocols.system import Pin, RobotName

FORMAT_VERSION = 1


class Versioned(Result):
    format_version: Annotated[int, Field(ge=1)] = FORMAT_VERSION


class StoredConfig(Versioned):
    # What a later release has added must outlive a rollback.
    model_config = ConfigDict(extra="allow")

    name: RobotName | None = None
    """None until the owner chooses one."""
    pairing_pin: Annotated[Pin, Field(repr=False)]
    consent: Consent = Consent()
    tokens: tuple[HashedToken, ...] = ()

    @property
    def grants(self) -> Grants:
        return Grants(consent=self.consent.granted, tokens=self.tokens)

    def without_grants(self) -> "StoredConfig":
        return StoredConfig(name=self.name, pairing_pin=self.pairing_pin)
