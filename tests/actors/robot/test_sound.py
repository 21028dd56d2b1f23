"""Synthesising sounds, and playing them through an external program."""

import array
import io
import math
import sys
import wave

import pytest

from actors.robot import sound_synth
from actors.robot.arbiter import CommandRefusedError
from actors.robot.sound_player import HOLD_S, SoundPlayer
from protocols.robot import Sound, SoundTag
from protocols.robot_settings import SoundSettings
from tests.support.waiting import wait_for


def test_every_tag_has_a_sound_of_its_own_that_neither_clips_nor_clicks():
    files = {sound_synth.render(sound_synth.MELODIES[tag], 1.0) for tag in SoundTag}
    assert len(files) == len(SoundTag)
    for file in files:
        with wave.open(io.BytesIO(file)) as wav:
            samples = array.array("h", wav.readframes(wav.getnframes()))
        assert 10_000 < max(samples) <= 32767
        assert max(abs(samples[0]), abs(samples[-1])) < 500


def test_a_sound_reaches_the_player_whole(root):
    player = SoundPlayer(SoundSettings(player=("cp", "/dev/stdin", str(root / "heard"))))
    player.play(Sound(tag=SoundTag.GREET), 0)
    wait_for(lambda: not player.poll(1))
    assert (root / "heard").read_bytes() == sound_synth.render(
        sound_synth.MELODIES[SoundTag.GREET], 0.6
    )


def test_a_held_sound_lasts_only_while_it_is_repeated():
    player = SoundPlayer(
        SoundSettings(player=(sys.executable, "-c", "import time; time.sleep(60)"))
    )
    for now in (0, 0.3, 0.6):
        player.play(Sound(tag=SoundTag.WHEEE, hold=True), now)
    assert player.poll(0.5 + HOLD_S)
    assert not player.poll(0.7 + HOLD_S)


def test_a_missing_player_is_a_refusal_that_names_it():
    with pytest.raises(CommandRefusedError, match="cannot run no-such-player"):
        SoundPlayer(SoundSettings(player=("no-such-player",))).play(Sound(tag=SoundTag.COO), 0)


def test_two_sounds_may_start_at_once_and_then_ten_a_second():
    player = SoundPlayer(SoundSettings(player=("true",)))
    player.play(Sound(tag=SoundTag.PECK), 0)
    player.play(Sound(tag=SoundTag.PECK), 0)
    with pytest.raises(CommandRefusedError, match="at most 10 sounds a second"):
        player.play(Sound(tag=SoundTag.PECK), 0.09)
    player.play(Sound(tag=SoundTag.PECK), 0.1)


def test_a_player_that_keeps_failing_is_logged_once(caplog):
    player = SoundPlayer(SoundSettings(player=("false",)))
    for now in (0, 1):
        player.play(Sound(tag=SoundTag.PECK), now)
        wait_for(lambda now=now: not player.poll(now))
    assert caplog.messages == ["false exited with 1: check the speaker"]


def test_the_volume_spans_45_db_and_the_privacy_chime_ignores_it(root):
    def peak(volume, play):
        heard = root / "heard"
        heard.unlink(missing_ok=True)
        player = SoundPlayer(SoundSettings(player=("cp", "/dev/stdin", str(heard))))
        player.volume = volume
        play(player)
        wait_for(lambda: not player.poll(1))
        with wave.open(str(heard)) as wav:
            return max(array.array("h", wav.readframes(wav.getnframes())))

    def greet(player):
        player.play(Sound(tag=SoundTag.GREET), 0)

    def chime(player):
        player.chime(0)

    assert 20 * math.log10(peak(100, greet) / peak(1, greet)) == pytest.approx(45, abs=0.6)
    assert peak(0, greet) == 0
    assert peak(0, chime) == peak(100, chime) > 5000
