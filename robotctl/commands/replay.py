import itertools
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ducklib.files import read_settings
from protocols import build_info
from protocols.parsing import DocumentError, parse_toml
from protocols.recording import Setup, decisive
from protocols.robot_settings import RobotSettings
from protocols.services import Layout
from robotctl import locate
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import Json, columns, note, show
from robotctl.cli.target import named_root

if TYPE_CHECKING:
    from actors.robot.blackbox.replay import ReplayStep

_FIELDS_SHOWN = 6
_MOMENTS_SHOWN = 20


def command(
    # Not `exists=True`, which takes a folder that only root may open for a missing file.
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
    """Run a recording through the control logic again. Exits 5 if any tick comes out otherwise."""
    from actors.robot.blackbox import mcap_file, replay_settings
    from actors.robot.blackbox.replay import replay

    if plot and plot.suffix.lower() != ".png":
        raise typer.BadParameter("the picture's name must end in .png", param_hint="--plot")
    if plot and plot.exists() and not force:
        raise typer.BadParameter(f"{plot} exists: give another name, or --force")
    layers = [_read_config(config)] if config else []
    layers += map(_parse_change, changes or ())
    recording = mcap_file.read(file)
    setup, robot = recording.setup, locate.find_robot(named_root())
    recorded = replay_settings.settings_for(setup, ()).policy
    found = (
        replay_settings.moved_to(policies, recorded)
        if policies
        else replay_settings.same_policies(setup, _policy_folders(robot), robot)
    )
    settings = replay_settings.settings_for(setup, [{"policy": _as_set(found)}, *layers])
    controller = replay_settings.controller_for(settings, robot)
    if controller.repertoire.checksums != setup.policies:
        if unusable := controller.repertoire.problem or controller.repertoire.absent:
            raise CommandError(unusable)
        note("note: these policies are not the ones that were recorded")
    if setup.build != build_info.describe():
        note(f"note: it was recorded by {setup.build[:100]}, and this is {build_info.describe()}")

    steps = list(replay(recording, controller))
    first = next((step for step in steps if step.differences), None)
    show(_facts(setup, steps, first), as_json, [*_story(setup, steps), *_verdict(steps, first)])
    if plot:
        from actors.robot.blackbox.plot import draw

        draw(steps, f"{file.name}: {setup.reason}").save(plot, "PNG")
        note(f"drew {plot}")
    raise typer.Exit(Exit.REFUSED if first else Exit.OK)


def _as_set(settings: Any) -> Any:
    return settings.model_dump(exclude_unset=True, exclude={"format_version"})


def _read_config(path: Path) -> Any:
    settings = read_settings(RobotSettings, path)
    if idle := _without_effect(settings):
        note(f"note: {idle}")
    return _as_set(settings)


def _parse_change(change: str) -> Any:
    try:
        settings = parse_toml(RobotSettings, change.encode(errors="replace"), repr(change))
    except DocumentError as error:
        raise CommandError(f"--set {error}", Exit.USAGE) from None
    if idle := _without_effect(settings):
        raise CommandError(f"--set {change!r}: {idle}", Exit.USAGE)
    return _as_set(settings)


def _without_effect(settings: RobotSettings) -> str | None:
    """Else "no tick differs" would pass for proof that a wider depth guard changes nothing."""
    used = decisive(settings).keys()
    if idle := sorted(settings.model_fields_set - used - {"format_version"}):
        return f"a replay does not use {', '.join(idle)}: only {', '.join(used)} count"
    return None


def _policy_folders(robot: Layout) -> list[Path]:
    if not find_spec("ducksim"):
        return [robot.policies]
    from ducksim.policies import FOLDER

    return [robot.policies, FOLDER]


def _seconds(steps: Sequence["ReplayStep"], step: "ReplayStep") -> float:
    return round(step.recorded.at - steps[0].recorded.at, 2)


def _facts(
    setup: Setup, steps: Sequence["ReplayStep"], first: "ReplayStep | None"
) -> dict[str, object]:
    return {
        "reason": setup.reason,
        "build": setup.build,
        "ticks": len(steps),
        "seconds": _seconds(steps, steps[-1]),
        "differing_ticks": sum(bool(step.differences) for step in steps),
        "first_difference": first
        and {
            "tick": first.recorded.number,
            "seconds": _seconds(steps, first),
            "fields": first.differences,
        },
        "error": steps[-1].error,
    }


def _story(setup: Setup, steps: Sequence["ReplayStep"]) -> Iterator[str]:
    def moment(step: "ReplayStep") -> str:
        if (decision := step.recorded.decision) is None:
            return "crashed"
        limits = [f"limited by {', '.join(decision.limits)}"] * bool(decision.limits)
        return ", ".join([decision.activity, *["fallen"] * decision.fallen, *limits])

    yield f"{len(steps)} ticks in {_seconds(steps, steps[-1]):.1f} s, saved for a {setup.reason}:"
    firsts = [(text, next(run)) for text, run in itertools.groupby(steps, moment)]
    if len(firsts) > _MOMENTS_SHOWN:
        yield f"  ({len(firsts) - _MOMENTS_SHOWN} earlier changes are left out)"
    yield from columns(
        ("", f"{_seconds(steps, step):5.2f} s", f"tick {step.recorded.number}", text)
        for text, step in firsts[-_MOMENTS_SHOWN:]
    )


def _verdict(steps: Sequence["ReplayStep"], first: "ReplayStep | None") -> Iterator[str]:
    if first is None:
        yield "no tick differs"
    else:
        seconds = _seconds(steps, first)
        yield f"tick {first.recorded.number}, at {seconds:.2f} s, is the first to differ:"
        shown = first.differences[:_FIELDS_SHOWN]
        rows = [("", each.field, _value(each.recorded), _value(each.replayed)) for each in shown]
        yield from columns([("", "field", "recorded", "replayed"), *rows])
        if more := len(first.differences) - len(shown):
            yield f"  and {more} more fields"
    if steps[-1].error:
        yield f"the replay ended at tick {steps[-1].recorded.number}: {steps[-1].error}"


def _value(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_value, value)) or "none"
    return f"{value:.4f}" if isinstance(value, float) else str(value)[:200]
