"""Runs `robotctl fleet update`: checks that every robot answers, then shows the rollout."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import partial

from protocols import update
from robotctl.cli.exit_codes import CommandError, Exit, diagnose
from robotctl.cli.output import columns, note, say, say_json
from robotctl.fleet.fan_out import ask_all
from robotctl.fleet.robot_updater import AddressCaller, Clock, RobotUpdater
from robotctl.fleet.rollout import RobotResult, Rollout, RolloutPlan
from robotctl.ssh.address import SshAddress

SURVEY_TIMEOUT_S = 30.0


def update_fleet(
    robots: Mapping[str, SshAddress], plan: RolloutPlan, *, keep_order: bool, as_json: bool
) -> Exit:
    update.target_of(plan.version, staging=plan.staging)  # Raises for a malformed version.
    clock = Clock()
    updaters = {
        name: RobotUpdater(
            AddressCaller(address, _PhasePrinter(name)), clock, partial(_report, name)
        )
        for name, address in robots.items()
    }
    statuses = _survey(updaters)
    names = list(robots)
    if not keep_order:  # A robot that is faulty already would say little about the release.
        names.sort(key=lambda name: not statuses[name].healthy)
    rollout = Rollout(plan, {name: (updaters[name], statuses[name]) for name in names}, clock)
    try:
        return Exit.OK if rollout.run() else Exit.FAILED
    finally:
        if as_json:
            for name, result in rollout.results.items():
                say_json({"name": name, "ok": result.is_done, **asdict(result)})
        else:
            say(*columns([("NAME", "STATE", "RELEASE", ""), *_rows(rollout.results)]))


class _PhasePrinter:
    def __init__(self, name: str) -> None:
        self._name = name
        self._shown: update.Phase | None = None

    def __call__(self, progress: update.Progress) -> None:
        if progress.phase not in (self._shown, update.Phase.IDLE):
            _report(self._name, progress.phase.replace("_", " "))
        self._shown = progress.phase


def _report(name: str, text: str) -> None:
    note(f"{name}: {text}")


def _survey(updaters: Mapping[str, RobotUpdater]) -> dict[str, update.Status]:
    statuses = {}
    problems = []
    worst = Exit.OK
    for name, answer in ask_all(updaters, lambda name: updaters[name].status(), SURVEY_TIMEOUT_S):
        if isinstance(answer, Exception):
            message, status = diagnose(answer) or (repr(answer), Exit.FAILED)
            problems.append(f"{name}: {message}")
            worst = max(worst, status)
        else:
            statuses[name] = answer
    if problems:
        advice = "nothing was changed. To go on without a robot, name the others"
        raise CommandError("\n".join([*problems, advice]), worst)
    return statuses


def _rows(results: Mapping[str, RobotResult]) -> Iterator[tuple[object, ...]]:
    for name, each in results.items():
        yield name, each.state.replace("_", " "), each.version, each.detail or ""
