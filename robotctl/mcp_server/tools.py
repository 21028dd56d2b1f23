"""The MCP tools. The language model reads their docstrings and their arguments' bounds."""

import functools
import inspect
import math
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import Tool, ToolAnnotations
from pydantic import Field

from protocols import build_info, consent, robot
from protocols.errors import RpcError
from protocols.via_and_priority import Priority
from robotctl.address import Address
from robotctl.async_client import AsyncRobot
from robotctl.errors import AddressError
from robotctl.mcp_server import gaze
from robotctl.mcp_server.motion import MotionRunner
from robotctl.remote_address import RemoteAddress

MAX_WALK_S = 5.0
MAX_WALK_M = 3.0

_SPEEDS = ("forward_m_s", "left_m_s", "turn_left_rad_s")
_INSTRUCTIONS = (
    "You are driving a Microduck: a 25 cm walking robot in someone's home. See before you walk, "
    "and move in short steps. It cannot sense a drop, so keep away from stairs and table edges. "
    "If a person stops it or takes over, ask them before you move it again."
)


def _between(low: float, high: float, meaning: str) -> Any:
    return Field(ge=low, le=high, allow_inf_nan=False, strict=True, description=meaning)


class Tools:
    def __init__(self, duck: AsyncRobot, *, check_consent: bool) -> None:
        self._duck = duck
        self._motion = MotionRunner(duck)
        self._check_consent = check_consent

    async def see(self) -> Image:
        """Take a picture with the camera in the robot's head."""
        await self._require_consent()
        return Image(data=await self._duck.frame(), format="jpeg")

    async def ball(self) -> dict[str, object]:
        """Where the ball is, if the camera sees it. Look down to find one that is near."""
        await self._require_consent()
        ball = await self._duck.ball()
        if ball is None:
            return {"in_sight": False}
        return {
            "in_sight": True,
            "forward_m": round(ball.position[0], 2),
            "left_m": round(ball.position[1], 2),
            "bearing_left_deg": round(math.degrees(ball.bearing)),
        }

    async def depth(self) -> dict[str, object]:
        """Distances where the head points, in an 8 by 8 grid over 45 degrees, from the top left.

        A zone is null if it has no reading. The lower rows usually show the floor.
        """
        rows_mm = (await self._duck.depth()).rows_mm()
        rows_m = [[None if mm is None else round(mm / 1000, 2) for mm in row] for row in rows_mm]
        return {"rows_m": rows_m}

    async def status(self) -> dict[str, object]:
        """Health, faults, limits, battery, what the robot is doing, its position and skills."""
        health = await self._duck.health()
        facts: dict[str, object] = {
            "healthy": health.healthy,
            "reason": health.reason,
            "battery_percent": health.battery and round(health.battery.percent),
            "faults": [str(fault) for fault in health.faults or ()],
            "limited_by": health.limited_by or (),
            "depth_guard": health.depth_guard,
        }
        try:
            policies = await self._duck.call(robot.POLICIES)
            state = await self._duck.state()
        except RpcError as error:  # Still return the health, which explains the failure.
            return facts | {"state_error": error.message}
        return facts | {
            "enabled": policies.enabled,
            "doing": state.policy,
            "fallen": state.safety.fallen,
            "driven_by": state.holder and str(state.holder),
            "halted_by": state.halted_by and str(state.halted_by),
            "position_m": [round(metres, 2) for metres in state.odom.position[:2]],
            "heading_deg": round(math.degrees(state.odom.yaw)),
            "skills": policies.skills or (),
            "speed_limits": dict(zip(_SPEEDS, policies.twist_limits or (), strict=False)),
        }

    async def walk(
        self,
        seconds: Annotated[float, _between(0.1, MAX_WALK_S, "How long.")],
        speed: Annotated[float | None, _between(-0.4, 0.4, "In m/s. Below zero is back.")] = None,
    ) -> dict[str, object]:
        """Walk straight for a time, by default at a speed that suits the gait. Says how far."""
        return await self._motion.walk(speed, seconds)

    async def walk_to(
        self,
        forward_m: Annotated[float, _between(-MAX_WALK_M, MAX_WALK_M, "Below zero is behind.")],
        left_m: Annotated[float, _between(-MAX_WALK_M, MAX_WALK_M, "Below zero is right.")] = 0,
        face_left_deg: Annotated[float | None, _between(-180, 180, "The final heading.")] = None,
    ) -> dict[str, object]:
        """Walk to a point, measured from how the robot stands now. It does not go round things."""
        yaw = None if face_left_deg is None else math.radians(face_left_deg)
        start = functools.partial(self._duck.walk_to, forward_m, left_m, yaw)
        return await self._motion.follow(start, "reached")

    async def approach_ball(self) -> dict[str, object]:
        """Walk up to a ball that is in view, and stand ready. Says which skill kicks it."""
        await self._require_consent()
        return await self._motion.follow(self._duck.approach_ball, "reached")

    async def turn(
        self, degrees: Annotated[float, _between(-180, 180, "Left is positive.")]
    ) -> dict[str, object]:
        """Turn on the spot, then stand. Says how far the robot turned."""
        return await self._motion.follow(functools.partial(self._duck.turn, degrees), "turned")

    async def look(
        self,
        left_deg: Annotated[float, _between(-90, 90, "Below zero is right.")] = 0,
        down_deg: Annotated[float, _between(-45, 80, "Below zero is up.")] = 0,
    ) -> dict[str, object]:
        """Point the head, and say where it ended. It stays there. With no angles, look ahead."""
        wanted = gaze.Direction(math.radians(left_deg), math.radians(down_deg))
        return await gaze.look(self._duck, wanted)

    async def skill(
        self,
        name: Annotated[str, Field(max_length=64, description="One that status lists.")],
        wait: Annotated[bool, Field(description="Return only when it has ended.")] = False,
    ) -> str:
        """Start a skill, such as kick_left or sit_toggle. It runs for a few seconds."""
        await self._duck.do(name, wait)
        return f"{name} has ended" if wait else f"started {name}: status shows its progress"

    async def stop(self) -> str:
        """Stop walking or turning at once, whoever is driving."""
        result = await self._motion.stop()
        return f"stopped: {result.reason}" if result.reason else "stopped"

    async def _require_consent(self) -> None:
        if self._check_consent and not (await self._duck.call(consent.CONSENT_STATUS)).granted:
            raise ToolError('the camera is closed: the owner must run "robotctl consent on"')


