"""mediad's real processes and an aiortc viewer, on a robot that is hot, starved of CPU or idle."""

import asyncio
import base64
import contextlib
import io
import math
import os
import signal
import socket
import tempfile
from pathlib import Path

import psutil
import pytest
from PIL import Image

from actors.body.rotations import UP, about, add, rotate
from ducksim.service_setup import Duck, provision
from protocols.services import MEDIAD
from tests.support.command_line import robotctl
from tests.support.daemon import Daemon
from tests.support.remote import RemoteDuck, agent, in_a_loop, until
from tests.support.starvation import starved
from tests.support.waiting import wait_for
from tests.support.webrtc_client import viewer

pytestmark = pytest.mark.xdist_group("video_under_load")


@contextlib.contextmanager
def duck_with_mediad(module):
    with (
        tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as root,
        RemoteDuck(Path(root), services=("robotd", "configd")) as duck,
    ):
        provision(MEDIAD, Duck(1, duck.root, duck.port))
        with Daemon("mediad", duck.layout().root, module=module, prefix=("setsid",)) as duck.mediad:
            duck.wait_for_ports()
            duck.secret = duck.token("drive")
            yield duck
            assert "Traceback" not in duck.mediad.log


@pytest.fixture(scope="module")
def duck():
    with duck_with_mediad("tests.support.quick_mediad") as duck:
        yield duck


def has_ffmpeg(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return "libavcodec" in Path(f"/proc/{process.pid}/maps").read_text()


def workers_with_ffmpeg(duck):
    with contextlib.suppress(OSError):
        return {process.pid for process in duck.mediad.tree() if has_ffmpeg(process)}


@in_a_loop
async def test_a_hot_robot_sends_small_video_says_why_and_still_measures_right(duck):
    truth = duck.truth()
    x, y, _ = add(truth["position"], rotate(about(UP, truth["yaw"]), (0.8, 0.25, 0)))
    duck.world("placeBall", x=x, y=y)
    full = duck.call("media.video", MEDIAD)
    async with viewer(duck.signalling_port, duck.secret) as client:
        await client.see()
        with duck.cpu_at(85):
            await until(lambda: client.frame.width == 160, "the smallest video")
            await until(lambda: duck.media_status()["video"]["reason"] == "heat")
            await client.see(2)

            await until(lambda: client.control.events("media.video")[-1]["width"] == 160)
            for video in (
                client.control.events("media.video")[-1],
                await client.control.call("media.video"),
            ):
                assert (video["width"], video["height"]) == (160, client.frame.height)
                for key in ("fx", "fy", "cx", "cy"):
                    assert video["intrinsics"][key] == pytest.approx(full["intrinsics"][key] / 4)
            assert duck.call("media.video", MEDIAD)["intrinsics"] == full["intrinsics"]

            still = await client.control.call("media.get_frame")
            assert Image.open(io.BytesIO(base64.b64decode(still["data"]))).size == (640, 360)
            await client.control.call("media.features")
            placed = await until(lambda: ball_seen(client), "the ball")
            assert math.dist(placed["position"][:2], (0.8, 0.25)) < 0.04

            status = await asyncio.to_thread(robotctl, duck.root, "camera", "status")
            assert "step 4 of 4: 160x90, 5 fps, 64 kb/s, because the CPU was hot" in status.stdout
    await until(lambda: "video" not in duck.media_status())


def ball_seen(client):
    balls = [seen["ball"] for seen in client.control.events("media.seen") if seen["ball"]]
    return balls and balls[-1].get("trunk")


@in_a_loop
async def test_the_memory_comes_back_and_no_driver_or_waiting_client_is_dropped(duck):
    async with agent(duck.port, duck.secret) as driver:
        async with viewer(duck.signalling_port, duck.secret) as client:
            await client.see()
            web = duck.mediad.pid("web")
            assert workers_with_ffmpeg(duck) == {web, duck.mediad.pid("camera")}
        await until(lambda: workers_with_ffmpeg(duck) == {web}, "the camera worker to end")
        assert await driver.code("robot.health") is None
        # With the supervisor frozen, the web worker will end and have no successor yet.
        os.kill(duck.mediad.process.pid, signal.SIGSTOP)
    try:
        await until(lambda: workers_with_ffmpeg(duck) == set(), "the web worker to end")
        waiting = socket.create_connection(("127.0.0.1", duck.port), timeout=60)
        waiting.sendall(f"GET /frame?token={duck.secret} HTTP/1.1\r\nHost: duck\r\n\r\n".encode())
    finally:
        os.kill(duck.mediad.process.pid, signal.SIGCONT)
    with waiting, waiting.makefile("rb") as response:
        assert response.readline() == b"HTTP/1.1 200 OK\r\n", response.read()
    assert "died" not in duck.mediad.log


def test_a_ball_feed_keeps_the_camera_worker(duck):
    with duck.connect(MEDIAD) as client:
        client.call("media.features")
        client.event("media.seen")
        worker = duck.mediad.pid("camera")
        for _ in range(8):  # At 10 Hz, longer than the idle time.
            client.event("media.seen")
        assert duck.mediad.pid("camera") == worker
    wait_for(lambda: not psutil.pid_exists(worker), "the camera worker to end")


@pytest.mark.sweep
@in_a_loop
async def test_a_starved_mediad_gives_its_first_still_and_some_video():
    with duck_with_mediad("actors") as duck:
        with starved(duck.mediad.process.pid, 0.1):
            assert duck.call("media.get_frame", MEDIAD)["width"] == 640
        async with viewer(duck.signalling_port, duck.secret) as client:
            await client.see()
            with starved(duck.mediad.process.pid, 0.02):
                await until(lambda: duck.media_status()["video"]["number"] > 1, "two steps down")
                await client.see(5)
