"""flockd's worker: it carries the bus, robotd, mediad and `flock.*` to the node, and back."""

import logging
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from actors.flock import robot_commands
from actors.flock.estimator import PlanarPose
from actors.flock.journal import Journal
from actors.flock.member import Member
from actors.flock.membership_store import MembershipStore
from actors.flock.node import Node
from actors.flock.role_behaviours import Act
from actors.runtime.actor import Actor
from actors.runtime.backends import resolve
from actors.runtime.handlers import handles, serves
from actors.runtime.rpc_messages import Call
from protocols import flock, media, robot, state
from protocols.errors import Code, RpcError, UnreachableError
from protocols.flock_membership import Membership
from protocols.flock_messages import Talk
from protocols.flock_settings import FlockSettings
from protocols.flock_worker_messages import LAN_ROLE, BrokerState, ConnectToBroker, Delivered, Send
from protocols.messages import Message
from protocols.models import Empty, NoParams
from protocols.parsing import DocumentError

BUSY_TICK_S, IDLE_TICK_S = 0.1, 0.5
STATE_HZ = 10
TALKS_KEPT = 100

log = logging.getLogger(__name__)


class _Tick(Message):
    pass


class FlockActor(Actor[FlockSettings]):
    def on_start(self) -> None:
        self._time: Callable[[], float] = resolve(self.settings.member.clock)(self.launch.layout)
        self._store = MembershipStore(self.launch.layout)
        self._journal = Journal(self._store.folder)
        self._link = BrokerState()
        self._talks = deque[flock.TalkMessage](maxlen=TALKS_KEPT)
        self._membership: Membership | None = None
        self._node: Node | None = None
        self._unreadable: str | None = None
        self._watching = self._driving = False
        self._unanswered = 0
        self._twins: set[str] = set()
        try:
            self._enter(self._store.load())
        except DocumentError as error:
            self._unreadable = f'{error}: run "robotctl flock join" again'
            log.error("in no flock: %s", self._unreadable)
        self.send_after(0, _Tick())

    def on_stop(self) -> None:
        self._withdraw("is shutting down")
        self.exit()

    def on_worker_up(self, role: str) -> None:
        if role == LAN_ROLE:
            self.tell(LAN_ROLE, ConnectToBroker(self._membership))

    def on_worker_down(self, role: str) -> None:
        if role == LAN_ROLE:
            self._on_link(BrokerState(problem="flockd's lan worker is restarting"))

    @handles(BrokerState)
    def _on_link(self, link: BrokerState) -> None:
        self._link = link
        if self._node:
            self._node.link(link.connected, self._time())

    @handles(Delivered)
    def _on_delivered(self, delivered: Delivered) -> None:
        if self._node:
            self._node.hear(delivered.messages, self._time())
            self._send()

    @handles(_Tick)
    def _on_tick(self, tick: _Tick) -> None:
        node = self._node
        self._drive(node.tick(self._time()) if node else None)
        self._watch(bool(node and node.member))
        self._send()
        self._journal.flush()
        self._report_twins()
        self.send_after(BUSY_TICK_S if node and node.busy else IDLE_TICK_S, tick)

    @serves(flock.STATUS)
    def _status(self, _: object) -> flock.Status:
        link, node, membership = self._link, self._node, self._membership
        return flock.Status(
            flock=membership.flock if membership else None,
            name=membership.name if membership else None,
            broker=membership.broker.url if membership else None,
            connected=bool(node and node.connected),
            settled=bool(node and node.settled),
            problem=self._unreadable or link.problem,
            duty=node.member.describe() if node and node.member else None,
            members=node.fellows.present() if node else (),
            counts={**link.counts, **node.dropped} if node else {},
            announced=link.announced,
            announce_problem=link.announce_problem,
        )

    @serves(flock.JOIN, flock.LEAVE)
    def _change_membership(self, call: Call[Membership | NoParams]) -> flock.Status:
        membership = call.params if isinstance(call.params, Membership) else None
        try:
            self._store.save(membership)
        except OSError as error:
            message = f"cannot write in {self._store.folder}: {error.strerror}"
            raise RpcError(Code.INTERNAL, message) from None
        self._unreadable = None
        if membership != self._membership:
            self._withdraw("has left the flock")
            self._enter(membership)
            self.tell(LAN_ROLE, ConnectToBroker(membership))
        return self._status(call)

    @serves(flock.RUN)
    def _run(self, call: Call[flock.Start]) -> flock.Run:
        node = self._connected_node()
        node.start(call.params, self._time())
        self._send()
        return node.progress(flock.ProgressParams())

    @serves(flock.PROGRESS)
    def _progress(self, call: Call[flock.ProgressParams]) -> flock.Run:
        return self._joined_node().progress(call.params)

    @serves(flock.CANCEL)
    def _cancel(self, call: Call[NoParams]) -> Empty:
        self._withdraw(f"was called off by {call.caller.peer}")
        return Empty()

    @serves(flock.TALK)
    def _talk(self, call: Call[flock.Say]) -> flock.TalkMessage:
        node, say = self._connected_node(), call.params
        node.talk(say, self._time())
        self._send()
        return flock.TalkMessage(sender=node.name, to=say.to, text=say.text, at=time.time())

    @serves(flock.TALKS)
    def _past_talks(self, _: Call[NoParams]) -> flock.Talks:
        return flock.Talks(messages=tuple(self._talks))

    @serves(flock.LISTEN)
    def _listen(self, _: Call[NoParams]) -> Empty:
        return Empty()

    def _on_talk(self, talk: Talk) -> None:
        said = flock.TalkMessage(sender=talk.src, to=talk.to, text=talk.text, at=time.time())
        self._talks.append(said)
        self.publish(flock.HEARD, said)

    def _joined_node(self) -> Node:
        if self._node is None:
            message = self._unreadable or 'this robot is in no flock: run "robotctl flock join"'
            raise RpcError(
                Code.PREFLIGHT_FAILED, "; ".join(filter(None, (message, self._link.problem)))
            )
        return self._node

    def _connected_node(self) -> Node:
        node = self._joined_node()
        if not node.connected:
            why = self._link.problem or "still connecting"
            raise RpcError(Code.NETWORK, f"not connected to the broker: {why}")
        return node

    def _enter(self, membership: Membership | None) -> None:
        self._membership, self._node = membership, None
        self._talks.clear()
        if membership:
            start = self.settings.member.start
            self._node = Node(
                membership.name,
                self._time(),
                record=self._journal.add,
                on_talk=self._on_talk,
                arena=PlanarPose(complex(*start[:2]), start[2]) if start else None,
            )

    def _withdraw(self, why: str) -> None:
        if self._node:
            self._node.cancel(why)
            self._drive(self._node.tick(self._time()))
            self._send()
            self._journal.flush()

    def _send(self) -> None:
        if self._node and (messages := self._node.take()) and self._node.connected:
            self.tell(LAN_ROLE, Send(tuple(messages)))

    def _report_twins(self) -> None:
        twins = self._node.fellows.twins() if self._node else set()
        for name in twins - self._twins:
            log.warning("several robots are called %r: none of them will take orders", name)
        self._twins = twins

    def _watch(self, wanted: bool) -> None:
        """The camera is open, and robotd streams, only during a run."""
        if wanted and not self._watching:
            self.subscribe(state.SUBSCRIBE, state.Subscribe(hz=STATE_HZ), self._on_sense)
            self.subscribe(media.FEATURES, media.Sample(), self._on_sense)
        elif self._watching and not wanted:
            self.unsubscribe(state.SUBSCRIBE)
            self.unsubscribe(media.FEATURES)
        self._watching = wanted

    def _on_sense(self, news: object) -> None:
        if self._node and (member := self._node.member):
            if isinstance(news, state.State):
                member.senses.feel(news, self._time())
            elif isinstance(news, media.Features):
                member.senses.see(news, self._time())

    def _drive(self, act: Act | None) -> None:
        # Behind a robotd that is not answering, twists would queue and then arrive stale.
        due = self._driving if act is None else bool(act.skill) or not self._unanswered
        if not due:
            return
        self._driving = act is not None
        member = self._node.member if self._node and act else None
        for method, params in robot_commands.calls_for(act):
            self._unanswered += 1
            self.request(method, params, partial(self._on_answer, member))

    def _on_answer(self, member: Member | None, answer: robot.CommandResult | RpcError) -> None:
        self._unanswered -= 1
        if member is None or isinstance(answer, UnreachableError):
            return
        if isinstance(answer, RpcError):
            member.refused(answer.message)
        elif not answer.accepted:
            member.refused(answer.reason or "no reason given")
