"""The worker that writes recordings. It exists only while there is one to write."""

import os
import pickle
import time

from actors.robot.blackbox.entries import Tick
from actors.robot.blackbox.recorder import Segment
from actors.robot.blackbox.retention import RecordingStore, RecordingStoreError
from actors.runtime.actor import Actor
from actors.runtime.handlers import handles
from protocols import build_info, recording
from protocols.errors import Code, RpcError
from protocols.messages import WorkerRequest
from protocols.recording import Reason, Saved, Setup
from protocols.robot_settings import RobotSettings

WRITER_ROLE = "writer"
NICENESS = 19
"""After a crash it runs beside a new control actor, which has a fall to prevent."""


class Save(WorkerRequest):
    reason: Reason
    footage: tuple[Segment, ...]
    policies: dict[str, int]
    unix_offset_s: float


class WriterActor(Actor[RobotSettings]):
    late_imports = ("actors.robot.blackbox.mcap_file",)

    def on_start(self) -> None:
        os.setpriority(os.PRIO_PROCESS, 0, NICENESS)

    @handles(Save)
    def _on_save(self, save: Save) -> None:
        try:
            self.reply(save, self._write(save))
        except (RecordingStoreError, OSError) as error:
            refusal = RpcError(Code.PREFLIGHT_FAILED, f"cannot save a recording: {error}")
            self.reply(save, refusal)

    def _write(self, save: Save) -> Saved:
        folder = recording.folder(self.launch.layout)
        shelf = RecordingStore(folder, self.settings.black_box.max_disk_mb * 2**20)
        path = shelf.place_for(save.reason, time.time())

        from actors.robot.blackbox import mcap_file

        setup = Setup(
            reason=save.reason,
            build=build_info.describe(),
            unix_offset_s=save.unix_offset_s,
            settings=recording.decisive(self.settings),
            policies=save.policies,
        )
        start = pickle.loads(save.footage[0].checkpoint or b"")
        entries = [entry for footage in save.footage for entry in pickle.loads(footage.entries)]
        data = mcap_file.encode(mcap_file.Recording(setup, start, entries))
        shelf.put(path, data)
        return Saved(
            path=str(path),
            seconds=round(entries[-1].at - entries[0].at, 2),
            ticks=sum(isinstance(entry, Tick) for entry in entries),
            bytes=len(data),
        )
