"""`Robot`, `AsyncRobot` and the documented examples, against the simulator."""

import asyncio
import math
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from robotctl import AsyncRobot, GoalError, RefusedError, Robot
from robotctl.api import robot, world
from tests.robotctl.robot_state import (
    distance,
    holder,
    state,
    wait_until_stopped,
    wait_until_walking,
)
from tests.support.command_line import environment
from tests.support.daemon import PROJECT
from tests.support.waiting import wait_for


def run_script(sim, *arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(
        command, cwd=PROJECT, env=environment(sim.root), capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.sweep
def test_a_move_outlasts_the_deadman_and_only_a_stop_by_another_ends_it(sim):
    start = sim.truth()
    with ThreadPoolExecutor() as threads, Robot(sim.root, name="first") as first:
        walk = threads.submit(first.move, vx=0.1, seconds=math.inf)
        wait_until_walking(sim)
        with Robot(sim.root) as reader:
            assert reader.health().bus.consecutive_errors == 0
            assert reader.state().holder.name == "first"
        with Robot(sim.root) as rival, pytest.raises(RefusedError, match="first"):
            rival.move(vx=-0.1, seconds=1)
        wait_for(lambda: distance(sim, start) > 0.12, "a walk longer than the deadman's")
        assert not walk.done()
        with Robot(sim.root, name="bystander") as bystander:
            bystander.stop()
        with pytest.raises(RefusedError, match="stopped by bystander"):
            walk.result(60)


def test_the_robot_stops_when_a_move_ends_or_its_driver_raises(sim):
    with Robot(sim.root) as duck:
        duck.move(vx=0.1, seconds=0.2)
        wait_until_stopped(sim)

    def crash():
        with Robot(sim.root) as duck:
            duck.call(robot.MOVE, robot.Twist(vx=0.1))
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        crash()
    wait_until_stopped(sim)


def test_refusals_and_timeouts_are_raised_and_any_service_can_be_called(sim):
    with Robot(sim.root, name="first") as first, Robot(f"unix://{sim.socket()}") as second:
        first.call(robot.HALT)
        with pytest.raises(RefusedError, match="halted by first"):
            second.look(1, 0, 0)
        with pytest.raises(RefusedError, match="halted by first"):
            second.do("kick_left")
        with pytest.raises(TimeoutError):
            second.wait_until(lambda state: state.safety.fallen, timeout_s=0.1)
        assert second.call(world.STATE).ducks["duck-1"].upright


def test_a_stop_by_another_task_or_thread_ends_the_same_clients_move(sim):
    async def script():
        async with AsyncRobot(sim.root) as duck:
            walk = asyncio.create_task(duck.move(vx=0.1, seconds=math.inf))
            await duck.wait_until(lambda state: any(state.move.requested))
            await duck.stop()
            await asyncio.wait_for(walk, 60)

    with pytest.raises(RefusedError, match="stop"):
        asyncio.run(script())
    wait_until_stopped(sim)
    with ThreadPoolExecutor() as threads, Robot(sim.root) as duck:
        walk = threads.submit(duck.move, vx=0.1, seconds=math.inf)
        wait_until_walking(sim)
        duck.stop()
        with pytest.raises(RefusedError, match="stop"):
            walk.result(60)
        wait_until_stopped(sim)
        duck.move(vx=0.1, seconds=0.1)


def test_cancelling_an_async_move_stops_the_robot_while_other_tasks_go_on(sim):
    async def script():
        async with AsyncRobot(sim.root, name="async") as duck:
            walk = asyncio.create_task(duck.move(vx=0.1, seconds=math.inf))
            await duck.wait_until(lambda state: state.move.applied[0] > 0.05)
            await duck.sound("coo")
            assert (await duck.look(1, 0, 0)).head.head_yaw == pytest.approx(0, abs=0.05)
            assert (await duck.health()).control_loop.ticks > 0
            walk.cancel()
            await duck.wait_until(lambda state: not any(state.move.requested))
            with pytest.raises(RefusedError, match="moonwalk"):
                await duck.do("moonwalk")

    asyncio.run(script())
    wait_for(lambda: not holder(sim), "the lease to end")


@pytest.mark.slow
def test_each_verb_returns_when_it_is_done(sim):
    with Robot(sim.root) as duck:
        start = sim.truth()
        assert duck.walk_to(0.2, 0).cause == "reached"
        assert distance(sim, start) == pytest.approx(0.2, abs=0.06)
        assert duck.head(yaw=9).head_yaw < 3
        assert duck.state().joints[7] > 0.5
        assert duck.move(vx=9, seconds=0.1).limited_by == ("speed",)
        for _ in range(2):
            duck.sit()
            assert sim.truth()["position"][2] < 0.08
        with pytest.raises(RefusedError) as refused:
            duck.turn(degrees=90)
        assert refused.value.cause == "seated"
        duck.stand()
        assert sim.truth()["position"][2] > 0.1


def test_a_goal_raises_with_its_reason_and_a_cancelled_one_stops(sim):
    async def main():
        async with AsyncRobot(sim.root) as duck, AsyncRobot(sim.root, name="owner") as owner:
            turning = asyncio.create_task(duck.turn(degrees=720))
            await duck.wait_until(lambda state: state.move.applied[2] > 0)
            turning.cancel()
            ended = await duck.wait_until(lambda state: state.goal.cause)
            assert ended.goal.cause in ("cancelled", "deadman")
            turning = asyncio.create_task(duck.turn(degrees=720))
            await duck.wait_until(lambda state: not state.goal.cause)
            await owner.halt()
            with pytest.raises(GoalError, match="halted by owner") as error:
                await turning
            assert (error.value.cause, error.value.goal.remaining_rad > 6) == ("halted", True)
            await owner.resume()

    asyncio.run(main())


def test_the_manuals_snippets_run(sim):
    manual = (PROJECT / "docs/reference/python.md").read_text(encoding="utf-8")
    walk, call = re.findall(r"```python\n(.*?)```", manual.partition("## Behaviours")[0], re.DOTALL)
    assert run_script(sim, "-c", walk).count(",") == 2
    assert state(sim)["head"][2] > 0
    assert "kick_left" in run_script(sim, "-c", call)
    run_script(sim, "-c", "import robotctl; robotctl.Robot().look(1, 0, 0)")


@pytest.mark.sweep
def test_the_square_example_turns_a_full_circle(sim):
    start = sim.truth()
    assert "side 4 done" in run_script(sim, "docs/examples/square.py")
    assert abs(math.remainder(sim.truth()["yaw"] - start["yaw"], math.tau)) < 0.35
    assert distance(sim, start) < 0.3


@pytest.mark.slow
def test_the_skill_example_sits_and_rises(sim):
    assert run_script(sim, "docs/examples/sit_and_rise.py") == "seated\nstanding\n"
    assert sim.truth()["position"][2] > 0.1


@pytest.mark.slow
def test_the_asyncio_example_walks_its_distance(sim):
    start = sim.truth()
    run_script(sim, "docs/examples/walk_until.py")
    assert 0.15 < distance(sim, start) < 0.4


def test_wrong_arguments_are_explained_before_anything_is_sent(root):
    duck = Robot(root)
    with pytest.raises(ValueError, match="there are alarm, greet"):
        duck.sound("quack")
    with pytest.raises(TypeError, match=r"robotctl\.api"):
        duck.call("robot.health")
    with pytest.raises(TypeError, match=r"robotctl\.api"):
        duck.call(robot.DO, {"skill": "kick_left"})
