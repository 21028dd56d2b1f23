"""The format of configd's store, `var/lib/robot/config/config.json`. It has no wifi passwords."""

from typing import Annotated

from pydantic import ConfigDict, Field

from protocols.base_models import Result
from protocols.consent import Consent, Grants, HashedToken
from protocols.system import Pin, RobotName

FORMAT_VERSION = 1


class Versioned(Result):
    format_version: Annotated[int, Field(ge=1)] = FORMAT_VERSION


class StoredConfig(Versioned):
    # Keep unknown members, so that those added by a later release survive a rollback.
    model_config = ConfigDict(extra="allow")

    name: RobotName | None = None
    """None until the owner chooses a name."""
    pairing_pin: Annotated[Pin, Field(repr=False)]
    consent: Consent = Consent()
    tokens: tuple[HashedToken, ...] = ()

    @property
    def grants(self) -> Grants:
        return Grants(consent=self.consent.granted, tokens=self.tokens)

    def without_grants(self) -> "StoredConfig":
        return StoredConfig(name=self.name, pairing_pin=self.pairing_pin)
