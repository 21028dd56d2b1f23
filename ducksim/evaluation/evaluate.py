"""Chooses an evaluation's trials, runs them, and collects their results in a report."""

import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import inf
from pathlib import Path
from typing import Any, TypeVar

from ducksim.evaluation import axes, envelope, trials
from ducksim.evaluation.gait_file import EvaluationError, GaitFile
from ducksim.evaluation.report import AxisResponse, DeadBandResult, EvaluationReport, Fall
from ducksim.evaluation.trial_duck import TrialConditions
from ducksim.evaluation.trial_pool import OnProgress, TrialPool
from protocols.policy_manifest import SafeRange

T = TypeVar("T")

WALKING_VX = 0.2
EPISODE_S = 60
ENVELOPE_SHARES = (1.0, 0.8, 0.6, 0.4)
"""A new envelope is narrowed through these, until random commands within it cause no fall."""


@dataclass(frozen=True)
class EvaluationPlan:
    parts: Collection[str]
    """Any of speeds, dead-band, postures, stillness, random and shoves."""
    volts: tuple[float, ...]
    seed: int
    minutes: float
    shoves: int
    """How many at each speed, standing and again walking."""
    new_envelope: bool = False
    """Whether to ignore the manifest's envelope, and measure one."""


def evaluate(
    path: Path, plan: EvaluationPlan, jobs: int, on_progress: OnProgress
) -> EvaluationReport:
    """Raises EvaluationError if the file is not a gait that can stand."""
    with (
        tempfile.TemporaryDirectory(prefix="policy-eval-") as scratch,
        closing(TrialPool(jobs, on_progress)) as pool,
    ):
        return _Evaluation(GaitFile(path, Path(scratch)), plan, pool).run(path)


class _Evaluation:
    def __init__(self, gait: GaitFile, plan: EvaluationPlan, pool: TrialPool) -> None:
        self._gait = gait
        self._plan = plan
        self._pool = pool
        self._middle_volts = sorted(plan.volts)[len(plan.volts) // 2]
        self._old_envelope = gait.entry.envelope or SafeRange()
        unbounded = SafeRange(head_slew=self._old_envelope.head_slew)
        self._use_envelope(unbounded if plan.new_envelope else gait.entry.envelope)

    def run(self, path: Path) -> EvaluationReport:
        plan = self._plan
        if failure := trials.stand(self._conditions("stand", 0, self._middle_volts)):
            raise EvaluationError(
                f"{path} cannot stand with no command ({failure}): check that it is a gait, and "
                "that a manifest beside it gives its action_scale, gain and voltage_adapt"
            )
        speeds = self._responses("speeds", axes.TWIST, plan.volts)
        directions = product([self._middle_volts], axes.TWIST, (1, -1))
        dead_bands = self._run_trials("dead-band", trials.dead_band, directions)
        postures = self._responses("postures", axes.HEAD | axes.POSE, [self._middle_volts])
        share = None
        if plan.new_envelope:
            for share in ENVELOPE_SHARES:
                self._use_envelope(envelope.derive(speeds + postures, self._old_envelope, share))
                if not (falls := self._falls()):
                    break
        else:
            falls = self._falls()

        walking_vx = self._walking_vx(dead_bands)
        stillness = self._run_trials(
            "stillness", trials.stillness, product(plan.volts, (0, walking_vx))
        )
        shoves = [
            # The voltages shift by one after each round of sides, so that every side gets each.
            (self._volts(n % axes.SHOVE_SIDES + n // axes.SHOVE_SIDES), speed, vx, n)
            for speed, vx, n in product(axes.SHOVE_TARGETS, (0, walking_vx), range(plan.shoves))
        ]
        return EvaluationReport(
            file=str(path),
            seed=plan.seed,
            volts=plan.volts,
            envelope=self._envelope,
            envelope_share=share,
            speeds=speeds,
            dead_bands=dead_bands,
            postures=postures,
            walking_vx=walking_vx,
            stillness=stillness,
            minutes=plan.minutes if "random" in plan.parts else 0,
            falls=falls,
            shoves=self._run_trials("shoves", trials.shove, shoves),
        )

    def _use_envelope(self, safe: SafeRange | None) -> None:
        self._envelope = safe
        self._folder = self._gait.folder_with(safe)

    def _walking_vx(self, dead_bands: list[DeadBandResult]) -> float:
        """A command that is clear of the dead band, and within the envelope."""
        if not dead_bands and {"stillness", "shoves"}.intersection(self._plan.parts):
            conditions = self._conditions("dead-band", 0, self._middle_volts)
            dead_bands = [trials.dead_band(conditions, "vx", 1)]
        starts_at = dead_bands[0].starts_at if dead_bands else None
        vx = max(WALKING_VX, round(1.2 * (starts_at or 0), 2))
        safe = self._envelope and self._envelope.vx
        return min(vx, safe[1]) if safe and safe[1] else vx

    def _conditions(self, part: str, number: int, volts: float) -> TrialConditions:
        return TrialConditions(self._folder, volts, f"{self._plan.seed} {part} {number}")

    def _volts(self, number: int) -> float:
        return self._plan.volts[number % len(self._plan.volts)]

    def _responses(
        self, part: str, group: Mapping[str, axes.Axis], volts: Collection[float]
    ) -> list[AxisResponse]:
        """A command outside both the envelope and the target is skipped: it shows nothing new."""
        rows = []
        for name, axis in group.items():
            safe = getattr(self._envelope, name, None) or (-inf, inf)
            low, high = min(safe[0], axis.target[0]), max(safe[1], axis.target[1])
            rows += [(v, name, c) for c in axis.commands if low <= c <= high for v in volts]
        return self._run_trials(part, trials.response, rows)

    def _falls(self) -> list[Fall]:
        total_s = round(self._plan.minutes * 60)
        starts = range(0, total_s, EPISODE_S)
        rows = [(self._volts(n), min(EPISODE_S, total_s - at)) for n, at in enumerate(starts)]
        episodes = self._run_trials("random", trials.random_commands, rows)
        return [
            fall.model_copy(update={"at_s": start + fall.at_s})
            for start, falls in zip(starts, episodes, strict=False)
            for fall in falls
        ]

    def _run_trials(
        self, part: str, trial: Callable[..., T], rows: Iterable[tuple[Any, ...]]
    ) -> list[T]:
        """Each row is a trial's voltage, and then its own arguments."""
        if part not in self._plan.parts:
            return []
        calls = [
            partial(trial, self._conditions(part, n, volts), *rest)
            for n, (volts, *rest) in enumerate(rows)
        ]
        return self._pool.run(part, calls)
