"""WebRTC against one simulated duck, which has an LED and takes anonymous viewers."""

import asyncio
import contextlib
import io
import os
import re
import select
import signal
import socket

import aiohttp
import numpy as np
import psutil
import pytest
from PIL import Image

from tests.support.remote import BadLink, RemoteDuck, agent, background, in_a_loop, repeating, until
from tests.support.signalling_fuzzer import SignallingFuzzer
from tests.support.waiting import wait_for
from tests.support.webrtc_client import RATE, RefusedError, Tone, signalling, viewer

pytestmark = pytest.mark.xdist_group("webrtc sessions")


@pytest.fixture(scope="module")
def running():
    web = {"anonymous_viewing": True, "indicator_led": "eye"}
    with RemoteDuck.running(web=web, camera={"width": 320, "height": 240, "fps": 15}) as duck:
        led = duck.layout().resolve("/sys/class/leds/eye")
        led.mkdir(parents=True)
        (led / "max_brightness").write_text("255\n")
        (led / "brightness").write_text("0\n")
        duck.is_lit = lambda: (led / "brightness").read_text() == "255\n"
        duck.drive_token = duck.token("drive")
        duck.view_token = duck.token("view")
        duck.warm_camera()
        yield duck
        assert "Traceback" not in duck.log("mediad")


@pytest.fixture
def duck(running):
    running.set_consent(True, running.view_token)
    running.wait_until_alone()
    return running


def web_worker(duck):
    return psutil.Process(duck.pid("web", "mediad"))


@in_a_loop
async def test_a_viewer_gets_the_camera_s_h264_on_loopback_alone_and_the_led_shows_it(duck):
    await until(lambda: not duck.is_lit())
    async with viewer(duck.signalling_port, duck.view_token) as client:
        await client.see(5)
        assert duck.is_lit()
        assert set(re.findall(r"a=rtpmap:\d+ (\w+)", client.offer)) == {"H264", "rtx", "opus"}
        sockets = web_worker(duck).net_connections("inet")
        assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        (video,) = await until(lambda: client.control.events("media.video"))
        assert (video["width"], video["rotate"]) == (client.frame.width, 0)
        still = await asyncio.to_thread(duck.get, "/frame")
        expected = np.asarray(Image.open(io.BytesIO(still.body)).convert("RGB"), float)
        assert np.abs(client.frame.to_ndarray(format="rgb24") - expected).mean() < 20
        control, teleop = client.channels["control"], client.channels["teleop"]
        assert (control.ordered, control.maxRetransmits) == (True, None)
        assert (teleop.ordered, teleop.maxRetransmits) == (False, 0)
    await until(lambda: not duck.is_lit())


@in_a_loop
async def test_a_tone_crosses_each_way(duck):
    def heard_tone():
        return [s for s in duck.world("sounds")["sounds"] if 0.35 < s["peak"] < 0.7]

    assert not heard_tone()
    async with viewer(duck.signalling_port, duck.drive_token, Tone(0.6)) as client:
        await until(lambda: len(client.sound) >= 50, "a second of sound")
        spectrum = np.abs(np.fft.rfft(np.concatenate(client.sound[25:50])))
        assert spectrum.argmax() * RATE / (25 * 960) == pytest.approx(400, abs=10)
        await until(heard_tone, "the speaker")

        def newest_is_quieter():
            return 0.02 < duck.world("sounds")["sounds"][-1]["peak"] < 0.06

        await asyncio.to_thread(duck.call, "robot.setVolume", volume=50)
        await until(newest_is_quieter, "the volume to apply")
        await asyncio.to_thread(duck.call, "robot.setVolume", volume=100)


@in_a_loop
async def test_a_view_token_can_neither_speak_nor_steer_whatever_its_answer_claims(duck):
    await until(lambda: duck.media_status()["speaker"]["state"] == "idle")
    async with signalling(duck.signalling_port, duck.view_token) as client:
        await client.ask_for_offer()
        client.offer = client.offer.replace("a=sendonly", "a=sendrecv")
        async with background(client.answer(Tone(0.3))):
            assert "did not ask for" in (await client.signal("error"))["details"]
            await client.signal("endSession")
        assert duck.media_status()["speaker"]["state"] == "idle"
    async with viewer(duck.signalling_port, duck.view_token, media=False) as client:
        async with repeating(lambda: client.steer(move={"vx": 0.11})):
            assert (await until(client.control.errors))[0]["code"] == 14
        assert duck.state()["move"]["requested"][0] != 0.11


