"""Derives a gait's envelope from its responses, and writes it into the gait's manifest."""

import json
import stat
from collections.abc import Sequence
from pathlib import Path

from ducklib.files import read_record, read_text, replace_file
from ducksim.evaluation import axes
from ducksim.evaluation.gait_file import EvaluationError
from ducksim.evaluation.report import AxisResponse, EvaluationReport
from ducksim.evaluation.trials import MOVING_SHARE
from protocols.policy_manifest import MANIFEST_NAME, PolicyManifest, SafeRange

_EMPTY_MANIFEST = '{"schema_version": 2, "policies": []}'


def derive(responses: Sequence[AxisResponse], old: SafeRange, share: float) -> SafeRange:
    """An envelope with `share` of each range that worked. `head_slew` stays as in `old`."""
    ranges = {
        axis: tuple(round(share * _furthest(responses, axis, sign), 3) for sign in (-1, 1))
        for axis in axes.TWIST | axes.HEAD
    }
    poses = [each for each in responses if each.axis in axes.POSE]
    takes_poses = any(each.followed for each in poses) and not any(each.failure for each in poses)
    return old.model_copy(update={**ranges, "poses": takes_poses})


def _furthest(responses: Sequence[AxisResponse], axis: str, sign: int) -> float:
    """The largest command that achieved more than smaller ones did, up to the first failure."""
    own = [each for each in responses if each.axis == axis and sign * each.asked > 0]
    furthest = 0.0
    previous = 0.0
    best = 0.0
    for size in sorted({abs(each.asked) for each in own}):
        tries = [each.achieved for each in own if abs(each.asked) == size]
        if None in tries:
            break
        weakest = min(sign * each for each in tries if each is not None)
        if weakest - best >= MOVING_SHARE * (size - previous):
            furthest = sign * size
            best = weakest
        previous = size
    return furthest


def checked(report: EvaluationReport) -> SafeRange:
    """The report's envelope. Raises EvaluationError if it is not fit to be written."""
    safe = report.envelope
    if safe is None or not any(any(each or ()) for each in (safe.vx, safe.vy, safe.vyaw)):
        raise EvaluationError("no envelope was written, because the gait follows no speed")
    if report.falls:
        raise EvaluationError("no envelope was written, because it fell even in the narrowest")
    return safe


def check_writable(gait: Path) -> None:
    manifest = read_record(PolicyManifest, gait.with_name(MANIFEST_NAME))
    if manifest and manifest.policies is None and manifest.file not in (None, gait.name):
        raise EvaluationError(
            f"the manifest beside {gait} describes only {manifest.file}: "
            "move the gait to a folder of its own"
        )


def write(gait: Path, envelope: SafeRange) -> Path:
    """Change only this gait's envelope, and return the manifest's path."""
    check_writable(gait)
    path = gait.with_name(MANIFEST_NAME).resolve()
    exists = path.exists()
    manifest = json.loads(read_text(path) if exists else _EMPTY_MANIFEST)
    entries = manifest.get("policies")
    if entries is None:
        entry = manifest
    elif not (entry := next((each for each in entries if each.get("file") == gait.name), None)):
        entry = {"file": gait.name, "kind": "perpetual"}
        entries.append(entry)
    entry["envelope"] = envelope.model_dump(mode="json", exclude_none=True)
    text = json.dumps(manifest, indent=2, ensure_ascii=False) + "\n"
    replace_file(path, text.encode(), stat.S_IMODE(path.stat().st_mode) if exists else 0o644)
    return path
