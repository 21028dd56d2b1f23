"""Queries every service in parallel, so that all unresponsive services cost only one timeout."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from ducklib.idle_service import is_idle
from protocols import behaviour, flock, media, net, pad, robot, services, state, system, tof, update
from protocols.base_models import Params
from protocols.errors import RpcError
from protocols.health import Health
from protocols.method import AnyMethod
from protocols.services import SERVICES, Service
from protocols.session import Welcome
from robotctl.address import Address, LocalAddress

T = TypeVar("T")


@dataclass(frozen=True)
class Snapshot:
    """The services' answers. They go into support bundles, so must hold no secret or picture."""

    idle: tuple[str, ...]
    """The on-demand services that were stopped. They get no `hello`, which would start them."""
    hellos: dict[str, Welcome | RpcError | None]
    health: Health | RpcError
    state: state.State | RpcError
    policies: robot.Policies | RpcError
    camera: tuple[int, int] | RpcError
    """The width and height of a picture that the camera has just taken."""
    media: media.Status | RpcError
    depth: tof.DepthFrame | tof.Streaming | RpcError
    """A depth frame or, if none arrived, tofd's reply to the request for frames."""
    pads: pad.PadStatus | RpcError
    wifi: net.NetStatus | RpcError
    info: system.Info | RpcError
    units: list[system.Unit] | RpcError
    updates: tuple[update.Status, ...] | RpcError
    flock: flock.Status | RpcError
    behaviours: behaviour.Behaviours | RpcError


def take(address: Address, timeout_s: float) -> Snapshot:
    ask = partial(call, address, timeout_s)
    hello = partial(_hello, address, timeout_s)
    idle = tuple(
        name
        for name, row in SERVICES.items()
        if isinstance(address, LocalAddress) and is_idle(address.robot, row)
    )
    hellos = {
        name: partial(hello, row)
        for name, row in SERVICES.items()
        if row.socket and name not in idle
    }
    depth_timeout_s = max(timeout_s, tof.START_TIMEOUT_S) if "tofd" in idle else timeout_s
    answers = run_in_parallel(
        {
            **hellos,
            "health": partial(ask, robot.HEALTH),
            "state": partial(_state, address, timeout_s),
            "policies": partial(ask, robot.POLICIES),
            "camera": partial(_picture_size, address, max(timeout_s, media.GET_FRAME.timeout_s)),
            "media": partial(ask, media.STATUS),
            "depth": partial(_depth, address, depth_timeout_s),
            "pads": partial(ask, pad.STATUS),
            "wifi": partial(ask, net.STATUS),
            "info": partial(ask, system.INFO),
            "units": partial(ask, system.SERVICES),
            "updates": partial(ask, update.STATUS),
            "flock": partial(ask, flock.STATUS),
            "behaviours": partial(_behaviours, address, timeout_s),
        }
    )
    return Snapshot(idle, {name: answers.pop(name) for name in hellos}, **answers)


def run_in_parallel(queries: dict[str, Callable[[], Any]]) -> dict[str, Any]:
    """Each query's result, or the RpcError that it raised."""
    with ThreadPoolExecutor(len(queries)) as pool:
        return dict(zip(queries, pool.map(_outcome, queries.values()), strict=True))


def call(
    address: Address, timeout_s: float, method: AnyMethod, params: Params | None = None
) -> Any:
    with address.dial(method.service or services.ROBOTD) as connection:
        return connection.call(method, params, timeout_s=timeout_s)


def _outcome(query: Callable[[], T]) -> T | RpcError:
    try:
        return query()
    except RpcError as error:
        return error


def _hello(address: Address, timeout_s: float, service: Service) -> Welcome | None:
    with address.dial(service) as connection:
        return connection.hello(timeout_s)


def _picture_size(address: Address, timeout_s: float) -> tuple[int, int]:
    picture = call(address, timeout_s, media.GET_FRAME)
    return picture.width, picture.height


def _behaviours(address: Address, timeout_s: float) -> behaviour.Behaviours:
    """Leaves out their results, which are the owner's own data."""
    listed: behaviour.Behaviours = call(address, timeout_s, behaviour.LIST)
    statuses = (each.model_copy(update={"result": None}) for each in listed.behaviours)
    return behaviour.Behaviours(behaviours=tuple(statuses))


def _state(address: Address, timeout_s: float) -> state.State:
    with address.dial(services.ROBOTD) as robotd:
        robotd.call(state.SUBSCRIBE, timeout_s=timeout_s)
        # robotd sends no state if the servo bus never started, so wait only briefly for one.
        return next(robotd.events(state.STATE, timeout_s / 4))


def _depth(address: Address, timeout_s: float) -> tof.DepthFrame | tof.Streaming:
    with address.dial(services.TOFD) as tofd:
        streaming = tofd.call(tof.STREAM, timeout_s=timeout_s)
        frame = None if streaming.unavailable else tofd.next_event(tof.FRAME, timeout_s / 2)
        return frame or streaming
