"""Provides the TLS context of mediad's ports: from the owner's files, or the robot's authority."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

from actors.runtime.asyncio_actor import AsyncioActor
from ducklib.fault_log import FaultLog
from protocols import flock, system
from protocols.base_models import NoParams
from protocols.discovery import host_name
from protocols.errors import RpcError
from protocols.file_parsing import DocumentError
from protocols.media_settings import MediaSettings
from protocols.services import MEDIAD

if TYPE_CHECKING:
    from transports.web.certificates import CertificateStore

REFRESH_S = 5.0

log = logging.getLogger(__name__)


class TlsError(Exception):
    """TLS is configured and cannot be set up. The port must then stay closed."""


class Tls:
    """`on_change` is called when `authority` has changed."""

    def __init__(self, actor: AsyncioActor[MediaSettings], on_change: Callable[[], None]) -> None:
        self.authority: str | None = None
        """The certificate of the robot's own authority, in PEM form."""
        self._actor = actor
        self._on_change = on_change
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._hosts = {"system": host_name(socket.gethostname().partition(".")[0])}
        """The robot's host names, by source. Avahi, if installed, announces the system's."""
        self._loaded_for: object = None
        self._lock = asyncio.Lock()
        self._fault = FaultLog(log, "the certificate may be out of date: %s")
        if actor.settings.web.tls:
            actor.spawn(self._follow_the_name())

    @cached_property
    def _store(self) -> "CertificateStore":
        from transports.web.certificates import CertificateStore  # cryptography takes 8 MB.

        return CertificateStore(self._actor.launch.layout.state / MEDIAD.name)

    async def context(self) -> ssl.SSLContext | None:
        """None if TLS is not configured. Raises TlsError."""
        web = self._actor.settings.web
        resolve = self._actor.launch.layout.resolve
        if web.tls:
            await self._refresh()
            if self._loaded_for is None:
                self._load_the_last_certificate()
        elif web.tls_certificate and web.tls_key:
            try:
                # The empty password stops OpenSSL from prompting for one if the key is encrypted.
                self._context.load_cert_chain(
                    resolve(web.tls_certificate), resolve(web.tls_key), ""
                )
            except OSError as error:
                advice = "check tls_certificate and tls_key"
                raise TlsError(f"cannot load the TLS files: {error.strerror}; {advice}") from None
        else:
            return None
        return self._context

    def _load_the_last_certificate(self) -> None:
        """It is renewed long before it expires, so a full disk need not close the ports."""
        try:
            self._context.load_cert_chain(self._store.server_file)
        except OSError:
            raise TlsError(f"cannot make a certificate: {self._fault.text}") from None

    async def _follow_the_name(self) -> None:
        while True:
            self._actor.request(system.INFO, NoParams(), self._on_info)
            self._actor.request(flock.STATUS, NoParams(), self._on_flock_status)
            await asyncio.sleep(REFRESH_S)
            await self._refresh()

    def _on_info(self, info: system.Info | RpcError) -> None:
        if isinstance(info, system.Info):
            self._set_host("configd", host_name(info.name))

    def _on_flock_status(self, status: flock.Status | RpcError) -> None:
        """flockd's name differs from configd's when another host has that one."""
        if isinstance(status, flock.Status) and status.host_name:
            self._set_host("flockd", host_name(status.host_name.removesuffix(".local")))

    def _set_host(self, source: str, host: str) -> None:
        if self._hosts.get(source) != host:
            self._hosts[source] = host
            self._actor.spawn(self._refresh())

    async def _refresh(self) -> None:
        """Connections that are open keep their certificate, so a rename interrupts nobody."""
        async with self._lock:
            now = datetime.now(UTC)
            hosts = set(self._hosts.values())
            if self._loaded_for == (hosts, now.date()):
                return
            try:
                self.authority = await asyncio.to_thread(self._store.update, hosts, now)
                self._context.load_cert_chain(self._store.server_file)
            except (OSError, DocumentError) as error:
                self._fault.set(str(error))
                return
            self._loaded_for = (hosts, now.date())
            self._fault.clear()
            log.info("the certificate is valid for %s", ", ".join(sorted(hosts)))
            self._on_change()
