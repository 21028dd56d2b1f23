"""microduck-cli's `record`, as released, against robotd, padd and tofd."""

import itertools
import json
import subprocess

import pytest

from protocols.services import PADD, TOFD
from tests.support.gamepad import Gamepad
from tests.support.simulation import Simulation
from tests.support.socket_client import ask
from tests.support.third_party import install
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def test_record_captures_state_pad_and_depth(root, tmp_path):
    program = install("microduck", "microduck-cli==0.9.7", python="3.12")
    out = tmp_path / "out"
    with Simulation(root, services=("robotd", "padd", "tofd")) as sim:
        wait_for(lambda: ask(sim.socket(PADD), "pad.input"), "padd")
        wait_for(lambda: ask(sim.socket(TOFD), "tof.stream"), "tofd")
        # microduck-cli looks for the depth stream under this name only.
        (root / "robotd-tof.sock").symlink_to(sim.socket(TOFD))
        env = {"HOME": tmp_path, "DUCK_SIM_STATE": root, "DUCK_PAD_SOCKET": sim.socket(PADD)}
        command = [program, "duck", "record", "--seconds=2", "--out", out, "--socket", sim.socket()]
        with Gamepad(sim.layout()) as pad:
            wait_for(lambda: "is connected" in sim.log("padd"), "the pad")
            stick_values = itertools.cycle((100, 200))
            with subprocess.Popen(command, env=env, cwd=tmp_path) as recorder:
                wait_for(lambda: pad.set(ABS_X=next(stick_values)) or recorder.poll() is not None)

    assert recorder.returncode == 0
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    recorded = {line["source"]: line["params"] for line in lines}
    assert len(recorded["state"]["joints"]) == 15
    assert recorded["pad"]["events"][0]["name"] == "ABS_X"
    assert 500 < recorded["tof"]["distance_mm"][59] < 1000, "the bottom row sees the floor"
