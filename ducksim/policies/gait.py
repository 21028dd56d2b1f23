"""The stand-in gait: a 4 Hz stepping pattern plus linear balance, as a feed-forward network."""

from math import tau

import numpy as np
from numpy.typing import NDArray

from actors.robot.policy import observation_layout
from actors.robot.policy.observation_layout import ACTION_LEN, OBS_LEN
from ducksim.policies.onnx_graph import Graph

SCALE = 0.9
TICK_HZ = 50
STEP_HZ = 4
CYCLE_TICKS = 25
"""Two whole steps, after which the pattern repeats."""

LEFT, HEAD, RIGHT = slice(0, 5), slice(5, 9), slice(9, 14)

Leg = tuple[float, float, float, float, float]

# Each row is what one unit of a feature adds to the left leg's action. The right leg mirrors it.
# fmt: off
#                                   hip_yaw hip_roll hip_pitch  knee   ankle
STANCE: Leg =                       (0,      .168,    .057,   -.204,  -.056)

# By place in the observation: (its sign for the right leg, weights).
BALANCE: dict[int, tuple[int, Leg]] = {
    observation_layout.GRAVITY.start:     (1,  (0,     0,      1.545,    .19,   2.205)),
    observation_layout.GRAVITY.start + 1: (-1, (0,    -.42,    -.685,    .05,   -.765)),
    observation_layout.GYRO.start:        (-1, (0,     .1595,  -.0285,  -.0585,  .01)),
    observation_layout.GYRO.start + 1:    (1,  (0,     0,       .0795,   .0055,  .272)),
}
COUNTERWEIGHT: dict[int, tuple[int, Leg]] = {
    observation_layout.HEAD.start:        (1,  (0,     0,       .152,    0,     -.632)),
    observation_layout.HEAD.start + 1:    (1,  (0,     0,      -.056,    0,      .348)),
}
POSE: dict[int, tuple[int, Leg]] = {
    observation_layout.BODY.start:        (1,  (0,     0,    -20,     -36,    -16)),
    observation_layout.BODY.start + 1:    (-1, (0,    -.9,    -1.17,   -1.37,  -1.07)),
    observation_layout.BODY.start + 2:    (1,  (0,     0,     -2.42,     .36,   -.72)),
}

# A drive times a wave. The right leg is half a step behind, and "lift" is the sine's upper half.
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

DRIVES = {"effort": 1, "forward": 1, "left": -1, "turn": -1}
"""Each drive's sign for the right leg."""
UNIT_TWIST = (0.15, 0.1, 1.0)
FULL_EFFORT_TWIST = (0.04, 0.04, 0.2)
TWIST_LOW, TWIST_HIGH = (-0.1, -0.05, -0.8), (0.15, 0.05, 0.8)
POSE_LOW, POSE_HIGH = (-0.012, -0.07, -0.07), (0.003, 0.07, 0.07)

# The network has no memory, but it sees its last action. So it rounds the head's roll to about
# one encoder count, and keeps its place in the cycle in what is left below that.
CLOCK_ACTION = HEAD.stop - 1
CLOCK_GRID = 0.002
CLOCK_TICK = CLOCK_GRID / 2 / (CYCLE_TICKS + 1)


def both_legs(left: Leg, right_sign: float = 1) -> NDArray[np.float64]:
    action = np.zeros(ACTION_LEN)
    action[LEFT], action[RIGHT] = left, -right_sign * np.array(left)
    return action


def feedback(table: dict[int, tuple[int, Leg]]) -> NDArray[np.float64]:
    """The matrix that takes an observation to these rows' share of the action."""
    matrix = np.zeros((OBS_LEN, ACTION_LEN))
    for index, (right_sign, weights) in table.items():
        matrix[index] = both_legs(weights, right_sign)
    return matrix


def _pattern() -> NDArray[np.float64]:
    """For each tick of the cycle, the matrix that takes the drives to an action."""
    pattern = np.zeros((CYCLE_TICKS, len(DRIVES), ACTION_LEN))
    angles = tau * STEP_HZ / TICK_HZ * np.arange(CYCLE_TICKS)
    for leg, side in ((LEFT, 1), (RIGHT, -1)):
        sin, cos = side * np.sin(angles), side * np.cos(angles)
        waves = {"steady": np.ones(CYCLE_TICKS), "sin": sin, "cos": cos, "lift": sin.clip(min=0)}
        for (drive, wave), weights in STEPPING.items():
            sign = 1 if leg is LEFT else -DRIVES[drive]
            pattern[:, list(DRIVES).index(drive), leg] += sign * np.outer(waves[wave], weights)
    return pattern


def build() -> Graph:
    graph = Graph("gait")
    obs = graph.input(observation_layout.OBS, 1, OBS_LEN)

    last = obs[observation_layout.LAST_ACTION.start + CLOCK_ACTION]
    remainder = last - (last / CLOCK_GRID).apply("Round") * CLOCK_GRID
    elapsed = (remainder / CLOCK_TICK).apply("Round").apply("Abs")
    tick = graph.op("Mod", elapsed + 1, CYCLE_TICKS, fmod=1)

    twist = graph.op("Min", graph.op("Max", obs[observation_layout.TWIST], TWIST_LOW), TWIST_HIGH)
    effort = graph.op("Min", twist.apply("Abs") @ (1 / np.array([FULL_EFFORT_TWIST]).T), 1)
    stepping = graph.join(effort, twist / UNIT_TWIST) @ tick.row_of(_pattern())

    linear = feedback(BALANCE | COUNTERWEIGHT)
    linear[observation_layout.HEAD, HEAD] = np.diag([1, 1, 1, 0]) / SCALE
    roll = (obs[observation_layout.HEAD.stop - 1] / (SCALE * CLOCK_GRID)).apply(
        "Round"
    ) * CLOCK_GRID
    clock = (roll + tick * CLOCK_TICK) * np.eye(ACTION_LEN)[CLOCK_ACTION]

    pose = graph.op("Min", graph.op("Max", obs[observation_layout.BODY], POSE_LOW), POSE_HIGH)
    # A pose and a step together can topple it, so the pose gives way.
    leaning = (pose - pose * effort) @ feedback(POSE)[observation_layout.BODY]

    action = obs @ linear + both_legs(STANCE) + stepping + leaning + clock
    graph.output(observation_layout.ACTIONS, action, 1, ACTION_LEN)
    return graph