def _hints(title: str, *, reads: bool = False, repeatable: bool = False) -> ToolAnnotations:
    """`repeatable` means that a second call changes nothing. Other actions may do damage."""
    harmless = reads or repeatable
    return ToolAnnotations(
        title=title,
        read_only_hint=reads,
        destructive_hint=not harmless,
        idempotent_hint=harmless,
        open_world_hint=True,
    )


TOOLS = {
    "see": _hints("Take a picture", reads=True),
    "status": _hints("Read the status", reads=True),
    "ball": _hints("Locate the ball", reads=True),
    "depth": _hints("Measure distances", reads=True),
    "walk": _hints("Walk for a time"),
    "walk_to": _hints("Walk to a point"),
    "turn": _hints("Turn"),
    "approach_ball": _hints("Walk to the ball"),
    "look": _hints("Point the head", repeatable=True),
    "skill": _hints("Run a skill"),
    "stop": _hints("Stop", repeatable=True),
}


class _StrictServer(MCPServer[Any]):
    """Refuses an unknown argument, which the MCP SDK would ignore. Nothing refuses a stop."""

    async def list_tools(self) -> list[Tool]:
        tools = await super().list_tools()
        for tool in tools:
            if tool.name != Tools.stop.__name__:
                tool.input_schema = {**tool.input_schema, "additionalProperties": False}
        return tools

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        schemas = {tool.name: tool.input_schema for tool in await self.list_tools()}
        if schemas.get(name, {}).get("additionalProperties") is False:
            valid = schemas[name].get("properties", {})
            if unknown := [repr(each[:40]) for each in arguments if each not in valid]:
                takes = ", ".join(valid) or "no arguments"
                raise ToolError(f"{name} has no argument {', '.join(unknown)}: it takes {takes}")
        return await super().call_tool(name, arguments, context)


async def serve(address: Address, name: str) -> None:
    """Serve on stdin and stdout until the MCP client disconnects."""
    server = _StrictServer(
        "microduck", instructions=_INSTRUCTIONS, version=build_info.VERSION, log_level="WARNING"
    )
    # The language model is treated as a network peer even on a local unix socket: it drives at
    # network priority, and needs the owner's consent to use the camera.
    async with AsyncRobot(address, name=name, rank=Priority.NETWORK) as duck:
        tools = Tools(duck, check_consent=not isinstance(address, RemoteAddress))
        for tool_name, hints in TOOLS.items():
            tool = getattr(tools, tool_name)
            server.add_tool(
                _with_visible_errors(tool), description=inspect.getdoc(tool), annotations=hints
            )
        await server.run_stdio_async()


def _with_visible_errors(
    tool: Callable[..., Awaitable[object]],
) -> Callable[..., Awaitable[object]]:
    """Convert our errors to ToolError, or the MCP SDK would hide their text from the model."""

    @functools.wraps(tool)
    async def run(**arguments: object) -> object:
        try:
            return await tool(**arguments)
        except (RpcError, AddressError) as error:
            raise ToolError(str(error)) from None

    return run
