"""An owner's WAV file, from the client to the player program of a real robotd."""

import array
import base64
import math
import wave

import av
import numpy as np
import pytest

from ducklib.files import replace_file
from ducksim.toml_defaults import to_toml
from robotctl import Robot, RpcError
from robotctl.api import robot
from tests.support.command_line import robotctl
from tests.support.daemon import Daemon
from tests.support.waiting import wait_for


@pytest.fixture
def robotd(root):
    sound = {"player": ["cp", "/dev/stdin", str(root / "heard.wav")], "volume": 0.5}
    replace_file(root / "etc/robot/robotd.toml", to_toml({"sound": sound}))
    with Daemon("robotd", root):
        yield root


def save_tone(path, seconds, codec="pcm_s16le", rate=44100):
    tone = 0.5 * np.sin(np.arange(round(seconds * rate)) * math.tau * 440 / rate)
    frame = av.AudioFrame.from_ndarray(np.stack([tone, tone]), format="dblp", layout="stereo")
    frame.sample_rate = rate
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate=rate)
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def test_a_file_as_editors_save_it_is_played_whole_at_the_robot_s_volume(robotd):
    heard = robotd / "heard.wav"
    for codec, seconds in (("pcm_s16le", 1.1), ("pcm_s24le", 0.1), ("pcm_f32le", 0.1)):
        with Robot(robotd) as duck:
            duck.play(save_tone(robotd / "tone.wav", seconds, codec))
        wait_for(lambda: heard.exists() and heard.stat().st_size > 44)
        with wave.open(str(heard)) as wav:
            samples = array.array("h", wav.readframes(wav.getnframes()))
        assert len(samples) / 16000 == pytest.approx(seconds, abs=0.01)
        assert max(samples) == pytest.approx(32767 / 4, rel=0.45)
        heard.unlink()

    (robotd / "notes.wav").write_text("not a sound")
    long_file = save_tone(robotd / "long.wav", 11, rate=8000)
    for file, why in ((robotd / "notes.wav", "not a WAV file"), (long_file, "longer than 10 s")):
        assert why in robotctl(robotd, "robot", "play", file, status=2).stderr

    piece = base64.b64encode(bytes(40_000)).decode()
    with Robot(robotd) as duck:
        with pytest.raises(RpcError, match="a piece of the clip is missing"):
            duck.call(robot.PLAY, robot.Play(data=piece, offset=2))
        for offset in range(0, 320_000, 40_000):
            duck.call(robot.PLAY, robot.Play(data=piece, offset=offset, more=True))
        with pytest.raises(RpcError, match="at most 10 s"):
            duck.call(robot.PLAY, robot.Play(data=piece, offset=320_000))
    assert not heard.exists()
