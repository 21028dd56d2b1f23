"""A Gymnasium environment with the robot's observation and action. Importing this registers it.

gymnasium.make("ducksim.gym_env:Microduck-v0")
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from actors.robot.policy.observation_layout import ACTION_LEN, OBS_LEN
from ducksim.servo import TICK_S
from ducksim.training.duck_batch import DuckBatch
from ducksim.training.network import Floats
from ducksim.training.shove_curriculum import SIDES, ShoveCurriculum
from ducksim.training.walking_task import WalkingTask

ENV_ID = "Microduck-v0"
EPISODE_S = 20

_COMMANDS = ("twist", "head", "pose")
_OBS_LIMIT = 100.0


class MicroduckEnv(gymnasium.Env[Floats, Floats]):
    """One duck on a flat floor, to be walked at 50 Hz. An episode ends when the duck falls.

    It gets random commands, and now and then a shove of about `shove_speed` m/s. If the options
    of `reset` give a `twist`, `head` or `pose`, it gets only those, and no shove.
    """

    def __init__(self, shove_speed: float = 0.3) -> None:
        self.observation_space = Box(-_OBS_LIMIT, _OBS_LIMIT, (OBS_LEN,), np.float32)
        self.action_space = Box(-np.pi, np.pi, (ACTION_LEN,), np.float32)
        self._shove_speed = shove_speed

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        commands = options or {}
        if unknown := commands.keys() - set(_COMMANDS):
            raise ValueError(f"unknown options {sorted(unknown)}: choose from {_COMMANDS}")
        shoves = ShoveCurriculum(np.full(SIDES, float(self._shove_speed)))
        self._task = WalkingTask(DuckBatch(1, self.np_random), shoves)
        self._has_fixed_commands = bool(commands)
        if commands:
            for name in _COMMANDS:
                getattr(self._task.interface, name)[:] = commands.get(name, 0)
        return self._observe(), {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if np.shape(action) != (ACTION_LEN,) or not np.isfinite(action).all():
            raise ValueError(f"an action is {ACTION_LEN} finite numbers, not {action!r}")
        task = self._task
        task.step(np.array([action], float))
        rewards = {name: term.item() for name, term in task.rewards().items()}
        info = {"rewards": rewards, "velocity": task.ducks.velocity[0].copy()}
        fallen = task.fallen.item()
        if not self._has_fixed_commands:
            task.disturb()
        return self._observe(), sum(rewards.values()), fallen, False, info

    def _observe(self) -> Floats:
        obs: Floats = self._task.interface.observe()[0].astype(np.float32)
        return obs


gymnasium.register(ENV_ID, f"{__name__}:MicroduckEnv", max_episode_steps=round(EPISODE_S / TICK_S))
