"""flockd's `lan` worker: carries flock messages and JSON-RPC over MQTT, and announces by mDNS.

A flock is a group of robots that cooperate through one MQTT broker.
"""

import asyncio
import logging
import socket
from dataclasses import dataclass, replace
from typing import Any

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.dispatch import handles, serves
from actors.runtime.rpc_messages import Call
from protocols import flock, system
from protocols import flock_worker_messages as worker
from protocols.base_models import NoParams
from protocols.capability_manifest import microduck
from protocols.errors import RpcError
from protocols.flock_membership_record import Membership
from protocols.flock_messages import FlockMessage
from protocols.flock_settings import FlockSettings
from protocols.flock_worker_messages import FLOCK_ROLE
from protocols.session import Peer
from protocols.via_and_priority import Priority, Via
from transports.lan_extra import MissingExtraError, if_lan_installed
from transports.mdns.announcer import Announcement, announce, announce_host
from transports.mdns.name_conflict import AnnouncementStatus
from transports.mqtt.flock_bus import MqttBus
from transports.mqtt.reconnecting_client import BrokerConnection
from transports.mqtt.whole_second import until_next_second
from transports.rpc import limits
from transports.rpc.gateway import Gateway
from transports.rpc.session import PeerChannel, PeerSession

MAX_UNECHOED = 3
"""After this many messages in a row that have not come back, the broker may have a new ACL."""
NAME_POLL_S = 5.0
RPC_QOS = 1
RPC_PEER = Peer(rank=Priority.FLOCK, name="a caller on MQTT")

log = logging.getLogger(__name__)


@dataclass
class _ResponseTopic(PeerChannel):
    client: BrokerConnection
    topic: str

    def write(self, line: bytes) -> None:
        self.client.publish(self.topic, line.rstrip(), RPC_QOS)


