"""mediad's simulated camera, microphone and speaker, in a running world."""

import json
import math
import socket
import time
from array import array

import pytest
from PIL import Image

from actors.body.rotations import UP, about, add, rotate
from actors.sensors.camera import settings_loader
from ducksim.camera.audio import TONE_HZ
from ducksim.service_setup import Duck, provision
from protocols.media_worker_messages import AudioChunk
from protocols.services import MEDIAD
from tests.support.command_line import robotctl
from tests.support.media import Mediad
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for


def test_busy_ports_are_left_alone_and_all_stays_on_loopback(root):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        duck = Duck(1, root, busy.getsockname()[1])
        provision(MEDIAD, duck)
    web = settings_loader.load(duck.layout).web
    assert web.bind == "127.0.0.1"
    assert len({duck.base_port, web.port, web.signalling_port}) == 3


@pytest.mark.sweep
def test_a_duck_sees_where_the_ball_is_and_hears_and_is_heard(root):
    duck = Duck(1, root, 0)
    provision(MEDIAD, duck)
    with Simulation(root) as sim, Mediad(duck.layout.root) as daemon:
        for ahead, left, pitch, within in ((0.8, 0.25, 0.0, 0.04), (0.08, -0.045, 1.0, 0.008)):
            assert placing_error(sim, daemon, ahead, left, pitch) < within

        def remote_session():
            with sim.connect() as robotd:
                return robotd.call("robot.remoteSessionActive")["active"]

        wait_for(lambda: not remote_session(), "mediad to hang up on robotd")

        saved = root / "view.jpg"
        robotctl(root, "camera", "snapshot", saved)
        assert Image.open(saved).size == (640, 360)
        assert "--force" in robotctl(root, "camera", "snapshot", saved, status=2).stderr
        assert json.loads(robotctl(root, "camera", "status", "--json").stdout)["peers"] == 0

        daemon.want(microphone=True)
        samples = array("h", daemon.receive(AudioChunk)[0].samples)
        cycles = sum(samples[n - 1] < 0 <= samples[n] for n in range(len(samples)))
        assert cycles / 0.02 == TONE_HZ
        daemon.want(stills=True)

        def is_heard():
            daemon.tell(AudioChunk(array("h", [12288, -12288] * 480).tobytes(), time.monotonic()))
            return any(sound["peak"] == 0.375 for sound in sim.world("sounds")["sounds"])

        wait_for(is_heard, "the world to hear the speaker")


def placing_error(sim, daemon, ahead, left, pitch):
    with sim.connect() as robotd:
        robotd.call("robot.head", neck_pitch=0, head_pitch=pitch, head_yaw=0, head_roll=0)
        sim.wait(1.5)
        truth = sim.truth()
        x, y, _ = add(truth["position"], rotate(about(UP, truth["yaw"]), (ahead, left, 0)))
        sim.world("placeBall", x=x, y=y)
        with daemon.connect() as client:
            client.call("media.features")
            placed = wait_for(lambda: (client.event("media.seen")["ball"] or {}).get("trunk"))
    return math.dist(placed["position"][:2], (ahead, left))
