"""Simulates many ducks at once, each alone on a flat floor."""

import os
from math import tau

import numpy as np
from numpy.typing import NDArray

from actors.body import dimensions
from actors.body.joints import HOME, POLICY_JOINTS
from ducksim import mujoco_model
from ducksim.physics import PLACEMENT_HEIGHT_M
from ducksim.servo import DELAY_STEPS, STEPS_PER_TICK, TICK_S, Array, Hinges, Servos
from protocols.robot_settings import PolicySettings

os.environ.setdefault("MUJOCO_GL", "disable")  # Otherwise the import looks for a display.

import mujoco
from mujoco.batch import Batch

Indices = NDArray[np.intp]

HOME_ANGLES = np.take(HOME, POLICY_JOINTS)
FLOOR_FRICTION = (0.6, 1.2)
BATTERY_VOLTS = (6.6, 8.2)
START_ANGLE_SPREAD_RAD = 0.04

_SOLE_CORNERS = np.array(
    [
        (
            x * dimensions.SOLE_HALF_LENGTH,
            y * dimensions.SOLE_HALF_WIDTH,
            -mujoco_model.SOLE_HALF_HEIGHT,
        )
        for x in (-1, 1)
        for y in (-1, 1)
    ]
)


class DuckBatch:
    """Arrays have a row for each duck. The attributes are ground truth, as of the last tick.

    Each reset draws the duck's heading, command delay, battery voltage and floor friction.
    """

    def __init__(
        self, count: int, random: np.random.Generator, threads: int = 1, with_ball: bool = False
    ) -> None:
        self.count = count
        self.everyone = np.arange(count)
        self.random = random
        self.model = mujoco.MjModel.from_xml_string(mujoco_model.build_lone_duck(with_ball))
        self.mujoco = Batch(self.model, count, threads)
        self.qpos: Array = self.mujoco.bind("qpos")
        self.qvel: Array = self.mujoco.bind("qvel")
        self.servos = Servos(Hinges.find(self.model, mujoco_model.joint_names("duck"), self._array))
        self.servos.gains[:] = PolicySettings().gain
        self.servos.torque_on[:] = True
        self.floor_friction = np.zeros(count)

        self._soles = [self.model.body(f"duck/{leg}_ankle").geomadr[0] for leg in ("left", "right")]
        self._geom_xpos = self.mujoco.bind("geom_xpos")
        self._geom_xmat = self.mujoco.bind("geom_xmat")
        self._subtree_com = self.mujoco.bind("subtree_com")
        self._geom_friction = self.mujoco.expand("geom_friction")[:, : self._soles[1] + 1]
        """Of the floor and the duck, which come before the ball."""

        self.velocity = np.zeros((count, 3))
        """vx and vy of the centre of mass along the duck's heading, and vyaw."""
        self.sole_velocity = np.zeros((count, 2, 4, 3))
        """Of each sole's corners, along the world's axes."""
        self.reset(self.everyone)

    @property
    def quat(self) -> Array:
        return self.qpos[:, 3:7]

    @property
    def gyro(self) -> Array:
        return self.qvel[:, 3:6]

    @property
    def height(self) -> Array:
        return self.qpos[:, 2]

    def reset(self, ducks: Indices) -> None:
        """Stand these ducks at the origin, near the home pose."""
        count = len(ducks)
        uniform = self.random.uniform
        self.mujoco.reset(ducks)
        half_yaw = uniform(0, tau, count) / 2
        self.qpos[ducks, 2] = PLACEMENT_HEIGHT_M
        self.qpos[ducks, 3] = np.cos(half_yaw)
        self.qpos[ducks, 6] = np.sin(half_yaw)
        spread = START_ANGLE_SPREAD_RAD * uniform(-1, 1, (count, len(HOME_ANGLES)))
        self.servos.place(ducks, HOME_ANGLES + spread)
        self.servos.delay_steps[ducks] = self.random.choice(DELAY_STEPS, count)
        self.servos.resting_volts[ducks] = uniform(*BATTERY_VOLTS, count)
        self.floor_friction[ducks] = uniform(*FLOOR_FRICTION, count)
        self._geom_friction[ducks, :, 0] = self.floor_friction[ducks, None]
        self.velocity[ducks] = 0
        self.sole_velocity[ducks] = 0
        self.mujoco.forward(ducks)
        self._measure()

    def step(self, goals: Array) -> None:
        """Advance by one tick, with these servo goals."""
        self.servos.goals[:] = goals
        for _ in range(STEPS_PER_TICK):
            self.servos.apply_forces()
            self.mujoco.step()
        centre, yaw, corners = self.centre, self.yaw, self.sole_corners
        self._measure()
        self.velocity[:, :2] = self.along_heading(self.centre - centre) / TICK_S
        self.velocity[:, 2] = ((self.yaw - yaw + tau / 2) % tau - tau / 2) / TICK_S
        self.sole_velocity = (self.sole_corners - corners) / TICK_S

    def shove(self, ducks: Indices, speed: Array, direction: Array) -> None:
        """Add to the velocity. A direction of 0 is the duck's forward, and tau / 4 its left."""
        angle = direction + self.yaw[ducks]
        self.qvel[ducks, 0] += speed * np.cos(angle)
        self.qvel[ducks, 1] += speed * np.sin(angle)

    def along_heading(self, vectors: Array) -> Array:
        """The forward and left parts of one vector for each duck, given along the world's axes."""
        cos, sin = np.cos(self.yaw), np.sin(self.yaw)
        x, y = vectors[:, 0], vectors[:, 1]
        return np.column_stack([cos * x + sin * y, cos * y - sin * x])

    def _array(self, name: str) -> Array:
        array: Array = (
            self.mujoco.expand(name) if name.startswith("dof_") else self.mujoco.bind(name)
        )
        return array

    def _measure(self) -> None:
        w, x, y, z = self.quat.T
        self.yaw: Array = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        self.gravity = gravity_in(self.quat)
        self.centre: Array = self._subtree_com[:, 1].copy()
        """The centre of mass."""
        axes = self._geom_xmat[:, self._soles].reshape(-1, 3)
        offsets = (axes @ _SOLE_CORNERS.T).reshape(-1, 2, 3, 4).swapaxes(2, 3)
        self.sole_corners: Array = self._geom_xpos[:, self._soles, None] + offsets


def gravity_in(quat: Array) -> Array:
    """The direction of gravity in the frame of each row of `quat`."""
    w, x, y, z = quat.T
    return np.column_stack([2 * (w * y - x * z), -2 * (w * x + y * z), 2 * (x * x + y * y) - 1])
