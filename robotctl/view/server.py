"""Starts viser's server, and adds the protection that it lacks.

viser accepts a WebSocket from any web page, opens a public tunnel for any client that asks, and
has no setting for either.
"""

import contextlib
import io
import re
import socket
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import viser
from websockets.asyncio.server import ServerConnection, serve
from websockets.http11 import Request, Response

# The host's name is checked because another site can point its own name at this machine.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")
# The page is one file, which unpacks its scripts, fonts and images into data: and blob: URLs.
_CONTENT_POLICY = (
    "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"
)

_RequestHandler = Callable[[ServerConnection, Request], Response | None]


class _UnsharedServer(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Does nothing."""


def start(listener: socket.socket) -> viser.ViserServer:
    """Serve on a listening socket, from a thread of viser's own."""

    def guarded_serve(handler: Any, *_: object, process_request: Any, **options: Any) -> serve:
        return serve(handler, sock=listener, process_request=_guard(process_request), **options)

    with (
        patch("websockets.asyncio.server.serve", side_effect=guarded_serve) as patched,
        contextlib.redirect_stdout(io.StringIO()),  # viser prints a banner, even if not verbose.
    ):
        host, port = listener.getsockname()
        server = _UnsharedServer(host, port, verbose=False)
    if not patched.called:
        server.stop()
        raise OSError(f"viser {viser.__version__} cannot be closed to other sites: install 1.1")
    return server


def _guard(serve_file: _RequestHandler) -> _RequestHandler:
    def process_request(connection: ServerConnection, request: Request) -> Response | None:
        host = ",".join(request.headers.get_all("Host"))
        foreign_origins = set(request.headers.get_all("Origin")) - {f"http://{host}"}
        if foreign_origins or not _LOOPBACK_HOST.fullmatch(host):
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the link that was printed.\n")
        if "?" in request.path:
            # A query can tell the page to take its scene, which may hold HTML, from elsewhere.
            redirect = connection.respond(HTTPStatus.SEE_OTHER, "")
            redirect.headers["Location"] = "/"
            return redirect
        if response := serve_file(connection, request):
            response.headers["Content-Security-Policy"] = _CONTENT_POLICY
        return response

    return process_request
