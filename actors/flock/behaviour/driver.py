"""Connects a member of a `behaviour` run to configd, which runs the program."""

from functools import partial
from typing import Any

from pydantic import ValidationError

from actors.flock.behaviour.member import BehaviourMember, RunRequest
from actors.flock.member import Member
from actors.runtime.asyncio_actor import AsyncioActor
from protocols import behaviour
from protocols.base_models import explain
from protocols.errors import RpcError, UnreachableError

CONFIGD_TIMEOUT_S = 10.0


class BehaviourDriver:
    def __init__(self, actor: AsyncioActor[Any]) -> None:
        self._actor = actor
        self._member: BehaviourMember | None = None
        self._running: behaviour.FlockRun | None = None
        self._pending = False
        self._answered_at = actor.now()

    def prepare(self, member: Member | None) -> None:
        if member is not self._member:
            self._answered_at = self._actor.now()
        self._member = member if isinstance(member, BehaviourMember) else None

    def perform(self, asked: object) -> None:
        request = asked if isinstance(asked, RunRequest) else None
        if self._running and (request is None or request.run_id != self._running.run_id):
            # If this call is lost, configd stops the program once it is no longer asked for.
            self._actor.request(behaviour.STOP_IN_FLOCK, self._running, lambda _: None)
            self._running = None
        if request and self._member and not self._pending:
            self._send(request, self._member)

    def _send(self, request: RunRequest, member: BehaviourMember) -> None:
        now = self._actor.now()
        try:
            start = behaviour.FlockStart(
                name=request.name,
                run_id=request.run_id,
                index=request.index,
                count=request.count,
                began_ns=_ns(now - min(max(request.run_age_s, 0.0), now)),
                at_ns=None if request.starts_in_s is None else _ns(now + request.starts_in_s),
            )
        except ValidationError as error:
            member.fail(explain(error))
            return
        self._running = behaviour.FlockRun(name=start.name, run_id=start.run_id)
        self._pending = True
        self._actor.request(behaviour.RUN_IN_FLOCK, start, partial(self._on_reply, member))

    def _on_reply(self, member: BehaviourMember, reply: behaviour.Behaviour | RpcError) -> None:
        self._pending = False
        if not isinstance(reply, RpcError):
            self._answered_at = self._actor.now()
            member.on_answer(reply)
        elif not isinstance(reply, UnreachableError):
            member.fail(reply.message)
        elif self._actor.now() - self._answered_at > CONFIGD_TIMEOUT_S:
            member.fail("its configd does not answer")


def _ns(seconds: float) -> int:
    return round(seconds * 1e9)