@in_a_loop
async def test_teleop_walks_the_duck_reports_back_and_drops_a_reordered_command(duck):
    async with viewer(duck.signalling_port, duck.drive_token, media=False) as client:
        start = duck.truth()
        async with repeating(lambda: client.steer(move={"vx": 0.15})):
            await until(lambda: duck.distance_from(start) > 0.05, "the duck to walk")
        assert any(
            each["state"] and each["state"]["move"]["requested"] == [0.15, 0, 0]
            for each in client.telemetry
        )
        await client.control.call("robot.subscribe")
        for newer in range(10_000, 20_000, 10):
            await client.steer(seq=newer, move={"vyaw": 0.2})
            await client.steer(seq=newer - 1, move={"vyaw": -0.2})
            await asyncio.sleep(0.05)
            turns = [each["move"]["requested"][2] for each in client.control.events("robot.state")]
            if turns.count(0.2) > 20:
                break
        assert 0.2 in turns
        assert -0.2 not in turns
        acks = {each["ack"] for each in client.telemetry if (each["ack"] or 0) >= 9_999}
        assert {ack % 10 for ack in acks} == {0}


@pytest.mark.slow
@in_a_loop
async def test_a_partition_stops_the_duck_and_what_control_retransmits_moves_nothing(duck):
    async with (
        BadLink(duck.signalling_port) as link,
        viewer(link.port, duck.drive_token) as client,
        repeating(lambda: client.steer(move={"vyaw": 0.3})),
    ):
        await until(duck.is_walking)
        with client.losing_packets():
            link.cut()
            late = asyncio.create_task(client.control.code("robot.do", skill="sit_toggle"))
            await until(lambda: not duck.is_walking())
            await until(lambda: "holder" not in duck.state(), "the lease to lapse")
        link.heal()
        assert await late == 5
        while not await asyncio.to_thread(duck.is_walking):
            await client.steer(move={})  # A held stick does not set off again without this.
            await asyncio.sleep(0.3)
        await client.see(5)


@pytest.mark.slow
@in_a_loop
async def test_a_link_that_falls_behind_is_sent_no_video_until_it_has_caught_up(duck):
    async with (
        BadLink(duck.signalling_port) as link,
        viewer(link.port, duck.view_token) as client,
    ):

        def video_has_stopped():
            frames, reports = client.frames, len(client.telemetry)
            wait_for(lambda: len(client.telemetry) > reports + 5)
            return client.frames == frames

        await client.see()
        link.delay_s = 0.3
        await until(lambda: client.telemetry[-1]["round_trip_ms"] > 500 and video_has_stopped())
        link.delay_s = 0
        await client.see(5)


@in_a_loop
async def test_a_browser_s_trickled_and_mdns_candidates_connect(duck):
    trickled = []

    def hold_back_candidates(sdp):
        trickled.extend(re.findall(r"a=(candidate:.*)\r\n", sdp))
        return re.sub(r"(a=candidate:.*)127\.0\.0\.1", r"\1hidden.local", sdp)

    async with signalling(duck.signalling_port, duck.view_token) as client:
        await client.ask_for_offer()
        await client.answer(edit=hold_back_candidates)
        for candidate in (trickled[0], ""):
            ice = {"candidate": candidate, "sdpMLineIndex": 0, "sdpMid": "0"}
            await client.socket.send_json({"type": "peer", "sessionId": client.id, "ice": ice})
        await client.see(10)
        await client.socket.send_json({"type": "endSession", "sessionId": client.id})
        await client.signal("endSession")
        await until(lambda: duck.media_status()["watching"] == 0)


@in_a_loop
async def test_one_peer_has_the_media_and_a_token_takes_it_from_an_anonymous_viewer(duck):
    port = duck.signalling_port
    async with viewer(port, None) as anonymous:
        await anonymous.see()
        assert "m=audio" not in anonymous.offer
        assert await anonymous.control.code("robot.stop") == 14
        async with viewer(port, duck.view_token) as first:
            assert "taken" in (await anonymous.signal("error"))["details"]
            await anonymous.signal("endSession")
            async with signalling(port, duck.view_token) as second:
                with pytest.raises(RefusedError, match="one media session"):
                    await second.ask_for_offer()
            async with viewer(port, duck.drive_token, media=False) as third:
                assert await third.control.code("robot.health") is None
            await first.see()


