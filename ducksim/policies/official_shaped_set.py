"""A second set of policies, which has the official set's names, manifest and habits.

It lets software be tested against a gait that ignores slow commands and delivers only part of
fast ones. The networks inside are the simulator's own.
"""

from collections.abc import Sequence

import numpy as np

from actors.robot.policy import observation_layout as layout
from ducksim.policies import gait, keyframe_network, keyframes
from ducksim.policies.keyframe_network import KeyframePolicy, Posture, Sequencer
from ducksim.policies.keyframes import Motion
from ducksim.policies.onnx_export import StepFunction
from ducksim.policies.policy_set import PolicyFile
from ducksim.servo import TICK_S, Array
from protocols.policy_manifest import CommandSpec, PolicyEntry

STARTS_AT_M_S = 0.25
STOPS_BELOW_M_S = 0.12
DELIVERED_SHARE = 0.4
TURN_AS_M_PER_RAD = STARTS_AT_M_S / 0.8
"""Our guess: a turn on the spot starts at 0.8 rad/s, as the official gamepad turns at 1."""
STILL_RAD_S = 1.0
LEVEL_HEAD_RAD = 0.25

# The walking network's recurrent state.
_KEYFRAMES = slice(0, keyframe_network.STATE_LEN)
_WALKING = slice(_KEYFRAMES.stop, _KEYFRAMES.stop + 1)
_HEAD = slice(_WALKING.stop, _WALKING.stop + 4)

_ROUNDING = 1e-6


def files(weights: Sequence[Array]) -> list[PolicyFile]:
    sitstand = PolicyEntry(
        file="alpha_sitstand.onnx",
        name="sitstand",
        kind="scripted",
        command=CommandSpec(encoding="posture_flag"),
        ramp_s=2.0,
        unwind_s=1.0,
    )
    pick = PolicyEntry(
        file="alpha_ground_pick.onnx",
        name="ground_pick",
        kind="episodic",
        duration_s=2.8,
        command=CommandSpec(encoding="phase", period_s=4.0, end_phase=0.7),
    )
    kicks = [
        PolicyFile(
            PolicyEntry(file=f"ball_{name}.onnx", name=name, kind="episodic", duration_s=0.5),
            _kick(motion, weights),
            keyframe_network.STATE_LEN,
        )
        for name, motion in (
            ("kick_left", keyframes.KICK_LEFT),
            ("kick_right", keyframes.KICK_RIGHT),
        )
    ]
    return [
        PolicyFile(PolicyEntry(file="velstand.onnx", kind="perpetual"), _walk(weights), _HEAD.stop),
        PolicyFile(
            sitstand, _skill(keyframe_network.kneel_or_rise, weights), keyframe_network.STATE_LEN
        ),
        PolicyFile(
            pick, _skill(keyframe_network.once(keyframes.PICK), weights), keyframe_network.STATE_LEN
        ),
        *kicks,
    ]


def _walk(weights: Sequence[Array]) -> StepFunction:
    """It gets up by itself. The manifest has no envelope, so it limits its own commands."""
    player = KeyframePolicy(keyframe_network.get_up, weights)

    def step(obs: Array, state: Array) -> tuple[Array, Array]:
        asked = obs[:, layout.TWIST]
        speed = np.sqrt((asked * asked) @ np.array([[1], [1], [TURN_AS_M_PER_RAD**2]]))
        threshold = np.where(state[:, _WALKING] > 0.5, STOPS_BELOW_M_S, STARTS_AT_M_S)
        walking = np.where(speed > threshold - _ROUNDING, 1.0, 0.0)
        twist = np.clip(walking * DELIVERED_SHARE * asked, *gait.TWIST_RANGE)

        reach = gait.HEAD_SLEW_RAD_S * TICK_S
        head = np.clip(obs[:, layout.HEAD], *gait.HEAD_RANGE)
        head = np.clip(head, state[:, _HEAD] - reach, state[:, _HEAD] + reach)
        obs = np.hstack([obs[:, : layout.TWIST.start], twist, head, obs[:, layout.HEAD.stop :]])
        never = speed < 0  # The export needs a tensor here, not a plain False.
        action, keyframe_state = player.step(obs, state[:, _KEYFRAMES], flag=never)
        return action, np.hstack([keyframe_state, walking, head])

    return step


def _skill(sequencer: Sequencer, weights: Sequence[Array]) -> StepFunction:
    """For an action scale of 1. The manifest has no `settle_s`, so it first stops walking."""

    def settle_first(ended: Motion | None, posture: Posture, flag: bool) -> Motion:
        if ended is None and posture is Posture.STANDING:
            return keyframes.SETTLE
        return sequencer(None if ended is keyframes.SETTLE else ended, posture, flag)

    player = KeyframePolicy(settle_first, weights)
    rescale = np.ones(layout.OBS_LEN)
    rescale[layout.LAST_ACTION] = 1 / gait.ACTION_SCALE

    def step(obs: Array, state: Array) -> tuple[Array, Array]:
        action, state = player(obs * rescale, state)
        return action * gait.ACTION_SCALE, state

    return step


def _kick(motion: Motion, weights: Sequence[Array]) -> StepFunction:
    """It kicks only if it begins standing still with a level head."""

    def if_ready(ended: Motion | None, _posture: Posture, ready: bool) -> Motion:
        return motion if ended is None and ready else keyframes.BALANCE

    player = KeyframePolicy(if_ready, weights)

    def step(obs: Array, state: Array) -> tuple[Array, Array]:
        head = obs[:, layout.POSITIONS][:, layout.HEAD_JOINTS]
        still = gait.length(obs[:, layout.VELOCITIES]) < STILL_RAD_S
        return player.step(obs, state, flag=still & (gait.length(head) < LEVEL_HEAD_RAD))

    return step
