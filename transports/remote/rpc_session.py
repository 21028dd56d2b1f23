"""A network peer's JSON-RPC session, which refuses forbidden calls and late commands."""

import asyncio
import math
import time
from collections.abc import Callable

from actors.runtime.service_client import ServiceClient
from protocols import robot, rpc, state
from protocols.errors import Code, RpcError
from protocols.services import ROBOTD
from protocols.session import API_VERSION, HELLO, Hello
from protocols.via_and_priority import Via
from transports.remote.client_registry import Client
from transports.remote.late_driver import LateDriver
from transports.remote.round_trip import PING_S
from transports.rpc.gateway import Gateway
from transports.rpc.limits import Limits
from transports.rpc.session import PeerCall, PeerChannel, PeerSession

_DRIVING_S = 1.0
"""For this long after a peer's last twist, unless it was zero, a slow link stops the robot."""

IsTimely = Callable[[float], bool]
"""Given the current time, says whether the channel that carried a request is free of delay."""


class RemoteSession:
    """`on_state` gets the events of a 10 Hz subscription to `robot.state`."""

    def __init__(
        self,
        client: Client,
        limits: Limits,
        channel: PeerChannel,
        on_state: Callable[[object], None] | None = None,
    ) -> None:
        actor = client.registry.actor
        gateway = Gateway(actor.launch.layout, Via.NETWORK, client.peer, self._check_call)
        self.session = PeerSession(limits, channel, gateway)
        self._client = client
        # Checks the age of the request being handled. If it is None, the age is not checked.
        self._is_timely: IsTimely | None = None
        self._moved_at = 0.0
        self.late_driver = LateDriver()
        self._watchdog: asyncio.Task[None] | None = None
        # Hold a connection to robotd open, even if there is no `on_state`. robotd counts it as a
        # remote session, and by default a software update is refused while one is open.
        services = ServiceClient(actor, client.peer)
        if on_state:
            rate = state.Subscribe(hz=round(1 / PING_S))
            self._robotd = services.subscribe(state.SUBSCRIBE, rate, on_state)
        else:
            hello = Hello(api_version=API_VERSION)
            self._robotd = services.subscribe(HELLO, hello, lambda _: None, ROBOTD)

    def receive(self, message: bytes, is_timely: IsTimely) -> None:
        self._is_timely = is_timely
        self.session.receive(message)

    def submit(self, request: rpc.Request, is_timely: IsTimely | None) -> None:
        self._is_timely = is_timely
        self.session.submit(request)

    def close(self) -> None:
        """If this peer is driving, robotd sees its connection close and stops the robot."""
        self.session.close()
        self._robotd.cancel()

    def _check_call(self, call: PeerCall) -> None:
        client = self._client
        method = call.method
        client.registry.auth.check_call(client.principal, method)
        if client.orders_only and not method.urgent:
            message = f"{method.name} needs a connection that was opened without orders_only"
            raise RpcError(Code.PERMISSION_DENIED, message)
        if method.needs_consent and not client.used_camera:
            client.used_camera = True
            client.registry.on_change()
        if self._is_timely is None or method.effect.open_to_all or method.urgent:
            return  # Reading and stopping are wanted however late they arrive.
        now = time.monotonic()
        if not self._is_timely(now):
            if method.walks:
                self.late_driver.stop(now)
            limit_ms = client.registry.settings.max_round_trip_ms
            raise RpcError(
                Code.NETWORK,
                f"{method.name} was not done, as it may be old: the round trip has passed "
                f"{limit_ms} ms, or the client is not answering pings",
                robot.Refusal.SLOW_LINK,
            )
        if method.walks:
            all_zero = isinstance(call.params, dict) and not any(call.params.values())
            neutral = all_zero and method is robot.MOVE
            if not self.late_driver.may_move(now, neutral=neutral):
                message = "stopped, as the link was slow: send a zero twist, or pause, to go on"
                raise RpcError(Code.NETWORK, message, robot.Refusal.SLOW_LINK)
            self._moved_at = -math.inf if neutral else now
            if self._watchdog is None or self._watchdog.done():
                self._watchdog = asyncio.create_task(self._stop_if_late(self._is_timely))

    async def _stop_if_late(self, is_timely: IsTimely) -> None:
        while (now := time.monotonic()) < self._moved_at + _DRIVING_S:
            if not is_timely(now):
                # A zero velocity stops only this peer's motion. `robot.stop` would stop any driver.
                self.submit(rpc.Request(None, robot.MOVE.name, {}), None)
                self.late_driver.stop(now)
                return
            await asyncio.sleep(PING_S / 2)
