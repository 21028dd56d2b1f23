"""The `token.*` and `consent.*` methods, which control network access and camera privacy."""

import hashlib
import hmac
from enum import StrEnum
from typing import Annotated

from pydantic import Field

from protocols.base_models import Maybe, NoParams, Params, Result, matching
from protocols.method import Effect, Event, Lane, Method
from protocols.net import Removed
from protocols.services import CONFIGD

MAX_TOKENS = 64
GRANTS_REPEAT_S = 5.0

TokenName = Annotated[
    str,
    matching(r"^[^\p{C}\p{Zl}\p{Zp}]*$", "one line of visible text", min_length=1, max_length=40),
]


def digest(secret: str) -> str:
    """The stored hash of a token. A token is 192 random bits, so it needs no salt or slow hash."""
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()


class TokenKind(StrEnum):
    VIEW = "view"
    DRIVE = "drive"


class Token(Result):
    name: str
    """Unique on this robot."""
    kind: TokenKind
    created_at: int


class HashedToken(Token):
    sha256: Annotated[str, matching(r"^[0-9a-f]{64}$", "64 hexadecimal digits", repr=False)]


class NewToken(Token):
    token: Annotated[str, Field(repr=False)]
    """The secret. It is returned only here, and cannot be read again."""


class Tokens(Result):
    tokens: tuple[Token, ...]


class CreateToken(Params):
    kind: TokenKind
    name: TokenName | None = None
    """If omitted, the token gets a numbered name such as `view-1`."""


class RevokeToken(Params):
    name: TokenName


class SetConsent(Params):
    granted: bool


class Consent(Result):
    granted: bool = False
    """Whether remote peers may use the camera and the microphone."""
    changed_at: int | None = None
    warning: Maybe[str] = None
    """Present while a withdrawal is in effect but not saved."""


class Grants(Result):
    """The consent and token hashes by which mediad admits peers."""

    consent: bool = False
    tokens: tuple[HashedToken, ...] = ()

    def check(self, secret: str) -> HashedToken | None:
        """The token that matches a peer's secret, or None."""
        offered = digest(secret)
        return next((t for t in self.tokens if hmac.compare_digest(t.sha256, offered)), None)


_CHANGES = Effect.CHANGES

# fmt: off
CREATE_TOKEN = Method("token.create", CreateToken, NewToken,
                      "Create a token for viewing or for driving. Only its hash is stored.",
                      service=CONFIGD, effect=_CHANGES, ours=True)
LIST_TOKENS = Method("token.list", NoParams, Tokens, "Each token's name, kind and age.",
                     service=CONFIGD, ours=True)
REVOKE_TOKEN = Method("token.revoke", RevokeToken, Removed, "Delete a token, and end its sessions.",
                      service=CONFIGD, effect=_CHANGES, ours=True)
SET_CONSENT = Method("consent.set", SetConsent, Consent,
                     "Open the camera and microphone to remote peers, or close them.",
                     service=CONFIGD, effect=_CHANGES, ours=True)
CONSENT_STATUS = Method("consent.status", NoParams, Consent, "Whether consent is given.",
                        service=CONFIGD, ours=True)
GRANTS = Event("consent.grants", Grants,
               "Consent and all token hashes, sent at each change and every 5 s.", ours=True)
SUBSCRIBE = Method("consent.subscribe", NoParams, Grants, "Get the grants, and stream changes.",
                   service=CONFIGD, effect=Effect.REVEALS, lane=Lane.STREAM, streams=GRANTS,
                   ours=True)
# fmt: on
