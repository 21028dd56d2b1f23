"""robotd's I/O worker: it plays sounds, and writes the file that records a halt.

Both jobs can block, so they have their own process, where they cannot delay the control loop or
a `robot.stop` call.
"""

from concurrent.futures import ThreadPoolExecutor

from actors.robot import halt_latch
from actors.robot.arbiter import CommandRefusedError
from actors.robot.clip_buffer import ClipBuffer
from actors.robot.sound_player import SoundPlayer
from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.dispatch import handles, serves
from actors.runtime.rpc_messages import Call
from protocols import robot
from protocols.actor_messages import Message
from protocols.robot_settings import RobotSettings

_POLL_S = 0.05


class _PollDue(Message):
    pass


class IoActor(AsyncioActor[RobotSettings]):
    def on_start(self) -> None:
        self._player = SoundPlayer(self.settings.sound)
        self._clip = ClipBuffer()
        self._polling = False
        # Writes run in a thread, so that this worker still answers the supervisor's pings while the
        # disk is slow. There is only one thread, so that the writes happen in order.
        self._disk_thread = ThreadPoolExecutor(max_workers=1)

    def on_stop(self) -> None:
        self._disk_thread.shutdown(wait=True)
        self.exit()

    @handles(halt_latch.SaveHalt)
    def _on_save_halt(self, request: halt_latch.SaveHalt) -> None:
        arguments = (self.launch.layout, request.halted_by)
        written = self.loop.run_in_executor(self._disk_thread, halt_latch.write, *arguments)
        written.add_done_callback(lambda _: self.reply(request, written.result()))

    @serves(robot.SOUND)
    def _sound(self, call: Call[robot.Sound]) -> robot.CommandResult:
        try:
            self._player.play(call.params, self.now())
        except CommandRefusedError as refusal:
            return refusal.as_result()
        return self._accept_sound()

    @serves(robot.PLAY)
    def _play(self, call: Call[robot.Play]) -> robot.CommandResult:
        try:
            if clip := self._clip.add(call.params, call.caller):
                self._player.play_clip(clip, self.now())
        except CommandRefusedError as refusal:
            return refusal.as_result()
        return self._accept_sound()

    def _accept_sound(self) -> robot.CommandResult:
        if not self._polling:
            self._on_poll_due(_PollDue())
        return robot.CommandResult(accepted=True)

    @handles(_PollDue)
    def _on_poll_due(self, due: _PollDue) -> None:
        self._polling = self._player.poll(self.now())
        if self._polling:
            self.send_after(_POLL_S, due)
