"""`Robot`, the blocking client. Its logic is in `client_logic` and `verbs`."""

import contextlib
import functools
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, ParamSpec, Self, TypeVar

from ducklib.blocking_client import BlockingClient
from protocols.method import E, Event, Method, P, R
from protocols.services import Service
from protocols.state import STATE, SUBSCRIBE, State, Subscribe
from robotctl import client_logic
from robotctl.verbs import commands, posture, sensing, sounds, walking

Arguments = ParamSpec("Arguments")
T = TypeVar("T")


def _run(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends, and so needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    raise AssertionError("a coroutine of the blocking client was suspended")


def _blocking(verb: Callable[Arguments, Coroutine[Any, Any, T]]) -> Callable[Arguments, T]:
    @functools.wraps(verb)
    def method(*args: Arguments.args, **kwargs: Arguments.kwargs) -> T:
        return _run(verb(*args, **kwargs))

    return method


class Robot(client_logic.RobotBase[BlockingClient]):
    """One robot: by default the one that the script runs on, or else the running simulation.

    `address` is a robot's or a simulator's folder, `unix://` and the path of robotd's socket,
    `ssh://USER@HOST`, or a `ws://` or `wss://` address with its `token` and `ca_file`. `duck` picks
    one of a simulation's ducks. Other drivers see this client as `name`, and `rank` is its priority
    among them. Over a WebSocket, the token decides the name and the priority.

    Another thread or a signal handler may call `stop`, which ends a `move` or a goal.
    """

    call = _blocking(commands.call)
    stop = _blocking(commands.stop)
    halt = _blocking(commands.halt)
    resume = _blocking(commands.resume)
    enable = _blocking(commands.enable)
    look = _blocking(commands.look)
    default_speeds = _blocking(walking.default_speeds)
    move = _blocking(walking.move)
    walk_to = _blocking(walking.walk_to)
    turn = _blocking(walking.turn)
    approach_ball = _blocking(walking.approach_ball)
    head = _blocking(posture.head)
    do = _blocking(posture.do)
    sit = _blocking(posture.sit)
    stand = _blocking(posture.stand)
    sound = _blocking(sounds.sound)
    play = _blocking(sounds.play)
    health = _blocking(sensing.health)
    frame = _blocking(sensing.frame)
    ball = _blocking(sensing.ball)
    depth = _blocking(sensing.depth)
    state = _blocking(sensing.state)
    wait_until = _blocking(sensing.wait_until)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnect. This stops the robot only if this client is driving it."""
        self._close_connections()

    def events(
        self,
        method: Method[P, Any],
        event: Event[E],
        params: P | None = None,
        *,
        timeout_s: float | None = None,
    ) -> Generator[E, None, None]:
        """Subscribe, on a new connection. With `timeout_s`, a longer silence is an error."""
        with _run(self._open_subscription(method)) as connection:
            connection.subscribe(method, params)
            yield from connection.events(event, timeout_s)

    def states(self, hz: int = 10) -> Generator[State, None, None]:
        return self.events(
            SUBSCRIBE, STATE, Subscribe(hz=hz), timeout_s=client_logic.STATE_TIMEOUT_S
        )

    async def _dial(self, service: Service) -> BlockingClient:
        return self._address.dial(service)

    async def _request(
        self,
        connection: BlockingClient,
        method: Method[P, R],
        params: P | None,
        timeout_s: float | None,
        before_send: Callable[[], None] = lambda: None,
    ) -> R:
        return connection.call(method, params, timeout_s=timeout_s, before_send=before_send)

    async def _subscribe(
        self, connection: BlockingClient, method: Method[P, R], params: P | None
    ) -> R | None:
        return connection.subscribe(method, params)

    async def _next_event(self, connection: BlockingClient, event: Event[E], timeout_s: float) -> E:
        return next(connection.events(event, timeout_s))

    async def _public_call(self, method: Method[P, R], params: P | None = None) -> R:
        return self.call(method, params)

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def _every_state(self) -> AsyncGenerator[State, None]:
        with contextlib.closing(self.states(hz=0)) as states:
            for state in states:
                yield state
