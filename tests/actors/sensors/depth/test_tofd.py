"""The tofd service, with the real VL53 sensor driver on an emulated chip."""

import asyncio

import pytest

from actors.runtime.launch_context import Launch
from actors.sensors.depth.handlers import DepthHandlers
from actors.sensors.depth.settings import DepthSettings, load
from protocols.file_parsing import DocumentError
from protocols.services import SERVICES, TOFD, Layout
from tests.support.daemon import Daemon
from tests.support.socket_client import SocketClient
from tests.support.vl53 import DISTANCES_MM, install_files
from tests.support.waiting import wait_for
from transports.unix.actor import SocketActor


def test_tofd_reports_a_sensor_that_is_missing_then_starting_then_ranging_then_unplugged(root):
    layout = Layout(root)
    install_files(layout)
    (layout.config / "tofd.toml").write_text('sensor.backend = "tests.support.vl53.EmulatedVl53"')
    (root / "unplugged").touch()
    (root / "slow").touch()
    with Daemon("tofd", root) as tofd, SocketClient(layout.socket(TOFD)) as client:

        def reports(text):
            client.events.clear()
            return text in client.call("tof.stream").get("unavailable", "")

        answer = client.call("tof.stream")
        assert answer.pop("unavailable").startswith("no depth sensor")
        assert answer == {"accepted": True, "rows": 8, "cols": 8, "hz": 15}

        (root / "unplugged").unlink()
        wait_for(lambda: reports("the VL53L8CX is starting"), "an answer during the upload")
        assert reports("starting")
        (root / "slow").unlink()
        first = client.event("tof.frame")
        second = client.event("tof.frame")
        assert first["distance_mm"] == list(DISTANCES_MM)
        assert all(second[key] > first[key] for key in ("seq", "at_us", "t_ns"))

        (root / "unplugged").touch()
        wait_for(lambda: reports("no depth sensor"), "the sensor to be reported missing")
        assert client.call("tof.stream")["sensor"] == "VL53L8CX"
        assert tofd.log.count("socket is ready") == 1
    with Daemon("tofd", root), SocketClient(layout.socket(TOFD)) as client:
        assert client.call("tof.stream")["sensor"] == "VL53L8CX"


def test_retries_back_off_from_a_second_to_a_minute(root, monkeypatch):
    waits = []

    async def record_sleep(seconds):
        waits.append(seconds)
        if len(waits) == 8:
            raise asyncio.CancelledError

    monkeypatch.setattr(asyncio, "sleep", record_sleep)
    actor = SocketActor()
    actor.launch = Launch(SERVICES["tofd"], Layout(root), DepthSettings())
    DepthHandlers(actor, actor).on_start()
    actor.loop.run_forever()
    actor.loop.close()
    assert waits == [1, 2, 4, 8, 16, 32, 60, 60]


def test_a_mistyped_backend_is_refused_at_the_start(root):
    Layout(root).config.mkdir(parents=True)
    (Layout(root).config / "tofd.toml").write_text('sensor.backend = "ducksim.depth.Sensr"')
    with pytest.raises(DocumentError, match=r"tofd.toml: sensor.backend: .*Sensr"):
        load(Layout(root))
