"""mediad's camera worker and socket actor as real processes, with the real PyAV backends."""

import base64
import contextlib
import io
import os
import signal
import subprocess
import sys
import threading
import time
from array import array

import av
import pytest
from PIL import Image

from actors.sensors.camera.actor import NO_FRAME_S
from protocols import media_worker_messages
from protocols.media_worker_messages import AudioChunk, Still, StillFormat, TakeStill, VideoPacket
from protocols.services import MEDIAD
from tests.support.daemon import PROJECT
from tests.support.media import TAP, Mediad
from tests.support.socket_client import CallError, ask
from tests.support.waiting import wait_for

# Blue, with a red square in the sensor's top left corner.
TEST_CARD = "color=blue:size=200x120:rate=30,drawbox=0:0:40:40:red:fill,format=yuyv422,realtime"
SIZE = {"width": 200, "height": 120}


@pytest.fixture
def mediad(root):
    camera = {"backend": "tests.support.cameras.Filters", "device": TEST_CARD, "rotate": 90, **SIZE}
    with Mediad(root, camera=camera) as daemon:
        yield daemon


def with_retries(attempt):
    """Retries, because a camera that has failed is opened again only each second."""

    def succeeded():
        with contextlib.suppress(CallError):
            return attempt()

    return wait_for(succeeded, "a picture")


def is_upright(data):
    image = Image.open(io.BytesIO(data))
    corner, elsewhere = image.getpixel((100, 20)), image.getpixel((20, 20))
    return image.size == (120, 200) and corner[0] > 230 > 30 > corner[2] and elsewhere[2] > 230


def test_stills_are_fresh_and_upright_and_the_raw_frame_is_as_the_sensor_gave_it(mediad):
    assert "libavcodec" not in str([process.memory_maps() for process in mediad.tree()])
    asked_us = time.time() * 1e6
    picture = mediad.call("media.get_frame")
    assert is_upright(base64.b64decode(picture["data"]))
    assert (
        asked_us - 1e6 * media_worker_messages.STALE_S
        < picture["captured_at_unix_us"]
        < time.time() * 1e6
    )

    mediad.tell(TakeStill(StillFormat.PNG))
    _, png = mediad.receive(Still)
    assert (png[1:4], is_upright(png)) == (b"PNG", True)

    with mediad.connect() as client:
        header, raw = client.call("media.frame"), client.file.read()
    assert header.items() >= {**SIZE, "format": "UYVY", "bytes": len(raw), "rotate": 90}.items()
    assert len(raw) == 200 * 120 * 2
    assert list(raw[:4]) == pytest.approx([90, 81, 240, 81], abs=2)
    assert list(raw[-4:]) == pytest.approx([240, 41, 110, 41], abs=2)

    with mediad.connect() as client:
        assert client.call("media.watch", hz=2) == {"accepted": True}
        pushed = [client.event("media.picture") for _ in range(2)]
        with pytest.raises(CallError, match="hz"):
            client.call("media.watch", hz=30)
    assert pushed[0]["captured_at_unix_us"] < pushed[1]["captured_at_unix_us"]
    assert is_upright(base64.b64decode(pushed[1]["data"]))
    assert mediad.call("media.video").items() >= {**SIZE, "rotate": 90}.items()


def test_video_decodes_from_its_first_packet_and_ends_with_the_worker_that_wanted_it(mediad):
    mediad.want(video=True)
    mediad.tell(media_worker_messages.WebStatus(TAP, peers=2, watching=1))
    packets = [mediad.receive(VideoPacket) for _ in range(10)]
    decoder = av.CodecContext.create("h264", "r")
    assert [len(decoder.decode(av.Packet(data))) for _, data in packets] == [1] * 10
    assert decoder.profile == "Constrained Baseline"
    assert [packet.number - packets[0][0].number for packet, _ in packets] == list(range(10))
    assert mediad.call("media.status").items() >= {"session_open": True, "watching": 1}.items()

    os.kill(mediad.pid(TAP), signal.SIGKILL)
    mediad.wait_until("camera", "idle")
    assert not mediad.call("media.status")["session_open"]
    assert not list(mediad.root.glob("**/*.ring"))


def test_a_camera_worker_that_is_slow_to_start_still_gives_the_first_still(mediad):
    with mediad.connect() as client:
        mediad.process.send_signal(signal.SIGSTOP)
        threading.Timer(NO_FRAME_S + 0.2, mediad.process.send_signal, [signal.SIGCONT]).start()
        assert is_upright(base64.b64decode(client.call("media.get_frame")["data"]))


