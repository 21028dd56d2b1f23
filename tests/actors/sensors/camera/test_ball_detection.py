"""Ball detection and its transform to the trunk's frame, against the ball's true position."""

import math
import random

import numpy as np
import pytest
from PIL import Image, ImageDraw

from actors.body.rotations import about, multiply
from actors.sensors.camera.ball_transform import BallTransform
from actors.sensors.camera.messages import BallDetection
from protocols.media import Ball
from protocols.state import Frame, Frames, Imu, State
from tests.support.camera_scenes import duck_at, find_ball, picture_of, scene_of, true_ball_position

ORANGE = (255, 106, 0)


def placements(count, near, far):
    rng = random.Random(1)
    for _ in range(count):
        x, y, yaw = rng.uniform(-1.8, -1), rng.uniform(-0.3, 0.3), rng.uniform(-0.1, 0.1)
        distance, bearing = rng.uniform(near, far), yaw + rng.uniform(-0.4, 0.4)
        pitch = min(1.0, math.atan2(0.2, distance) + rng.uniform(-0.15, 0.15))
        ball = x + distance * math.cos(bearing), y + distance * math.sin(bearing)
        yield scene_of(ball, duck_at(x, y, yaw, pitch))


@pytest.mark.parametrize(
    ("near", "far", "tolerance"), [(0.15, 0.5, 0.02), (0.5, 1.5, 0.05), (1.5, 3.0, 0.15)]
)
def test_bearing_and_distance_match_the_truth(near, far, tolerance):
    for scene in placements(40, near, far):
        ball, (bearing, elevation, distance) = (
            find_ball(picture_of(scene)),
            true_ball_position(scene),
        )
        assert (ball.bearing, ball.elevation) == pytest.approx((bearing, elevation), abs=0.005)
        assert ball.distance == pytest.approx(distance, rel=tolerance)


@pytest.mark.parametrize(
    "scene",
    [
        scene_of((0.08, 0.04), duck_at(pitch=1.0)),
        scene_of((0.45, 0.3), duck_at(pitch=0.3)),
        scene_of((0.62, 0.072), duck_at(pitch=0.3), duck_at(0.45, -0.02)),
    ],
    ids=["underfoot", "at the side", "behind a duck"],
)
def test_part_of_a_ball_is_enough(scene):
    ball = find_ball(picture_of(scene))
    assert ball.clipped
    assert (ball.bearing, ball.elevation, ball.distance) == pytest.approx(
        true_ball_position(scene), rel=0.04, abs=0.005
    )


def test_neither_the_room_nor_a_duck_is_a_ball():
    for turn in range(12):
        others = duck_at(0.3, 0, turn), duck_at(0.9, 0.3, -turn)
        assert not find_ball(picture_of(scene_of((-1, 0), duck_at(pitch=turn / 20), *others)))


@pytest.mark.parametrize(
    "box", [(100, 80, 160, 140), (100, 80, 124, 104), (40, 100, 280, 110), (0, 150, 320, 240)]
)
def test_an_orange_box_is_no_ball_and_does_not_hide_one(box):
    image = Image.new("RGB", (320, 240), "grey")
    ImageDraw.Draw(image).rectangle(box, ORANGE)
    assert find_ball(image) is None
    ImageDraw.Draw(image).circle((160, 30), 9, ORANGE)
    assert find_ball(image).bearing == pytest.approx(0, abs=0.01)


def test_dim_light_and_sensor_noise_do_little():
    noise = np.random.default_rng(0)
    for scene in placements(10, 0.3, 1.0):
        pixels = np.asarray(picture_of(scene, 640)) * 0.4 + noise.normal(0, 6, (480, 640, 3))
        ball = find_ball(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)))
        assert ball.distance == pytest.approx(true_ball_position(scene)[2], rel=0.05)


def test_pure_noise_and_a_wall_of_orange_show_nothing():
    static = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    assert find_ball(Image.fromarray(static)) is None
    assert find_ball(Image.new("RGB", (320, 240), ORANGE)) is None


AHEAD = Ball(bearing=0, elevation=0, distance=1, clipped=False)


def state(at, head_yaw=0.0, trunk=(1, 0, 0, 0)):
    camera = Frame(pos=(0, 0, 0), quat=multiply(about((0, 0, 1), head_yaw), (0.5, -0.5, 0.5, -0.5)))
    frames, imu = Frames(camera=camera, tof=camera), Imu(gyro=(0, 0, 0), quat=trunk)
    return State.model_construct(t_ns=round(at * 1e9), frames=frames, imu=imu)


def test_a_detection_is_placed_by_where_the_head_was_at_capture():
    transform = BallTransform()
    transform.add_state(state(10.0, head_yaw=0.2))
    transform.add_detection(BallDetection(AHEAD, 10.01))
    assert transform.take(10.02) == []
    transform.add_state(state(10.04, head_yaw=0.24))
    assert transform.take(10.04)[0].ball.trunk.bearing == pytest.approx(0.21, abs=1e-4)


def test_the_trunk_s_tilt_is_taken_out_and_its_heading_is_not():
    transform = BallTransform()
    transform.add_state(state(1, trunk=multiply(about((0, 0, 1), 2), about((0, 1, 0), 0.3))))
    transform.add_detection(BallDetection(AHEAD, 1))
    position = transform.take(1)[0].ball.trunk.position
    assert position == pytest.approx((math.cos(0.3), 0, -math.sin(0.3)))


def test_without_a_recent_pose_a_detection_goes_out_unplaced():
    transform = BallTransform()
    transform.add_state(state(1))
    transform.add_detection(BallDetection(AHEAD, 2))
    assert transform.take(2.11) == [BallDetection(AHEAD, 2)]
