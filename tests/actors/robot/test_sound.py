import array
import io
import sys
import wave

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.robot import cpu_sensors, sound_synth
from actors.robot.arbiter import CommandRefusedError
from actors.robot.rate_keeper import RateKeeper
from actors.robot.sound_player import HOLD_S, SoundPlayer
from protocols.robot import Sound, SoundTag
from protocols.robot_settings import SoundSettings
from protocols.services import Layout
from tests.support.waiting import wait_for


@given(st.lists(st.floats(0, 0.1), min_size=1, max_size=50))
def test_ticks_stay_on_the_grid_and_late_ones_are_skipped_not_bunched(work_s):
    metronome, deadline = RateKeeper(50, start=0.0), 0.0
    for seconds in work_s:
        began, deadline = deadline, metronome.next_deadline(deadline, deadline + seconds)
        assert deadline * 50 == pytest.approx(round(deadline * 50))
        assert max(0.02, seconds) - 1e-9 <= deadline - began <= seconds + 0.02 + 1e-9


def test_every_tag_has_a_sound_of_its_own_that_neither_clips_nor_clicks():
    files = {sound_synth.render(sound_synth.SONGS[tag], 1.0) for tag in SoundTag}
    assert len(files) == len(SoundTag)
    for file in files:
        with wave.open(io.BytesIO(file)) as wav:
            samples = array.array("h", wav.readframes(wav.getnframes()))
        assert 10_000 < max(samples) <= 32767
        assert max(abs(samples[0]), abs(samples[-1])) < 500


def test_a_sound_reaches_the_player_whole(root):
    speaker = SoundPlayer(SoundSettings(player=("cp", "/dev/stdin", str(root / "heard"))))
    speaker.play(Sound(tag=SoundTag.GREET), 0)
    wait_for(lambda: not speaker.tend(1))
    assert (root / "heard").read_bytes() == sound_synth.render(
        sound_synth.SONGS[SoundTag.GREET], 0.6
    )


def test_a_held_sound_lasts_only_while_it_is_repeated():
    speaker = SoundPlayer(
        SoundSettings(player=(sys.executable, "-c", "import time; time.sleep(60)"))
    )
    for now in (0, 0.3, 0.6):
        speaker.play(Sound(tag=SoundTag.WHEEE, hold=True), now)
    assert speaker.tend(0.5 + HOLD_S)
    assert not speaker.tend(0.7 + HOLD_S)


def test_a_missing_player_is_a_refusal_that_names_it():
    with pytest.raises(CommandRefusedError, match="cannot run no-such-player"):
        SoundPlayer(SoundSettings(player=("no-such-player",))).play(Sound(tag=SoundTag.COO), 0)


def test_the_soc_is_reported_only_where_sysfs_has_it(root):
    layout = Layout(root)
    assert cpu_sensors.cpu_temp_c(layout) is cpu_sensors.cpu_throttle(layout) is None
    (root / "sys/class/thermal/thermal_zone0").mkdir(parents=True)
    (root / "sys/class/thermal/thermal_zone0/temp").write_text("48750\n")
    assert cpu_sensors.cpu_temp_c(layout) == 48.75
