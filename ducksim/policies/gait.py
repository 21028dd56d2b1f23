"""Builds the simulator's gait network: a 4 Hz stepping pattern plus linear balance feedback."""

from math import tau

import numpy as np
from numpy.typing import NDArray

from actors.robot.policy import observation_layout as layout
from actors.robot.policy.observation_layout import ACTION_LEN, OBS_LEN
from ducksim.policies.onnx_graph import Graph

SCALE = 0.9
TICK_HZ = 50
STEP_HZ = 4
CYCLE_TICKS = 25
"""Two periods at STEP_HZ, which is the shortest repeat that is a whole number of ticks."""

LEFT = slice(0, 5)
HEAD = slice(5, 9)
RIGHT = slice(9, 14)

Leg = tuple[float, float, float, float, float]

# Each row holds weights for the left leg's five joints. STANCE is a constant part of the action.
# Each remaining row is multiplied by one input value, and the product is added to the action.
# The right leg gets the mirror image of the left leg's weights.
# fmt: off
#                                   hip_yaw hip_roll hip_pitch  knee   ankle
STANCE: Leg =                       (0,      .168,    .057,   -.204,  -.056)

# The key is the input's index in the observation, and the value is (sign, weights). The right leg's
# mirrored weights are multiplied by the sign, which is -1 for a sideways input such as roll.
BALANCE: dict[int, tuple[int, Leg]] = {
    layout.GRAVITY.start:     (1,  (0,     0,      1.545,    .19,   2.205)),
    layout.GRAVITY.start + 1: (-1, (0,    -.42,    -.685,    .05,   -.765)),
    layout.GYRO.start:        (-1, (0,     .1595,  -.0285,  -.0585,  .01)),
    layout.GYRO.start + 1:    (1,  (0,     0,       .0795,   .0055,  .272)),
}
COUNTERWEIGHT: dict[int, tuple[int, Leg]] = {
    layout.HEAD.start:        (1,  (0,     0,       .152,    0,     -.632)),
    layout.HEAD.start + 1:    (1,  (0,     0,      -.056,    0,      .348)),
}
POSE: dict[int, tuple[int, Leg]] = {
    layout.BODY.start:        (1,  (0,     0,    -20,     -36,    -16)),
    layout.BODY.start + 1:    (-1, (0,    -.9,    -1.17,   -1.37,  -1.07)),
    layout.BODY.start + 2:    (1,  (0,     0,     -2.42,     .36,   -.72)),
}

# The key is (command, waveform), and the input is their product. The waveform "steady" is always 1,
# and "lift" is the positive half of the sine. The right leg is half a period behind the left.
STEPPING: dict[tuple[str, str], Leg] = {
    ("effort", "steady"):           (0,      .001,    .014,   -.115,  -.079),
    ("effort", "sin"):              (0,     -.141,   -.025,    .088,  -.095),
    ("effort", "cos"):              (0,      .051,   -.077,    .156,  -.027),
    ("effort", "lift"):             (0,      0,       .367,    .745,   .132),
    ("forward", "steady"):          (0,      0,       .004,   -.059,  -.050),
    ("forward", "sin"):             (-.153,  0,      -.431,    .271,   .330),
    ("forward", "cos"):             (-.017,  0,       .230,   -.020,  -.080),
    ("left", "sin"):                (0,      .181,    0,       0,      0),
    ("left", "cos"):                (0,      .058,    0,       0,      0),
    ("turn", "sin"):                (-.260,  0,       .165,    .228,   .087),
    ("turn", "cos"):                (-.169,  0,      -.032,    .096,  -.023),
}
# fmt: on

COMMANDS = {"effort": 1, "forward": 1, "left": -1, "turn": -1}
"""Each command's sign for the right leg. "effort" rises from 0 to 1 with any commanded speed."""
UNIT_TWIST = (0.15, 0.1, 1.0)
FULL_EFFORT_TWIST = (0.04, 0.04, 0.2)
TWIST_RANGE = (-0.1, -0.05, -0.8), (0.15, 0.05, 0.8)
POSE_RANGE = (-0.012, -0.07, -0.07), (0.003, 0.07, 0.07)

# The network has no memory, so it stores the tick of the gait cycle in its own action, which comes
# back in the next observation. It rounds the head's roll action to a multiple of CLOCK_GRID (about
# one encoder count), and then adds tick * CLOCK_TICK, which is too small to affect the head.
CLOCK_ACTION = HEAD.stop - 1
CLOCK_GRID = 0.002
CLOCK_TICK = CLOCK_GRID / 2 / (CYCLE_TICKS + 1)


def both_legs(left: Leg, right_sign: float = 1) -> NDArray[np.float64]:
    action = np.zeros(ACTION_LEN)
    action[LEFT] = left
    action[RIGHT] = -right_sign * np.array(left)
    return action


def feedback(table: dict[int, tuple[int, Leg]]) -> NDArray[np.float64]:
    """The matrix that maps an observation to this table's contribution to the action."""
    matrix = np.zeros((OBS_LEN, ACTION_LEN))
    for index, (right_sign, weights) in table.items():
        matrix[index] = both_legs(weights, right_sign)
    return matrix


def _pattern() -> NDArray[np.float64]:
    """For each tick of the cycle, the matrix that maps the commands to an action."""
    pattern = np.zeros((CYCLE_TICKS, len(COMMANDS), ACTION_LEN))
    angles = tau * STEP_HZ / TICK_HZ * np.arange(CYCLE_TICKS)
    for leg, side in ((LEFT, 1), (RIGHT, -1)):
        sin, cos = side * np.sin(angles), side * np.cos(angles)
        waves = {"steady": np.ones(CYCLE_TICKS), "sin": sin, "cos": cos, "lift": sin.clip(min=0)}
        for (command, wave), weights in STEPPING.items():
            sign = 1 if leg is LEFT else -COMMANDS[command]
            pattern[:, list(COMMANDS).index(command), leg] += sign * np.outer(waves[wave], weights)
    return pattern


def build() -> Graph:
    graph = Graph("gait")
    obs = graph.input(layout.OBS, 1, OBS_LEN)

    last = obs[layout.LAST_ACTION.start + CLOCK_ACTION]
    remainder = last - (last / CLOCK_GRID).apply("Round") * CLOCK_GRID
    elapsed = (remainder / CLOCK_TICK).apply("Round").apply("Abs")
    tick = graph.op("Mod", elapsed + 1, CYCLE_TICKS, fmod=1)

    twist = obs[layout.TWIST].clip(*TWIST_RANGE)
    effort = graph.op("Min", twist.apply("Abs") @ (1 / np.array([FULL_EFFORT_TWIST]).T), 1)
    stepping = graph.join(effort, twist / UNIT_TWIST) @ tick.row_of(_pattern())

    linear = feedback(BALANCE | COUNTERWEIGHT)
    linear[layout.HEAD, HEAD] = np.diag([1, 1, 1, 0]) / SCALE
    roll = (obs[layout.HEAD.stop - 1] / (SCALE * CLOCK_GRID)).apply("Round") * CLOCK_GRID
    clock = (roll + tick * CLOCK_TICK) * np.eye(ACTION_LEN)[CLOCK_ACTION]

    pose = obs[layout.BODY].clip(*POSE_RANGE)
    # Leaning while stepping can topple the duck, so the lean fades out as the effort rises.
    leaning = (pose - pose * effort) @ feedback(POSE)[layout.BODY]

    action = obs @ linear + both_legs(STANCE) + stepping + leaning + clock
    graph.output(layout.ACTIONS, action, 1, ACTION_LEN)
    return graph
