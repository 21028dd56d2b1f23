"""The client, the commands and the MCP server, through mediad to a simulated duck."""

import asyncio
import base64
import io
import json
import math
import re
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters
from PIL import Image

from protocols.errors import Code, RpcError, UnreachableError
from robotctl import AsyncRobot, Robot
from robotctl.api import robot
from tests.support.command_line import ROBOTCTL, environment, robotctl, start
from tests.support.daemon import PROJECT
from tests.support.remote import RemoteDuck, in_a_loop, until
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("remote client")


@pytest.fixture(scope="module")
def shared_duck():
    with RemoteDuck.running(web={"max_round_trip_ms": 5000}) as duck:
        duck.url = f"ws://127.0.0.1:{duck.port}"
        duck.driver = duck.token("drive")
        duck.warm_camera()
        yield duck


@pytest.fixture
def duck(shared_duck, monkeypatch):
    monkeypatch.setenv("ROBOT_TOKEN", shared_duck.driver)
    shared_duck.set_consent(True, shared_duck.driver)
    yield shared_duck
    shared_duck.wait_until_alone()


@pytest.fixture
def walker(duck):
    """The duck, for a test that moves it. It is reset afterwards."""
    yield duck
    duck.reset()


def is_a_picture(jpeg):
    picture = Image.open(io.BytesIO(jpeg))
    return picture.format == "JPEG" and len(picture.convert("L").getcolors()) > 8


def mcp_client(duck, *flags):
    arguments = [*ROBOTCTL[1:], *flags, "mcp"]
    env = environment(duck.root)
    return Client(
        StdioServerParameters(command=sys.executable, args=arguments, env=env, cwd=PROJECT)
    )


