"""Sends a stop, halt, relax or shutdown amid the other faults, and checks it once they are over."""

import asyncio
import math
import time
from dataclasses import dataclass

import aiohttp

from protocols.errors import Code
from tests.chaos.robot import SERVICE_DOWN_ERRORS, eventually
from tests.support.remote import agent
from tests.support.socket_client import CallError


@dataclass
class Order:
    """An accepted order."""

    name: str
    sent_at: float
    accepted_at: float
    ended_at: float = math.inf


def send(duck, name, transport):
    """Returns what came of it. An accepted order is added to `duck.orders`."""
    sent_at = time.monotonic()
    try:
        result = _TRANSPORTS[transport](duck, f"robot.{name}")
    except (*SERVICE_DOWN_ERRORS, aiohttp.ClientError) as error:
        if isinstance(error, CallError) and error.code == Code.BUSY and transport != "ble":
            raise AssertionError(f"robot.{name} was refused for load") from error
        return "unconfirmed"
    if not result["accepted"]:
        assert result["cause"] in ("lease_held", "halted"), f"robot.{name} was refused: {result}"
        return "outranked"
    duck.orders.append(Order(name, sent_at, time.monotonic()))
    return "accepted"


def check_and_undo(duck):
    """Call this once the faults are over."""
    standing = {order.name for order in duck.orders if order.ended_at == math.inf}
    if "shutdown" in standing:
        eventually(lambda: duck.powered_off, "the accepted shutdown")
    if standing & {"relax", "shutdown"}:
        eventually(lambda: not duck.truth()["torque"], "the torque to be cut")
    if "halt" in standing and not duck.powered_off:
        eventually(lambda: duck.powered_off or "halt" in duck.limits(), "the accepted halt")
        eventually(lambda: duck.powered_off or duck.halt_is_on_disk, "the halt to be saved")
    for order in duck.orders:
        order.ended_at = min(order.ended_at, time.monotonic())


def _over_websocket(duck, method):
    async def call():
        async with agent(duck.port, duck.drive_token) as robot:
            return await robot.call(method)

    return asyncio.run(asyncio.wait_for(call(), 10))


def _over_the_socket(duck, method):
    with duck.connect() as robotd:
        robotd.sock.settimeout(10)
        return robotd.call(method)


_TRANSPORTS = {
    "unix": _over_the_socket,
    "websocket": _over_websocket,
    "ble": lambda duck, method: duck.call_over_ble(method),
}
