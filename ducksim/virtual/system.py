"""Runs real actor classes in one process and in virtual time."""

import heapq
import itertools
from collections.abc import Callable
from typing import Any

from thespian import actors as thespian
from thespian.actors import ActorAddress

from actors.runtime import lifecycle_messages, message_codec, thespian_transport
from actors.runtime.base_actor import BaseActor
from actors.runtime.class_loader import resolve
from actors.runtime.launch_context import Launch
from actors.runtime.supervisor import Supervisor
from protocols.actor_messages import Message


class VirtualSystem:
    """A supervisor and its workers. Messages are encoded, as between real processes.

    `on_create` gets each new worker before it starts, to give it what no message can carry.
    """

    def __init__(
        self, launch: Launch, now: float = 0.0, on_create: Callable[[object], None] = lambda _: None
    ) -> None:
        self.now = now
        self._on_create = on_create
        self._queue: list[tuple[float, int, int, bytes]] = []
        self._order = itertools.count()
        self._pids = itertools.count(1)
        self._actors: dict[int, BaseActor[Any]] = {}
        self.supervisor = Supervisor(self.on_notice, self.kill)
        self._adopt(self.supervisor)
        self.post(self.supervisor.pid, lifecycle_messages.Start(launch, "supervisor"))
        self.advance(0)

    def on_notice(self, notice: str) -> None:
        """Receives what the supervisor would tell systemd."""

    def actor(self, role: str) -> Any:
        """The live worker in a role, or None."""
        return next((a for a in self._actors.values() if getattr(a, "role", None) == role), None)

    def tell(self, role: str, message: Message) -> None:
        self.post(self.actor(role).pid, message)

    @property
    def ended(self) -> bool:
        return self.supervisor.pid not in self._actors

    def stop(self) -> None:
        self.post(self.supervisor.pid, lifecycle_messages.Stop())

    def kill(self, pid: int) -> None:
        if self._actors.pop(pid, None):
            self.post(self.supervisor.pid, thespian.ChildActorExited(_address(pid)))

    def is_alive(self, pid: int) -> bool:
        return pid in self._actors

    def advance(self, seconds: float) -> None:
        end = self.now + seconds
        while self._queue and self._queue[0][0] <= end:
            due, _, pid, frame = heapq.heappop(self._queue)
            self.now = max(self.now, due)
            sender, message = message_codec.decode(frame)
            if isinstance(message, thespian.ActorExitRequest):
                self.kill(pid)
            else:
                self._deliver(pid, message, int(sender))
        self.now = max(self.now, end)

    def post(self, pid: int, message: object, sender: int = 0, delay_s: float = 0.0) -> None:
        frame = message_codec.encode(str(sender), message)
        heapq.heappush(self._queue, (self.now + delay_s, next(self._order), pid, frame))

    def create(self, actor_class: str) -> ActorAddress:
        worker = resolve(actor_class)()
        self._on_create(worker)
        return self._adopt(worker)

    def _deliver(self, pid: int, message: object, sender: int) -> None:
        if pid in self._actors:
            self._actors[pid].receiveMessage(message, _address(sender))

    def _adopt(self, actor: BaseActor[Any]) -> ActorAddress:
        actor.pid = next(self._pids)
        actor.clock = lambda: self.now
        self._actors[actor.pid] = actor
        thespian_transport.attach(actor, _Process(self, actor.pid))
        return _address(actor.pid)


def _address(pid: int) -> ActorAddress:
    return ActorAddress(str(pid))


class _Process:
    """What Thespian's Actor expects of the runtime under it."""

    def __init__(self, system: VirtualSystem, pid: int) -> None:
        self.address = _address(pid)
        self._system = system
        self._pid = pid

    def actor_send(self, to: ActorAddress, message: object) -> None:
        if self._system.is_alive(self._pid):
            self._system.post(int(to.addressDetails), message, self._pid)

    def wakeupAfter(self, period_s: float, payload: object) -> None:
        wakeup = thespian.WakeupMessage(period_s, payload)
        self._system.post(self._pid, wakeup, self._pid, period_s)

    def createActor(self, actor_class: str, *_: object) -> ActorAddress:
        return self._system.create(actor_class)
