"""The blocking client."""

import base64
import contextlib
import time
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, Self
from weakref import WeakSet

from protocols import media, robot, session
from protocols.callers import Priority
from protocols.errors import Code, RpcError, UnreachableError
from protocols.health import Health
from protocols.method import E, Event, Method, P, R
from protocols.models import Params
from protocols.services import ROBOTD, Service
from protocols.state import STATE, SUBSCRIBE, State, Subscribe
from robotctl.address import Address, resolve
from robotctl.connection import Connection, RefusedError

REPEAT_S = 0.05
STATE_TIMEOUT_S = 5.0
STILL = robot.Twist(vx=0.0, vy=0.0, vyaw=0.0)


class Robot:
    """One robot: this board, or else the running simulation, unless `address` names another.

    `address` is a robot's or a simulator's folder, `unix://` and robotd's socket, or a `ws://` or
    `wss://` address with its `token` and `ca_file`. `duck` picks one of a simulation's ducks.
    `name` is what other drivers are told, and a lower `rank` gives way to more of them; over the
    network the token decides both. For one thread.
    """

    def __init__(
        self,
        address: Address | str | Path | None = None,
        *,
        duck: int | None = None,
        name: str | None = None,
        rank: Priority = Priority.LOCAL,
        token: str | None = None,
        ca_file: str | Path | None = None,
    ) -> None:
        self._address = resolve(address, duck, token, ca_file)
        declared = name or rank is not Priority.LOCAL
        self._peer = session.Peer(rank=rank, name=name or "a script") if declared else None
        self._connections: dict[Service, Connection] = {}
        self._streams: WeakSet[Connection] = WeakSet()
        self._driving = self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Hang up, stopping the robot if this client is driving it, and only then."""
        self._closed = True
        if self._driving and (robotd := self._connections.get(ROBOTD)):
            with contextlib.suppress(RpcError):
                robotd.notify(robot.MOVE, STILL)
        for connection in (*self._connections.values(), *self._streams):
            connection.close()
        self._connections.clear()
        self._streams.clear()

    def call(
        self, method: Method[P, R], params: P | None = None, *, timeout_s: float | None = None
    ) -> R:
        """Any method of `robotctl.api`. An intent that is not accepted raises RefusedError."""
        check_call(method, params)
        service = method.service or ROBOTD
        if not (connection := self._connections.get(service)):
            connection = self._connections[service] = self._open(service)
        if isinstance(params, robot.Twist):
            self._driving = any((params.vx, params.vy, params.vyaw))
        try:
            result = connection.call(method, params, timeout_s=timeout_s)
        except UnreachableError:
            # A connection is served in order, so the next call would only queue behind this one.
            self._hang_up(service)
            raise
        except RpcError as error:
            if method.name == robot.LOOK.name and error.code == Code.BUSY:
                raise RefusedError(Code.BUSY, error.message) from None
            raise
        if isinstance(result, robot.CommandResult) and not result.accepted:
            raise RefusedError(Code.BUSY, result.reason or f"{method.name} was refused")
        return result

    def events(
        self,
        method: Method[P, Any],
        event: Event[E],
        params: P | None = None,
        *,
        timeout_s: float | None = None,
    ) -> Generator[E, None, None]:
        """Subscribe, on a connection of its own. With `timeout_s`, a longer silence is an error."""
        with self._open_stream(method) as connection:
            connection.subscribe(method, params)
            yield from connection.events(event, timeout_s)

    def move(self, vx: float = 0, vy: float = 0, vyaw: float = 0, *, seconds: float) -> None:
        """Walk for a time, in m/s and rad/s, then stand still, however the walk ends."""
        twist, countdown = robot.Twist(vx=vx, vy=vy, vyaw=vyaw), Countdown(seconds)
        try:
            while countdown.left_s:
                self.call(robot.MOVE, twist)
                time.sleep(min(REPEAT_S, countdown.left_s))
        finally:
            self._stand_still()

    def stop(self) -> None:
        """Stop the robot, whoever is driving."""
        self.call(robot.STOP)

    def enable(self, on: bool = True) -> None:
        """Bring the robot up and start its policy. It takes a few seconds to stand."""
        self.call(robot.ENABLE, robot.Enable(on=on))

    def look(self, x: float, y: float, z: float) -> robot.Gaze:
        """Point the camera at a spot, in metres from the trunk: forward, left and up."""
        return self.call(robot.LOOK, robot.Look(x=x, y=y, z=z))

    def do(self, skill: str) -> None:
        """Start a skill. It goes on after this returns."""
        self.call(robot.DO, robot.Do(skill=skill))

    def sound(self, tag: str = "chirp") -> None:
        if tag not in list(robot.SoundTag):
            raise ValueError(f"there is no sound {tag!r}: there are {', '.join(robot.SoundTag)}")
        self.call(robot.SOUND, robot.Sound(tag=robot.SoundTag(tag)))

    def health(self) -> Health:
        return self.call(robot.HEALTH)

    def frame(self) -> bytes:
        """What the camera sees now, as an upright JPEG."""
        return base64.b64decode(self.call(media.GET_FRAME).data)

    def states(self, hz: int = 10) -> Generator[State, None, None]:
        return self.events(SUBSCRIBE, STATE, Subscribe(hz=hz), timeout_s=STATE_TIMEOUT_S)

    def state(self) -> State:
        return self.wait_until(lambda _: True)

    def wait_until(self, condition: Callable[[State], object], timeout_s: float = 30) -> State:
        """The first state that meets the condition. Raises TimeoutError."""
        countdown = Countdown(timeout_s)
        with contextlib.closing(self.states(hz=0)) as states:
            while not condition(state := next(states)):
                countdown.check(state)
        return state

    def _open(self, service: Service) -> Connection:
        with contextlib.ExitStack() as on_failure:
            connection = on_failure.enter_context(self._address.dial(service))
            connection.hello()
            if self._peer:
                connection.call_if_known(session.DECLARE, self._peer)
            if self._closed:
                raise UnreachableError(Code.INTERNAL, "this client has been closed")
            on_failure.pop_all()
        return connection

    def _open_stream(self, method: Method[P, Any]) -> Connection:
        connection = self._open(method.service or ROBOTD)
        self._streams.add(connection)
        return connection

    def _stand_still(self) -> None:
        # Not robot.stop, which would also stop a driver who has taken over from this one.
        if ROBOTD in self._connections:
            with contextlib.suppress(RpcError):
                self.call(robot.MOVE, STILL)

    def _hang_up(self, service: Service) -> None:
        if connection := self._connections.pop(service, None):
            connection.close()


def check_call(method: object, params: object) -> None:
    if not isinstance(method, Method) or not isinstance(params, Params | None):
        raise TypeError("give a method and its params from robotctl.api, not a name or a dict")


class Countdown:
    def __init__(self, seconds: float) -> None:
        if not seconds >= 0:
            raise ValueError(f"a time must be zero or more seconds, not {seconds}")
        self._seconds, self._end = seconds, time.monotonic() + seconds

    @property
    def left_s(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def check(self, state: State) -> None:
        if not self.left_s:
            raise TimeoutError(f"gave up after {self._seconds:g} s, with policy {state.policy!r}")
