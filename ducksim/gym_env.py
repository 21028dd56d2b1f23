"""A Gymnasium environment with the robot's observation and action. Importing this registers it.

gymnasium.make("ducksim.gym_env:Microduck-v0")
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from actors.robot.policy.observation_layout import ACTION_LEN, OBS_LEN
from ducksim.evaluation import axes
from ducksim.servo import TICK_S
from ducksim.training.duck_batch import DuckBatch
from ducksim.training.gait_trainer import FALL_COST, REWARD_SCALE, WORST_REWARD
from ducksim.training.network import Floats
from ducksim.training.shove_curriculum import MAX_SPEED, SIDES, ShoveCurriculum
from ducksim.training.walking_task import WalkingTask

ENV_ID = "Microduck-v0"
EPISODE_S = 20

_COMMANDS = {"twist": axes.TWIST, "head": axes.HEAD, "pose": axes.POSE}
_OBS_LIMIT = 100.0
_FALL_REWARD = -FALL_COST / REWARD_SCALE


class MicroduckEnv(gymnasium.Env[Floats, Floats]):
    """One duck on a flat floor, to be walked at 50 Hz. An episode ends when the duck falls.

    It gets random commands, and now and then a shove of about `shove_speed` m/s. If the options
    of `reset` give a `twist`, `head` or `pose`, that episode has only those, and no shove.
    """

    def __init__(self, shove_speed: float = 0.3, render_mode: None = None) -> None:
        if render_mode is not None:
            raise ValueError("this environment does not render: watch a gait with robotctl view")
        if not 0 <= shove_speed <= MAX_SPEED:
            raise ValueError(f"shove_speed is from 0 to {MAX_SPEED} m/s, not {shove_speed}")
        self.observation_space = Box(-_OBS_LIMIT, _OBS_LIMIT, (OBS_LEN,), np.float32)
        self.action_space = Box(-np.pi, np.pi, (ACTION_LEN,), np.float32)
        self._shove_speed = shove_speed

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        commands = options or {}
        for name, values in commands.items():
            if name not in _COMMANDS:
                raise ValueError(f"unknown option {name!r}: choose from {', '.join(_COMMANDS)}")
            group = _COMMANDS[name]
            _require_numbers(values, len(group), f"{name} ({', '.join(group)})")
        shoves = ShoveCurriculum(np.full(SIDES, float(self._shove_speed)))
        self._task = WalkingTask(DuckBatch(1, self.np_random), shoves)
        self._has_fixed_commands = bool(commands)
        if commands:
            for name in _COMMANDS:
                getattr(self._task.interface, name)[:] = commands.get(name, 0)
        return self._observe(), {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        _require_numbers(action, ACTION_LEN, "an action")
        task = self._task
        task.step(np.array([action], float))
        terms = {name: term.item() for name, term in task.rewards().items()}
        info = {"rewards": terms, "velocity": task.ducks.velocity[0].copy()}
        fallen = task.fallen.item()
        reward = max(sum(terms.values()), WORST_REWARD) + (_FALL_REWARD if fallen else 0)
        if not self._has_fixed_commands:
            task.disturb()
        return self._observe(), reward, fallen, False, info

    def _observe(self) -> Floats:
        obs: Floats = self._task.interface.observe()[0].astype(np.float32)
        return obs.clip(-_OBS_LIMIT, _OBS_LIMIT)


def _require_numbers(values: Any, count: int, name: str) -> None:
    if np.shape(values) != (count,) or not np.isfinite(values).all():
        raise ValueError(f"{name} is {count} finite numbers, not {values!r}")


gymnasium.register(ENV_ID, f"{__name__}:MicroduckEnv", max_episode_steps=round(EPISODE_S / TICK_S))
