"""The HTTP routes of mediad's two ports. Every request is authenticated, whatever its path."""

import contextlib
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from http import HTTPStatus
from pathlib import Path

from aiohttp import hdrs, web

from actors.runtime.frame_ring import read_frame
from protocols.errors import RpcError
from protocols.media_worker_messages import STILL_TIMEOUT_S, Still, StillFormat, TakeStill
from protocols.services import SOCKET_ROLE
from protocols.web_wire_formats import BrowserIceServer, SessionInfo
from transports.remote.auth import NO_CONSENT, HttpError, Principal, cookie_for
from transports.remote.client_registry import ClientRegistry
from transports.web.listener import Listener
from transports.web.tls import Tls
from transports.webrtc.signalling import serve_signalling
from transports.websocket.connection import WebSocketClient

CONSOLE = Path(__file__).parents[1] / "console"
MAX_STILLS = 4

_CONTENT_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self' data: blob:; media-src 'self' blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    # Stops another site from showing our pictures in an <img>. The origin check cannot stop that,
    # because the browser sends no Origin header with such a request.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Server": "mediad",
    "X-Content-Type-Options": "nosniff",
}
_PAGE_REFUSALS: Mapping[int, str] = {
    HTTPStatus.UNAUTHORIZED: (
        "This link has no working token. Ask the robot's owner for a new link, and open all of it."
    ),
    HTTPStatus.SERVICE_UNAVAILABLE: "The robot is not ready. Reload this page in a moment.",
}
_REFUSAL_PAGE = (
    '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width">'
    "<title>ducktroupe</title><p>{}</p></html>\n"
)

Request = web.BaseRequest
Route = Callable[[Request, Principal], Awaitable[web.StreamResponse]]
ServeClient = Callable[[WebSocketClient], Awaitable[None]]