class LanActor(AsyncioActor[FlockSettings]):
    late_imports = if_lan_installed(
        "transports.mqtt.paho_connection", "transports.mdns.host_responder"
    )

    def on_start(self) -> None:
        self._membership: Membership | None = None
        self._bus: MqttBus | None = None
        self._broker_task: asyncio.Task[None] | None = None
        self._received: list[FlockMessage] = []
        self._status = worker.LanStatus()
        self._robot_name: str | None = None
        self._may_announce = self.settings.discovery.announce
        self._announced_name: str | None = None
        self._announcement: Announcement | None = None
        self._host_announcement: Announcement | None = None
        self.spawn(self._poll_robot_name())

    def on_stop(self) -> None:
        self._may_announce = False
        self.spawn(self._withdraw_announcements()).add_done_callback(lambda _: self.exit())

    async def _withdraw_announcements(self) -> None:
        running = filter(None, (self._announcement, self._host_announcement))
        await asyncio.gather(*(asyncio.to_thread(each.close) for each in running))

    def on_worker_up(self, role: str) -> None:
        if role == FLOCK_ROLE:
            self.tell(FLOCK_ROLE, self._status)

    @handles(worker.ConnectToBroker)
    def _on_connect(self, connect: worker.ConnectToBroker) -> None:
        if connect.membership == self._membership:
            return
        if self._broker_task:
            self._broker_task.cancel()
        self._membership = connect.membership
        self._bus = None
        self._received.clear()
        self._update_status(connected=False, problem=None, counts={})
        self._announce_current_name()
        if connect.membership:
            self._broker_task = self.spawn(self._stay_connected(connect.membership))

    @handles(worker.Publish)
    def _on_publish(self, publish: worker.Publish) -> None:
        if self._bus:
            for message in publish.messages:
                self._bus.publish(message)

    @serves(flock.MANIFEST)
    def _manifest(self, _: Call[NoParams]) -> flock.Description:
        return flock.Description(manifest=microduck(self._name).model_dump(mode="json"))

    @property
    def _name(self) -> str:
        """The robot's name in its flock, or else the name that configd holds, or the hostname."""
        if self._membership:
            return self._membership.name
        return self._robot_name or socket.gethostname().split(".")[0]

    async def _poll_robot_name(self) -> None:
        while True:
            self.request(system.INFO, NoParams(), self._on_system_info)
            await asyncio.sleep(NAME_POLL_S)

    def _on_system_info(self, info: system.Info | RpcError) -> None:
        previous = self._robot_name
        if isinstance(info, system.Info):
            self._robot_name = info.name
        self._announce_current_name()
        if self._may_announce and self._robot_name and self._robot_name != previous:
            self._host_announcement = announce_host(
                self._robot_name,
                on_change=lambda new: self.loop.call_soon_threadsafe(self._on_host_announced, new),
                replaces=self._host_announcement,
            )

    def _on_host_announced(self, status: AnnouncementStatus) -> None:
        if status.problem and status.problem != self._status.announce_problem:
            log.warning("%s", status.problem)
        name = status.record.server.removesuffix(".") if status.record else None
        if name:
            log.info("answering to %s", name)
        self._update_status(host_name=name, host_name_problem=status.problem)

    def _announce_current_name(self) -> None:
        if not self._may_announce or self._name == self._announced_name:
            return
        self._announced_name = self._name
        try:
            self._announcement = announce(
                microduck(self._name),
                service_type=self.settings.discovery.service_type,
                on_change=lambda new: self.loop.call_soon_threadsafe(self._on_announced, new),
                wait=False,
                replaces=self._announcement,
            )
        except MissingExtraError as error:
            self._may_announce = False
            self._on_announced(AnnouncementStatus(problem=str(error)))

    def _on_announced(self, status: AnnouncementStatus) -> None:
        if status.problem:
            log.warning("%s", status.problem)
        if record := status.record:
            log.info("announced as %s at %s", record.name, ", ".join(record.addresses))
        name = record.name.partition(".")[0] if record else None
        self._update_status(announced=name, announce_problem=status.problem)

    async def _stay_connected(self, membership: Membership) -> None:
        def report() -> None:
            counts = dict(client.counts + bus.counts)
            self._update_status(connected=client.connected, problem=client.problem, counts=counts)

        try:
            client = BrokerConnection(membership.broker, membership.name, report)
        except MissingExtraError as error:
            log.warning("%s", error)
            self._update_status(problem=str(error))
            return
        prefix = self.settings.bus.topic_prefix
        bus = MqttBus(membership.flock, client, prefix=prefix, on_remote=self._on_bus_message)
        self._bus = bus
        client.check_access(bus.topics)
        rpc_topic = f"{prefix}/{membership.flock}/rpc/{membership.name}"
        responses = _ResponseTopic(client, f"{rpc_topic}/response")
        gateway = Gateway(self.launch.layout, Via.MQTT, RPC_PEER)
        rpc_session = PeerSession(limits.MQTT, responses, gateway)
        client.subscribe(f"{rpc_topic}/request", RPC_QOS, rpc_session.receive)
        client_task = self.spawn(client.run())
        unechoed = 0
        try:
            while True:
                before = bus.counts
                await asyncio.sleep(until_next_second())
                added = bus.counts - before
                unechoed = 0 if added["echo"] else unechoed + added["sent"]
                if unechoed >= MAX_UNECHOED:
                    client.check_access_again()
                report()
        finally:
            client_task.cancel()
            rpc_session.close()

    def _on_bus_message(self, message: FlockMessage) -> None:
        """Messages that arrive in one iteration of the event loop are forwarded as one batch."""
        if not self._received:
            self.loop.call_soon(self._forward_received)
        self._received.append(message)

    def _forward_received(self) -> None:
        if self._received:
            self.tell(FLOCK_ROLE, worker.Received(tuple(self._received)))
            self._received.clear()

    def _update_status(self, **changes: Any) -> None:
        status = replace(self._status, **changes)
        if status != self._status and self.is_up(FLOCK_ROLE):
            self.tell(FLOCK_ROLE, status)
        self._status = status
