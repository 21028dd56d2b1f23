"""The format of configd's store, `var/lib/robot/config/config.json`. It has no wifi passwords."""

from enum import StrEnum
from typing import Annotated, Literal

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
    revoked_bonds: Annotated[tuple[str, ...], Field(exclude_if=lambda macs: not macs)] = ()
    """Bluetooth bonds that were removed while the disk was bad. BlueZ may load them again."""

    @property
    def grants(self) -> Grants:
        return Grants(consent=self.consent.granted, tokens=self.tokens)

    def has_token(self, name: str) -> bool:
        return any(token.name == name for token in self.tokens)

    def without_grants(self) -> "StoredConfig":
        return StoredConfig(name=self.name, pairing_pin=self.pairing_pin)


class RevocationKind(StrEnum):
    CONSENT = "consent"
    TOKEN = "token"
    BOND = "bond"


class Revocation(Result):
    kind: RevocationKind
    name: str
    """A token's name or a bond's address. Empty for consent."""
    at_unix_ns: int


class UnsavedRevocations(Result):
    """`run/configd/revocations.json`, which exists only while the store lacks some of them."""

    format_version: Literal[1] = 1
    revocations: tuple[Revocation, ...]
