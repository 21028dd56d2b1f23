"""The real daemons, on each board that the simulator emulates."""

import json
import math

import numpy as np
import pytest
from PIL import Image

from actors.body.rotations import UP, about, add, rotate
from ducksim.scenes import ARENA
from protocols.boards import BOARDS
from protocols.services import MEDIAD
from tests.support.command_line import robotctl
from tests.support.simulation import Simulation
from tests.support.socket_client import ask
from tests.support.waiting import wait_for

WALL_X = ARENA.floor.size[0] / 2
SERVICES = ("robotd", "tofd", "mediad")

pytestmark = pytest.mark.slow


def ball_in_picture(sim, left_m):
    """Put the ball on the floor ahead. Returns how far right and down it shows, from -1 to 1."""
    truth = sim.truth()
    x, y, _ = add(truth["position"], rotate(about(UP, truth["yaw"]), (0.7, left_m, 0)))
    sim.world("placeBall", x=x, y=y)

    def is_found():
        found = (mediad.event("media.seen")["ball"] or {}).get("trunk")
        return found and math.dist(found["position"][:2], (0.7, left_m)) < 0.04

    with sim.connect(MEDIAD) as mediad:
        mediad.call("media.features")
        wait_for(is_found, "the ball to be found where it is")
    robotctl(sim.root, "camera", "snapshot", "--force", sim.root / "view.jpg")
    red, green, blue = np.asarray(Image.open(sim.root / "view.jpg"), int).transpose(2, 0, 1)
    down, right = np.argwhere((red - green > 70) & (green - blue > 40)).mean(axis=0)
    return 2 * right / red.shape[1] - 1, 2 * down / red.shape[0] - 1


@pytest.mark.parametrize(
    "board", ["zero3", pytest.param("beta", marks=pytest.mark.sweep), "face-board-v1"]
)
def test_it_stands_sees_upright_walks_and_stops_short_of_a_wall(root, board):
    with Simulation(root, "--board", board, services=SERVICES) as sim, sim.connect() as driver:
        left, low = ball_in_picture(sim, left_m=0.1)
        right, also_low = ball_in_picture(sim, left_m=-0.1)
        assert right - left > 0.2
        assert low == pytest.approx(also_low, abs=0.1)  # The duck sways between the pictures.
        assert low > 0.2
        assert ask(sim.socket(MEDIAD), "media.video")["rotate"] == BOARDS[board].camera.rotate

        def guard():
            return ask(sim.socket(), "robot.health")["depth_guard"]

        def is_stopped():
            sim.drive(driver, 0.3, vx=0.2)
            return guard().startswith("blocked: something is")

        driver.call("peer.declare", rank="network", name="far away")
        sim.world("placeDuck", x=WALL_X - 0.7, y=0.0)
        sim.wait_until_released()
        wait_for(lambda: guard() == "clear", "the guard to arm")
        wait_for(is_stopped, "the guard to see the wall", 120)
        sim.drive(driver, 1, vx=0.2)
        assert sim.truth()["upright"]
        assert 0.25 < WALL_X - sim.truth()["position"][0] < 0.45


@pytest.mark.sweep
@pytest.mark.parametrize(("fitted", "declared"), [("zero3", "beta"), ("face-board-v1", "zero3")])
def test_with_the_wrong_board_declared_every_part_says_why(root, fitted, declared):
    settings = {"robotd.toml": {"board": {"version": declared}}}
    simulation = Simulation(root, "--board", fitted, services=SERVICES, settings=settings)
    cause = f"is a {fitted} by its device tree, but the settings say {declared}"
    with simulation as sim:
        assert f"will not walk yet: the board {cause}" in sim.output
        assert cause in robotctl(root, "robot", "enable", status=5).stderr
        assert not sim.truth()["torque"]
        findings = json.loads(robotctl(root, "doctor", "--json", status=5).stdout)["findings"]
    assert [each["says"] for each in findings if each["part"] == "the board"] == [cause]
    says = {each["part"]: each["says"] for each in findings}
    assert "correct [board] version" in says["the camera"]
    assert BOARDS[declared].tof.devices[0] in says["the depth sensor"]
