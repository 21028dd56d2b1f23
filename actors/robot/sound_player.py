"""Plays one sound at a time through a player process, and never waits for it."""

import logging
import os
import subprocess

from actors.robot import sound_synth
from actors.robot.arbiter import CommandRefusedError
from protocols.robot import Sound, SoundTag
from protocols.robot_settings import SoundSettings

HOLD_S = 0.5
MIN_GAP_S = 0.1
LONGEST_S = 10.0

log = logging.getLogger(__name__)


class SoundPlayer:
    def __init__(self, settings: SoundSettings) -> None:
        self._settings = settings
        self._player: subprocess.Popen[bytes] | None = None
        self._started_at = self._cut_at = -LONGEST_S
        self._held = False
        self._last_status = 0

    def play(self, sound: Sound, now: float) -> None:
        """A new sound cuts off the one before. Raises RefusedError."""
        hold = sound.hold if sound.tag is SoundTag.WHEEE else None
        if hold is False:
            self._cut_at = now if self._held else self._cut_at
        elif hold and self._held and self.tend(now):
            self._cut_at = now + HOLD_S
        else:
            self._start(sound_synth.HELD_WHEEE if hold else sound_synth.SONGS[sound.tag], now)
            self._held, self._cut_at = bool(hold), now + (HOLD_S if hold else LONGEST_S)

    def tend(self, now: float) -> bool:
        """Reap the player, or cut it off when its time is up. True while it is playing."""
        if self._player is None:
            return False
        status = self._player.poll()
        if status is None and now < self._cut_at:
            return True
        if status is None:
            self._player.kill()
        elif status != self._last_status:
            self._last_status = status
            if status:
                log.warning(
                    "%s exited with %d: check the speaker", self._settings.player[0], status
                )
        self._player = None
        return False

    def _start(self, song: tuple[sound_synth.Note, ...], now: float) -> None:
        if not self._settings.player:
            raise CommandRefusedError("sound is switched off: see [sound] in robotd.toml")
        if now - self._started_at < MIN_GAP_S:
            raise CommandRefusedError(f"at most {1 / MIN_GAP_S:g} sounds a second")
        if self._player:
            self._player.kill()
        # A file, because writing to a pipe would wait for the player.
        with os.fdopen(os.memfd_create("sound"), "w+b") as wav:
            wav.write(sound_synth.render(song, self._settings.volume))
            wav.seek(0)
            try:
                quiet = subprocess.DEVNULL
                self._player = subprocess.Popen(
                    self._settings.player, stdin=wav, stdout=quiet, stderr=quiet
                )
            except OSError as error:
                reason = f"cannot run {self._settings.player[0]}: {error.strerror}"
                raise CommandRefusedError(f"{reason}; install alsa-utils, or see [sound]") from None
        self._started_at = now