async def use(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content or result.content[0]


async def refusal(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error, result
    return result.content[0].text


@pytest.mark.slow
@pytest.mark.parametrize("source", ["examples/websocket_agent.py", "how-to/llm.md"])
def test_each_example_saves_a_frame_and_walks(walker, tmp_path, source):
    script = (PROJECT / "docs" / source).read_text()
    if source.endswith(".md"):
        script = re.search(r"```python\n(.*?)```", script, re.DOTALL)[1]
    assert len([line for line in script.splitlines() if line]) <= 21
    start = walker.truth()
    env = {"ROBOT_ADDRESS": walker.url, "ROBOT_TOKEN": walker.driver}
    for _ in range(10):  # On a busy machine the simulation slows down, so one run may not do.
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, check=True)
        if walker.distance_from(start) > 0.05:
            break
    assert walker.distance_from(start) > 0.05
    assert is_a_picture((tmp_path / "frame.jpg").read_bytes())
    wait_for(lambda: not walker.is_walking(), "the duck to stop")


@in_a_loop
async def test_the_asyncio_client_sees_while_it_walks_and_stops_when_cancelled(walker):
    async with AsyncRobot(walker.url, name="ignored over the network") as duck:
        walk = asyncio.create_task(duck.move(vx=0.1, seconds=math.inf))
        state = await duck.wait_until(lambda state: any(state.move.applied))
        assert state.holder.rank == "network"
        assert is_a_picture(await duck.frame())
        walk.cancel()
        await duck.wait_until(lambda state: not any(state.move.applied))


def test_a_view_token_cannot_drive_and_a_revoked_one_is_told_so(duck):
    token = duck.token("view")
    with Robot(duck.url, token=token) as viewer:
        with pytest.raises(RpcError, match="a view token may not"):
            viewer.move(vx=0.1, seconds=1)
        states = viewer.states()
        next(states)
        duck.revoke(token)
        with pytest.raises(UnreachableError, match="revoked") as ending:
            list(states)
    assert ending.value.code == Code.PERMISSION_DENIED
    refused = robotctl(duck.root, "--address", f"{duck.url}?token={token}", "quack", status=6)
    assert "wrong or revoked" in refused.stderr
    assert token not in refused.stderr


def test_commands_work_by_name_or_say_that_they_must_run_on_the_robot(duck, monkeypatch, tmp_path):
    def run(*arguments, **options):
        return robotctl(duck.root, *arguments, **options)

    monkeypatch.setenv("ROBOT_FLEET", str(tmp_path / "fleet.toml"))
    monkeypatch.delenv("ROBOT_TOKEN")
    with start(duck.root, "fleet", "add", "hall", duck.url, "--token-stdin", stdin=-1) as adding:
        assert adding.communicate(duck.driver + "\n")[1] == ""
    assert json.loads(run("fleet", "status", "--json").stdout)["result"]["healthy"]
    with Robot(duck.root) as watcher:
        yaws = (state.head[2] for state in watcher.states())
        next(yaws)  # Subscribe before the head moves.
        with start(duck.root, "fleet", "identify", "hall") as identifying:
            assert any(abs(yaw) > 0.05 for yaw in yaws)
            assert (identifying.communicate()[1], identifying.returncode) == ("", 0)
    wait_for(lambda: abs(duck.state()["head"][2]) < 0.01, "the head to come back")
    wait_for(lambda: duck.world("sounds")["sounds"], "the quack")
    versions = json.loads(run("--robot", "hall", "version", "--json").stdout)
    assert versions["services"]["robotd"]["version"]
    assert "on the robot" in run("--robot", "hall", "token", "list", status=1).stderr
    assert "on the robot" in run("--robot", "hall", "configure", status=2).stderr
    with start(duck.root, "--robot", "hall", "robot", "move", "--vyaw=0.3", "--for=60") as moving:
        wait_for(duck.is_walking, "the duck to walk")
        assert run("fleet", "stop").stdout == "hall  stopped\n"
        assert moving.wait() == 5
    duck.reset()


@pytest.mark.slow
@in_a_loop
async def test_the_mcp_sdk_s_client_sees_a_frame_and_walks_the_duck_within_bounds(walker):
    async with mcp_client(walker, "--address", walker.url) as client:
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
        reading = {name for name, hint in hints.items() if hint.read_only_hint}
        assert reading == {"see", "status", "ball", "depth"}
        risky = {name for name, hint in hints.items() if hint.destructive_hint}
        assert risky == {"walk", "walk_to", "turn", "approach_ball", "skill"}
        assert hints.keys() - reading - risky == {"look", "stop"}
        assert is_a_picture(base64.b64decode((await use(client, "see")).data))
        status = await use(client, "status")
        assert "kick_left" in status["skills"]
        assert (status["faults"], status["speed_limits"]["forward_m_s"]) == ([], [-0.15, 0.35])
        assert "less than or equal to 5" in await refusal(client, "walk", seconds=60)
        assert "speed" in await refusal(client, "walk", seconds=1, speed=2)
        assert "kick_left" in await refusal(client, "skill", name="fly")

        start = walker.truth()
        reported_m = 0
        while walker.distance_from(start) < 0.1:
            reported_m += (await use(client, "walk", seconds=2))["forward_m"]
        assert reported_m > 0.04

        yaw = walker.truth()["yaw"]
        turn = await use(client, "turn", degrees=-30)
        assert (turn["ended"], -35 <= turn["turned_left_deg"] <= -25) == ("turned", True)
        assert math.remainder(walker.truth()["yaw"] - yaw, math.tau) < -0.35

        gaze = await use(client, "look", left_deg=20, down_deg=30)
        assert (gaze["left_deg"], gaze["down_deg"]) == pytest.approx((20, 30), abs=5)
        assert walker.state()["joints"][7] > 0.2

        await until(lambda: not walker.is_walking(), "the duck to stand")
        turning = asyncio.create_task(use(client, "turn", degrees=180))
        await until(walker.is_walking, "the duck to turn")
        assert "still moving" in await refusal(client, "walk", seconds=1)
        await use(client, "stop")
        assert (await turning)["ended"] == "stopped"
        await until(lambda: not walker.is_walking(), "the duck to stand")

        await use(client, "skill", name="sit_toggle")
        await until(lambda: walker.state()["policy"] == "sit", "the duck to sit")


@pytest.mark.sweep
@in_a_loop
async def test_a_model_finds_the_ball_walks_to_it_and_kicks_it(walker):
    def ball():
        return walker.world("state")["ball"]["position"]

    async with mcp_client(walker, "--address", walker.url) as client:
        await use(client, "look", down_deg=20)
        seen = await use(client, "ball")
        assert math.hypot(seen["forward_m"], seen["left_m"]) == pytest.approx(
            math.dist(ball()[:2], walker.truth()["position"][:2]), abs=0.2
        )
        assert (await use(client, "walk_to", forward_m=0.2))["ended"] == "reached"
        arrived = await use(client, "approach_ball")
        before = ball()
        await use(client, "skill", name=arrived["kick_with"], wait=True)
        await until(lambda: math.dist(before, ball()) > 0.1, "the ball to roll")


@in_a_loop
async def test_every_mcp_tool_but_stop_refuses_an_unknown_argument(duck):
    async with mcp_client(duck) as client:
        said = await refusal(client, "walk", seconds=1, vx=-0.1)
        assert said == "walk has no argument 'vx': it takes seconds, speed"
        assert not duck.state().get("holder")
        for tool in {tool.name for tool in (await client.list_tools()).tools} - {"stop"}:
            assert "no argument 'now'" in await refusal(client, tool, now=True)
        assert await use(client, "stop", now=True) == {"result": "stopped"}


@in_a_loop
async def test_on_the_robot_itself_a_model_needs_consent_and_gives_way_to_the_owner(duck):
    duck.set_consent(False, duck.driver)
    async with mcp_client(duck) as client:
        for tool in ("see", "ball", "approach_ball"):
            assert "consent on" in await refusal(client, tool)
        turning = asyncio.create_task(refusal(client, "turn", degrees=180))
        assert (await until(lambda: duck.state().get("holder")))["rank"] == "network"
        with Robot(duck.root, name="the owner") as owner:
            while not turning.done():
                owner.call(robot.MOVE, robot.Twist(vx=0.05))
                await asyncio.sleep(0.05)
        assert "the owner" in await turning
