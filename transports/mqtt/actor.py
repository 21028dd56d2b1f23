"""flockd's `lan` worker: the robot's end of the broker, and its announcement."""

import asyncio
import logging
import socket
from dataclasses import replace

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.handlers import handles, serves
from actors.runtime.rpc_messages import Call
from protocols import flock, system
from protocols.errors import RpcError
from protocols.flock_membership import Membership
from protocols.flock_messages import FlockMessage
from protocols.flock_settings import FlockSettings
from protocols.flock_worker_messages import (
    FLOCK_ROLE,
    BrokerState,
    ConnectToBroker,
    Delivered,
    Send,
)
from protocols.manifest import microduck
from protocols.models import NoParams
from protocols.services import SOCKET_ROLE
from transports.lan_extra import MissingExtraError, lan_modules
from transports.mdns.announcer import Announcer
from transports.mdns.name_conflict import AnnouncementStatus
from transports.mqtt import rpc
from transports.mqtt.connection import BrokerConnection
from transports.mqtt.flock_bus import MqttBus

COUNTS_INTERVAL_S = 1.0
NAME_INTERVAL_S = 5.0

log = logging.getLogger(__name__)


class LanActor(AsyncioActor[FlockSettings]):
    """It announces the robot by its name in the flock, else its own, else the host's."""

    late_imports = lan_modules("transports.mqtt.session", "transports.mdns.responder")

    def on_start(self) -> None:
        self._membership: Membership | None = None
        self._bus: MqttBus | None = None
        self._staying: asyncio.Task[None] | None = None
        self._arrived: list[FlockMessage] = []
        self._state = BrokerState()
        self._own_name: str | None = None
        self._can_call = asyncio.Event()
        self._herald = Announcer(self.settings.discovery.service_type, self._on_standing)
        self._announcing = self.settings.discovery.announce and self.spawn(self._herald.run())
        self.spawn(self._follow_name())

    def on_stop(self) -> None:
        self._herald.close()
        if self._announcing:
            self._announcing.add_done_callback(lambda _: self.exit())
        else:
            self.exit()

    def on_worker_up(self, role: str) -> None:
        if role == SOCKET_ROLE:
            self._can_call.set()
        elif role == FLOCK_ROLE:
            self.tell(FLOCK_ROLE, self._state)

    @handles(ConnectToBroker)
    def _on_connect(self, connect: ConnectToBroker) -> None:
        if connect.membership == self._membership:
            return
        if self._staying:
            self._staying.cancel()
        self._membership, self._bus, self._arrived = connect.membership, None, []
        self._report(replace(self._state, connected=False, problem=None, counts={}))
        self._herald.call_it(self._name)
        if connect.membership:
            self._staying = self.spawn(self._stay_in(connect.membership))

    @handles(Send)
    def _on_send(self, send: Send) -> None:
        if self._bus:
            for message in send.messages:
                self._bus.publish(message)

    @serves(flock.MANIFEST)
    def _manifest(self, _: Call[NoParams]) -> flock.Description:
        return flock.Description(manifest=microduck(self._name).model_dump(mode="json"))

    @property
    def _name(self) -> str:
        if self._membership:
            return self._membership.name
        return self._own_name or socket.gethostname().split(".")[0]

    async def _follow_name(self) -> None:
        await self._can_call.wait()
        while True:
            self.request(system.INFO, NoParams(), self._on_info)
            await asyncio.sleep(NAME_INTERVAL_S)

    def _on_info(self, info: system.Info | RpcError) -> None:
        if isinstance(info, system.Info):
            self._own_name = info.name
        self._herald.call_it(self._name)

    def _on_standing(self, standing: AnnouncementStatus) -> None:
        name = standing.record.name.partition(".")[0] if standing.record else None
        self._report(replace(self._state, announced=name, announce_problem=standing.problem))

    async def _stay_in(self, membership: Membership) -> None:
        def report() -> None:
            counts = dict(connection.counts + bus.counts)
            connected, problem = connection.connected, connection.problem
            self._report(replace(self._state, connected=connected, problem=problem, counts=counts))

        try:
            connection = BrokerConnection(membership.broker, membership.name, report)
        except MissingExtraError as error:
            log.warning("%s", error)
            self._report(replace(self._state, problem=str(error)))
            return
        prefix, group = self.settings.bus.topic_prefix, membership.flock
        bus = self._bus = MqttBus(group, connection, prefix=prefix, on_remote=self._on_remote)
        calls = rpc.serve(connection, f"{prefix}/{group}/rpc/{membership.name}", self.launch.layout)
        running = self.spawn(connection.run())
        try:
            while True:
                await asyncio.sleep(COUNTS_INTERVAL_S)
                report()
        finally:
            running.cancel()
            calls.close()

    def _on_remote(self, message: FlockMessage) -> None:
        """What arrives in one turn of the loop crosses to `flock` as one message."""
        if not self._arrived:
            self.loop.call_soon(self._deliver)
        self._arrived.append(message)

    def _deliver(self) -> None:
        arrived, self._arrived = tuple(self._arrived), []
        if arrived:
            self.tell(FLOCK_ROLE, Delivered(arrived))

    def _report(self, state: BrokerState) -> None:
        if state != self._state:
            self._state = state
            if FLOCK_ROLE in self.workers:
                self.tell(FLOCK_ROLE, state)