@in_a_loop
async def test_a_drive_token_takes_the_media_from_a_view_token_and_a_driver_from_either(duck):
    port = duck.signalling_port
    other_token = await asyncio.to_thread(duck.token, "drive")

    async def is_refused(token):
        async with signalling(port, token) as client:
            try:
                await client.ask_for_offer()
            except RefusedError:
                return True
        return False

    async with viewer(port, duck.view_token) as first, viewer(port, duck.drive_token) as idle:
        assert "taken" in (await first.signal("error"))["details"]
        await idle.see()
        assert await is_refused(duck.view_token)
        assert await is_refused(other_token)
        async with (
            agent(duck.port, other_token) as driver,
            repeating(lambda: driver.notify("robot.move", vyaw=0.2)),
            asyncio.timeout(60),
        ):
            while await is_refused(other_token):
                await asyncio.sleep(0.1)
        assert "taken" in (await idle.signal("error"))["details"]


@in_a_loop
async def test_anonymous_viewers_cannot_take_every_place(duck):
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(4):
            await stack.enter_async_context(agent(duck.port, None))
        with pytest.raises(aiohttp.WSServerHandshakeError, match="429"):
            await stack.enter_async_context(agent(duck.port, None))
        await stack.enter_async_context(agent(duck.port, duck.drive_token))


@in_a_loop
async def test_withdrawing_consent_ends_the_media_and_none_starts_without_it(duck):
    def devices():
        return {duck.media_status()[name]["state"] for name in ("camera", "microphone")}

    async with viewer(duck.signalling_port, duck.drive_token) as client:
        await client.see()
        await asyncio.to_thread(duck.set_consent, False, duck.view_token)
        assert await client.closed() == 4403
        await until(lambda: client.connection.connectionState == "closed")
    async with signalling(duck.signalling_port, duck.drive_token) as client:
        with pytest.raises(RefusedError, match="robotctl consent on"):
            await client.ask_for_offer()
    async with viewer(duck.signalling_port, duck.drive_token, media=False) as client:
        assert re.findall(r"^m=(\w+)", client.offer, re.M) == ["application"]
        assert await client.control.code("media.get_frame") == 14
        await until(lambda: devices() == {"idle"} and not duck.is_lit())


@in_a_loop
async def test_revoking_a_token_ends_its_peer_connection(duck):
    token = duck.token("view")
    async with viewer(duck.signalling_port, token) as client:
        duck.revoke(token)
        assert await client.closed() == 4401
        await until(lambda: client.connection.connectionState == "closed")


@in_a_loop
async def test_bad_signalling_is_answered_and_frees_the_media(duck):
    async with signalling(duck.signalling_port, duck.view_token) as client:
        await client.ask_for_offer()
        for text, cause in (
            ("[", "Invalid JSON"),
            ('{"type": "dance"}', "type"),
            ('{"type": "endSession", "sessionId": "other"}', "no session"),
            ('{"type": "startSession", "peerId": "mediad"}', "has a session"),
        ):
            await client.socket.send_str(text)
            assert cause in (await client.signal("error"))["details"]
        sdp = {"type": "answer", "sdp": "v=0\r\nm=nonsense"}
        await client.socket.send_json({"type": "peer", "sessionId": client.id, "sdp": sdp})
        assert "the answer is unusable" in (await client.signal("error"))["details"]
        await client.signal("endSession")
        async with viewer(duck.signalling_port, duck.view_token) as next_client:
            await next_client.see()


@in_a_loop
async def test_a_session_takes_sixty_four_signals_and_no_more(duck):
    async with signalling(duck.signalling_port, duck.view_token) as client:
        await client.ask_for_offer(media=False)
        nothing = {"type": "peer", "sessionId": client.id, "ice": {"candidate": ""}}
        for message in (*[nothing] * 64, {"type": "list"}, nothing):
            await client.socket.send_json(message)
        await client.signal("list")
        assert "63 candidates" in (await client.signal("error"))["details"]


@in_a_loop
async def test_an_anonymous_viewer_cannot_make_the_robot_decode_video(duck):
    async with signalling(duck.signalling_port, None) as client:
        await client.ask_for_offer()

        def claim_to_send(sdp):
            return sdp.replace("a=recvonly", "a=sendrecv")

        async with background(client.answer(edit=claim_to_send)):
            assert "did not ask for the peer's video" in (await client.signal("error"))["details"]


