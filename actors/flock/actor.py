"""Connects the flock logic in `Node` to MQTT, robotd and mediad, and serves `flock.*` calls."""

import logging
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from actors.body.planar_geometry import PlanarPose, Point
from actors.flock.journal import Journal
from actors.flock.kick.member import Member
from actors.flock.kick.role_actions import Action, robot_calls
from actors.flock.membership_store import MembershipStore
from actors.flock.node import Node
from actors.flock.rejoin_guard import RejoinGuard
from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.class_loader import resolve
from actors.runtime.dispatch import handles, serves
from actors.runtime.rpc_messages import Call
from protocols import flock, media, robot, state
from protocols.actor_messages import Message
from protocols.base_models import Empty, NoParams
from protocols.errors import Code, RpcError, UnreachableError
from protocols.file_parsing import DocumentError
from protocols.flock_membership_record import Membership
from protocols.flock_messages import Talk
from protocols.flock_settings import FlockSettings
from protocols.flock_worker_messages import LAN_ROLE, ConnectToBroker, LanStatus, Publish, Received

BUSY_TICK_S = 0.1
IDLE_TICK_S = 0.5
STATE_HZ = 10
TALKS_KEPT = 100
MAX_COMMAND_GAP_S = 0.75
"""robotd refuses a stopped driver only until it has paused for a second."""

log = logging.getLogger(__name__)


class _Tick(Message):
    pass


class FlockActor(AsyncioActor[FlockSettings]):
    """Has its own connections to robotd, as a frozen relay would deliver a kick after a stop."""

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
        self._sensors_subscribed = False
        self._states_are_current = False
        self._commanded_at = self.now()
        self._driving = False
        self._pending_robot_calls = 0
        self._duplicate_names: set[str] = set()
        try:
            self._set_membership(self._store.load())
        except DocumentError as error:
            self._load_error = f'{error}: run "robotctl flock join" again'
            log.error("in no flock: %s", self._load_error)
        self.send_after(0, _Tick())

    def on_stop(self) -> None:
        self._leave_run("is shutting down", for_good=False)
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
        self._subscribe_to_sensors(bool(node and node.member))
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
            announce_problem=self._lan.announce_problem,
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
        return self._joined_node().progress(call.params.skip)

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
            now = self._time()
            self._node = Node(membership.name, now, self._journal.add, self._on_talk, origin)

    def _leave_run(self, reason: str, *, for_good: bool = True) -> None:
        if for_good:
            self._rejoin_guard.on_withdrawn(reason, self.now())
        if self._node:
            self._node.cancel(reason)
            self._tick_node()

    def _tick_node(self) -> None:
        self._distrust_states_after_a_gap()
        self._drive(self._node.tick(self._time()) if self._node else None)
        self._publish_outbox()
        self._journal.flush()

    def _publish_outbox(self) -> None:
        if self._node and (messages := self._node.take_outbox()) and self._node.connected:
            self.tell(LAN_ROLE, Publish(tuple(messages)))

    def _subscribe_to_sensors(self, in_run: bool) -> None:
        """Subscribe only during a run, because a subscription to detections opens the camera."""
        if in_run and not self._sensors_subscribed:
            self._subscribe_to_states()
            self.subscribe(media.FEATURES, media.Sample(), self._on_sensor_event)
        elif not in_run:
            self.unsubscribe(state.SUBSCRIBE)
            self.unsubscribe(media.FEATURES)
        self._sensors_subscribed = in_run

    def _subscribe_to_states(self) -> None:
        self._states_are_current = False
        self.subscribe(state.SUBSCRIBE, state.Subscribe(hz=STATE_HZ), self._on_sensor_event)

    def _distrust_states_after_a_gap(self) -> None:
        """After a gap, only a state from a new subscription shows that nobody stopped the robot."""
        member = self._node.member if self._node else None
        if member and self.now() - self._commanded_at > MAX_COMMAND_GAP_S:
            member.estimator.state_is_late = True
            if self._states_are_current:
                self._subscribe_to_states()

    def _on_sensor_event(self, event: object) -> None:
        if isinstance(event, state.Subscribed):
            self._states_are_current = True
            self._commanded_at = self.now()
        elif self._node and (member := self._node.member):
            if isinstance(event, state.State) and self._states_are_current:
                self._rejoin_guard.on_state(member, event)
                member.estimator.on_state(event, self._time())
            elif isinstance(event, media.Features):
                member.estimator.on_features(event, self._time())

    def _drive(self, action: Action | None) -> None:
        member = self._node.member if self._node and action else None
        if member and member.estimator.state_is_late:
            return
        if action and not action.skill and self._pending_robot_calls:
            return  # robotd has not answered yet. More commands would queue up and go stale.
        self._commanded_at = self.now()
        if action is None and not self._driving:
            return
        self._driving = action is not None
        for method, params in robot_calls(action):
            self._pending_robot_calls += 1
            self.request(method, params, partial(self._on_robot_reply, member))

    def _on_robot_reply(self, member: Member | None, reply: robot.CommandResult | RpcError) -> None:
        self._pending_robot_calls -= 1
        if member is None or member.withdrawn or isinstance(reply, UnreachableError):
            return
        if isinstance(reply, RpcError):
            member.on_command_refused(reply.message)
        elif not reply.accepted:
            member.on_command_refused(reply.reason or "no reason given")
        if member.withdrawn and self._node and member is self._node.member:
            self._rejoin_guard.on_withdrawn(member.withdrawn, self.now())
