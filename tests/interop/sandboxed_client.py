"""Runs a third-party client confined to one socket, and checks what it made the duck do."""

import math
import subprocess
from pathlib import Path

from actors.body.rotations import UP, about, add, rotate
from tests.support.waiting import wait_for


class SandboxedClient:
    """Runs an outside Python program in an empty home, able to reach only `socket`."""

    def __init__(self, program, socket, home):
        self._program = program
        self._socket = socket
        self._home = home

    def run(self, *arguments, stdin="", status=0, connects=True):
        log = self._home / "contacts.log"
        log.write_text("")
        env = {
            "HOME": self._home,
            "COLUMNS": "200",
            "PYTHONUTF8": "1",
            "PYTHONPATH": Path(__file__).with_name("sandbox"),
            "SANDBOX_SOCKET": self._socket,
            "SANDBOX_LOG": log,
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
        contacts = {f"socket.connect {self._socket}"} if connects else set()
        assert set(log.read_text().splitlines()) == contacts
        return done.stdout


def repeat_until(action, condition):
    """These clients time a walk by the wall clock so on a busy host one may fall short."""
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
    """Place the ball in front of the left foot, and check that `kick()` sends it away."""
    duck = sim.truth()
    x, y, _ = add(duck["position"], rotate(about(UP, duck["yaw"]), (0.078, 0.045, 0)))
    sim.world("placeBall", x=x, y=y)
    kick()
    wait_for(
        lambda: math.dist(sim.world("state")["ball"]["position"][:2], (x, y)) > 0.3,
        "the ball to roll",
    )
    finish_move(sim)
    assert sim.truth()["upright"]
