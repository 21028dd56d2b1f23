"""The XL330 servo: its position controller, motor, gearbox friction and command delay.

The motor and friction figures are those of the M6 model in BAM, Rhoban's better-actuator-models
(Apache-2.0), which Rhoban fitted to a real XL330. M6's smallest terms are left out.

In the MuJoCo model each servo is two hinges in a row: the gearbox, and then its backlash.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from math import radians, tau
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ducksim import battery

Array = NDArray[np.float64]

STEP_S = 0.005
STEPS_PER_TICK = 4
TICK_S = STEPS_PER_TICK * STEP_S

TORQUE_NM_PER_A = 0.36601
WINDING_OHMS = 2.8114
ARMATURE_KG_M2 = 0.0018
VISCOUS_NM_S = 0.00536
DRY_FRICTION_NM = 0.004771
FRICTION_PER_MOTOR_NM = 0.26679
# Static friction adds to the above, and fades out around STATIC_UP_TO_RAD_S.
STATIC_FRICTION_NM = 0.004676
STATIC_FRICTION_PER_LOAD_NM = 0.08078
STATIC_UP_TO_RAD_S = 2.890
STATIC_FADE_EXPONENT = 8.68
MAX_CURRENT_A = 1.75
"""Under position control, the factory firmware ignores the lower limit that robotd sets."""
DUTY_PER_RAD_PER_GAIN = 4096 / tau / 256 / 885
"""The firmware multiplies the error in encoder counts by gain / 256. 885 is full duty."""

BACKLASH_RAD = radians(1)
DELAY_STEPS = range(3, 7)
"""A goal takes 15 to 30 ms to reach the motor. Each duck has one of these delays."""

_HISTORY_STEPS = 8
_GEARBOX = np.s_[:, 0::2]
_BACKLASH = np.s_[:, 1::2]


@dataclass(frozen=True)
class Hinges:
    """Views of MuJoCo's arrays of these names, with a row for each duck's servos."""

    qpos: Array
    qvel: Array
    qfrc_applied: Array
    qfrc_bias: Array
    qfrc_constraint: Array
    dof_frictionloss: Array
    sensordata: Array
    """The torque at each backlash hinge's limit, without its sign."""

    @classmethod
    def find(cls, model: Any, joints: Sequence[str], array: Callable[[str], Array]) -> "Hinges":
        """`joints` are consecutive in `model`. `array` gives a whole array by its name."""
        first = model.joint(joints[0])
        dofs = slice(first.dofadr[0], first.dofadr[0] + 2 * len(joints))
        columns = {
            "qpos": slice(first.qposadr[0], first.qposadr[0] + 2 * len(joints)),
            "sensordata": slice(model.sensor(joints[0]).id, model.sensor(joints[-1]).id + 1),
        }
        return cls(*(array(each.name)[:, columns.get(each.name, dofs)] for each in fields(cls)))


class Servos:
    """The servos of one or more ducks. Arrays have a row for each duck."""

    def __init__(self, hinges: Hinges) -> None:
        self._hinges = hinges
        self._qpos = hinges.qpos
        self._qvel = hinges.qvel
        self._motor_nm = hinges.qfrc_applied[_GEARBOX]
        self._friction_nm = hinges.dof_frictionloss[_GEARBOX]
        shape = self._motor_nm.shape
        ducks = shape[0]

        self.goals = np.zeros(shape)
        self.gains = np.zeros(shape)
        self.torque_on = np.zeros(shape, bool)
        self.delay_steps = np.full(ducks, DELAY_STEPS[0])
        self.resting_volts: Array = np.full(ducks, battery.NOMINAL_VOLTS)
        """The battery's voltage while the servos draw nothing."""

        self.current_a = np.zeros(shape)
        """The current in each motor's winding."""
        self.battery_a: Array = np.zeros(ducks)
        self._steps = 0
        self._ducks = np.arange(ducks)
        self._past_goals = np.zeros((_HISTORY_STEPS, *shape))
        self._past_angles = np.zeros((_HISTORY_STEPS, *shape))

    @property
    def angles(self) -> Array:
        """The output shafts' angles, which are what the encoders measure."""
        return self._qpos[_GEARBOX] + self._qpos[_BACKLASH]

    @property
    def speeds(self) -> Array:
        """The output shafts' mean speeds over the last tick."""
        a_tick_ago: Array = self._past_angles[(self._steps - STEPS_PER_TICK) % _HISTORY_STEPS]
        return (self.angles - a_tick_ago) / TICK_S

    @property
    def volts(self) -> Array:
        return self.resting_volts - battery.INTERNAL_OHMS * self.battery_a

    def place(self, ducks: int | NDArray[np.intp], angles: Array) -> None:
        """Put these ducks' joints at rest at `angles`, with those angles as their goals."""
        self._qpos[ducks] = 0
        self._qvel[ducks] = 0
        self._qpos[_GEARBOX][ducks] = angles
        self.goals[ducks] = angles
        self._past_goals[:, ducks] = angles
        self._past_angles[:, ducks] = angles

    def apply_forces(self) -> None:
        """Set each motor's torque and each gearbox's friction. Call it before every MuJoCo step."""
        angles = self.angles
        speeds = self._qvel[_GEARBOX]
        self._past_angles[self._steps % _HISTORY_STEPS] = angles
        self._past_goals[self._steps % _HISTORY_STEPS] = self.goals
        goals = self._past_goals[(self._steps - self.delay_steps) % _HISTORY_STEPS, self._ducks]
        self._steps += 1

        supply_volts = self.volts[:, None]
        back_emf = TORQUE_NM_PER_A * speeds
        motor_volts = supply_volts * DUTY_PER_RAD_PER_GAIN * self.gains * (goals - angles)
        # The firmware limits the current by its choice of duty, which cannot exceed 100%.
        limit_volts = WINDING_OHMS * MAX_CURRENT_A
        motor_volts = _clip(motor_volts, back_emf - limit_volts, back_emf + limit_volts)
        motor_volts = _clip(motor_volts, -supply_volts, supply_volts)
        self.current_a = np.where(self.torque_on, (motor_volts - back_emf) / WINDING_OHMS, 0.0)
        watts = np.maximum(motor_volts * self.current_a, 0).sum(axis=1)
        self.battery_a = watts / np.maximum(self.resting_volts, 1.0)

        self._motor_nm[:] = TORQUE_NM_PER_A * self.current_a
        static_share = np.exp(-(np.abs(speeds / STATIC_UP_TO_RAD_S) ** STATIC_FADE_EXPONENT))
        static_nm = STATIC_FRICTION_NM + STATIC_FRICTION_PER_LOAD_NM * np.abs(self._load_nm())
        sliding_nm = DRY_FRICTION_NM + FRICTION_PER_MOTOR_NM * np.abs(self._motor_nm)
        self._friction_nm[:] = sliding_nm + static_share * static_nm

    def _load_nm(self) -> Array:
        """The torque of gravity and contacts on each joint, in the last step."""
        hinges = self._hinges
        limit_nm = np.copysign(hinges.sensordata, -hinges.qpos[_BACKLASH])
        return hinges.qfrc_constraint[_BACKLASH] - limit_nm - hinges.qfrc_bias[_BACKLASH]


def _clip(values: Array, low: Array, high: Array) -> Array:
    """Several times faster than `np.clip` on arrays this small."""
    return np.minimum(np.maximum(values, low), high)
