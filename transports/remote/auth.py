"""Authenticates network peers by token and Origin, and decides which methods each may call."""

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
from protocols.robot import Refusal
from protocols.services import MEDIAD, ROBOTD, TOFD
from protocols.web_wire_formats import AccessLevel, CloseCode

NO_CONSENT = 'the camera and microphone are closed: the owner must run "robotctl consent on"'
NO_GRANTS = "configd is not answering, so nobody can be admitted: try again"


class HttpError(Exception):
    """Refuses a request. The reason must not quote the request, which may contain a token."""

    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass(frozen=True)
class Principal:
    """An authenticated peer's identity. An anonymous viewer has no token."""

    token: HashedToken | None

    @property
    def level(self) -> AccessLevel:
        return AccessLevel(self.token.kind) if self.token else AccessLevel.ANONYMOUS

    @property
    def name(self) -> str:
        return self.token.name if self.token else "anonymous"

    @property
    def may_drive(self) -> bool:
        return self.level is AccessLevel.DRIVE

    def may_call(self, method: AnyMethod) -> bool:
        """Whether this peer's access level allows `method`.

        Methods that no network peer may call are not checked here: the gateway refuses them first.
        """
        if self.token:
            return self.may_drive or method.effect.open_to_all
        # Anonymous viewers may not read logs, wifi networks or the update history.
        public = method.service in (ROBOTD, TOFD, MEDIAD) or method is system.INFO
        return public and method.effect is Effect.READS


class Authenticator:
    def __init__(self, settings: WebSettings) -> None:
        self._settings = settings
        self._origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}
        self.grants: Grants | None = None
        """The valid tokens and the owner's consent, from configd. While None, peers are refused."""

    @property
    def consent(self) -> bool:
        return self.grants is not None and self.grants.consent

    def check_origin(self, origin: str | None, host: str, console_port: int | None) -> None:
        """Allow scripts (which send no Origin), configured origins, and the robot's own pages."""
        if origin is None or origin.lower() in self._origins:
            return
        page = _host_and_port(origin)
        robot = _host_and_port(f"{origin.partition('://')[0]}://{host}")
        if not page or not robot or page not in (robot, (robot[0], console_port)):
            reason = "that Origin is not allowed: see allowed_origins in robotd.toml"
            raise HttpError(HTTPStatus.FORBIDDEN, reason)

    def authenticate(self, secret: str | None, host: str) -> Principal:
        if self.grants is None:
            raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, NO_GRANTS)
        if secret is not None:
            if token := self.grants.check(secret):
                return Principal(token)
            reason = "the token is wrong or revoked"
        elif not self._settings.anonymous_viewing:
            reason = "a token is needed"
        elif not self._is_safe_host(host):
            reason = "a token is needed to reach the robot by that name"
        else:
            return Principal(None)
        advice = 'send one as "Authorization: Bearer" or ?token=, from "robotctl token create"'
        raise HttpError(HTTPStatus.UNAUTHORIZED, f"{reason}: {advice}")

    def accepts_cookie(self, cookie: str) -> bool:
        tokens = self.grants.tokens if self.grants else ()
        return cookie.isascii() and any(hmac.compare_digest(cookie_for(t), cookie) for t in tokens)

    def check_call(self, principal: Principal, method: AnyMethod) -> None:
        if not principal.may_call(method):
            who = "a view token" if principal.token else "a caller with no token"
            raise RpcError(Code.PERMISSION_DENIED, f"{who} may not call {method.name}")
        if method.needs_consent and not self.consent:
            raise RpcError(Code.PERMISSION_DENIED, NO_CONSENT, Refusal.NO_CONSENT)

    def close_reason(self, principal: Principal, *, watching: bool) -> tuple[CloseCode, str] | None:
        """The close code and reason if the current grants no longer allow this peer, else None."""
        if self.grants is None:
            return CloseCode.TRY_LATER, NO_GRANTS
        if principal.token and principal.token not in self.grants.tokens:
            return CloseCode.TOKEN_REVOKED, "the token was revoked"
        if watching and not self.consent:
            return CloseCode.CONSENT_WITHDRAWN, NO_CONSENT
        return None

    def _is_safe_host(self, host: str) -> bool:
        """Whether the Host header is one that a DNS rebinding attack cannot use.

        Safe hosts are an IP address, a name with no dots, such a name followed by `.local`, and
        any host in `allowed_origins`.
        """
        name, _ = _host_and_port(f"http://{host}") or ("", 0)
        try:
            ipaddress.ip_address(name)
        except ValueError:
            listed = {parts[0] for origin in self._origins if (parts := _host_and_port(origin))}
            return bool(name) and ("." not in name.removesuffix(".local") or name in listed)
        return True


def cookie_for(token: HashedToken) -> str:
    """The cookie that lets a browser load the console's files.

    It is a hash and not the token itself, because browsers also send a cookie to servers on the
    host's other ports.
    """
    return digest(f"console files {token.sha256}")


def _host_and_port(url: str) -> tuple[str, int] | None:
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (KeyError, ValueError):
        return None
    return (parts.hostname, port) if parts.hostname else None
