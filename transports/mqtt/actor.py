"""flockd's `lan` worker: the robot's end of the broker, and its announcement."""

import asyncio
import logging
from dataclasses import replace

from actors.runtime.edge import EdgeActor
from actors.runtime.handlers import handles
from protocols.flock_link import FLOCK_ROLE, Connect, Delivered, LinkState, Send
from protocols.flock_membership import Membership
from protocols.flock_messages import FlockMessage
from protocols.flock_settings import FlockSettings
from transports.extra import MissingExtraError
from transports.mqtt import rpc
from transports.mqtt.bus import MqttBus
from transports.mqtt.connection import Connection

COUNTS_INTERVAL_S = 1.0

log = logging.getLogger(__name__)


class LanActor(EdgeActor[FlockSettings]):
    def on_start(self) -> None:
        self._membership: Membership | None = None
        self._bus: MqttBus | None = None
        self._staying: asyncio.Task[None] | None = None
        self._arrived: list[FlockMessage] = []
        self._state = LinkState()

    def on_peer_up(self, role: str) -> None:
        if role == FLOCK_ROLE:
            self.tell(FLOCK_ROLE, self._state)

    @handles(Connect)
    def _on_connect(self, connect: Connect) -> None:
        if connect.membership == self._membership:
            return
        if self._staying:
            self._staying.cancel()
        self._membership, self._bus, self._arrived = connect.membership, None, []
        self._report(replace(self._state, connected=False, problem=None, counts={}))
        if connect.membership:
            self._staying = self.spawn(self._stay_in(connect.membership))

    @handles(Send)
    def _on_send(self, send: Send) -> None:
        if self._bus:
            for message in send.messages:
                self._bus.publish(message)

    async def _stay_in(self, membership: Membership) -> None:
        def report() -> None:
            counts = dict(connection.counts + bus.counts)
            connected, problem = connection.connected, connection.problem
            self._report(replace(self._state, connected=connected, problem=problem, counts=counts))

        try:
            connection = Connection(membership.broker, membership.name, report)
        except MissingExtraError as error:
            log.warning("%s", error)
            self._report(replace(self._state, problem=str(error)))
            return
        prefix, flock = self.settings.bus.topic_prefix, membership.flock
        bus = self._bus = MqttBus(flock, connection, prefix=prefix, on_remote=self._on_remote)
        calls = rpc.serve(connection, f"{prefix}/{flock}/rpc/{membership.name}", self.launch.layout)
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

    def _report(self, state: LinkState) -> None:
        if state != self._state:
            self._state = state
            if FLOCK_ROLE in self.colleagues:
                self.tell(FLOCK_ROLE, state)
