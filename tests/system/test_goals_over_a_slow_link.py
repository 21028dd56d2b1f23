"""Goals through the real mediad, on its default limits, with 200 ms of delay each way."""

import asyncio
import math

import pytest

from robotctl import AsyncRobot
from robotctl.mcp_server.tools import Tools
from tests.support.remote import BadLink, RemoteDuck, in_a_loop, until


@pytest.mark.sweep
@in_a_loop
async def test_a_remote_client_walks_turns_and_kicks(root):
    def ball():
        return sim.world("state")["ball"]["position"][:2]

    with RemoteDuck(root, also=("tofd",)) as sim:
        sim.wait_for_ports()
        token = sim.token("drive")
        async with BadLink(sim.port) as link:
            link.delay_s = 0.2
            async with AsyncRobot(f"ws://127.0.0.1:{link.port}", token=token) as duck:
                assert len((await Tools(duck, check_consent=False).depth())["rows_m"]) == 8
                start = sim.truth()
                sim.world("placeBall", x=start["position"][0] + 1, y=start["position"][1] + 0.6)
                await duck.walk_to(1, 0, yaw=0)
                assert sim.distance_from(start) == pytest.approx(1, abs=0.1)
                await duck.turn(degrees=90)
                turned = math.degrees(sim.truth()["yaw"] - start["yaw"])
                assert turned == pytest.approx(90, abs=5)
                foot = (await duck.approach_ball()).foot
                before = await asyncio.to_thread(ball)
                await duck.do(f"kick_{foot}", wait=True)
                await until(lambda: math.dist(before, ball()) >= 0.3, "the ball to roll")
