"""The encoders, the frame pipeline, the device backends and the playback queue, in one process."""

import queue
import threading
import time

import av
import pytest
from PIL import Image

from actors.robot import settings as robot_settings
from actors.runtime.launch_context import Launch
from actors.sensors.camera import alsa, settings_loader, v4l2
from actors.sensors.camera.encoders import VideoEncoder
from actors.sensors.camera.messages import PipelineDemand
from actors.sensors.camera.pipeline import FramePipeline
from actors.sensors.camera.speaker_queue import SpeakerQueue
from actors.sensors.camera.video_steps import video_step
from ducklib.files import replace_file
from protocols.file_parsing import DocumentError
from protocols.media_settings import AudioSettings, CameraSettings, MediaSettings
from protocols.media_worker_messages import SAMPLE_RATE, STALE_S, AudioChunk
from protocols.services import SERVICES, Layout
from tests.support.cameras import Filters

SMALL = CameraSettings(width=64, height=64)
FULL_STEP = video_step(SMALL, 0)
LOUD, SILENT = b"\x00\x40" * 960, bytes(1920)


def keyframes(asked):
    encoder = VideoEncoder(FULL_STEP)
    frame = av.VideoFrame(64, 64)
    packets = [encoder.encode(frame, n / 32, force_keyframe=n in asked) for n in range(70)]
    for data, keyframe in packets:
        kinds = {unit[0] & 31 for unit in data.split(b"\0\0\1")[1:]}
        assert kinds >= {5, 7, 8} if keyframe else kinds == {1}
    return [n for n, (_, keyframe) in enumerate(packets) if keyframe]


def test_a_keyframe_comes_each_second_and_on_request_but_never_in_a_flood():
    assert keyframes(asked=()) == [0, 32, 64]
    assert keyframes(asked=[10]) == [0, 10, 42]
    assert keyframes(asked=range(70)) == list(range(0, 70, 4))


def test_a_slow_encoder_skips_to_the_newest_frame(root):
    camera = {"backend": "tests.support.cameras.Filters", "device": "testsrc=size=64x64"}
    media = MediaSettings(camera=SMALL.model_copy(update=camera))
    packets = queue.Queue()
    caught_up = threading.Event()

    def deliver(packet):
        packets.put(packet)
        caught_up.wait()

    launch = Launch(SERVICES["mediad"], Layout(root), media)
    capture = FramePipeline(launch, media, PipelineDemand(video=FULL_STEP), deliver).capture()
    next(capture)
    packets.get(timeout=60)
    for _ in range(50):
        before_the_last = time.monotonic()
        next(capture)
    caught_up.set()
    assert packets.get(timeout=60).captured_at >= before_the_last
    capture.close()
    assert packets.empty()


def test_a_damaged_jpeg_from_the_camera_is_skipped_and_the_next_keeps_its_colours(root):
    class Recorded(v4l2.Camera):
        def open(self, settings):
            return av.open(settings.device, format="image2")

    for number, colour in ((1, "red"), (3, (30, 60, 220))):
        Image.new("RGB", (64, 64), colour).save(root / f"{number}.jpg")
    (root / "2.jpg").write_bytes(b"\xff\xd8 torn in transit")
    camera = Recorded(Layout(root), SMALL.model_copy(update={"device": f"{root}/%d.jpg"}))
    camera.expose()
    frame, _ = camera.expose().develop(64, 64)
    with pytest.raises(EOFError, match="stopped sending"):
        camera.expose()
    camera.close()
    packet, _ = VideoEncoder(FULL_STEP).encode(frame, 0, force_keyframe=False)
    shown = av.CodecContext.create("h264", "r").decode(av.Packet(packet))[0].to_image()
    assert shown.getpixel((9, 9)) == pytest.approx((30, 60, 220), abs=5)


def test_the_real_backends_name_a_device_that_is_missing_or_wrong(root):
    (root / "plain").touch()
    for name in ("absent", "plain"):
        with pytest.raises(OSError, match=name):
            v4l2.Camera(Layout(root), CameraSettings(device=str(root / name)))
    with pytest.raises(ValueError, match="gives 320x240, not 640x480"):
        Filters(Layout(root), CameraSettings(device="testsrc"))
    audio = alsa.Audio(Layout(root), AudioSettings(microphone="absent", speaker="absent"))
    for device in (audio.open_microphone, audio.open_speaker):
        with pytest.raises(OSError, match="absent"):
            device()


def test_a_burst_of_sound_never_queues_more_than_a_moment():
    playback = SpeakerQueue()
    taken = [playback.add(AudioChunk(LOUD, 5), 5) for _ in range(500)].count(True)
    assert taken * 960 / SAMPLE_RATE == pytest.approx(STALE_S, abs=0.02)
    assert not playback.add(AudioChunk(LOUD, 5), 6)
    assert playback.add(AudioChunk(LOUD + b"!", 6), 6)


def test_a_speaker_that_has_long_been_failing_is_still_wanted():
    playback = SpeakerQueue()
    assert all(playback.add(AudioChunk(LOUD, n), n) for n in range(200))
    assert playback.is_playing(199)
    assert playback.chunks.queue[-1].at == 199


def test_silence_neither_opens_the_speaker_nor_keeps_it_open():
    playback = SpeakerQueue()
    playback.add(AudioChunk(SILENT, 1), 1)
    assert (playback.is_playing(1), playback.chunks.qsize()) == (False, 0)
    playback.add(AudioChunk(LOUD, 2), 2)
    playback.add(AudioChunk(SILENT, 2.9), 2.9)
    assert (playback.is_playing(2.9), playback.chunks.qsize()) == (True, 2)
    assert not playback.is_playing(3.1)


def test_each_daemon_reads_only_its_own_tables(root):
    layout = Layout(root)
    replace_file(layout.config / "robotd.toml", b"[bus]\nprot = 1\n[media.camera]\nfps = 15\n")
    assert settings_loader.load(layout).camera.fps == 15
    replace_file(layout.config / "robotd.toml", b"[control]\nhz = 40\n[media.camera]\nfps = 0\n")
    assert robot_settings.load(layout).control.hz == 40
    with pytest.raises(DocumentError, match=r"media\.camera\.fps"):
        settings_loader.load(layout)
