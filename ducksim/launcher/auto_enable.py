"""Enables a simulated duck at start, and stands it up after a fall, as its owner would.

The *world* is the physics service. It holds a duck's trunk upright until `world.release`.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Sequence
from itertools import pairwise

from ducklib.asyncio_client import AsyncioClient, UnixEndpoint
from ducklib.fault_log import FaultLog
from ducksim.awaited_call import result_of
from ducksim.service_setup import Duck
from protocols import robot, rpc, session, state, world
from protocols.errors import RpcError
from protocols.robot import CommandResult, Refusal
from protocols.rpc_client_core import HandshakeCall
from protocols.services import ROBOTD, WORLD, Layout
from protocols.state import Limit
from protocols.via_and_priority import Priority

RESCUE_AFTER_S = 5.0
SETTLE_S = 0.3
START_TIMEOUT_S = 30.0
"""After this long, the simulator is ready even if a duck has neither stood nor been refused."""

_POLL_S = 0.2
# A gait that was catching a fall goes on stepping for a while, and would topple a duck that is let
# go too soon. One that is being driven never holds still.
_STILL_FRAMES_TO_RELEASE = 3
_BALANCED_FRAMES_TO_RELEASE = 20
_STILL_RAD = 0.1
_REFUSALS_TO_REPORT = 10
_PASSING_REFUSALS = {Refusal.BUSY, Refusal.LEASE_HELD, Refusal.HARDWARE_FAULT}
"""These may end by themselves. A bus that has not answered yet is a hardware fault."""
_NO_RESCUE_LIMITS = {Limit.HALT, Limit.BATTERY, Limit.THERMAL, Limit.SHUTDOWN, Limit.HARDWARE}
_DECLARE = HandshakeCall(session.DECLARE, session.Peer(rank=Priority.LOCAL, name="the simulator"))
_SUBSCRIPTION = state.Subscribe(hz=20)

log = logging.getLogger(__name__)


class AutoEnable:
    def __init__(self, duck: Duck, *, rescue: bool, servo_power: bool) -> None:
        self._settled = False
        self._give_up_at = time.monotonic() + START_TIMEOUT_S if servo_power else math.inf
        self._name = duck.name
        self._rescue = rescue
        self._world = AsyncioClient(UnixEndpoint(Layout(duck.world_root).socket(WORLD)))
        robotd = UnixEndpoint(duck.layout.socket(ROBOTD))
        self._robotd = AsyncioClient(robotd, [_DECLARE], self._on_event)
        self._frames = asyncio.Queue[state.State]()
        self._refusal_log = FaultLog(log, f"{duck.name} is held until robotd will drive it: %s")
        self._not_fallen_at = 0.0
        self._released_at = 0.0
        self.why_not_standing: str | None = "its policy has not begun to balance it"

    @property
    def has_started(self) -> bool:
        """Whether the duck stands, or will not until its owner does something."""
        return self._settled or time.monotonic() > self._give_up_at

    async def run(self) -> None:
        while True:
            with contextlib.suppress(RpcError):  # The world or robotd is still starting.
                await self._poll()
            await asyncio.sleep(_POLL_S if self._settled else _POLL_S / 4)

    async def _poll(self) -> None:
        snapshot = await result_of(self._world, world.STATE)
        duck = snapshot.ducks[self._name]
        if duck.upright or not duck.torque:  # A duck without torque was relaxed on purpose.
            self._not_fallen_at = snapshot.time
        if duck.held:
            await self._enable_and_release()
        elif snapshot.time - self._not_fallen_at < RESCUE_AFTER_S:
            self._settled |= snapshot.time - self._released_at >= SETTLE_S
            self.why_not_standing = None if duck.upright else "it has fallen"
        elif self._rescue:
            self._not_fallen_at = snapshot.time
            await self._stand_up()

    async def _stand_up(self) -> None:
        """Stand a fallen duck up, unless it must stay still or is getting up by itself."""
        async with self._robotd_connection():
            frame = await self._next_frame()
        if frame is None or frame.halted_by is not None or frame.policy in ("get_up", "rise"):
            return
        if _NO_RESCUE_LIMITS.isdisjoint(frame.move.limited_by):
            await result_of(self._world, world.STAND_UP, world.Which(duck=self._name))
            message = "%s has fallen: standing it up, as its owner would (--no-rescue leaves it)"
            log.info(message, self._name)

    async def _enable_and_release(self) -> None:
        """Enable a duck that the world is holding, and release it once its policy balances it."""
        balanced: list[state.State] = []
        refusals = 0
        async with self._robotd_connection():
            while not _may_release(balanced):
                frame = await self._next_frame()
                if frame and frame.policy in ("walk", "stand") and not frame.safety.fallen:
                    balanced.append(frame)
                else:
                    balanced.clear()
                refusal = await self._send_next_command(frame)
                refusals = refusals + 1 if refusal else 0
                if refusal and refusals >= _REFUSALS_TO_REPORT:
                    self._on_refusal(refusal)
        self._refusal_log.clear()
        await result_of(self._world, world.RELEASE, world.Which(duck=self._name))
        self._released_at = (await result_of(self._world, world.STATE)).time

    def _on_refusal(self, refusal: CommandResult) -> None:
        self.why_not_standing = refusal.reason
        self._refusal_log.set(str(refusal.reason))
        self._settled |= refusal.cause not in _PASSING_REFUSALS

    async def _send_next_command(self, frame: state.State | None) -> CommandResult | None:
        """Enable a disabled duck, or tell a seated one to rise. Returns a refusal, if any."""
        if frame is None or frame.policy == "held":
            result = await result_of(self._robotd, robot.ENABLE, robot.Enable(on=True))
        elif frame.policy == "sit":
            result = await result_of(self._robotd, robot.DO, robot.Do(skill="sit_toggle"))
        else:
            return None
        self._frames = asyncio.Queue()  # The queued frames are from before the command.
        if frame is None:  # robotd may have restarted, which ends the subscription.
            await result_of(self._robotd, state.SUBSCRIBE, _SUBSCRIPTION)
        return None if result.accepted else result

    @contextlib.asynccontextmanager
    async def _robotd_connection(self) -> AsyncIterator[None]:
        self._frames = asyncio.Queue()
        with contextlib.closing(self._robotd):  # Closing the connection releases its leases.
            await result_of(self._robotd, state.SUBSCRIBE, _SUBSCRIPTION)
            yield

    async def _next_frame(self) -> state.State | None:
        """None if robotd sends no state, as when it cannot read the servos."""
        try:
            return await asyncio.wait_for(self._frames.get(), 2 * _POLL_S)
        except TimeoutError:
            return None

    def _on_event(self, event: rpc.Request) -> None:
        if event.method == state.STATE.name:
            self._frames.put_nowait(state.STATE.decode(event.params))


def _may_release(balanced: Sequence[state.State]) -> bool:
    """`balanced` are the latest frames in a row in which the gait had the duck."""
    recent = balanced[-_STILL_FRAMES_TO_RELEASE:]
    still = all(math.dist(a.targets, b.targets) < _STILL_RAD for a, b in pairwise(recent))
    return len(balanced) >= (_STILL_FRAMES_TO_RELEASE if still else _BALANCED_FRAMES_TO_RELEASE)