class Routes:
    def __init__(self, registry: ClientRegistry, tls: Tls) -> None:
        self._tls = tls
        self._registry = registry
        self._auth = registry.auth
        self._actor = registry.actor
        self._pending_stills = 0
        files = (path for path in CONSOLE.rglob("*") if path.suffix in _CONTENT_TYPES)
        self._files = {f"/{path.relative_to(CONSOLE)}": path for path in files}
        self._files["/"] = CONSOLE / "index.html"
        signalling = partial(self._websocket, serve_signalling)
        self._main_routes: Mapping[str, Route] = {
            **dict.fromkeys(self._files, self._file),
            "/session": self._session,
            "/frame": self._frame,
            "/agent": partial(self._websocket, WebSocketClient.serve_rpc),
            "/signal": signalling,
        }
        self.main_listener = self._listener("port", self._main_routes)
        self.signalling_listener = self._listener("signalling_port", {"/": signalling})

    def _listener(self, key: str, routes: Mapping[str, Route]) -> Listener:
        handle = partial(self._serve, routes)
        return Listener(key, self._tls.context, self._registry.settings, handle)

    async def _serve(self, routes: Mapping[str, Route], request: Request) -> web.StreamResponse:
        try:
            response = await self._dispatch(routes, request)
        except HttpError as error:
            response = _error_response(error)
            if request.path == "/" and "text/html" in request.headers.get(hdrs.ACCEPT, ""):
                _reword_for_a_person(response)
        if not response.prepared:
            _add_headers(request, response)
        return response

    async def _dispatch(self, routes: Mapping[str, Route], request: Request) -> web.StreamResponse:
        port = self.main_listener.port
        self._auth.check_origin(request.headers.get(hdrs.ORIGIN), _host(request), port)
        route = routes.get(request.path)
        has_cookie = any(map(self._auth.accepts_cookie, request.cookies.values()))
        if route == self._file and _secret(request) is None and has_cookie:
            principal = Principal(None)
        else:
            principal = self._auth.authenticate(_secret(request), _host(request))
        if route is None:
            reason = "there is no such route"
            if routes is not self._main_routes:
                reason = f"this port is only for WebRTC signalling, so use port {port}"
            raise HttpError(HTTPStatus.NOT_FOUND, reason)
        if request.method != hdrs.METH_GET:
            raise HttpError(HTTPStatus.METHOD_NOT_ALLOWED, "only GET is served")
        return await route(request, principal)

    async def _file(self, request: Request, principal: Principal) -> web.Response:
        path = self._files[request.path]
        headers = {hdrs.CONTENT_TYPE: _CONTENT_TYPES[path.suffix]}
        response = web.Response(body=path.read_bytes(), headers=headers)
        if principal.token:
            self._set_cookie(request, response, cookie_for(principal.token))
        return response

    def _set_cookie(self, request: Request, response: web.Response, cookie: str) -> None:
        """Each token has its own cookie, so opening one link leaves another's page working."""
        prefix = f"console-{self.main_listener.port}-"
        for name, value in request.cookies.items():
            if name.startswith(prefix) and not self._auth.accepts_cookie(value):
                response.del_cookie(name)
        response.set_cookie(
            prefix + cookie[:8], cookie, httponly=True, samesite="Lax", secure=request.secure
        )

    async def _session(self, _: Request, principal: Principal) -> web.Response:
        settings = self._registry.settings
        info = SessionInfo(
            kind=principal.level,
            name=principal.name,
            consent=self._auth.consent,
            ice_servers=tuple(
                BrowserIceServer(urls=each.url, username=each.username, credential=each.credential)
                for each in settings.ice_servers
                if principal.token or each.credential is None
            ),
            max_round_trip_ms=settings.max_round_trip_ms,
        )
        return web.json_response(text=info.model_dump_json())

    async def _websocket(
        self, serve: ServeClient, request: Request, principal: Principal
    ) -> web.StreamResponse:
        client = WebSocketClient(self._registry, principal, request)
        with self._registry.registered(client):
            await client.accept(request)
            await serve(client)
        return await client.send_close_frame()

    async def _frame(self, request: Request, _: Principal) -> web.Response:
        """Asks for a PNG. `_on_still` responds, and closes the connection."""
        self._check_may_see(request)
        if self._pending_stills >= MAX_STILLS:
            raise _no_picture(f"{MAX_STILLS} are being taken already")
        self._pending_stills += 1
        on_reply = partial(self._on_still, request)
        still = TakeStill(StillFormat.PNG)
        self._actor.request_worker(SOCKET_ROLE, still, on_reply, STILL_TIMEOUT_S)
        await self.main_listener.wait_for_disconnection(request)
        return web.Response()  # aiohttp needs a response, and discards it as the client has gone.

    def _on_still(self, request: Request, outcome: Still | RpcError) -> None:
        self._pending_stills -= 1
        try:
            if isinstance(outcome, RpcError):
                raise _no_picture(outcome.message)
            if (png := read_frame(outcome.slot)) is None:
                raise _no_picture("it was overwritten before it could be sent")
            self._check_may_see(request)  # The token or consent may have been withdrawn meanwhile.
            self._registry.record_snapshot()
            response = web.Response(body=png, content_type="image/png")
        except HttpError as error:
            response = _error_response(error)
        self._actor.spawn(_respond_and_close(request, response))

    def _check_may_see(self, request: Request) -> None:
        self._auth.authenticate(_secret(request), _host(request))
        if not self._auth.consent:
            raise HttpError(HTTPStatus.FORBIDDEN, NO_CONSENT)


async def _respond_and_close(request: Request, response: web.Response) -> None:
    _add_headers(request, response)
    response.force_close()
    with contextlib.suppress(OSError):
        await response.prepare(request)
        await response.write_eof()
    request.protocol.force_close()


def _no_picture(reason: str) -> HttpError:
    return HttpError(HTTPStatus.SERVICE_UNAVAILABLE, f"no picture: {reason}")


def _error_response(error: HttpError) -> web.Response:
    response = web.Response(status=error.status, text=f"{error}\n")
    response.force_close()
    if error.status is HTTPStatus.UNAUTHORIZED:
        response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
    return response


def _reword_for_a_person(response: web.Response) -> None:
    if text := _PAGE_REFUSALS.get(response.status):
        response.content_type = "text/html"
        response.text = _REFUSAL_PAGE.format(text)


def _add_headers(request: Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    if hdrs.ORIGIN in request.headers and response.status == HTTPStatus.OK:
        response.headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = request.headers[hdrs.ORIGIN]


def _host(request: Request) -> str:
    return request.headers.get(hdrs.HOST, "")


def _secret(request: Request) -> str | None:
    scheme, _, bearer = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    secret = bearer if scheme.lower() == "bearer" else request.query.get("token")
    return None if secret is None else secret.strip()
