"""Makes the README's animation: the duck walks up to the ball and kicks it.

    .venv/bin/python -m tests.bench.readme_animation [docs/images/duck.webp]

The real robotd runs in virtual time on the simulator's physics, steered by ground truth. Chromium
then draws each frame of the 3D view.
"""

import math
import socket
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from actors.body.kinematics import Transform
from actors.body.rotations import UP, about
from ducksim.scenes import ARENA
from robotctl.view import server
from robotctl.view.duck import Duck, link_poses
from robotctl.view.stage import WORLD, Stage
from robotctl.view.world_view import add_ball
from tests.support.browser import Screen
from tests.support.browsers import chromium
from tests.support.daemon import PROJECT
from tests.support.virtual_robot import VirtualRobot
from tests.support.waiting import wait_for

FRAME_S = 0.06
SIZE = (720, 380)
CAMERA = {"position": (0.38, -0.72, 0.25), "look_at": (0.17, 0.0, 0.12), "fov": math.radians(29)}
WALK_S = 2.5
"""The ball starts as far away as the gait's top speed would cover in this time."""
KICK_SPOT = np.array((0.078, -0.045))
KICK_TOLERANCE = np.array((0.012, 0.018))
"""Where the ball must be for the right foot, ahead and to the left of the ankles."""
SLOWEST_VX = 0.06
LEAST_KICK_M = 0.25


class Frame(NamedTuple):
    trunk: Transform
    joints: tuple[float, ...]
    ball: Transform


class FilmedRobot:
    def __init__(self, root):
        self.duck = VirtualRobot(root).stand()
        self.ball = self.duck.physics.ball
        self.frames = []
        self.top_vx = self.duck.controller.filter.twist_ranges[0][1]

    def film(self, seconds):
        body = self.duck.body
        for _ in range(round(seconds / FRAME_S)):
            self.duck.run(FRAME_S)
            assert body.upright, "the duck fell"
            ball = Transform(self.ball.position, self.ball.quat)
            self.frames.append(Frame(Transform(body.position, body.quat), body.positions, ball))

    @property
    def feet(self):
        """A level frame between the ankles."""
        body = self.duck.body
        links = link_poses(Transform(body.position, body.quat), body.positions)
        middle = np.add(links["left_ankle"].pos, links["right_ankle"].pos) / 2
        return Transform(tuple(middle.tolist()), about(UP, body.yaw))

    @property
    def error(self):
        return self.feet.inward(self.ball.position)[:2] - KICK_SPOT

    def walk_to_ball(self):
        for _ in range(round(30 / FRAME_S)):
            if (abs(self.error) < 0.7 * KICK_TOLERANCE).all():
                self.duck.notify("robot.move")
                self.film(0.6)
                if (abs(self.error) < KICK_TOLERANCE).all():
                    return
            ahead, left = self.error.tolist()
            vx = min(self.top_vx, max(SLOWEST_VX, 2 * abs(ahead)))
            vx = math.copysign(vx, ahead) if abs(ahead) > KICK_TOLERANCE[0] / 2 else 0.0
            vyaw = 2.5 * math.atan2(left, ahead + KICK_SPOT[0])
            self.duck.notify("robot.move", vx=vx, vy=left if ahead < 0.1 else 0.0, vyaw=vyaw)
            self.duck.notify("robot.head", head_pitch=0.45 if ahead < 0.15 else 0.1)
            self.film(FRAME_S)
        raise AssertionError(f"the duck did not reach the ball: it is {self.error} m off")

    def kick(self):
        start = self.ball.position
        assert self.duck.call("robot.do", skill="kick_right")["accepted"]
        while self.duck.controller.motion.in_motion:
            self.film(FRAME_S)
        self.duck.notify("robot.head", head_yaw=-0.5, head_roll=0.15)
        self.film(0.6)
        for opening in (1.0, 0.0, 1.0, 0.0):
            self.duck.notify("robot.mouth", open=opening)
            self.film(0.18)
        self.film(0.3)
        assert math.dist(start, self.ball.position) > LEAST_KICK_M, "the kick missed"


def simulate(root):
    robot = FilmedRobot(root)
    ahead = KICK_SPOT[0] + min(0.6, max(0.25, WALK_S * robot.top_vx))
    robot.ball.place(*robot.feet.outward((ahead, KICK_SPOT[1], 0.0))[:2])
    robot.film(0.24)
    robot.walk_to_ball()
    robot.kick()
    return robot.frames


def draw(frames, home):
    listener = socket.create_server(("127.0.0.1", 0))
    stage = Stage(server.start(listener), "Animation")
    duck = Duck(stage.scene, f"{WORLD}/duck")
    ball, ball_shadow = add_ball(stage.scene, f"{WORLD}/ball", ARENA.geometry().balls[0])
    stage.follow(frames[0].trunk.pos, blend=1)
    with chromium.launch(None, home) as new_page:
        page = new_page("")
        # Small, as the page also draws every pose for itself. The sky covers only the page's shape.
        page.resize(Screen(SIZE[0] // 4, SIZE[1] // 4))
        page.go(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        (client,) = wait_for(lambda: stage.server.get_clients(), "the page").values()
        for name, value in CAMERA.items():
            setattr(client.camera, name, value)

        def render(frame):
            duck.pose(frame.trunk, frame.joints)
            ball.position, ball.wxyz = frame.ball
            ball_shadow.move_under(frame.ball.pos)
            stage.follow(frame.trunk.pos, blend=0.25)
            return client.get_render(SIZE[1], SIZE[0], transport_format="png", timeout=300)

        # The meshes load in the background, and the floor is the last of them.
        wait_for(lambda: render(frames[0])[-1, 0, 0] < 200, "the floor to be drawn", 300)
        render(frames[0])
        for number, frame in enumerate(frames, 1):
            print(f"\rframe {number} of {len(frames)}", end="", flush=True)
            yield Image.fromarray(render(frame)).convert("RGB")


def main():
    path = Path(sys.argv[1]) if sys.argv[1:] else PROJECT / "docs/images/duck.webp"
    with tempfile.TemporaryDirectory(prefix="dt-", ignore_cleanup_errors=True) as folder:
        first, *others = draw(simulate(Path(folder, "robot")), Path(folder))
    timing = {"duration": round(1000 * FRAME_S), "loop": 0}
    first.save(path, save_all=True, append_images=others, quality=80, **timing)
    print(f"\n{path}: {path.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
