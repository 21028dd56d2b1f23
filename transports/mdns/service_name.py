"""Decides which service record announces a robot, and who keeps a name that two robots have."""

import secrets
from typing import Protocol

from protocols.capability_manifest import Manifest
from protocols.discovery import ServiceRecord, check_service_type, instance_name, write_txt
from transports.mdns.name_conflict import NameConflictResolver, Responder

_SERVER_PREFIX = "ducktroupe-"


class ServiceResponder(Responder, Protocol):
    def take_conflict(self) -> str | None:
        """The host name in another record with our name, if one was seen since the last call."""


class ServiceNameResolver(NameConflictResolver[ServiceResponder]):
    """Creating one raises RecordError if the manifest or service type cannot be announced."""

    failure_prefix = "cannot announce"

    def __init__(
        self,
        responder: ServiceResponder,
        manifest: Manifest,
        adapter: str,
        service_type: str,
        port: int,
    ) -> None:
        super().__init__(responder)
        check_service_type(service_type)
        self._robot_id = manifest.id
        self._service_type = service_type
        self._port = port
        self._txt = write_txt(manifest, adapter)
        # Announce a random host name. Boards flashed from one image share their real host name, so
        # mDNS would merge their addresses.
        self._server = f"{_SERVER_PREFIX}{secrets.token_hex(4)}.local."

    def _register(self, number: int, addresses: tuple[str, ...]) -> ServiceRecord:
        name = instance_name(self._robot_id, self._service_type, number)
        record = ServiceRecord(
            self._service_type, name, self._server, self._port, self._txt, addresses
        )
        self._responder.register(record)
        return record

    def _must_yield(self, addresses: tuple[str, ...]) -> bool:
        """Other software always keeps the name. Of two of our robots, the lower host name does."""
        if other_server := self._responder.take_conflict():
            return not other_server.startswith(_SERVER_PREFIX) or other_server < self._server
        return False

    def _describe_conflict(self, number: int) -> str:
        return f"another robot on this network is called {self._robot_id}: rename one of the two"
