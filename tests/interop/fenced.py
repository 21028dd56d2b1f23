import math
import subprocess
from pathlib import Path

from tests.support.waiting import wait_for


class FencedClient:
    """Runs an outside Python program in an empty home, able to reach only `socket`."""

    def __init__(self, program, socket, home):
        self._program, self._socket, self._home = program, socket, home

    def run(self, *arguments, stdin="", status=0):
        log = self._home / "contacts.log"
        log.write_text("")
        env = {
            "HOME": self._home,
            "COLUMNS": "200",
            "PYTHONUTF8": "1",
            "PYTHONPATH": Path(__file__).with_name("fence"),
            "FENCE_SOCKET": self._socket,
            "FENCE_LOG": log,
        }
        done = subprocess.run(
            [self._program, *arguments],
            input=stdin,
            cwd=self._home,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=90,
        )
        print(*arguments, stdin, done.stdout, sep="\n")
        assert done.returncode == status, done.stdout
        assert set(log.read_text().splitlines()) == {f"socket.connect {self._socket}"}
        return done.stdout


def repeat_until(action, condition):
    """These clients time a walk by the wall clock, and a busy host slows the world."""
    wait_for(lambda: (action(), condition())[1], "the duck to get there")


def height(sim):
    return sim.truth()["position"][2]


def distance(sim, start):
    return math.dist(sim.truth()["position"][:2], start["position"][:2])


def finish_move(sim):
    with sim.connect() as robotd:
        wait_for(lambda: robotd.call("robot.safeToRestart")["safe"], "the move to end")
    sim.wait(0.5)


def assert_kicks(sim, kick):
    """With the ball before the left foot."""
    duck = sim.truth()
    spot = complex(*duck["position"][:2]) + (0.078 + 0.045j) * math.e ** (1j * duck["yaw"])
    sim.world("placeBall", x=spot.real, y=spot.imag)
    kick()
    wait_for(
        lambda: abs(complex(*sim.world("state")["ball"]["position"][:2]) - spot) > 0.3,
        "the ball to roll",
    )
    finish_move(sim)
    assert sim.truth()["upright"]
