"""quackd, as released, against the simulator. The ground truth checks each command."""

import pytest

from tests.interop.sandboxed_client import (
    SandboxedClient,
    assert_kicks,
    distance,
    finish_move,
    height,
    repeat_until,
)
from tests.support.simulation import Simulation
from tests.support.third_party import install_quackd
from tests.support.waiting import wait_for


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_quackd_runs_a_duckfile_and_every_drive_verb(root, tmp_path):
    program = install_quackd()
    with Simulation(root) as sim:
        quackd = SandboxedClient(program, sim.socket(), tmp_path)
        robot = ("--robot", "microduck:jsonrpc", "--address", f"unix://{sim.socket()}")

        def drive(line):
            return quackd.run("drive", *robot, "--yes", stdin=f"{line}\n")

        def sounds():
            return len(sim.world("sounds")["sounds"])

        def head_yaw():
            return sim.world("scene")["ducks"]["duck-1"]["joints"][7]

        before = sounds()
        quackd.run("run", "hello-world", "--llm", "fake", *robot)
        wait_for(lambda: sounds() > before, "a greeting")

        start = sim.truth()
        repeat_until(lambda: drive("forward"), lambda: distance(sim, start) > 0.05)
        start = sim.truth()
        repeat_until(lambda: drive("turn left"), lambda: sim.truth()["yaw"] - start["yaw"] > 0.3)
        finish_move(sim)

        drive("sit")
        finish_move(sim)
        assert height(sim) < 0.07
        drive("stand")
        finish_move(sim)
        assert height(sim) > 0.1

        assert_kicks(sim, lambda: drive("kick left"))

        # quackd reports what the beak holds, and there is nothing on this floor to pick up.
        assert "scooped at the floor" in drive("grab")
        finish_move(sim)

        drive("gaze left")
        wait_for(lambda: head_yaw() > 0.3, "the head to turn left")
        before = sounds()
        drive("quack")
        wait_for(lambda: sounds() > before, "a quack")
        assert sim.truth()["upright"]
