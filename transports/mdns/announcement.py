"""Keeps a robot announced. zeroconf's calls block, so they have a thread of their own."""

import threading
from collections.abc import Callable
from typing import Any, Self

from protocols.discovery import SERVICE_TYPE, ServiceRecord
from protocols.manifest import Manifest
from transports.lan_extra import require_lan
from transports.mdns.name_conflict import AnnouncementStatus, NameConflictResolver, Responder

REVIEW_EVERY_S = 2.0


class Announcement:
    """`on_change` is called on the announcement's own thread."""

    def __init__(
        self, claim: NameConflictResolver, on_change: Callable[[AnnouncementStatus], None]
    ) -> None:
        self._claim, self._on_change = claim, on_change
        self._standing = AnnouncementStatus()
        self._failure: Exception | None = None
        self._settled, self._closing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep, name="announcement", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def record(self) -> ServiceRecord | None:
        """What is announced now."""
        return self._standing.record

    @property
    def problem(self) -> str | None:
        """Why nothing is announced, or why under another name."""
        return self._standing.problem

    def settle(self) -> None:
        """Block until there is a record or a problem."""
        self._settled.wait()
        if self._failure:
            raise self._failure

    def close(self) -> None:
        """Withdraw it, and block until the network has been told."""
        self._closing.set()
        self._thread.join()

    def _keep(self) -> None:
        try:
            while not self._closing.is_set():
                if standing := self._claim.review():
                    self._stand(standing)
                    self._closing.wait(REVIEW_EVERY_S)
            self._standing = AnnouncementStatus()
        except Exception as error:
            self._failure = error
            self._stand(AnnouncementStatus(problem=f"announcing has ended: {error!r}"))
        finally:
            self._settled.set()
            self._claim.withdraw()

    def _stand(self, standing: AnnouncementStatus) -> None:
        if standing != self._standing:
            self._standing = standing
            self._on_change(standing)
        self._settled.set()


def announce(
    manifest: Manifest,
    *,
    adapter: str = "microduck",
    service_type: str = SERVICE_TYPE,
    port: int = 0,
    on_change: Callable[[AnnouncementStatus], None] = lambda _: None,
    wait: bool = True,
    zc: Any = None,
    info_factory: Callable[[ServiceRecord], Any] | None = None,
) -> Announcement:
    """Announce a robot until the result is closed. Port 0 says that nothing listens.

    `zc` stands in for zeroconf, with `register_service(info)` and `unregister_service(info)`.
    `info_factory` makes that `info`. Given both, nothing needs the `lan` extra or a network.
    """
    claim = NameConflictResolver(
        _responder(zc, info_factory), manifest, adapter, service_type, port
    )
    announcement = Announcement(claim, on_change)
    if wait:
        announcement.settle()
    return announcement


def _responder(zc: Any, info_factory: Callable[[ServiceRecord], Any] | None) -> Responder:
    if info_factory:
        if zc is None:
            raise ValueError("info_factory needs zc, to take what it makes")
        return _Lent(zc, info_factory, lambda: ())
    require_lan("zeroconf", "announcing")
    from transports.mdns.responder import ZeroconfResponder, to_info

    own = ZeroconfResponder()
    return own if zc is None else _Lent(zc, to_info, own.addresses)


class _Lent:
    """The caller's zeroconf, or a fake of it."""

    def __init__(
        self,
        zc: Any,
        to_info: Callable[[ServiceRecord], Any],
        addresses: Callable[[], tuple[str, ...] | None],
    ) -> None:
        self._zc, self._to_info, self._addresses = zc, to_info, addresses
        self._registered: list[Any] = []

    def addresses(self) -> tuple[str, ...] | None:
        return self._addresses()

    def register(self, record: ServiceRecord) -> None:
        self._zc.register_service(info := self._to_info(record))
        self._registered.append(info)

    def rival(self) -> None:
        return None

    def withdraw(self) -> None:
        while self._registered:
            self._zc.unregister_service(self._registered.pop())
