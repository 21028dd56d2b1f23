"""The simulator's gait: a march and balance feedback that are fixed, plus a trained network.

Everything here is written for the left leg. The right leg runs the same code on the mirror image
of the observation, half a stride later.

Each function takes a row for each duck. The trainer calls them with numpy arrays, and
`onnx_export` calls `step` with symbolic tensors, so the file computes exactly what was trained.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import tau

import numpy as np

from actors.robot.policy import observation_layout as layout
from actors.robot.policy.observation_layout import (
    ACTION_LEN,
    LEFT_LEG_JOINTS,
    RIGHT_LEG_JOINTS,
)
from ducksim.policies.mirror import MIRROR_OBS
from ducksim.policies.posture_trim import head_trim, pose_trim, standing_height
from ducksim.servo import TICK_S, Array

ACTION_SCALE = 0.9
STRIDE_HZ = 3.125
"""A stride is a step with each foot. The network may change this rate by up to MAX_RATE_CHANGE."""
MAX_RATE_CHANGE = 0.6
FULL_EFFORT_TWIST = np.array([[0.03], [0.03], [0.15]])
"""The march grows with the twist, and any one of these speeds gets all of it."""

# The lowest and highest of each command that the gait follows.
TWIST_RANGE = np.array([(-0.15, -0.1, -1.2), (0.35, 0.1, 1.2)])
HEAD_RANGE = np.array([(-0.1, -0.4, -0.7, -0.3), (0.1, 1.0, 0.7, 0.3)])
POSE_RANGE = np.array([(-0.012, -0.08, -0.08), (0.004, 0.08, 0.08)])
HEAD_SLEW_RAD_S = 2.0

# A lean or an unasked speed starts the march, as training does not learn to step from rest.
UPSET_LEAN_RAD = 0.15
UPSET_SPEED_STANDING = 0.1
UPSET_SPEED_MARCHING = 0.25
RECOVERY_TICKS = 32
RECOVERY_FADE_TICKS = 10
TWIST_ERROR_RATE = 0.06
FIRST_PHASE = 0.08
"""The march starts here, where its first tick already lifts the foot."""

# The trunk's forward and left speed if the left foot is still, linearised at the home pose.
# Each factor is a lever arm in metres: from the sole to the trunk, or to that joint's axis.
_SPEED_OVER_LEFT_FOOT = np.zeros((layout.OBS_LEN, 2))
_SPEED_OVER_LEFT_FOOT[layout.GYRO][:2] = (0, -0.117), (0.117, 0)
_SPEED_OVER_LEFT_FOOT[layout.VELOCITIES][1:5] = (0, -0.1), (0.1, 0), (-0.064, 0), (0.024, 0)
_SPEED_OVER_RIGHT_FOOT = MIRROR_OBS @ _SPEED_OVER_LEFT_FOOT * (1, -1)

# The recurrent state. It is all zeros at the start.
PHASE = slice(0, 1)
"""The left leg's place in the stride, from 0 to 1. Its foot is highest at 0.5."""
EFFORT = slice(1, 2)
"""How much of the march is applied, from 0 to 1."""
RECOVERY = slice(2, 3)
"""For how many more ticks the duck marches to recover its balance."""
TWIST_ERROR = slice(3, 6)
"""The estimated twist less its command, averaged over about a stride."""
HEAD_TRIM = slice(6, 10)
POSE_TRIM = slice(10, 13)
STANDING_HEIGHT = slice(13, 14)
RECENT_ACTION = slice(14, 14 + ACTION_LEN)
"""An average of the actions before the last, which the servos are still carrying out."""
STATE_LEN = RECENT_ACTION.stop

INPUT_LEN = 80
VX_INPUT = 53
"""Which of the network's inputs is the commanded vx."""
TWIST_INPUT_SCALES = np.array([6, 12, 1.3])
OUTPUT_LEN = 6
"""The network adds to the leg's five actions, and changes the stride's rate."""

