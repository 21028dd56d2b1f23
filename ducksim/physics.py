"""Simulates the ducks and the balls in MuJoCo. Time passes only in `Physics.step`."""

import os
from collections.abc import Sequence
from functools import partial
from math import exp
from random import Random

import numpy as np

from actors.body.joints import HOME, JOINTS, MOUTH, POLICY_JOINTS, Angles
from actors.body.rotations import UP, about, gravity_in, yaw_of
from ducksim import mujoco_model
from ducksim.scenes import ARENA
from ducksim.servo import DELAY_STEPS, STEP_S, STEPS_PER_TICK, Array, Hinges, Servos
from ducksim.servo import TICK_S as TICK_S
from protocols.base_models import Quaternion, Vector
from protocols.scene_file import SceneFile

os.environ.setdefault("MUJOCO_GL", "disable")  # Otherwise the import looks for a display.

import mujoco

PLACEMENT_HEIGHT_M = 0.12

_MOUTH_LAG_S = 0.05
_MOUTH_BLEND = 1 - exp(-STEP_S / _MOUTH_LAG_S)
_UPRIGHT_GRAVITY_Z = -0.5
_MODELLED = list(POLICY_JOINTS)
"""The joints in the MuJoCo model: all but the mouth."""


class _FreeBody:
    def __init__(self, mj: mujoco.MjModel, data: mujoco.MjData, name: str) -> None:
        joint = mj.joint(name)
        self._qpos = data.qpos[joint.qposadr[0] :]
        self._qvel = data.qvel[joint.dofadr[0] :]

    @property
    def position(self) -> Vector:
        return tuple(self._qpos[:3].tolist())

    @property
    def quat(self) -> Quaternion:
        """The rotation from the body's frame to the world's."""
        return tuple(self._qpos[3:7].tolist())

    def shove(self, vx: float, vy: float) -> None:
        """Add to the velocity, in the world's frame."""
        self._qvel[:2] += vx, vy

    def _set_pose(self, position: Vector, yaw: float = 0.0) -> None:
        self._qpos[:7] = *position, *about(UP, yaw)
        self._qvel[:6] = 0


class BallBody(_FreeBody):
    def __init__(self, mj: mujoco.MjModel, data: mujoco.MjData, name: str) -> None:
        super().__init__(mj, data, name)
        self.radius = float(mj.geom(name).size[0])

    def place(self, x: float, y: float) -> None:
        self._set_pose((x, y, self.radius))


