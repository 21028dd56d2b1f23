"""A virtual robot whose robotd also gets depth frames and sightings of the ball."""

import math
import random

from actors.body.kinematics import Transform, sensor_poses
from actors.sensors.camera.ball_transform import BallTransform
from actors.sensors.camera.messages import BallDetection
from ducksim import depth, scenes
from ducksim.world.world import pose_of
from protocols import media, tof
from protocols.state import State
from protocols.world import BallState, Scene
from tests.support.callers import caller
from tests.support.camera_scenes import ball_finder, find_ball, picture_of
from tests.support.virtual_robot import VirtualRobot

ARENA = scenes.ARENA.geometry()
WALL = ARENA.floor_size[0] / 2


def frame_of(reading, at):
    return tof.DepthFrame(seq=0, at_us=0, t_ns=round(at * 1e9), **reading._asdict())


class SensingRobot(VirtualRobot):
    """It stands at `x` in the arena, and each sensor's frames reach robotd one frame late.

    Depth comes at every third tick, with 10 mm of noise. The camera's pictures are rendered at
    every fifth, and go through the real detector. Its lens is a pinhole, unless `board` is set.
    """

    def __init__(self, root, x, yaw=0.0, seed=0, **settings):
        self.sensing = True
        self.filming = True
        self._ticks = 0
        self._transform = BallTransform()
        self._last_features = None
        self._last_reading = None
        self.touched_a_wall = False
        self._noise = random.Random(seed)
        super().__init__(root, seed, **settings)
        self.body.place(x, 0.0, yaw)
        self.body.hold()
        self.remote = caller("network")
        self.stand()

    def send_depth(self, event):
        """tofd sends events only if robotd has subscribed."""
        if on_event := self.socket.streams.get(tof.STREAM.name):
            on_event(event)

    def run(self, seconds):
        for _ in range(round(seconds * 50)):
            super().run(0.02)
            self._ticks += 1
            contacts = self.physics.data.contact.pos
            self.touched_a_wall |= bool((contacts[:, 0] > WALL - 0.005).any())
            if self.sensing and self._ticks % 3 == 0:
                if self._last_reading and self.system.actor("socket") is self.socket:
                    self.send_depth(frame_of(self._last_reading, self.system.now))
                self._last_reading = self._measure()
            if self._ticks % 5 == 0:
                self._film()

    def features(self):
        """What mediad would report for a picture that is taken now."""
        state = State.model_validate(self.state)
        ball = BallState(position=self.physics.ball.position)
        scene = Scene(time=0, ducks={"duck-1": pose_of(self.body)}, ball=ball, balls=[ball])
        self._transform.add_state(state)
        if "board" in self.settings.model_fields_set:
            found = ball_finder(self.settings.board.row.camera)(scene)
        else:
            found = find_ball(picture_of(scene))
        self._transform.add_detection(BallDetection(found, state.t_ns / 1e9))
        (sighting,) = self._transform.take(math.inf)
        return media.Features(t_ns=state.t_ns, captured_at_unix_us=0, ball=sighting.ball)

    def _film(self):
        on_event = self.filming and self.socket.streams.get(media.FEATURES.name)
        if on_event and self._last_features:
            on_event(self._last_features)
        self._last_features = self.features() if on_event else None

    def _measure(self):
        sensor = sensor_poses(self.body.positions, Transform(self.body.position, self.body.quat))[1]
        seen = depth.measure(
            ARENA, sensor, [(self.physics.ball.position, self.physics.ball.radius)]
        )
        noisy = tuple(round(mm + self._noise.gauss(0, 10)) for mm in seen.distance_mm)
        return seen._replace(distance_mm=noisy)

    def follow(self, method, by=None, delay_s=0.0, **params):
        """Start a goal, and keep it as the client would. `delay_s` is the link's, each way."""
        self.run(delay_s)
        result = self.call(method, by, **params)
        assert result["accepted"], result
        return self.keep(result["goal"], by, delay_s)

    def keep(self, goal, by=None, delay_s=0.0, until=lambda: False):
        while "cause" not in goal and not until():
            self.run(max(0.1, 2 * delay_s))
            goal = self.call("robot.keepGoal", by, id=goal["id"])["goal"]
        return goal