# Each row is multiplied by the input that it names, and added to the leg's action.
# fmt: off
#   hip_yaw  hip_roll  hip_pitch  knee  ankle
BALANCE = np.array([
    (0,       0,        .85,      0,    1),      # lean forward
    (0,      -.1,       .1,       0,    0),      # lean left
    (0,       .25,      0,        0,    0),      # roll rate
    (0,       0,        .15,     -.05,  .27),    # pitch rate
    (0,       0,        .1,       0,   -.4),     # neck pitch command
    (0,       0,       -.04,      0,    .2),     # head pitch command
    (0,      -.48,     -.49,    -1.42, -.3),     # roll command
    (0,       0,       -.88,      .55,  1.48),   # pitch command
])
MARCH = np.array([
    (0,       0,        .27,      .75,  .15),    # sine of the phase
    (0,      -.07,      .16,      .33,  .27),    # its cosine
    (0,       .1,       0,        .33,  .1),     # the sine's magnitude
])
PER_METRE_OF_HEIGHT = np.array([(0, 0, -20, -36, -16)], float)
STANCE = np.array((0, .07, -.03, -.07, -.09))
# fmt: on


@dataclass(frozen=True)
class LegInputs:
    """Each array has two rows for each duck: the left leg's, and the right leg's mirror image."""

    network: Array
    fixed_action: Array


def command_effort(twist: Array) -> Array:
    effort: Array = np.abs(twist) @ (1 / FULL_EFFORT_TWIST)
    return np.minimum(effort, 1)


def followed_pose(obs: Array) -> Array:
    """The pose command, which fades out as the duck starts to walk."""
    return obs[:, layout.BODY] * (1 - command_effort(obs[:, layout.TWIST]))


def lean_error(gravity: Array, pose: Array) -> Array:
    """How far the trunk leans forward and left of what `pose` asks for."""
    asked: Array = np.hstack([pose[:, 2:], -pose[:, 1:2]])
    return gravity[:, :2] - asked


def speed_error(obs: Array, state: Array) -> Array:
    """The forward and left speed less their commands, judged by the leg that should be down."""
    on_left = np.clip(0.5 + state[:, EFFORT] * np.cos(tau * state[:, PHASE]), 0, 1)
    speed = on_left * (obs @ _SPEED_OVER_LEFT_FOOT) + (1 - on_left) * (obs @ _SPEED_OVER_RIGHT_FOOT)
    return speed - obs[:, layout.TWIST][:, :2]


def update_state(obs: Array, state: Array) -> Array:
    twist = obs[:, layout.TWIST]
    pose = followed_pose(obs)
    last_effort = state[:, EFFORT]

    lean = length(lean_error(obs[:, layout.GRAVITY], pose))
    speed = speed_error(obs, state)
    upset_speed = UPSET_SPEED_STANDING + last_effort * (UPSET_SPEED_MARCHING - UPSET_SPEED_STANDING)
    upset = (lean > UPSET_LEAN_RAD) | (length(speed) > upset_speed)
    recovery = np.where(upset, RECOVERY_TICKS, np.maximum(state[:, RECOVERY] - 1, 0))
    effort = np.minimum(np.maximum(command_effort(twist), recovery / RECOVERY_FADE_TICKS), 1)

    # From rest, the first foot to lift is the one that the duck is tipping away from.
    first_phase = FIRST_PHASE + np.where(speed[:, 1:] > 0, 0.5, 0.0)
    phase = np.where(last_effort > 0.01, state[:, PHASE], first_phase)

    error = np.hstack([speed, obs[:, layout.GYRO][:, 2:] - twist[:, 2:]])
    twist_error = state[:, TWIST_ERROR] + TWIST_ERROR_RATE * (error - state[:, TWIST_ERROR])
    height = standing_height(obs, state[:, STANDING_HEIGHT], effort + length(pose) < 1e-4)
    trims = [head_trim(obs, state[:, HEAD_TRIM]), pose_trim(obs, pose, height, state[:, POSE_TRIM])]
    return np.hstack(
        [phase, effort, recovery, twist_error, *trims, height, state[:, RECENT_ACTION]]
    )


