"""Connects `Node` to MQTT and to each task's driver, and serves `flock.*` calls."""

import logging
import time
from collections import deque
from collections.abc import Callable

from actors.body.planar_geometry import PlanarPose, Point
from actors.flock import tasks
from actors.flock.journal import Journal
from actors.flock.membership_store import MembershipStore
from actors.flock.node import Node
from actors.flock.rejoin_guard import RejoinGuard
from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.class_loader import resolve
from actors.runtime.dispatch import handles, serves
from actors.runtime.rpc_messages import Call
from protocols import flock
from protocols.actor_messages import Message
from protocols.base_models import Empty, NoParams
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError
from protocols.flock_membership_record import Membership
from protocols.flock_messages import Talk
from protocols.flock_settings import FlockSettings
from protocols.flock_worker_messages import LAN_ROLE, ConnectToBroker, LanStatus, Publish, Received

BUSY_TICK_S = 0.1
IDLE_TICK_S = 0.5
TALKS_KEPT = 100

log = logging.getLogger(__name__)


class _Tick(Message):
    pass


class FlockActor(AsyncioActor[FlockSettings]):
    def on_start(self) -> None:
        self._time: Callable[[], float] = resolve(self.settings.member.clock)(self.launch.layout)
        self._store = MembershipStore(self.launch.layout)
        self._journal = Journal(self._store.folder)
        self._rejoin_guard = RejoinGuard(self.launch.layout, self.now())
        self._lan = LanStatus()
        self._talks = deque[flock.TalkMessage](maxlen=TALKS_KEPT)
        self._membership: Membership | None = None
        self._node: Node | None = None
        self._load_error: str | None = None
        self._drivers = tasks.drivers(self, self._time, self._rejoin_guard)
        self._duplicate_names: set[str] = set()
        try:
            self._set_membership(self._store.load())
        except DocumentError as error:
            self._load_error = f'{error}: run "robotctl flock join" again'
            log.error("in no flock: %s", self._load_error)
        self.send_after(0, _Tick())

    def on_stop(self) -> None:
        if self._node:
            self._node.shut_down("is shutting down")
            self._tick_node()
        self.exit()

    def on_worker_up(self, role: str) -> None:
        if role == LAN_ROLE:
            self.tell(LAN_ROLE, ConnectToBroker(self._membership))

    def on_worker_down(self, role: str) -> None:
        if role == LAN_ROLE:
            self._on_lan_status(LanStatus(problem="flockd's lan worker is restarting"))

    @handles(LanStatus)
    def _on_lan_status(self, status: LanStatus) -> None:
        self._lan = status
        if self._node:
            self._node.set_connected(status.connected, self._time())

    @handles(Received)
    def _on_received(self, received: Received) -> None:
        if self._node:
            self._node.receive(received.messages, self._time())
            self._rejoin_guard.on_member(self._node.member, self.now())
            self._publish_outbox()

    @handles(_Tick)
    def _on_tick(self, tick: _Tick) -> None:
        node = self._node
        self._tick_node()
        duplicates = node.presence.duplicate_names() if node else set()
        for name in duplicates - self._duplicate_names:
            log.warning("several robots are called %r: none of them will take orders", name)
        self._duplicate_names = duplicates
        self._store.erase_if_left()
        self.send_after(BUSY_TICK_S if node and node.busy else IDLE_TICK_S, tick)

    @serves(flock.STATUS)
    def _status(self, _: object) -> flock.Status:
        node = self._node
        membership = self._membership
        return flock.Status(
            flock=membership.flock if membership else None,
            name=membership.name if membership else None,
            broker=membership.broker.url if membership else None,
            connected=bool(node and node.connected),
            settled=bool(node and node.settled),
            problem=self._load_error or self._lan.problem,
            warning=self._store.unsaved_leave,
            duty=node.member.describe() if node and node.member else None,
            members=node.presence.members() if node else (),
            counts={**self._lan.counts, **node.dropped} if node else {},
            announced=self._lan.announced,
            announce_problem=self._lan.host_name_problem or self._lan.announce_problem,
            host_name=self._lan.host_name,
        )

    @serves(flock.JOIN)
    async def _join(self, call: Call[Membership]) -> flock.Status:
        if not await self._store.wait_for_erasing():  # It would delete the new membership.
            raise RpcError(Code.BUSY, "not joined: the disk does not answer")
        try:
            self._store.save(call.params)
        except OSError as error:
            message = f"cannot write in {self._store.folder}: {error.strerror}"
            raise RpcError(Code.INTERNAL, message) from None
        self._change_membership(call.params)
        return self._status(call)

    @serves(flock.LEAVE)
    async def _leave(self, call: Call[NoParams]) -> flock.Status:
        self._store.mark_left()
        self._change_membership(None)
        self._store.erase_if_left()
        await self._store.wait_for_erasing()
        return self._status(call)

    @serves(flock.RUN)
    def _run(self, call: Call[flock.Start]) -> flock.Run:
        node = self._connected_node()
        node.start_run(call.params, self._time())
        self._rejoin_guard.on_member(node.member, self.now())
        self._publish_outbox()
        return node.progress()

    @serves(flock.PROGRESS)
    def _progress(self, call: Call[flock.ProgressParams]) -> flock.Run:
        return self._joined_node().progress(call.params.skip, latest=call.params.latest)

    @serves(flock.CANCEL)
    def _cancel(self, call: Call[NoParams]) -> Empty:
        self._leave_run(f"was called off by {call.caller.peer}")
        return Empty()

    @serves(flock.TALK)
    def _talk(self, call: Call[flock.Say]) -> flock.TalkMessage:
        node = self._connected_node()
        say = call.params
        node.talk(say, self._time())
        self._publish_outbox()
        return flock.TalkMessage(sender=node.name, to=say.to, text=say.text, at=time.time())

    @serves(flock.TALKS)
    def _past_talks(self, _: Call[NoParams]) -> flock.Talks:
        return flock.Talks(messages=tuple(self._talks))

    @serves(flock.LISTEN)
    def _listen(self, _: Call[NoParams]) -> Empty:
        return Empty()

    def _on_talk(self, talk: Talk) -> None:
        message = flock.TalkMessage(sender=talk.src, to=talk.to, text=talk.text, at=time.time())
        self._talks.append(message)
        self.publish(flock.HEARD, message)

    def _joined_node(self) -> Node:
        if self._node is None:
            message = self._load_error or 'this robot is in no flock: run "robotctl flock join"'
            if self._lan.problem:
                message += f"; {self._lan.problem}"
            raise RpcError(Code.PREFLIGHT_FAILED, message)
        return self._node

    def _connected_node(self) -> Node:
        node = self._joined_node()
        if not node.connected:
            reason = self._lan.problem or "still connecting"
            raise RpcError(Code.NETWORK, f"not connected to the broker: {reason}")
        return node

    def _change_membership(self, membership: Membership | None) -> None:
        self._load_error = None
        if membership != self._membership:
            self._leave_run("has left the flock", for_good=self._membership is not None)
            self._set_membership(membership)
            self.tell(LAN_ROLE, ConnectToBroker(membership))

    def _set_membership(self, membership: Membership | None) -> None:
        self._membership = membership
        self._node = None
        self._talks.clear()
        if membership:
            start = self.settings.member.start
            origin = PlanarPose(Point(*start[:2]), start[2]) if start else None
            self._node = Node(
                membership.name,
                self._time(),
                self._journal.add,
                self._on_talk,
                tasks.MemberFactory(origin),
                self._rejoin_guard.own_runs,
            )

    def _leave_run(self, reason: str, *, for_good: bool = True) -> None:
        if for_good:
            self._rejoin_guard.on_withdrawn(reason, self.now())
        if self._node:
            self._node.cancel(reason)
            self._tick_node()

    def _tick_node(self) -> None:
        node = self._node
        for driver in self._drivers:
            driver.prepare(node.member if node else None)
        asked = node.tick(self._time()) if node else None
        for driver in self._drivers:
            driver.perform(asked)
        self._publish_outbox()
        self._journal.flush()

    def _publish_outbox(self) -> None:
        if self._node:
            self._rejoin_guard.on_own_runs(self._node.own_runs)
        if self._node and (messages := self._node.take_outbox()) and self._node.connected:
            self.tell(LAN_ROLE, Publish(tuple(messages)))
