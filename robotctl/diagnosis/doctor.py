"""Runs every check, and formats the findings as a report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from protocols.services import Layout
from robotctl.diagnosis import (
    behaviour_checks,
    motion_checks,
    onboard_computer_checks,
    peripheral_checks,
    service_checks,
    settings_checks,
)
from robotctl.diagnosis.finding import Finding, Level, unchecked
from robotctl.diagnosis.snapshot import Snapshot


def examine(snapshot: Snapshot, layout: Layout) -> list[Finding]:
    safety = settings_checks.safety(layout)
    findings = [
        *motion_checks.examine(snapshot.health, snapshot.state, snapshot.policies, safety),
        *peripheral_checks.examine(snapshot),
        *onboard_computer_checks.examine(snapshot, layout),
        *behaviour_checks.examine(snapshot.behaviours),
        *settings_checks.examine(layout),
        *service_checks.examine(snapshot, layout),
    ]
    needless = {unchecked("", name).next_step for name in service_checks.left_out(layout)}
    unique = dict.fromkeys(findings)  # robotd reports a wrong board too.
    return [replace(f, next_step=None) if f.next_step in needless else f for f in unique]


def report(findings: Sequence[Finding]) -> Iterator[str]:
    """The worst findings come last, so that they stay visible in a terminal."""
    for finding in sorted(findings, key=lambda finding: list(Level).index(finding.level)):
        label = finding.level.upper() if finding.level is Level.FAIL else finding.level
        yield f"{label:<10} {finding.part} {finding.says}"
        if finding.next_step:
            yield f"{'':<10}   next: {finding.next_step}"
    counts = Counter(finding.level for finding in findings)
    yield ", ".join(f"{counts[level]} {level}" for level in reversed(Level) if counts[level])
