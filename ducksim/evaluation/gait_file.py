"""Checks that a file is a gait that robotd loads, and copies it with a chosen envelope."""

import shutil
import tempfile
from pathlib import Path

from actors.body.joints import SIMULATED_IMU_MODEL
from actors.robot.policy.registry import PolicyRegistry
from protocols.policy_manifest import MANIFEST_NAME, SafeRange
from protocols.robot_settings import PolicySettings
from protocols.services import Layout

COPY_NAME = "gait.onnx"


class EvaluationError(Exception):
    """The message says why the file cannot be evaluated, or its envelope not written."""


class GaitFile:
    """Trials run a copy in `scratch`, so a trainer may replace the file meanwhile."""

    def __init__(self, path: Path, scratch: Path) -> None:
        settings = PolicySettings(folder=str(scratch), walk=str(path.absolute()))
        registry = PolicyRegistry(settings, Layout(scratch))
        if error := registry.slots[0].error or registry.imu_mismatch(SIMULATED_IMU_MODEL):
            is_skill = "command.encoding" in error
            raise EvaluationError(f"{error}: it is a skill, not a gait" if is_skill else error)
        self.entry = entry = registry.policies["walk"].entry
        if entry.kind in ("episodic", "scripted"):
            raise EvaluationError(
                f"{path}: its manifest has kind {entry.kind!r}: it is a skill, not a gait"
            )
        if "roller" in (entry.mode, entry.slot):
            raise EvaluationError(f"{path} is for rollers, and the simulated duck has none")
        self._scratch = scratch
        shutil.copyfile(path, scratch / "original")

    def folder_with(self, envelope: SafeRange | None) -> Path:
        """A new policy folder with only this gait. The rest of its manifest entry is kept."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        (folder / COPY_NAME).symlink_to(self._scratch / "original")
        entry = self.entry.model_copy(update={"envelope": envelope})
        (folder / MANIFEST_NAME).write_text(entry.model_dump_json(exclude_unset=True))
        return folder
