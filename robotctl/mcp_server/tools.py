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
from robotctl.address import Address, LocalAddress
from robotctl.async_client import AsyncRobot
from robotctl.errors import AddressError
from robotctl.mcp_server.motion import MotionRunner

MAX_WALK_S = 5.0
MAX_TURN_S = 12.0
TURN_RAD_S = 0.6

# `robot.look` takes a point measured from the trunk, so `look` turns its angles into a point.
# The point is far away, so that the camera's height above the trunk barely changes the angles.
_LOOK_DISTANCE_M = 10.0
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
        if self._check_consent and not (await self._duck.call(consent.CONSENT_STATUS)).granted:
            raise ToolError('the camera is closed: the owner must run "robotctl consent on"')
        return Image(data=await self._duck.frame(), format="jpeg")

    async def status(self) -> dict[str, object]:
        """Health, battery, what the robot is doing, where it thinks it is, and its skills."""
        health = await self._duck.health()
        facts: dict[str, object] = {
            "healthy": health.healthy,
            "reason": health.reason,
            "battery_percent": health.battery and round(health.battery.percent),
            "limited_by": health.limited_by or (),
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
        }

    async def walk(
        self,
        seconds: Annotated[float, _between(0.1, MAX_WALK_S, "How long.")],
        speed: Annotated[float, _between(-0.1, 0.15, "In m/s. Below zero is backwards.")] = 0.1,
    ) -> dict[str, object]:
        """Walk straight for a time, then stand. Says how far the robot got."""
        return await self._motion.run(robot.Twist(vx=speed), seconds)

    async def turn(
        self, degrees: Annotated[float, _between(-180, 180, "Left is positive.")]
    ) -> dict[str, object]:
        """Turn on the spot, then stand. Says how far the robot turned."""
        twist = robot.Twist(vyaw=math.copysign(TURN_RAD_S, degrees) if degrees else 0.0)
        return await self._motion.run(twist, MAX_TURN_S, until_rad=math.radians(abs(degrees)))

    async def look(
        self,
        left_deg: Annotated[float, _between(-90, 90, "Below zero is right.")] = 0,
        down_deg: Annotated[float, _between(-45, 80, "Below zero is up.")] = 0,
    ) -> dict[str, object]:
        """Point the head, which takes a second and then stays. With no angles, look ahead."""
        left = math.radians(left_deg)
        down = math.radians(down_deg)
        level_m = _LOOK_DISTANCE_M * math.cos(down)
        z = -_LOOK_DISTANCE_M * math.sin(down)
        gaze = await self._duck.look(level_m * math.cos(left), level_m * math.sin(left), z)
        return {"beyond_reach": gaze.clamped}

    async def skill(
        self, name: Annotated[str, Field(max_length=64, description="One that status lists.")]
    ) -> str:
        """Start a skill, such as kick_left or sit_toggle. It runs for a few seconds."""
        await self._duck.do(name)
        return f"started {name}: status shows what the robot is doing"

    async def stop(self) -> str:
        """Stop walking or turning at once, whoever is driving."""
        result = await self._motion.stop()
        return f"stopped: {result.reason}" if result.reason else "stopped"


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
        tools = Tools(duck, check_consent=isinstance(address, LocalAddress))
        read_only = (tools.see, tools.status)
        for tool in (*read_only, tools.walk, tools.turn, tools.look, tools.skill, tools.stop):
            hints = ToolAnnotations(read_only_hint=tool in read_only)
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
