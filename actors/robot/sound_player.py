"""Plays one sound at a time through an external player program, without waiting for it."""

import contextlib
import logging
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from subprocess import DEVNULL

from actors.robot import sound_synth
from actors.robot.arbiter import CommandRefusedError
from ducklib.fault_log import FaultLog
from ducklib.rate_limiter import RateLimiter
from protocols.boards import DEFAULT_SOUND_DEVICE
from protocols.robot import MAX_SOUND_S, Refusal, Sound, SoundTag
from protocols.robot_settings import AudioSettings, SoundSettings
from protocols.volume import gain_at

HOLD_S = 0.5
"""A held sound ends this long after the last request that repeated it."""
MAX_SOUNDS_PER_S = 10
CHIME_LOUDNESS = 0.6
_KILL_AFTER_S = MAX_SOUND_S + 1.0

log = logging.getLogger(__name__)


class SoundPlayer:
    def __init__(
        self,
        settings: SoundSettings,
        audio: AudioSettings | None = None,
        find_device: Callable[[str], str] = str,
    ) -> None:
        """`find_device` turns a configured ALSA name into the one to open."""
        self._find_device = find_device
        self._settings = settings
        self._audio = audio or AudioSettings()
        self.volume = self._audio.volume
        """It scales the samples. The mixer is left alone, so that the chime can ignore it."""
        self._chiming = False
        self._after_chime: bytes | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._kill_at = 0.0
        self._held = False
        self._limiter = RateLimiter(MAX_SOUNDS_PER_S, burst=2)
        self._fault = FaultLog(log, "%s: check the speaker")

    @property
    def is_on(self) -> bool:
        return self._audio.enabled and bool(self._settings.player)

    def chime(self, now: float) -> None:
        """No setting of the owner's layer silences this, and no other sound cuts it off."""
        wav = sound_synth.render(sound_synth.MELODIES[SoundTag.INQUIRE], CHIME_LOUDNESS)
        self._spawn(wav, now, device=DEFAULT_SOUND_DEVICE)
        self._chiming = True

    def play(self, sound: Sound, now: float) -> None:
        """A new sound cuts off the one before. Raises CommandRefusedError."""
        hold = sound.hold if sound.tag is SoundTag.WHEEE else None
        if hold is False:
            if self._held:
                self._kill_at = now
        elif hold and self._held and self.poll(now):
            self._kill_at = now + HOLD_S
        else:
            melody = sound_synth.HELD_WHEEE if hold else sound_synth.MELODIES[sound.tag]
            self._start(partial(sound_synth.render, melody), now, held=bool(hold))

    def play_clip(self, samples: bytes, now: float) -> None:
        self._start(partial(sound_synth.render_clip, samples), now, held=False)

    def poll(self, now: float) -> bool:
        """Reap the player, or kill it when its time is up. True while it is playing."""
        if self._process is None:
            return False
        status = self._process.poll()
        if status is None and now < self._kill_at:
            return True
        if status is None:
            self._process.kill()
        elif status:
            self._fault.set(f"{self._settings.player[0]} exited with {status}")
        else:
            self._fault.clear()
        self._process = None
        self._chiming = False
        if wav := self._after_chime:
            self._after_chime = None
            with contextlib.suppress(CommandRefusedError):
                self._spawn(wav, now)
        return self._process is not None

    def _start(self, render: Callable[[float], bytes], now: float, *, held: bool) -> None:
        """`render` takes the volume, and returns a WAV file."""
        if not self.is_on:
            reason = "sound is switched off: see [sound] and [audio] in robotd.toml"
            raise CommandRefusedError(Refusal.UNSUPPORTED, reason)
        if not self._limiter.allow(now):
            raise CommandRefusedError(Refusal.BUSY, f"at most {MAX_SOUNDS_PER_S} sounds a second")
        wav = render(self._settings.volume * gain_at(self.volume))
        if self.poll(now) and self._chiming:
            self._after_chime = None if held else wav
        else:
            self._spawn(wav, now, held=held)

    def _spawn(self, wav: bytes, now: float, *, held: bool = False, device: str = "") -> None:
        command = self._settings.player
        if command == SoundSettings().player:
            command = (*command, f"--device={self._find_device(device or self._audio.device)}")
        if not command:
            raise CommandRefusedError(Refusal.UNSUPPORTED, "[sound] player is empty in robotd.toml")
        if self._process:
            self._process.kill()
        # An in-memory file, because writing to a pipe would wait for the player to read it.
        # conda-forge's Python has no `os.memfd_create`.
        with tempfile.TemporaryFile(dir="/dev/shm") as file:
            file.write(wav)
            file.seek(0)
            try:
                self._process = subprocess.Popen(
                    command, stdin=file, stdout=DEVNULL, stderr=DEVNULL
                )
            except OSError as error:
                reason = f"cannot run {command[0]}: {error.strerror}"
                reason += "; install alsa-utils, or see [sound]"
                raise CommandRefusedError(Refusal.UNSUPPORTED, reason) from None
        self._held = held
        self._kill_at = now + (HOLD_S if held else _KILL_AFTER_S)
