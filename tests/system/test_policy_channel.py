"""`robotctl sim --policies official` and `robotctl policy`, against a local Hub."""

import json
import math

import pytest

from ducksim.policies import FOLDER, OFFICIAL_SHAPED
from tests.support.command_line import robotctl
from tests.support.hub import OFFICIAL, LocalHub, files_in
from tests.support.simulation import Simulation
from tests.support.socket_client import ask

pytestmark = pytest.mark.slow


def walk_path(sim):
    return ask(sim.socket(), "robot.policies")["slots"][0]["path"]


def test_the_downloaded_set_walks_and_one_that_robotd_refuses_is_taken_back(root):
    files = files_in(OFFICIAL_SHAPED)
    for_another_imu = json.dumps(json.loads(files["manifest.json"]) | {"imu_model": 77}).encode()
    with LocalHub() as hub:
        hub.publish("v9", files)
        options = {"services": ("robotd", "updaterd"), "env": hub.env}
        with Simulation(root, "--policies", "official", **options) as sim:
            assert "installed v9" in sim.output
            assert walk_path(sim) == str(sim.layout().policies / "velstand.onnx")
            hub.publish("v10", files | {"manifest.json": for_another_imu})
            assert "gets v10" in robotctl(root, "policy", "check").stdout
            refusal = robotctl(root, "policy", "install", status=1).stderr
            assert "did not take v10" in refusal
            assert "needs IMU model 77" in refusal
            assert sim.layout().policies.readlink().name == "seed-v9"
            start = sim.truth()["position"]
            with sim.connect() as robotd:
                sim.drive(robotd, 2.5, vx=0.3)
            assert math.dist(sim.truth()["position"], start) > 0.1
            assert sim.truth()["upright"]


@pytest.mark.sweep
def test_the_simulator_says_that_the_hub_refuses_and_uses_the_bundled_set(root):
    with LocalHub() as hub:
        hub.fixed_replies[f"/api/models/{OFFICIAL}/refs"] = (403,)
        with Simulation(root, "--policies", "official", env=hub.env) as sim:
            assert "so the bundled ones are used" in sim.output
            assert "answered 403" in sim.output
            assert walk_path(sim) == str(FOLDER / "gait.onnx")
