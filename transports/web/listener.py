"""One TCP port, and the limits on callers who have not yet shown a token."""

import asyncio
import logging
import os
import ssl
from collections.abc import Awaitable, Callable

from aiohttp import web

from protocols.media_settings import WebSettings
from protocols.services import Layout

MAX_CONNECTIONS = 96
MAX_FROM_ONE_ADDRESS = 32
PATIENCE_S = 10.0
"""For a request to arrive whole, on a new connection or one that is kept alive."""
_RETRY_S = 1.0

log = logging.getLogger(__name__)

# aiohttp quotes a request that it cannot parse, token and all.
_unheard = logging.Logger("aiohttp")
_unheard.disabled = True

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class Listener(web.Server):
    def __init__(self, key: str, layout: Layout, settings: WebSettings, handle: Handler) -> None:
        """`key` names the setting that holds its number."""
        super().__init__(
            self._serve,
            logger=_unheard,
            access_log=None,
            keepalive_timeout=PATIENCE_S,
            lingering_time=0,
            auto_decompress=False,
        )
        self._key, self._layout, self._settings, self._handle = key, layout, settings, handle
        self._callers: dict[web.RequestHandler, tuple[str, asyncio.TimerHandle]] = {}
        self._listener: asyncio.Server | None = None

    @property
    def number(self) -> int | None:
        sockets = self._listener.sockets if self._listener else ()
        return sockets[0].getsockname()[1] if sockets else None

    async def open(self) -> None:
        """Returns once it is listening, however long that takes."""
        reported = None
        while trouble := await self._try_to_open():
            if trouble != reported:
                log.error("%s (in [media.web] of robotd.toml); mediad will keep trying", trouble)
            reported = trouble
            await asyncio.sleep(_RETRY_S)
        log.info("listening on %s port %s", self._settings.bind, self.number)

    def close(self) -> None:
        if self._listener:
            self._listener.close()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        address = (transport.get_extra_info("peername") or ("",))[0]
        from_there = sum(other == address for other, _ in self._callers.values())
        loop = asyncio.get_running_loop()
        if len(self._callers) >= MAX_CONNECTIONS or from_there >= MAX_FROM_ONE_ADDRESS:
            # Not at once: aiohttp's task for a connection fails if that is lost before it starts.
            loop.call_soon(transport.abort)
        else:
            self._callers[handler] = (address, loop.call_later(PATIENCE_S, transport.abort))

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        if caller := self._callers.pop(handler, None):
            caller[1].cancel()

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        if caller := self._callers.get(request.protocol):
            caller[1].cancel()
        try:
            return await self._handle(request)
        except (web.HTTPException, ConnectionError):
            raise
        except Exception:
            log.exception("a request failed")
            raise

    async def _try_to_open(self) -> str | None:
        bind, number = self._settings.bind, getattr(self._settings, self._key)
        try:
            tls = self._tls()
        except OSError as error:
            return f"cannot load the TLS files: {error.strerror}; check tls_certificate and tls_key"
        try:
            self._listener = await asyncio.get_running_loop().create_server(
                self, bind, number, ssl=tls, ssl_handshake_timeout=PATIENCE_S if tls else None
            )
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            return f"cannot listen on {bind} port {number}: {cause}; check bind and {self._key}"
        return None

    def _tls(self) -> ssl.SSLContext | None:
        certificate, key = self._settings.tls_certificate, self._settings.tls_key
        if certificate is None or key is None:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # With no password at all, OpenSSL would wait for one to be typed.
        context.load_cert_chain(self._layout.resolve(certificate), self._layout.resolve(key), "")
        return context
