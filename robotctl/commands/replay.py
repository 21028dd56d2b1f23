"""`robotctl replay`: runs a black box recording through the controller again."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ducklib.files import read_settings
from protocols import build_info
from protocols.file_parsing import DocumentError, parse_toml
from protocols.recording import Setup, controller_settings
from protocols.robot_settings import RobotSettings
from protocols.services import Layout
from robotctl import local_root
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import Json, columns, note, show
from robotctl.cli.target import named_root

if TYPE_CHECKING:
    from actors.robot.blackbox.replay import ReplayStep

_FIELDS_SHOWN = 6
_CHANGES_SHOWN = 20


def command(
    # No `exists=True`: if only the root user can read the file's folder, that check would say
    # "does not exist" when the real cause is "permission denied".
    file: Annotated[Path, typer.Argument(dir_okay=False, help="A recording.")],
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting: safety.max_vx=0.05."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Change those that this robotd.toml sets."),
    ] = None,
    policies: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Run the policies in this folder."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(dir_okay=False, metavar="PNG", help="Draw it, in this file.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a picture that exists.")] = False,
    as_json: Json = False,
) -> None:
    """Run a recording through the control logic again. Exits 5 if any tick's result differs."""
    from actors.robot.blackbox import mcap_file, replay_settings
    from actors.robot.blackbox.explanation import explain
    from actors.robot.blackbox.replay import replay
    from actors.robot.policy.registry import PolicyRegistry

    if plot:
        _check_plot(plot, force)
    overrides = [_read_config(config)] if config else []
    overrides += map(_parse_change, changes or ())
    recording = mcap_file.read(file)
    setup = recording.setup
    layout = local_root.find_robot(named_root())
    if policies:
        policy_paths = replay_settings.policies_in(policies, setup)
    else:
        policy_paths = replay_settings.find_policies(setup, _policy_folders(layout), layout)
    tables = [each.model_dump(exclude_unset=True, exclude={"format_version"}) for each in overrides]
    settings = replay_settings.settings_for(setup, policy_paths, *tables)
    registry = PolicyRegistry(settings.policy, layout)
    if registry.checksums != setup.policies:
        if registry.why_no_gait:
            raise CommandError(registry.why_no_gait)
        note("note: these policies are not the ones that were recorded")
    if setup.build != build_info.describe():
        note(f"note: it was recorded by {setup.build[:100]}, and this is {build_info.describe()}")

    steps = list(replay(recording, settings, registry))
    first = next((step for step in steps if step.differences), None)
    events = explain(recording)
    why = ["what happened:", *(f"  {event.seconds:5.2f} s  {event.text}" for event in events)]
    lines = [*_timeline(setup, steps), *why, *_first_difference(steps, first)]
    show({**_summary(setup, steps, first), "events": events}, as_json, lines)
    if plot:
        from actors.robot.blackbox.plot import draw

        draw(steps, f"{file.name}: {setup.reason}").savefig(plot, format="png")
        note(f"drew {plot}")
    raise typer.Exit(Exit.REFUSED if first else Exit.OK)


def _check_plot(path: Path, force: bool) -> None:
    if path.suffix.lower() != ".png":
        raise typer.BadParameter("the picture's name must end in .png", param_hint="--plot")
    if path.exists() and not force:
        raise typer.BadParameter(f"{path} exists: give another name, or --force")
    if not find_spec("matplotlib"):
        raise CommandError(
            "--plot needs matplotlib, which a robot's release leaves out: "
            "copy the recording to a laptop, and run this command there"
        )


def _read_config(path: Path) -> RobotSettings:
    settings = read_settings(RobotSettings, path)
    if warning := _unused_tables_warning(settings):
        note(f"note: {warning}")
    return settings


def _parse_change(change: str) -> RobotSettings:
    try:
        settings = parse_toml(RobotSettings, change.encode(errors="replace"), repr(change))
    except DocumentError as error:
        raise CommandError(f"--set {error}", Exit.USAGE) from None
    if warning := _unused_tables_warning(settings):
        raise CommandError(f"--set {change!r}: {warning}", Exit.USAGE)
    return settings


def _unused_tables_warning(settings: RobotSettings) -> str | None:
    """A warning that names the TOML tables in `settings` that a replay ignores, or None.

    Without the warning, an unchanged replay would suggest that changing those tables is harmless.
    """
    used = controller_settings(settings).keys()
    if unused := sorted(settings.model_fields_set - used - {"format_version"}):
        return f"a replay does not use {', '.join(unused)}: only {', '.join(used)} count"
    return None


def _policy_folders(layout: Layout) -> list[Path]:
    if not find_spec("ducksim"):
        return [layout.policies_in_state, layout.policies]
    from ducksim.policies import FIRST_RELEASE, FOLDER, OFFICIAL_SHAPED

    return [layout.policies_in_state, layout.policies, FOLDER, OFFICIAL_SHAPED, FIRST_RELEASE]


def _seconds(steps: Sequence[ReplayStep], step: ReplayStep) -> float:
    return round(step.recorded.at - steps[0].recorded.at, 2)


def _summary(
    setup: Setup, steps: Sequence[ReplayStep], first: ReplayStep | None
) -> dict[str, object]:
    return {
        "reason": setup.reason,
        "build": setup.build,
        "ticks": len(steps),
        "seconds": _seconds(steps, steps[-1]),
        "differing_ticks": len([step for step in steps if step.differences]),
        "first_difference": first
        and {
            "tick": first.recorded.number,
            "seconds": _seconds(steps, first),
            "fields": first.differences,
        },
        "error": steps[-1].error,
    }


def _timeline(setup: Setup, steps: Sequence[ReplayStep]) -> Iterator[str]:
    def describe(step: ReplayStep) -> str:
        if (decision := step.recorded.decision) is None:
            return "crashed"
        fallen = ", fallen" if decision.fallen else ""
        limits = f", limited by {', '.join(decision.limits)}" if decision.limits else ""
        return decision.activity + fallen + limits

    yield f"{len(steps)} ticks in {_seconds(steps, steps[-1]):.1f} s, saved for a {setup.reason}:"
    changes = [(text, next(run)) for text, run in itertools.groupby(steps, describe)]
    if len(changes) > _CHANGES_SHOWN:
        yield f"  ({len(changes) - _CHANGES_SHOWN} earlier changes are left out)"
    yield from columns(
        ("", f"{_seconds(steps, step):5.2f} s", f"tick {step.recorded.number}", text)
        for text, step in changes[-_CHANGES_SHOWN:]
    )


def _first_difference(steps: Sequence[ReplayStep], first: ReplayStep | None) -> Iterator[str]:
    if first is None:
        yield "no tick differs"
    else:
        seconds = _seconds(steps, first)
        yield f"tick {first.recorded.number}, at {seconds:.2f} s, is the first to differ:"
        shown = first.differences[:_FIELDS_SHOWN]
        rows = [("", each.field, _format(each.recorded), _format(each.replayed)) for each in shown]
        yield from columns([("", "field", "recorded", "replayed"), *rows])
        if more := len(first.differences) - len(shown):
            yield f"  and {more} more fields"
    if steps[-1].error:
        yield f"the replay ended at tick {steps[-1].recorded.number}: {steps[-1].error}"


def _format(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_format, value)) or "none"
    return f"{value:.4f}" if isinstance(value, float) else str(value)[:200]
