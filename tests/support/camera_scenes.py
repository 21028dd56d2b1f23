"""Builds and renders simulator scenes without physics, and runs the ball detector on them."""

import math
from functools import cache

import av
import numpy as np

from actors.body.joints import HEAD, HOME
from actors.body.kinematics import Transform, sensor_poses
from actors.body.rotations import UP, about
from actors.sensors.camera import intrinsics
from actors.sensors.camera.ball_detector import BallDetector
from actors.sensors.camera.encoders import Converter
from actors.sensors.camera.pipeline import detection_size
from ducksim.camera.optics import Optics
from ducksim.camera.render import Renderer
from ducksim.scenes import ARENA
from protocols.media_settings import CameraSettings, PerceptionSettings
from protocols.state import Frame
from protocols.world import BallState, DuckPose, Scene

_RENDERER = Renderer(ARENA.geometry())
_PINHOLE = intrinsics.pinhole(CameraSettings())


def duck_at(x=0.0, y=0.0, yaw=0.0, pitch=0.0):
    joints = list(HOME)
    joints[HEAD.start + 1] += pitch
    trunk = Transform((x, y, 0.117), about(UP, yaw))
    frames = [Frame(pos=pos, quat=quat) for pos, quat in (trunk, *sensor_poses(joints, trunk))]
    return DuckPose(trunk=frames[0], joints=joints, camera=frames[1], tof=frames[2])


def scene_of(ball, *ducks):
    named = {f"duck-{number}": duck for number, duck in enumerate(ducks, 1)}
    ball = BallState(position=(*ball, ARENA.balls[0].radius))
    return Scene(time=0, ducks=named, ball=ball, balls=[ball])


def picture_of(scene, width=320, renderer=_RENDERER):
    size = width, width * 3 // 4
    return renderer.render(scene, "duck-1", size, _PINHOLE.scaled_to(*size).fx)


def find_ball(image):
    planes = Converter("yuv444p", 320, 240)(av.VideoFrame.from_image(image)).to_ndarray()
    detector = BallDetector(PerceptionSettings(), _PINHOLE.scaled_to(320, 240))
    return detector.find(planes.astype(np.float32))


@cache
def ball_finder(camera):
    """A function from a scene to the ball that is found in it, through this board's camera."""
    size = detection_size(640, 360)
    lens = camera.lens.scaled_to(*size)
    optics = Optics(lens, camera.rotate)
    shrink = Converter("yuv444p", *size)
    detector = BallDetector(PerceptionSettings(), lens, camera.rotate)

    def find(scene):
        image = optics.capture(_RENDERER.render(scene, "duck-1", optics.size, optics.focal_px))
        planes = shrink(av.VideoFrame.from_image(image.convert("RGB"))).to_ndarray()
        return detector.find(planes.astype(np.float32))

    return find


def true_ball_position(scene):
    """Bearing, elevation and distance from the camera."""
    camera = scene.ducks["duck-1"].camera
    x, y, z = Transform(camera.pos, camera.quat).inward(scene.ball.position)
    return math.atan2(-x, z), math.atan2(-y, math.hypot(x, z)), math.hypot(x, y, z)