@in_a_loop
async def test_without_stun_the_robot_sends_nothing_to_an_address_that_a_peer_names(duck):
    with socket.socket(type=socket.SOCK_DGRAM) as bystander:
        bystander.bind(("127.0.0.1", 0))
        named = f"candidate:9 1 udp 2147483647 127.0.0.1 {bystander.getsockname()[1]} typ host"
        async with signalling(duck.signalling_port, duck.view_token) as client:
            await client.ask_for_offer()
            await client.answer(
                edit=lambda sdp: sdp.replace("a=ice-pwd", f"a={named}\r\na=ice-pwd")
            )
            await client.see()
        assert select.select([bystander], [], [], 0)[0] == []


@pytest.mark.sweep
@in_a_loop
async def test_fuzzed_signalling_neither_breaks_a_socket_nor_leaks(duck):
    async with signalling(duck.signalling_port, duck.drive_token) as client:
        await client.ask_for_offer()
        await client.answer(Tone(0))
        fuzzer = SignallingFuzzer(0, client.connection.localDescription.sdp)
    duck.wait_until_alone()
    fds = web_worker(duck).num_fds()
    errors = []
    for _ in range(60):
        async with signalling(duck.signalling_port, duck.drive_token) as client:
            await client.ask_for_offer()
            for text in fuzzer.messages(client.id):
                await client.socket.send_str(text)
            await client.socket.send_json({"type": "listConsumers"})
            while (message := await client.next_signal())["type"] != "listConsumers":
                errors.append(message.get("details", ""))
        await until(lambda: duck.media_status()["peers"] == 0)
    assert any("the answer is unusable" in each for each in errors)
    assert "Traceback" not in duck.log("mediad")
    await until(lambda: web_worker(duck).num_fds() <= fds, "descriptors")
    async with viewer(duck.signalling_port, duck.view_token) as client:
        await client.see()


@pytest.mark.sweep
@in_a_loop
async def test_fifty_cycles_leak_nothing(duck):
    async def cycles(count):
        for _ in range(count):
            async with viewer(duck.signalling_port, duck.drive_token, Tone(0)) as client:
                await client.see()
                await client.control.call("media.get_frame")
            await until(lambda: duck.media_status()["peers"] == 0)
            await until(lambda: web.num_threads() <= most_threads, "the session's threads to end")

    # Between sessions there is the main thread, and asyncio's pool, which grows with load.
    most_threads = 1 + min(32, os.cpu_count() + 4)
    web = web_worker(duck)
    robotd = psutil.Process(duck.pid("socket"))
    await cycles(5)
    fds, robotd_fds = web.num_fds(), robotd.num_fds()
    memory = web.memory_info().rss
    await cycles(50)
    await until(lambda: web.num_fds() <= fds and robotd.num_fds() <= robotd_fds, "descriptors")
    assert web.memory_info().rss - memory < 15e6


@pytest.mark.sweep
@in_a_loop
async def test_freezing_or_killing_mediad_stops_the_duck_but_not_robotd_s_loop(duck):
    def ticks():
        return duck.call("robot.health")["control_loop"]["ticks"]

    def assert_the_loop_goes_on(count):
        first, started = ticks(), duck.time()
        wait_for(lambda: ticks() > first + count and duck.time() > started + count / 50)
        assert duck.call("robot.health")["healthy"]

    control = duck.pid("control")
    supervisor = psutil.Process(duck.pid(daemon="mediad"))
    mediad = [supervisor, *supervisor.children(recursive=True)]
    async with viewer(duck.signalling_port, duck.drive_token) as client:
        await client.control.call("robot.subscribe")
        async with repeating(lambda: client.steer(move={"vyaw": 0.3})):
            await until(duck.is_walking)
            try:
                for process in mediad:
                    process.suspend()
                await until(lambda: not duck.is_walking())
                # Long enough for unread `robot.state` events to fill mediad's socket.
                await asyncio.to_thread(assert_the_loop_goes_on, 200)
            finally:
                for process in mediad:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(process.pid, signal.SIGKILL)
    assert_the_loop_goes_on(25)
    assert (duck.pid("control"), duck.truth()["upright"]) == (control, True)
    duck.wait_for_ports()
    wait_for(lambda: duck.get("/frame", duck.view_token).status == 200)
