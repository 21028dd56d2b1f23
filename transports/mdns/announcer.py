"""Keeps a robot announced by mDNS, from a background thread because zeroconf's calls block."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from protocols.capability_manifest import Manifest
from protocols.discovery import SERVICE_TYPE, ServiceRecord
from transports.lan_extra import require_lan
from transports.mdns.host_name import HostNameResolver
from transports.mdns.name_conflict import AnnouncementStatus, NameConflictResolver
from transports.mdns.service_name import ServiceNameResolver, ServiceResponder

UPDATE_INTERVAL_S = 2.0

OnChange = Callable[[AnnouncementStatus], object]


class Announcement:
    """One running announcement. `on_change` is called on its background thread.

    `claim` chooses the record to announce. The announcement in `replaces` is withdrawn first.
    """

    def __init__(
        self,
        claim: NameConflictResolver[Any],
        on_change: OnChange,
        replaces: Self | None = None,
    ) -> None:
        self._resolver = claim
        self._on_change = on_change
        self._replaces = replaces
        self._status = AnnouncementStatus()
        self._error: Exception | None = None
        self._settled = threading.Event()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="announcement", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def record(self) -> ServiceRecord | None:
        """The record that is announced now."""
        return self._status.record

    @property
    def problem(self) -> str | None:
        """Why nothing is announced, or why the record has a different name."""
        return self._status.problem

    def settle(self) -> None:
        """Block until there is a record or a problem."""
        self._settled.wait()
        if self._error:
            raise self._error

    def close(self) -> None:
        """Withdraw the record, and block until the withdrawal has been sent."""
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        try:
            if self._replaces:
                self._replaces.close()
                self._replaces = None
            while not self._closing.is_set():
                if status := self._resolver.update():
                    self._set_status(status)
                    self._closing.wait(UPDATE_INTERVAL_S)
            self._status = AnnouncementStatus()
        except Exception as error:
            self._error = error
            self._set_status(AnnouncementStatus(problem=f"announcing has ended: {error!r}"))
        finally:
            self._settled.set()
            self._resolver.withdraw()

    def _set_status(self, status: AnnouncementStatus) -> None:
        if status != self._status:
            self._status = status
            self._on_change(status)
        self._settled.set()


def announce(
    manifest: Manifest,
    *,
    adapter: str = "microduck",
    service_type: str = SERVICE_TYPE,
    port: int = 0,
    on_change: OnChange = lambda _: None,
    wait: bool = True,
    zc: Any = None,
    info_factory: Callable[[ServiceRecord], Any] | None = None,
    replaces: Announcement | None = None,
) -> Announcement:
    """Announce a robot until the result is closed. Port 0 means that no server is listening.

    `zc` replaces zeroconf, and needs `register_service(info)` and `unregister_service(info)`.
    `info_factory` builds that `info`. With both, neither the `lan` extra nor a network is needed.
    """
    responder = _choose_responder(zc, info_factory)
    resolver = ServiceNameResolver(responder, manifest, adapter, service_type, port)
    announcement = Announcement(resolver, on_change, replaces)
    if wait:
        announcement.settle()
    return announcement


def announce_host(
    robot_name: str, on_change: OnChange, replaces: Announcement | None = None
) -> Announcement:
    """Answer for the robot's `.local` host name until the result is closed. Does not block."""
    require_lan("zeroconf", "announcing")
    from transports.mdns.host_responder import ZeroconfHostResponder

    return Announcement(HostNameResolver(ZeroconfHostResponder(), robot_name), on_change, replaces)


def _choose_responder(
    zc: Any, info_factory: Callable[[ServiceRecord], Any] | None
) -> ServiceResponder:
    if info_factory:
        if zc is None:
            raise ValueError("info_factory needs zc, to take what it makes")
        return _InjectedResponder(zc, info_factory, lambda: ())
    require_lan("zeroconf", "announcing")
    from transports.mdns.responder import ZeroconfResponder, to_info

    responder = ZeroconfResponder()
    return responder if zc is None else _InjectedResponder(zc, to_info, responder.addresses)


@dataclass
class _InjectedResponder:
    """Uses the Zeroconf object, real or fake, that was passed to `announce`."""

    zc: Any
    to_info: Callable[[ServiceRecord], Any]
    addresses: Callable[[], tuple[str, ...] | None]
    registered: Any = None

    def register(self, record: ServiceRecord) -> None:
        info = self.to_info(record)
        self.zc.register_service(info)
        self.registered = info

    def take_conflict(self) -> None:
        return None

    def withdraw(self) -> None:
        info, self.registered = self.registered, None
        if info is not None:
            self.zc.unregister_service(info)
