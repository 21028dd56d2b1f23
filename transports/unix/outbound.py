"""A service's calls to other services: replies, time-outs and disconnections become messages."""

import asyncio
from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.rpc_messages import Follow, Heard, Reply, Request
from protocols import rpc, table
from protocols.errors import RpcError
from protocols.messages import Message
from protocols.method import AnyMethod, Lane
from protocols.services import Service
from transports.unix.link import Link

RETRY_S = 1.0


class Outbound:
    def __init__(self, actor: AsyncioActor[Any], deliver: Callable[[str, Message], None]) -> None:
        self._actor, self._deliver = actor, deliver
        self._links: dict[tuple[Service, Lane], Link] = {}
        self._following: dict[tuple[str, str], asyncio.Task[None]] = {}

    def request(self, request: Request) -> None:
        self._actor.spawn(self._call(request))

    def follow(self, follow: Follow) -> None:
        self.unsubscribe(follow.role, follow.method)
        self._following[follow.role, follow.method] = self._actor.spawn(self._stay_on(follow))

    def unfollow(self, role: str, method: str) -> None:
        if task := self._following.pop((role, method), None):
            task.cancel()

    def forget(self, role: str) -> None:
        for method in [method for follower, method in self._following if follower == role]:
            self.unsubscribe(role, method)

    async def _call(self, request: Request) -> None:
        method = table.METHODS[request.method]
        key = (_service_of(method), method.lane)
        if key not in self._links:
            launch = self._actor.launch
            self._links[key] = Link(launch.socket(key[0]), peer=launch.system.peer)
        try:
            outcome = await self._links[key].call(method, request.params, request.timeout_s)
        except RpcError as error:
            outcome = error
        self._deliver(request.role, Reply(request.ticket, outcome))

    async def _stay_on(self, follow: Follow) -> None:
        method, reported = table.METHODS[follow.method], None

        def pass_on(event: rpc.Request) -> None:
            if method.streams and event.method == method.streams.name:
                try:
                    news = method.streams.decode(event.params)
                except ValidationError:
                    self._actor.drops.count(f"unreadable {event.method} events")
                else:
                    self._deliver(follow.role, Heard(follow.method, news))

        while True:
            losses = asyncio.Queue[RpcError]()
            path = self._actor.launch.socket(_service_of(method))
            link = Link(path, on_event=pass_on, on_lost=losses.put_nowait)
            try:
                result = await link.call(method, follow.params)
                self._deliver(follow.role, Heard(follow.method, result))
                reported = None
                raise await losses.get()
            except RpcError as error:
                if error.message != reported:
                    self._deliver(follow.role, Heard(follow.method, error))
                reported = error.message
            finally:
                link.close()
            await asyncio.sleep(RETRY_S)


def _service_of(method: AnyMethod) -> Service:
    if method.service is None:
        raise ValueError(f"{method.name} belongs to no one service")
    return method.service
