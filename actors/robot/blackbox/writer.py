"""The on-demand worker that writes one recording to disk."""

import os
import pickle
import time

from actors.robot.blackbox import retention
from actors.robot.blackbox.entries import Tick
from actors.robot.blackbox.recorder import Segment
from actors.runtime.actor import Actor
from actors.runtime.dispatch import handles
from protocols import build_info, recording
from protocols.actor_messages import WorkerRequest
from protocols.errors import Code, RpcError
from protocols.recording import Reason, Saved, Setup
from protocols.robot_settings import PolicySettings, RobotSettings

WRITER_ROLE = "writer"
NICENESS = 19
"""The lowest CPU priority, so that a save after a crash does not delay the new control actor."""


class Save(WorkerRequest):
    reason: Reason
    segments: tuple[Segment, ...]
    policy_checksums: dict[str, int]
    unix_offset_s: float
    policy_settings: PolicySettings | None = None
    """These may have changed since robotd started."""


class WriterActor(Actor[RobotSettings]):
    late_imports = ("actors.robot.blackbox.mcap_file",)

    def on_start(self) -> None:
        os.setpriority(os.PRIO_PROCESS, 0, NICENESS)

    @handles(Save)
    def _on_save(self, save: Save) -> None:
        try:
            self.reply(save, self._write(save))
        except (retention.RecordingStoreError, OSError) as error:
            self.reply(save, RpcError(Code.PREFLIGHT_FAILED, f"cannot save a recording: {error}"))

    def _write(self, save: Save) -> Saved:
        path = retention.new_path(recording.folder(self.launch.layout), save.reason, time.time())

        from actors.robot.blackbox import mcap_file

        policy = save.policy_settings or self.settings.policy
        setup = Setup(
            reason=save.reason,
            build=build_info.describe(),
            unix_offset_s=save.unix_offset_s,
            settings=recording.controller_settings(
                self.settings.model_copy(update={"policy": policy})
            ),
            policies=save.policy_checksums,
        )
        checkpoint = pickle.loads(save.segments[0].checkpoint or b"")
        entries = [entry for segment in save.segments for entry in pickle.loads(segment.entries)]
        data = mcap_file.encode(mcap_file.Recording(setup, checkpoint, entries))
        retention.write_and_prune(path, data, self.settings.black_box.max_disk_mb * 2**20)
        return Saved(
            path=str(path),
            seconds=round(entries[-1].at - entries[0].at, 2),
            ticks=len([entry for entry in entries if isinstance(entry, Tick)]),
            bytes=len(data),
        )
