"""The options and error messages that the blocking and the asyncio WebSocket streams share.

Both open the TCP socket themselves and give it to `websockets`, which then uses no proxy and
follows no redirect. A proxy or a redirect could send the token to another host.
"""

import logging
import os
import ssl
from http import HTTPStatus
from pathlib import Path
from typing import Any

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from protocols.errors import Code, RpcError, UnreachableError
from protocols.rpc import MAX_REPLY_BYTES
from protocols.rpc_client_core import Server
from protocols.web_wire_formats import CloseCode
from robotctl.errors import AddressError

CONNECT_TIMEOUT_S = 5.0
CLOSE_TIMEOUT_S = 0.5
MAX_UNREAD = 128
"""Beyond this many unread messages, the oldest is dropped.

A stream cannot stop reading instead, because the robot's pings would go unanswered.
"""
CONNECTION_ERRORS = (OSError, ValueError, WebSocketException)

_DENIAL_CODES = (
    HTTPStatus.UNAUTHORIZED,
    HTTPStatus.FORBIDDEN,
    CloseCode.TOKEN_REVOKED,
    CloseCode.CONSENT_WITHDRAWN,
)


def connect_options(url: str, token: str | None, ca_file: Path | None) -> dict[str, Any]:
    """The keyword arguments for either `connect` function of `websockets`."""
    try:
        tls = ssl.create_default_context(cafile=ca_file) if url.startswith("wss:") else None
    except OSError as error:
        cause = "it is not a PEM file" if isinstance(error, ssl.SSLError) else error.strerror
        raise AddressError(f"cannot trust {ca_file}: {cause}") from None
    return {
        "ssl": tls,
        "additional_headers": {"Authorization": f"Bearer {token}"} if token else {},
        "compression": None,
        "max_size": MAX_REPLY_BYTES,
        "open_timeout": CONNECT_TIMEOUT_S,
        "close_timeout": CLOSE_TIMEOUT_S,
        # The default logger would record the headers, including the token.
        "logger": logging.Logger(__name__, logging.CRITICAL),
    }


def explain(error: Exception, server: Server, token: str | None) -> RpcError:
    """The error to raise for one of `CONNECTION_ERRORS`."""
    code: int
    match error:
        case InvalidStatus(response=response) if not 300 <= response.status_code < 400:
            code = response.status_code
            body = response.body.decode(errors="replace").strip().partition("\n")[0]
            reason = body or response.reason_phrase
        case ConnectionClosed(rcvd=close_frame) if close_frame and close_frame.reason:
            code = close_frame.code
            reason = close_frame.reason
        case _:
            return server.lost(OSError(_cause(error)))
    # A server that is not a robot may quote the request in its error page.
    reason = (reason.replace(token, "...") if token else reason)[:200]
    if code in _DENIAL_CODES:
        return UnreachableError(Code.PERMISSION_DENIED, f"{server.name} says: {reason}")
    return server.lost(OSError(f"{code}: {reason}"))


def _cause(error: Exception) -> str:
    match error:
        case ConnectionClosed():
            return "it closed the connection"
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted: {error.verify_message}"
        case ssl.SSLEOFError():
            pass
        case ssl.SSLError():
            return f"TLS failed with {error.reason}, so try ws://"
        case TimeoutError() if not error.errno:
            return "timed out"
        case OSError(errno=int(number), strerror=str(text)):
            # asyncio replaces the system's text with "Connect call failed".
            return os.strerror(number) if text.startswith("Connect call failed") else text
    return "no WebSocket answered; with TLS on the robot, use wss://"
