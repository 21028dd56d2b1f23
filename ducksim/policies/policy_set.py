"""Writes a folder of ONNX files and their manifest, from policies that are written in numpy."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from actors.body.joints import SIMULATED_IMU_MODEL
from actors.robot.policy.command import MODEL_API
from actors.robot.policy.observation_layout import ACTION_LEN, OBS_LEN
from actors.robot.policy.registry import ROBOT_MODEL
from ducklib.files import replace_file
from ducksim.policies import gait
from ducksim.policies.onnx_export import StepFunction, export
from ducksim.servo import Array
from protocols.policy_manifest import (
    MANIFEST_NAME,
    PolicyEntry,
    PolicyManifest,
    RobotSpec,
    SafeRange,
)

GAIT_NAME = "gait.onnx"


@dataclass(frozen=True)
class PolicyFile:
    entry: PolicyEntry
    network: StepFunction
    state_len: int


def gait_file(weights: Sequence[Array]) -> PolicyFile:
    names = ("vx", "vy", "vyaw", "neck_pitch", "head_pitch", "head_yaw", "head_roll")
    ranges = [*gait.TWIST_RANGE.T.tolist(), *gait.HEAD_RANGE.T.tolist()]
    members = dict(zip(names, map(tuple, ranges), strict=True))
    envelope = SafeRange.model_validate({**members, "head_slew": gait.HEAD_SLEW_RAD_S})
    entry = PolicyEntry(
        file=GAIT_NAME,
        slot="walk",
        kind="perpetual",
        action_scale=gait.ACTION_SCALE,
        envelope=envelope,
    )
    return PolicyFile(entry, partial(gait.step, weights), gait.STATE_LEN)


def trained_members(seed: int, rounds: int) -> dict[str, object]:
    """What the manifest of a trained gait says beyond the official format."""
    command = f"robotctl policy train FOLDER --seed {seed} --rounds {rounds}"
    return {"imu_model": SIMULATED_IMU_MODEL, "training": {"command": command, "seed": seed}}


def write(folder: Path, files: Sequence[PolicyFile], extra_members: Mapping[str, object]) -> None:
    """The manifest is written last, so a folder that has one is complete."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        path = folder / str(file.entry.file)
        replace_file(path, export(path.stem, file.network, file.state_len))
    manifest = PolicyManifest(
        schema_version=2,
        model_api=MODEL_API,
        obs_len=OBS_LEN,
        action_len=ACTION_LEN,
        robot=RobotSpec(model=ROBOT_MODEL),
        policies=tuple(file.entry for file in files),
    )
    members = {**extra_members, **manifest.model_dump(exclude_defaults=True)}
    replace_file(folder / MANIFEST_NAME, json.dumps(members, indent=2).encode() + b"\n")
