"""robotd's I/O worker: it plays sounds, writes state files, and serves changes of settings.

These jobs can block, so they have their own process, where they cannot delay the control loop or
a `robot.stop` call.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from actors.robot import calibration_keeper, halt_latch
from actors.robot.arbiter import CommandRefusedError
from actors.robot.choice_handlers import ChoiceHandlers
from actors.robot.clip_buffer import ClipBuffer
from actors.robot.sound_player import SoundPlayer
from actors.runtime.dispatch import handles, serves
from actors.runtime.rpc_messages import Call
from ducklib.board_probe import sound_device
from protocols import robot
from protocols.actor_messages import Message, WorkerRequest
from protocols.base_models import NoParams
from protocols.errors import Code, RpcError

_POLL_S = 0.05


class _PollDue(Message):
    pass


class IoActor(ChoiceHandlers):
    def on_start(self) -> None:
        super().on_start()
        self._player = SoundPlayer(
            self.settings.sound, self.settings.audio, partial(sound_device, self.launch.layout)
        )
        if self.restart_info and isinstance(self.restart_info.saved_state, int):
            self._player.volume = self.restart_info.saved_state
        self._clip = ClipBuffer()
        self._polling = False
        # Writes run in a thread, so that this worker still answers the supervisor's pings while the
        # disk is slow. There is only one thread, so that the writes happen in order.
        self._disk_thread = ThreadPoolExecutor(max_workers=1)

    def on_stop(self) -> None:
        self._disk_thread.shutdown(wait=True)
        self.exit()

    def write_and_reply(self, request: WorkerRequest, write: Callable[[], str | None]) -> None:
        """`write` returns None, or the reason why it failed."""
        written = self.loop.run_in_executor(self._disk_thread, write)
        written.add_done_callback(lambda _: self.reply(request, written.result()))

    @handles(halt_latch.SaveHalt)
    def _on_save_halt(self, request: halt_latch.SaveHalt) -> None:
        write = partial(halt_latch.write, self.launch.layout, request.halted_by)
        self.write_and_reply(request, write)

    @handles(calibration_keeper.SaveCalibration)
    def _on_save_calibration(self, request: calibration_keeper.SaveCalibration) -> None:
        write = partial(calibration_keeper.write, self.launch.layout, request.record)
        self.write_and_reply(request, write)

    @serves(robot.SOUND)
    def _sound(self, call: Call[robot.Sound]) -> robot.CommandResult:
        return self._start_sound(partial(self._player.play, call.params))

    @serves(robot.PLAY)
    def _play(self, call: Call[robot.Play]) -> robot.CommandResult:
        def play_if_complete(now: float) -> None:
            if clip := self._clip.add(call.params, call.caller):
                self._player.play_clip(clip, now)

        return self._start_sound(play_if_complete)

    @serves(robot.CHIME)
    def _chime(self, _: Call[NoParams]) -> robot.CommandResult:
        return self._start_sound(self._player.chime)

    @serves(robot.VOLUME)
    def _volume(self, _: Call[Any]) -> robot.Volume:
        return robot.Volume(volume=self._player.volume, applies=self._player.is_on)

    @serves(robot.SET_VOLUME)
    def _set_volume(self, call: Call[robot.SetVolume]) -> None:
        def on_saved(outcome: object) -> None:
            if isinstance(outcome, RpcError):
                message = f"the volume is set, but will not survive a restart: {outcome}"
                self.answer(call, RpcError(Code.INTERNAL, message, robot.Remark.NOT_SAVED))
            else:
                self.answer(call, self._volume(call))

        self._player.volume = call.params.volume
        self.save_state(call.params.volume)
        self.save_settings({"audio.volume": call.params.volume}, on_saved)

    def _start_sound(self, play: Callable[[float], None]) -> robot.CommandResult:
        try:
            play(self.now())
        except CommandRefusedError as refusal:
            return refusal.as_result()
        if not self._polling:
            self._on_poll_due(_PollDue())
        return robot.CommandResult(accepted=True)

    @handles(_PollDue)
    def _on_poll_due(self, due: _PollDue) -> None:
        self._polling = self._player.poll(self.now())
        if self._polling:
            self.send_after(_POLL_S, due)
