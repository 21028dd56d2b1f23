"""The Gymnasium environment has robotd's contract, so a policy moves between them unchanged."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from actors.body.joints import POLICY_JOINTS
from actors.robot.policy import observation_layout as layout
from actors.robot.policy.onnx_model import OnnxModel
from ducksim.policies import FOLDER
from ducksim.training.duck_batch import DuckBatch
from ducksim.training.policy_interface import PolicyInterface
from tests.support.virtual_robot import VirtualRobot

ENV = "ducksim.gym_env:Microduck-v0"


@pytest.mark.filterwarnings("error", "ignore:.*symmetric and normalized")  # Actions are radians.
def test_it_passes_gymnasium_s_checks():
    env = gymnasium.make(ENV, render_mode=None)
    check_env(env.unwrapped)
    assert (env.observation_space.shape, env.action_space.shape) == ((61,), (14,))


def test_the_bundled_file_walks_in_it_and_a_duck_that_does_nothing_falls():
    env = gymnasium.make(ENV)
    gait = OnnxModel(FOLDER / "gait.onnx")
    obs, _ = env.reset(seed=1, options={"twist": (0.2, 0, 0.5)})
    velocities = []
    for _ in range(200):
        obs, reward, fallen, _, info = env.step(np.array(gait.act(obs)))
        velocities.append(info["velocity"])
        assert not fallen
    assert np.mean(velocities[50:], axis=0) == pytest.approx((0.2, 0, 0.5), rel=0.15, abs=0.02)
    assert reward == pytest.approx(sum(info["rewards"].values()))
    steps = (env.step(np.zeros(14)) for _ in range(300))
    assert next(reward for _, reward, fallen, *_ in steps if fallen) < -10


def test_a_bad_option_or_action_is_named():
    env = gymnasium.make(ENV).unwrapped
    with pytest.raises(ValueError, match="unknown option 'speed'"):
        env.reset(options={"speed": 1})
    for twist in (0.2, None, (0.2, 0), (0, np.nan, 0)):
        with pytest.raises(ValueError, match=r"twist \(vx, vy, vyaw\) is 3 finite numbers"):
            env.reset(options={"twist": twist})
    for speed in (-1, 1.5, np.nan):
        with pytest.raises(ValueError, match="shove_speed is from 0 to"):
            gymnasium.make(ENV, shove_speed=speed)
    env.reset()
    for action in (np.zeros(15), np.full(14, np.nan)):
        with pytest.raises(ValueError, match="14 finite numbers"):
            env.step(action)


def test_its_observation_and_servo_goals_are_robotd_s(root):
    """The interface watches the very duck that the real robotd drives."""
    duck = VirtualRobot(root)
    duck.inject("volts", volts=7.9)
    duck.controller.state.battery.volts = 7.9
    duck.body.place(0, 0, yaw=1)
    duck.stand()
    duck.system.advance(0.01)  # A tick on the very edge of a step can round into the next one.
    watched = DuckBatch(1, np.random.default_rng(0))
    watched.servos = duck.body.servos
    goals = []
    watched.step = goals.append
    interface = PolicyInterface(watched)
    theirs = duck.controller.state.runner.inference

    errors = []
    for tick in range(120):
        if tick >= 20:
            interface.twist[:] = 0.2, -0.05, 0.5
            interface.head[:] = 0.1, 0.8, -0.7, 0.2
            interface.pose[:] = -0.01, 0.05, -0.08
            duck.notify("robot.move", vx=0.2, vy=-0.05, vyaw=0.5)
            duck.notify("robot.head", neck_pitch=0.1, head_pitch=0.8, head_yaw=-0.7, head_roll=0.2)
            duck.notify("robot.pose", z=-0.01, roll=0.05, pitch=-0.08)
        watched.quat[:] = duck.body.quat
        watched.gyro[:] = duck.body.gyro
        ours = interface.observe()[0]
        duck.run(0.02)
        interface.act(np.array([theirs.observation[layout.LAST_ACTION]]))
        errors.append(np.abs(ours - theirs.observation))
        if tick >= 20:
            assert goals[-1][0] == pytest.approx(
                np.take(duck.robot.bus.goals, POLICY_JOINTS), abs=0.02
            )

    worst = np.max(errors[20:], axis=0)
    assert worst[layout.GYRO].max() < 0.12  # Each side has noise of its own.
    assert worst[layout.GRAVITY].max() < 0.02
    assert worst[layout.GRAVITY.stop :].max() < 2e-4
