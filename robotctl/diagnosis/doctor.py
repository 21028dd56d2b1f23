"""Every check, and the report that a person reads."""

from collections import Counter
from collections.abc import Iterator, Sequence

from protocols.services import Layout
from robotctl.diagnosis import (
    computer_checks,
    motion_checks,
    peripheral_checks,
    service_checks,
    settings_checks,
)
from robotctl.diagnosis.finding import Finding, Level
from robotctl.diagnosis.snapshot import Snapshot


def examine(survey: Snapshot, layout: Layout) -> list[Finding]:
    return [
        *motion_checks.examine(
            survey.health, survey.state, survey.policies, settings_checks.safety(layout)
        ),
        *peripheral_checks.examine(survey),
        *computer_checks.examine(survey, layout),
        *settings_checks.examine(layout),
        *service_checks.examine(survey, layout),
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
