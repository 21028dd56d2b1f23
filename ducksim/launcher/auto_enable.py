"""Does for a simulated duck what its owner would: sets it going, and picks it up."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from ducksim.services import Duck
from protocols import robot, rpc, state, world
from protocols.callers import Priority
from protocols.errors import RpcError
from protocols.models import NoParams
from protocols.services import ROBOTD
from protocols.session import Peer
from protocols.state import Limit
from transports.unix.link import Link

RESCUE_AFTER_S = 5.0
SETTLE_S = 0.3

_POLL_S = 0.2
_FRAMES = state.Subscribe(hz=20)
_STEADY_FRAMES = 3
_EXPLAIN_AFTER_FRAMES = 10
_BALANCING = ("walk", "stand")
_UNFIT = {Limit.HALT, Limit.BATTERY, Limit.THERMAL, Limit.SHUTDOWN, Limit.HARDWARE}
_OWNER = Peer(rank=Priority.LOCAL, name="the simulator")


def wants_rescue(frame: state.State) -> bool:
    """Whether to pick up a duck that is lying with its torque on."""
    unfit = frame.halted_by is not None or not _UNFIT.isdisjoint(frame.move.limited_by)
    return not unfit and frame.policy not in ("get_up", "rise")


class AutoEnable:
    def __init__(self, duck: Duck, say: Callable[[str], None], *, rescue: bool) -> None:
        self.has_stood = False
        self._duck, self._say, self._rescues = duck, say, rescue
        self._which = world.Which(duck=duck.name)
        self._world = Link(duck.world_socket)
        self._frames = asyncio.Queue[state.State]()
        self._robotd = Link(duck.layout.socket(ROBOTD), peer=_OWNER, on_event=self._on_event)
        self._fine_at = self._released_at = 0.0
        self._last_refusal: str | None = None

    async def attend(self) -> None:
        while True:
            with contextlib.suppress(RpcError):  # The world or robotd is on its way up.
                await self._look()
            await asyncio.sleep(_POLL_S if self.has_stood else _POLL_S / 4)

    async def _look(self) -> None:
        truth = await self._world.call(world.STATE, NoParams())
        duck = truth.ducks[self._duck.name]
        if duck.upright or not duck.torque:  # Without torque, it was relaxed on purpose.
            self._fine_at = truth.time
        if duck.held:
            await self._set_going()
        elif truth.time - self._fine_at < RESCUE_AFTER_S:
            self.has_stood |= duck.upright and truth.time - self._released_at >= SETTLE_S
        elif self._rescues:
            self._fine_at = truth.time
            await self._rescue()

    async def _rescue(self) -> None:
        async with self._watching():
            frame = await self._next_frame()
        if frame and wants_rescue(frame):
            await self._world.call(world.STAND_UP, self._which)
            self._say("has fallen: standing it up, as its owner would (--no-rescue leaves it)")

    async def _set_going(self) -> None:
        """Enable a held duck, and let go once its policy drives."""
        steady = refusals = 0
        async with self._watching():
            while steady < _STEADY_FRAMES:
                frame = await self._next_frame()
                balancing = frame and frame.policy in _BALANCING and not frame.safety.fallen
                steady = steady + 1 if balancing else 0
                refusal = await self._prompt(frame)
                refusals = refusals + 1 if refusal else 0
                if refusals >= _EXPLAIN_AFTER_FRAMES and refusal != self._last_refusal:
                    self._last_refusal = refusal
                    self._say(f"is held until robotd will drive it: {refusal}")
        self._last_refusal = None
        await self._world.call(world.RELEASE, self._which)
        self._released_at = (await self._world.call(world.STATE, NoParams())).time

    async def _prompt(self, frame: state.State | None) -> str | None:
        """Ask for whatever comes next on the way to balancing. Returns robotd's refusal."""
        if frame is None or frame.policy == "held":
            answer = await self._robotd.call(robot.ENABLE, robot.Enable(on=True))
        elif frame.policy == "sit":
            answer = await self._robotd.call(robot.DO, robot.Do(skill="sit_toggle"))
        else:
            return None
        self._forget_frames()  # They are from before the answer.
        if frame is None:  # It may have been a new connection.
            await self._robotd.call(state.SUBSCRIBE, _FRAMES)
        return None if answer.accepted else answer.reason

    @contextlib.asynccontextmanager
    async def _watching(self) -> AsyncIterator[None]:
        self._forget_frames()
        try:
            await self._robotd.call(state.SUBSCRIBE, _FRAMES)
            yield
        finally:
            self._robotd.close()  # Which gives up the lease.

    async def _next_frame(self) -> state.State | None:
        """None if there is none to be had, as when robotd has no servos to read."""
        try:
            return await asyncio.wait_for(self._frames.get(), 2 * _POLL_S)
        except TimeoutError:
            return None

    def _forget_frames(self) -> None:
        self._frames = asyncio.Queue()

    def _on_event(self, event: rpc.Request) -> None:
        if event.method == state.STATE.name:
            self._frames.put_nowait(state.STATE.decode(event.params))
