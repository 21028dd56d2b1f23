"""Every check, and the report that a person reads."""

from collections import Counter
from collections.abc import Iterator, Sequence

from actors.runtime.storage import read_settings
from protocols.documents import DocumentError
from protocols.media_settings import MediaFile
from protocols.robot_settings import RobotSettings, SafetySettings
from protocols.services import Layout
from robotctl.diagnosis import board, body, peripherals, units
from robotctl.diagnosis.finding import Finding, Level, fail
from robotctl.diagnosis.survey import Survey


def examine(survey: Survey, layout: Layout) -> list[Finding]:
    path, safety, settings = layout.config / "robotd.toml", SafetySettings(), []
    try:
        safety = read_settings(RobotSettings, path).safety
        read_settings(MediaFile, path)
    except DocumentError as error:
        cause = str(error).replace(f"{path}: ", "").replace("\n", "; ")
        next_step = f'correct {path}, and check it with "robotctl configure"'
        settings.append(fail(path.name, f"cannot be used: {cause}", next_step))
    return [
        *body.examine(survey.health, survey.state, safety),
        *peripherals.examine(survey),
        *board.examine(survey, layout),
        *settings,
        *units.examine(survey, layout),
    ]


def report(findings: Sequence[Finding]) -> Iterator[str]:
    """The worst come last, where a terminal leaves them in view."""
    for finding in sorted(findings, key=lambda finding: list(Level).index(finding.level)):
        label = finding.level.upper() if finding.level is Level.FAIL else finding.level
        yield f"{label:<10} {finding.part} {finding.says}"
        if finding.next_step:
            yield f"{'':<10}   next: {finding.next_step}"
    counts = Counter(finding.level for finding in findings)
    yield ", ".join(f"{counts[level]} {level}" for level in reversed(Level) if counts[level])