def test_a_subscriber_outlives_the_camera_worker(mediad):
    with mediad.connect() as client:
        client.call("media.features")
        assert client.event("media.seen")["ball"] is None
        os.kill(first := mediad.pid("camera"), signal.SIGKILL)
        wait_for(lambda: mediad.pid("camera") != first, "a new worker")
        restarted_ns = time.monotonic_ns()
        wait_for(lambda: client.event("media.seen")["t_ns"] > restarted_ns, "features again")


def test_pictures_come_again_after_the_socket_actor_that_started_the_camera_worker_dies(mediad):
    mediad.call("media.get_frame")
    first = mediad.pid("camera")
    os.kill(mediad.pid("socket"), signal.SIGKILL)
    socket = mediad.layout.socket(MEDIAD)
    wait_for(lambda: ask(socket, "media.get_frame") and mediad.pid("camera") != first)


@contextlib.contextmanager
def plugged_in(device):
    """Feeds frames to a named pipe. Clear the event that it yields to pause them."""
    flowing, unplugged = threading.Event(), threading.Event()
    flowing.set()
    os.mkfifo(device)

    def feed():
        with contextlib.suppress(BrokenPipeError), device.open("wb", buffering=0) as pipe:
            while flowing.wait() and not unplugged.wait(0.03):
                pipe.write(b"\x80" * 200 * 120 * 2)

    threading.Thread(target=feed, daemon=True).start()
    yield flowing
    device.unlink()
    unplugged.set()
    flowing.set()


@pytest.mark.slow
def test_a_camera_that_is_missing_stuck_or_unplugged_is_reported_and_reopened(root):
    device = root / "video0"
    camera = {"backend": "tests.support.cameras.Pipe", "device": str(device), **SIZE}
    with Mediad(root, camera=camera) as mediad:
        mediad.want(stills=True)
        assert mediad.wait_until("camera", "failed")["reason"].startswith(f"{device}: No such")
        for method in ("media.frame", "media.get_frame", "media.video"):
            with pytest.raises(CallError, match="No such file") as refusal:
                mediad.call(method)
            assert refusal.value.code == -32603
        assert "No such file" in mediad.call("media.features")["unavailable"]
        worker = mediad.pid("camera")

        with plugged_in(device) as flowing:
            with_retries(lambda: mediad.call("media.get_frame"))
            flowing.clear()
            assert "no answer" in mediad.wait_until("camera", "failed")["reason"]
            flowing.set()
            mediad.wait_until("camera", "open")
        mediad.wait_until("camera", "failed")
        with plugged_in(device):
            with_retries(lambda: mediad.call("media.get_frame"))
        assert mediad.pid("camera") == worker


def test_sound_crosses_real_alsa_both_ways_and_the_devices_close_after(root):
    tone = array("h", [8000, -8000] * 480).tobytes()
    (root / "in.raw").write_bytes(tone * 500)
    (root / "alsa.conf").write_text(
        f'pcm.mic {{ type file slave.pcm none file "/dev/null" infile "{root}/in.raw" }}\n'
        "pcm.none { type null }\n"
        f'pcm.out {{ type file slave.pcm none file "{root}/out.raw" }}\n'
    )
    env = {"ALSA_CONFIG_PATH": str(root / "alsa.conf")}
    with Mediad(root, env, audio={"microphone": "mic", "speaker": "out"}) as mediad:
        mediad.want(stills=True)  # This starts the camera worker, which has the speaker.

        def speaker_is_open():
            mediad.tell(AudioChunk(tone, time.monotonic()))
            return mediad.call("media.status")["speaker"]["state"] == "open"

        def played():
            wait_for(speaker_is_open, "the speaker to open")
            mediad.wait_until("speaker", "idle")
            return tone in (root / "out.raw").read_bytes()

        wait_for(played, "the tone to be played")

    script = (
        "import sys; from actors.sensors.camera.alsa import Microphone\n"
        "microphone = Microphone('mic')\n"
        "sys.stdout.buffer.write(microphone.read() + microphone.read()); microphone.close()"
    )
    command, env = [sys.executable, "-c", script], {**os.environ, **env}
    assert subprocess.check_output(command, cwd=PROJECT, env=env) == tone * 2


@pytest.mark.sweep
def test_a_kernel_driver_that_never_returns_costs_only_the_camera_worker(root):
    os.mkfifo(device := root / "video0")
    camera = {"backend": "tests.support.cameras.Pipe", "device": str(device), **SIZE}
    with Mediad(root, camera=camera) as mediad, mediad.connect() as client:
        client.call("media.features")
        with pytest.raises(CallError, match="no frame in 3 s"):
            mediad.call("media.get_frame")
        first = mediad.pid("camera")
        device.unlink()
        with plugged_in(device):
            assert client.call("media.status")["camera"]["state"] != "open"
            wait_for(lambda: mediad.pid("camera") != first, "a new worker")
            assert client.event("media.seen")["ball"] is None
