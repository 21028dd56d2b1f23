"""Every rule about who is let in from the network, and what each caller may do."""

import hmac
import ipaddress
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlsplit

from protocols import system
from protocols.consent import Grants, HashedToken, digest
from protocols.errors import Code, RpcError
from protocols.media_settings import WebSettings
from protocols.method import AnyMethod, Effect
from protocols.remote import AccessLevel, CloseCode
from protocols.services import MEDIAD, ROBOTD, TOFD

NO_CONSENT = 'the camera and microphone are closed: the owner must run "robotctl consent on"'
NO_GRANTS = "configd is not answering, so nobody can be admitted: try again"
_HOW = 'send one as "Authorization: Bearer" or ?token=, from "robotctl token create"'


class HttpError(Exception):
    """A request that is not served. The message never quotes it."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Principal:
    """What a caller was admitted with."""

    token: HashedToken | None

    @property
    def standing(self) -> AccessLevel:
        return AccessLevel(self.token.kind) if self.token else AccessLevel.ANONYMOUS

    @property
    def name(self) -> str:
        return self.token.name if self.token else "anonymous"

    @property
    def drives(self) -> bool:
        return self.standing is AccessLevel.DRIVE

    def may_call(self, method: AnyMethod) -> bool:
        """Of the methods that the network carries."""
        if self.token:
            return self.drives or method.effect.open_to_all
        # Logs, networks and the update history are not for passers-by.
        public = method.service in (ROBOTD, TOFD, MEDIAD) or method is system.INFO
        return public and method.effect is Effect.READS


class Authenticator:
    def __init__(self, settings: WebSettings) -> None:
        self._settings = settings
        self._origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}
        self.grants: Grants | None = None
        """None while configd is silent, when nobody is admitted, with a token or without."""

    @property
    def consent(self) -> bool:
        return self.grants is not None and self.grants.consent

    def check_origin(self, origin: str | None, host: str, console_port: int | None) -> None:
        """`host` is the `Host` header, so the console is whatever the browser calls it."""
        if origin is None or origin.lower() in self._origins:
            return
        page, asked = _endpoint(origin), _endpoint(f"{origin.partition('://')[0]}://{host}")
        if not page or not asked or page not in (asked, (asked[0], console_port)):
            reason = "that Origin is not allowed: see allowed_origins in robotd.toml"
            raise HttpError(HTTPStatus.FORBIDDEN, reason)

    def admit(self, secret: str | None, host: str) -> Principal:
        if self.grants is None:
            raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, NO_GRANTS)
        if secret is not None:
            if token := self.grants.check(secret):
                return Principal(token)
            raise HttpError(HTTPStatus.UNAUTHORIZED, f"the token is wrong or revoked: {_HOW}")
        if not self._settings.anonymous_viewing:
            raise HttpError(HTTPStatus.UNAUTHORIZED, f"a token is needed: {_HOW}")
        if not self._is_our_name(host):
            reason = f"a token is needed to reach the robot by that name: {_HOW}"
            raise HttpError(HTTPStatus.UNAUTHORIZED, reason)
        return Principal(None)

    def opens_files(self, cookie: str) -> bool:
        tokens = self.grants.tokens if self.grants else ()
        return cookie.isascii() and any(hmac.compare_digest(files_key(t), cookie) for t in tokens)

    def check_call(self, badge: Principal, method: AnyMethod) -> None:
        if not badge.may_call(method):
            who = "a view token" if badge.token else "a caller with no token"
            raise RpcError(Code.PERMISSION_DENIED, f"{who} may not call {method.name}")
        if method.needs_consent and not self.consent:
            raise RpcError(Code.PERMISSION_DENIED, NO_CONSENT)

    def objection(self, badge: Principal, *, watching: bool) -> tuple[CloseCode, str] | None:
        """Why someone who was admitted must now leave."""
        if self.grants is None:
            return CloseCode.TRY_LATER, NO_GRANTS
        if badge.token and badge.token not in self.grants.tokens:
            return CloseCode.TOKEN_REVOKED, "the token was revoked"
        if watching and not self.consent:
            return CloseCode.CONSENT_WITHDRAWN, NO_CONSENT
        return None

    def _is_our_name(self, host: str) -> bool:
        """A site that points its own name at the robot passes the Origin check. These it cannot."""
        name, _ = _endpoint(f"http://{host}") or ("", 0)
        try:
            ipaddress.ip_address(name)
        except ValueError:
            listed = {endpoint[0] for each in self._origins if (endpoint := _endpoint(each))}
            return bool(name) and ("." not in name.removesuffix(".local") or name in listed)
        return True


def files_key(token: HashedToken) -> str:
    """For a cookie, which a browser also sends to the host's other ports: so not the token."""
    return digest(f"console files {token.sha256}")


def _endpoint(url: str) -> tuple[str, int] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (KeyError, ValueError):
        return None
    return (parts.hostname, port) if parts.hostname else None