def leg_inputs(obs: Array, state: Array) -> LegInputs:
    speed = speed_error(obs, state)
    speed = _both_legs(speed, speed * np.array([1.0, -1.0]))
    pose = followed_pose(obs) + state[:, POSE_TRIM]
    pose = _both_legs(pose, pose @ MIRROR_OBS[layout.BODY, layout.BODY])
    obs = _both_legs(obs, obs @ MIRROR_OBS)
    phase = tau * _both_legs(state[:, PHASE], state[:, PHASE] + 0.5)
    effort = _both_legs(state[:, EFFORT], state[:, EFFORT])
    twist_error = state[:, TWIST_ERROR]
    twist_error = _both_legs(twist_error, twist_error @ MIRROR_OBS[layout.TWIST, layout.TWIST])
    recent = state[:, RECENT_ACTION]
    recent = _both_legs(recent, recent @ MIRROR_OBS[layout.LAST_ACTION, layout.LAST_ACTION])

    gyro = obs[:, layout.GYRO]
    head = obs[:, layout.HEAD]
    lean = lean_error(obs[:, layout.GRAVITY], pose)
    sin, cos = np.sin(phase), np.cos(phase)
    waves = effort * np.hstack([sin, cos, np.abs(sin), 2 * sin * cos, cos * cos - sin * sin])
    march = np.hstack([waves, effort])

    # The network is not shown the crouch that is asked for. A crouched duck is easier to topple,
    # so on some seeds training would learn to cancel it.
    height_action = pose[:, :1] @ PER_METRE_OF_HEIGHT
    crouch = np.hstack([height_action, 0 * head, -height_action])
    positions = obs[:, layout.POSITIONS] - ACTION_SCALE * crouch

    # The factors bring each input to about 1.
    network = [
        gyro * 0.7,
        lean * 6,
        positions * np.array([4.0] * 5 + [2.0] * 4 + [4.0] * 5),
        obs[:, layout.VELOCITIES] * 0.4,
        _legs(obs[:, layout.LAST_ACTION] - crouch) * 1.5,
        _legs(recent - crouch) * 1.5,
        obs[:, layout.TWIST] * TWIST_INPUT_SCALES,
        head * 2,
        pose[:, 1:] * 10,
        twist_error * np.array([15.0, 15.0, 3.0]),
        np.hstack([speed, speed * sin, speed * cos]) * 5,
        march,
        effort * obs[:, layout.TWIST] * sin * TWIST_INPUT_SCALES,
    ]
    balance = np.hstack([lean, gyro[:, :2], head[:, :2], pose[:, 1:]])
    fixed_action = STANCE + height_action + balance @ BALANCE + march[:, :3] @ MARCH
    return LegInputs(np.hstack(network), fixed_action)


def run_network(weights: Sequence[Array], inputs: Array) -> Array:
    """`weights` is each layer's matrix and then its bias. ELU is applied between layers."""
    values = inputs @ weights[0] + weights[1]
    for matrix, bias in zip(weights[2::2], weights[3::2], strict=True):
        values = np.maximum(values, np.exp(np.minimum(values, 0)) - 1) @ matrix + bias
    return values


def stride_rate_change(outputs: Array) -> Array:
    """Both legs' say in the stride's rate, as a fraction of STRIDE_HZ."""
    votes = outputs[:, 5:].reshape(-1, 2)
    return MAX_RATE_CHANGE * np.tanh(votes[:, :1] + votes[:, 1:])


def act(obs: Array, state: Array, inputs: LegInputs, outputs: Array) -> tuple[Array, Array]:
    """The action for the network's `outputs`, and the state for the next tick."""
    legs = (inputs.fixed_action + outputs[:, :5]).reshape(-1, 10)
    head = (obs[:, layout.HEAD] + state[:, HEAD_TRIM]) / ACTION_SCALE
    phase = state[:, PHASE] + STRIDE_HZ * TICK_S * (1 + stride_rate_change(outputs))
    recent = (state[:, RECENT_ACTION] + obs[:, layout.LAST_ACTION]) / 2
    unchanged = state[:, PHASE.stop : RECENT_ACTION.start]
    action = np.hstack([legs[:, :5], head, -legs[:, 5:]])
    return action, np.hstack([phase - np.floor(phase), unchanged, recent])


def step(weights: Sequence[Array], obs: Array, state: Array) -> tuple[Array, Array]:
    # robotd clips the twist and the head to the manifest's envelope, but that has no pose range.
    pose = np.clip(obs[:, layout.BODY], *POSE_RANGE)
    obs = np.hstack([obs[:, : layout.BODY.start], pose, obs[:, layout.BODY.stop :]])
    state = update_state(obs, state)
    inputs = leg_inputs(obs, state)
    return act(obs, state, inputs, run_network(weights, inputs.network))


def _both_legs(left: Array, right: Array) -> Array:
    return np.hstack([left, right]).reshape(-1, left.shape[1])


def _legs(joints: Array) -> Array:
    return np.hstack([joints[:, LEFT_LEG_JOINTS], joints[:, RIGHT_LEG_JOINTS]])


def length(rows: Array) -> Array:
    return np.sqrt((rows * rows) @ np.ones((rows.shape[1], 1)))
