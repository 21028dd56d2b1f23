"""Both ports and their routes. Every request passes the door before any route is looked up."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from http import HTTPStatus
from pathlib import Path

from aiohttp import hdrs, web

from protocols.remote import BrowserIceServer, SessionInfo
from transports.remote.auth import NO_CONSENT, HttpError, Principal, files_key
from transports.remote.camera_client import CameraClient
from transports.remote.client_registry import Client, ClientRegistry
from transports.web.listener import Listener
from transports.webrtc import signalling
from transports.websocket import agent
from transports.websocket.connection import WebSocketConnection

CONSOLE = Path(__file__).parents[1] / "console"

_TYPES = {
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
    "Referrer-Policy": "no-referrer",
    "Server": "mediad",
    "X-Content-Type-Options": "nosniff",
}

Route = Callable[[web.BaseRequest, Principal], Awaitable[web.StreamResponse]]
Talk = Callable[[Client, WebSocketConnection], Awaitable[None]]


class Routes:
    def __init__(self, house: ClientRegistry, studio: CameraClient) -> None:
        self._house, self._door, self._studio = house, house.door, studio
        files = (path for path in CONSOLE.rglob("*") if path.suffix in _TYPES)
        self._files = {f"/{path.relative_to(CONSOLE)}": path for path in files}
        self._files["/"] = CONSOLE / "index.html"
        signal = partial(self._websocket, partial(signalling.talk, house, studio))
        self.routes: Mapping[str, Route] = {
            **dict.fromkeys(self._files, self._file),
            "/session": self._session,
            "/frame": self._frame,
            "/agent": partial(self._websocket, partial(agent.talk, house)),
            "/signal": signal,
        }
        self.port = self._port("port", self.routes)
        self.signalling_port = self._port("signalling_port", {"/": signal})

    def _port(self, key: str, routes: Mapping[str, Route]) -> Listener:
        return Listener(key, self._house.layout, self._house.settings, partial(self._serve, routes))

    async def _serve(
        self, routes: Mapping[str, Route], request: web.BaseRequest
    ) -> web.StreamResponse:
        try:
            response = await self._route(routes, request)
        except HttpError as refusal:
            response = web.Response(status=refusal.status, text=f"{refusal}\n")
            response.force_close()
            if refusal.status is HTTPStatus.UNAUTHORIZED:
                response.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
        if not response.prepared:
            response.headers.update(_HEADERS)
            if hdrs.ORIGIN in request.headers and response.status == HTTPStatus.OK:
                response.headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = request.headers[hdrs.ORIGIN]
            # An <img> on another site sends no Origin.
            response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        return response

    async def _route(
        self, routes: Mapping[str, Route], request: web.BaseRequest
    ) -> web.StreamResponse:
        host, secret = request.headers.get(hdrs.HOST, ""), _secret(request)
        self._door.check_origin(request.headers.get(hdrs.ORIGIN), host, self.port.number)
        route, cookie = routes.get(request.path), request.cookies.get(self._cookie, "")
        if route == self._file and secret is None and self._door.opens_files(cookie):
            badge = Principal(None)
        else:
            badge = self._door.admit(secret, host)
        if route is None:
            reason = "there is no such route"
            if routes is not self.routes:
                reason = f"this port is only for WebRTC signalling, so use port {self.port.number}"
            raise HttpError(HTTPStatus.NOT_FOUND, reason)
        if request.method != hdrs.METH_GET:
            raise HttpError(HTTPStatus.METHOD_NOT_ALLOWED, "only GET is served")
        return await route(request, badge)

    @property
    def _cookie(self) -> str:
        return f"console-{self.port.number}"

    async def _file(self, request: web.BaseRequest, badge: Principal) -> web.Response:
        path = self._files[request.path]
        headers = {hdrs.CONTENT_TYPE: _TYPES[path.suffix]}
        response = web.Response(body=path.read_bytes(), headers=headers)
        if badge.token:
            key, secure = files_key(badge.token), request.secure
            response.set_cookie(self._cookie, key, httponly=True, samesite="Lax", secure=secure)
        return response

    async def _session(self, _: web.BaseRequest, badge: Principal) -> web.Response:
        settings = self._house.settings
        info = SessionInfo(
            kind=badge.standing,
            name=badge.name,
            consent=self._door.consent,
            ice_servers=tuple(
                BrowserIceServer(urls=each.url, username=each.username, credential=each.credential)
                for each in settings.ice_servers
                if badge.token or each.credential is None
            ),
            max_round_trip_ms=settings.max_round_trip_ms,
        )
        return web.json_response(text=info.model_dump_json())

    async def _frame(self, request: web.BaseRequest, _: Principal) -> web.Response:
        self._require_consent()
        png = await self._studio.take_png()
        # Either may have been withdrawn while the picture was taken.
        self._door.admit(_secret(request), request.headers.get(hdrs.HOST, ""))
        self._require_consent()
        self._house.glance()
        return web.Response(body=png, content_type="image/png")

    def _require_consent(self) -> None:
        if not self._door.consent:
            raise HttpError(HTTPStatus.FORBIDDEN, NO_CONSENT)

    async def _websocket(
        self, talk: Talk, request: web.BaseRequest, badge: Principal
    ) -> web.StreamResponse:
        channel = WebSocketConnection(request, self._house.settings)
        guest = Client(badge, request.remote or "an unknown address", channel.close)
        with self._house.visit(guest):
            await channel.accept()
            await talk(guest, channel)
        return await channel.part()


def _secret(request: web.BaseRequest) -> str | None:
    scheme, _, bearer = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    secret = bearer if scheme.lower() == "bearer" else request.query.get("token")
    return None if secret is None else secret.strip()