class DuckBody(_FreeBody):
    """One duck's body. Its joint arrays have fifteen entries, the mouth included."""

    def __init__(self, mj: mujoco.MjModel, data: mujoco.MjData, name: str) -> None:
        super().__init__(mj, data, name)
        joints = mujoco_model.joint_names(name)
        self.servos = Servos(Hinges.find(mj, joints, partial(single_row, mj, data)))
        self._mouth = HOME[MOUTH]
        self._mouth_goal = HOME[MOUTH]
        self._held_at: tuple[Vector, float] | None = None

    @property
    def gyro(self) -> Vector:
        return tuple(self._qvel[3:6].tolist())

    @property
    def gravity(self) -> Vector:
        return gravity_in(self.quat)

    @property
    def yaw(self) -> float:
        return yaw_of(self.quat)

    @property
    def upright(self) -> bool:
        """Standing or sitting, rather than lying."""
        return self.gravity[2] < _UPRIGHT_GRAVITY_Z

    @property
    def held(self) -> bool:
        return self._held_at is not None

    @property
    def positions(self) -> tuple[float, ...]:
        return _with_mouth(self.servos.angles[0].tolist(), self._mouth)

    @property
    def velocities(self) -> tuple[float, ...]:
        mouth = (self._mouth_goal - self._mouth) / _MOUTH_LAG_S
        return _with_mouth(self.servos.speeds[0].tolist(), mouth)

    @property
    def currents_ma(self) -> tuple[float, ...]:
        return _with_mouth((self.servos.current_a[0] * 1000).tolist(), 0.0)

    def drive(
        self,
        targets: Angles,
        gain: float | Sequence[float] = 200,
        torque: bool | Sequence[bool] = True,
    ) -> None:
        """Set the servos' goals. `gain` and `torque` take one value, or one for each joint."""
        registers = np.empty((3, len(JOINTS)))
        for row, value in zip(registers, (targets, gain, torque), strict=True):
            row[:] = value
        goals, gains, torques = registers[:, _MODELLED]
        self.servos.goals[:] = goals
        self.servos.gains[:] = gains
        self.servos.torque_on[:] = torques
        goal, mouth_gain, mouth_torque = registers[:, MOUTH].tolist()
        shut, wide = JOINTS[MOUTH].travel
        self._mouth_goal = (
            min(wide, max(shut, goal)) if mouth_gain and mouth_torque else self._mouth
        )

    def place(
        self,
        x: float,
        y: float,
        yaw: float = 0.0,
        angles: Angles = HOME,
        z: float = PLACEMENT_HEIGHT_M,
    ) -> None:
        """Set the duck on its feet. It falls unless a policy drives it, or it is held."""
        self._set_pose((x, y, z), yaw)
        self.servos.place(0, np.take(angles, _MODELLED))
        if self.held:
            self.hold()

    def hold(self) -> None:
        """Fix the trunk level and in place until `release`."""
        self._held_at = self.position, self.yaw

    def release(self) -> None:
        self._held_at = None

    def finish_step(self) -> None:
        """Simulate what the MuJoCo model leaves out: being held, and the mouth."""
        if self._held_at:
            self._set_pose(*self._held_at)
        self._mouth += (self._mouth_goal - self._mouth) * _MOUTH_BLEND


def single_row(mj: mujoco.MjModel, data: mujoco.MjData, name: str) -> Array:
    """A view of one of MuJoCo's arrays, shaped as in a batch of one simulation."""
    array: Array = getattr(mj if name.startswith("dof_") else data, name)
    return array[None]


def _with_mouth(values: list[float], mouth: float) -> tuple[float, ...]:
    return (*values[:MOUTH], mouth, *values[MOUTH:])


class Physics:
    """A scene. Each duck begins at its start position in the home pose, limp and not held."""

    def __init__(
        self, names: Sequence[str] = ("duck-1",), scene: SceneFile = ARENA, seed: int = 0
    ) -> None:
        self._scene = scene
        self.model = mujoco.MjModel.from_xml_string(mujoco_model.build(names, scene))
        self.data = mujoco.MjData(self.model)
        numbers = range(1, len(scene.balls) + 1)
        self.balls = [BallBody(self.model, self.data, f"ball-{number}") for number in numbers]
        self.ducks = {name: DuckBody(self.model, self.data, name) for name in names}
        random = Random(seed)
        for duck in self.ducks.values():
            duck.servos.delay_steps[:] = random.choice(DELAY_STEPS)
        self.reset()

    @property
    def ball(self) -> BallBody:
        """The first ball."""
        return self.balls[0]

    @property
    def time(self) -> float:
        return float(self.data.time)

    def reset(self) -> None:
        """Put everything back at its start. The time is not reset."""
        for body, ball in zip(self.balls, self._scene.balls, strict=True):
            body.place(*ball.position)
        for duck, start in zip(self.ducks.values(), self._scene.ducks, strict=False):
            duck.place(*start.position, start.yaw)

    def step(self, steps: int = STEPS_PER_TICK) -> None:
        """Advance by one control tick, or by the given number of 5 ms steps."""
        for _ in range(steps):
            for duck in self.ducks.values():
                duck.servos.apply_forces()
            mujoco.mj_step(self.model, self.data)
            for duck in self.ducks.values():
                duck.finish_step()
