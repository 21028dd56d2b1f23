"""padd reads a real event device in the guest, and drives a simulated duck on the host."""

import contextlib
import math

import pytest

from tests.support.simulation import Simulation
from tests.vm.guest import wait_for

pytestmark = [pytest.mark.vm, pytest.mark.timeout(3600)]


def test_a_gamepad_takes_the_duck_from_a_script_and_gives_it_back_when_unplugged(guest, root):
    with Simulation(root) as sim, sim.connect() as script:
        (guest.folder / "robotd.sock").unlink(missing_ok=True)
        (guest.folder / "robotd.sock").symlink_to(sim.socket())
        guest.sh("systemctl start host-robotd.socket padd")

        def state():
            with sim.connect() as watcher:
                watcher.call("robot.subscribe")
                return watcher.event("robot.state")

        def script_drives():
            return script.call("robot.move", vyaw=0.5)["accepted"]

        assert script_drives()
        with contextlib.closing(guest.make("gamepad")) as pad:
            wait_for(lambda: "Test pad" in guest.sh("journalctl -u padd"), "padd to find the pad")
            assert script_drives(), "a centred stick must not take control"
            pad.tilt("left_y", -32768)
            wait_for(lambda: not script_drives(), "the pad to take over")
            assert "gamepad" in script.call("robot.move", vyaw=0.5)["reason"]
            taken = state()
            assert taken["holder"]["rank"] == "gamepad"
            assert taken["move"]["requested"][0] > 0
            start = sim.truth()["position"][:2]
            wait_for(lambda: math.dist(sim.truth()["position"][:2], start) > 0.2, "a walk")
        wait_for(lambda: not any(state()["move"]["applied"]), "the duck to stop")
        wait_for(script_drives, "the script to have the duck again")
        assert sim.truth()["upright"]
