"""The routes and `/agent`, over real sockets, on one simulated duck."""

import asyncio
import base64
import contextlib
import http.client
import io
import os
import signal
import socket

import aiohttp
import psutil
import pytest
from PIL import Image

from protocols import table
from protocols.method import Effect
from protocols.services import CONFIGD
from protocols.via_and_priority import Via
from tests.support.remote import BadLink, RemoteDuck, agent, in_a_loop, repeating, until, websocket
from tests.support.socket_client import ask
from tests.support.waiting import wait_for
from tests.support.webrtc_client import viewer
from transports.web.listener import MAX_FROM_ONE_ADDRESS
from transports.web.routes import CONSOLE

pytestmark = pytest.mark.xdist_group("web routes")

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": base64.b64encode(bytes(16)).decode(),
}
NEVER = {
    *("update.apply", "update.rollback", "update.select", "update.resetToGolden", "update.pin"),
    *("system.pairingPin", "system.setPairingPin", "net.connect", "peer.declare"),
    *("token.create", "token.revoke", "consent.set", "consent.subscribe", "media.frame"),
}


@pytest.fixture(scope="module")
def running():
    with RemoteDuck.running() as duck:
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


def routes(duck):
    files = [f"/{path.name}" for path in CONSOLE.glob("*.js")]
    for path in ("/", *files[:1], "/session", "/frame"):
        yield duck.port, path, {}, 200
    yield duck.port, "/agent", UPGRADE, 101
    yield duck.port, "/signal", UPGRADE, 101
    yield duck.signalling_port, "/", UPGRADE, 101
    yield duck.port, "/../../protocols/consent.py", {}, 404
    yield duck.signalling_port, "/frame", {}, 404


def test_every_route_refuses_a_missing_wrong_or_revoked_token_and_a_foreign_page(duck):
    good = duck.view_token
    revoked = duck.token("drive")
    duck.revoke(revoked)
    wait_for(lambda: duck.get("/session", revoked).status == 401)
    for port, path, headers, served in routes(duck):

        def status(token=None, query="", path=path, port=port, headers=headers, **more):
            return duck.get(path + query, token, port=port, headers=headers | more).status

        assert status() == 401, path
        for bad in ("", good[:-1], revoked):
            assert (status(bad), status(query=f"?token={bad}")) == (401, 401), path
        assert status(good, Origin="http://other.example") == 403, path
        assert status(query=f"?token={good}") == served, path
        assert status(good, Origin=f"http://127.0.0.1:{duck.port}") == served, path
        duck.wait_until_alone()


def test_an_agent_at_the_signalling_port_is_told_the_right_one(duck):
    refusal = duck.get("/agent", duck.view_token, port=duck.signalling_port, headers=UPGRADE)
    assert f"use port {duck.port}" in refusal.body.decode()


def test_the_console_s_cookie_opens_its_files_only_and_dies_with_the_token(duck):
    token = duck.token("drive")
    page = duck.get(f"/?token={token}")
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert token not in page.headers["Set-Cookie"]
    cookie = {"Cookie": page.headers["Set-Cookie"].partition(";")[0]}
    assert duck.get("/", headers=cookie).body == page.body
    for path in ("/session", "/frame", "/agent", "/signal"):
        assert duck.get(path, headers=cookie | UPGRADE).status == 401
    duck.revoke(token)
    wait_for(lambda: duck.get("/", headers=cookie).status == 401)


def test_a_second_link_leaves_the_first_one_s_cookie_and_a_dead_cookie_is_deleted(duck):
    jar = {}

    def open_page(path):
        cookies = "; ".join(f"{name}={value}" for name, value in jar.items())
        page = duck.get(path, headers={"Cookie": cookies, "Accept": "text/html"})
        for header in page.headers.get_all("Set-Cookie", ()):
            name, _, value = header.partition(";")[0].partition("=")
            jar[name] = value
            if "Max-Age=0" in header:
                del jar[name]
        return page

    view = duck.token("view")
    open_page(f"/?token={duck.drive_token}")
    open_page(f"/?token={view}")
    assert len(jar) == 2
    duck.revoke(view)
    wait_for(lambda: b"Ask the robot's owner for a new link" in open_page(f"/?token={view}").body)
    assert open_page("/").status == 200
    open_page(f"/?token={duck.drive_token}")
    assert len(jar) == 1


def test_a_page_id_that_could_not_be_part_of_a_name_is_refused(duck):
    for page in ("a%0A", "123456789", "%E2%80%AE"):
        refusal = duck.get(f"/agent?page={page}", duck.view_token, headers=UPGRADE)
        assert (refusal.status, refusal.body.split()[0]) == (400, b"page")


def test_a_token_never_reaches_the_log_even_in_a_broken_request(duck):
    token = duck.drive_token
    for request in (f"GET /?token={token} HTTQ\r\n\r\n", f"GET /?token={token}{'x' * 9000} "):
        with socket.create_connection(("127.0.0.1", duck.port), timeout=60) as raw:
            raw.sendall(request.encode())
            assert b" 400 " in raw.recv(4096)
    assert duck.get(f"/agent?token={token}").status == 426
    assert duck.get("/frame", token, method="POST").status == 405
    assert duck.get(f"/agent?token={token}", headers=UPGRADE).status == 101
    wait_for(lambda: "has left" in duck.log("mediad"))
    assert token not in duck.log("mediad")


@in_a_loop
async def test_nothing_barred_is_reachable_over_any_network_transport(duck):
    barred = {name for name, row in table.METHODS.items() if not row.via & Via.NETWORK}
    assert barred >= NEVER
    assert barred >= {name for name, row in table.METHODS.items() if row.effect is Effect.REVEALS}
    changing = {name for name, row in table.METHODS.items() if not row.effect.open_to_all} - barred
    for token, forbidden in ((duck.drive_token, ()), (duck.view_token, changing)):
        async with (
            agent(duck.port, token) as direct,
            viewer(duck.signalling_port, token, media=False) as webrtc,
        ):
            for rpc in (direct, webrtc.control):
                assert {await rpc.code(name) for name in barred} == {-32601}
                assert {await rpc.code(name) for name in forbidden} <= {14}
                assert (await rpc.call("system.info"))["name"] == "duck-1"
                assert (await rpc.call("robot.stop"))["accepted"]


@in_a_loop
async def test_an_agent_sees_and_walks_and_the_duck_stops_when_it_leaves(duck):
    assert Image.open(io.BytesIO(duck.get("/frame", duck.view_token).body)).format == "PNG"
    async with agent(duck.port, duck.drive_token) as rpc:
        picture = await rpc.call("media.get_frame")
        assert Image.open(io.BytesIO(base64.b64decode(picture["data"]))).size == (640, 360)
        await rpc.call("media.watch", hz=2)
        start = duck.truth()
        async with repeating(lambda: rpc.notify("robot.move", vx=0.15)):
            await until(lambda: duck.distance_from(start) > 0.05, "the duck to walk")
            holder = await until(lambda: duck.state().get("holder"))
        assert holder["rank"] == "network"
        await until(lambda: len(rpc.events("media.picture")) >= 2, "pushed pictures")
    await until(lambda: not duck.is_walking())


@in_a_loop
async def test_an_update_is_told_to_wait_for_a_viewer_and_only_while_it_is_there(duck):
    def active():
        return duck.call("robot.remoteSessionActive")["active"]

    await until(lambda: not active())
    async with agent(duck.port, duck.view_token):
        await until(active)
    await until(lambda: not active())


@pytest.mark.slow
@in_a_loop
async def test_without_consent_no_picture_leaves_and_withdrawing_it_ends_the_watching(duck):
    async with (
        agent(duck.port, duck.view_token) as watcher,
        agent(duck.port, duck.drive_token) as rpc,
    ):
        await watcher.call("media.features")
        await asyncio.to_thread(duck.set_consent, False, duck.view_token)
        assert await watcher.closed() == 4403
        for method in ("media.get_frame", "media.watch", "media.features"):
            assert await rpc.code(method) == 14
        assert await rpc.code("robot.health") is None
        refusal = duck.get("/frame", duck.drive_token)
        assert (refusal.status, b"robotctl consent on" in refusal.body) == (403, True)
        await until(lambda: duck.media_status()["camera"]["state"] == "idle", "the camera to close")
        assert rpc.unsolicited == []


@in_a_loop
async def test_the_boards_camera_led_is_lit_while_pictures_leave(duck):
    brightness = duck.camera_led / "brightness"
    async with agent(duck.port, duck.view_token) as rpc:
        await rpc.call("media.watch")
        await until(lambda: brightness.read_text() == "255\n", "the LED to light")
    await until(lambda: brightness.read_text() == "0\n", "the LED to go out")


@pytest.mark.slow
def test_with_no_led_the_duck_chimes_for_a_single_picture_even_when_muted(duck, request):
    wait_for(lambda: duck.media_status()["watching"] == 0)
    moved = duck.camera_led.rename(duck.camera_led.with_name("moved"))
    request.addfinalizer(lambda: moved.rename(duck.camera_led))
    duck.call("robot.setVolume", volume=0)
    asked_at = duck.time()
    assert duck.get("/frame", duck.view_token).status == 200
    wait_for(
        lambda: any(
            each["time"] >= asked_at and each["peak"] > 0.1
            for each in duck.world("sounds")["sounds"]
        )
    )
    duck.call("robot.setVolume", volume=100)


@in_a_loop
async def test_revoking_a_token_ends_its_session_and_stops_the_duck(duck):
    token = duck.token("drive")
    async with agent(duck.port, token) as rpc, agent(duck.port, duck.view_token) as other:
        async with repeating(lambda: rpc.notify("robot.move", vyaw=0.3)):
            await until(duck.is_walking)
            duck.revoke(token)
            assert await rpc.closed() == 4401
            await until(lambda: not duck.is_walking())
        assert await other.code("robot.health") is None


@in_a_loop
async def test_a_slow_round_trip_stops_the_duck_although_commands_keep_coming(duck):
    async with (
        BadLink(duck.port) as link,
        agent(link.port, duck.drive_token) as rpc,
        repeating(lambda: rpc.notify("robot.move", vyaw=0.3)),
    ):
        await until(duck.is_walking)
        # Add the delay in steps, so that no gap between commands is long enough for the deadman.
        for link.delay_s in (0.1, 0.2, 0.3):
            await rpc.call("robot.mode")
        await until(lambda: duck.state()["move"]["requested"] == [0, 0, 0], "a zero twist")
        assert await rpc.code("robot.do", skill="kick_left") == 5
        assert await rpc.code("robot.stop") is None
        assert not duck.is_walking()
        link.delay_s = 0
        while await rpc.code("robot.move"):  # A zero twist is the fresh act, once it is on time.
            await asyncio.sleep(0.1)
        await until(duck.is_walking, "the duck to go on")


@in_a_loop
async def test_a_partition_stops_the_duck_and_its_backlog_moves_nothing(duck):
    async with BadLink(duck.port) as link, agent(link.port, duck.drive_token) as rpc:
        async with repeating(lambda: rpc.notify("robot.move", vyaw=0.3)):
            await until(duck.is_walking)
            link.cut()
            await until(lambda: not duck.is_walking())
        late = [rpc.code("robot.move", vx=0.123), rpc.code("robot.do", skill="sit_toggle")]
        backlog = asyncio.gather(*late)
        await until(lambda: "holder" not in duck.state(), "the lease to lapse")
        link.heal()
        assert await backlog == [5, 5]
        assert duck.state()["move"]["requested"][0] == 0


@in_a_loop
async def test_a_peer_past_a_limit_is_closed_and_told_which(duck):
    async def flood(rpc):
        with contextlib.suppress(ConnectionError):
            while not rpc.socket.closed:
                await rpc.send_text("{}")
                await asyncio.sleep(0)

    for break_limit, code in (
        (lambda rpc: rpc.send_text(" " * 65_537), 1009),
        (lambda rpc: rpc.socket.send_bytes(b"{}"), 1003),
        (flood, 4429),
    ):
        async with agent(duck.port, duck.view_token) as rpc:
            await rpc.send_text("not JSON".ljust(65_536))
            assert await rpc.code("robot.mode") is None
            assert rpc.errors()[0]["code"] == -32700
            await break_limit(rpc)
            assert await rpc.closed() == code


@in_a_loop
async def test_peers_and_bare_connections_are_limited(duck):
    async with contextlib.AsyncExitStack() as stack:
        for _ in range(8):
            await stack.enter_async_context(agent(duck.port, duck.view_token))
        with pytest.raises(aiohttp.WSServerHandshakeError, match="429"):
            await stack.enter_async_context(agent(duck.port, duck.view_token))
        for _ in range(MAX_FROM_ONE_ADDRESS - 8):
            kept_alive = http.client.HTTPConnection("127.0.0.1", duck.port)
            stack.callback(kept_alive.close)
            kept_alive.request("GET", f"/icon.svg?token={duck.view_token}")
            kept_alive.getresponse().read()
        with pytest.raises(ConnectionError):
            duck.get("/session", duck.view_token)
    await until(lambda: duck.media_status()["peers"] == 0)
    assert duck.get("/session", duck.view_token).status == 200


@pytest.mark.sweep
@in_a_loop
async def test_silent_callers_are_dropped_and_a_silent_configd_admits_nobody(duck):
    """The three timeouts are tested together, so that the waits for them overlap."""
    supervisor = psutil.Process(duck.pid(daemon="configd"))
    configd = [supervisor, *supervisor.children(recursive=True)]
    with socket.create_connection(("127.0.0.1", duck.port), timeout=60) as slow_client:
        slow_client.sendall(b"GET /frame HT")
        async with (
            websocket(duck.port, "/agent", duck.view_token),
            agent(duck.port, duck.drive_token) as rpc,
        ):
            assert await asyncio.to_thread(slow_client.recv, 1) == b""
            try:
                for process in configd:
                    process.suspend()
                await until(lambda: "no ping was answered" in duck.log("mediad"))
                assert await rpc.closed() == 1013
                assert duck.get("/session", duck.drive_token).status == 503
            finally:
                for process in configd:
                    process.resume()
    # Just after a stall, configd refuses calls as too old.
    wait_for(lambda: ask(duck.socket(CONFIGD), "consent.status"))
    wait_for(lambda: duck.get("/session", duck.drive_token).status == 200)


@pytest.mark.slow
@in_a_loop
async def test_peers_are_told_when_configd_dies_or_mediad_stops_and_can_come_back(duck):
    def is_back():
        with contextlib.suppress(ConnectionError):
            return duck.get("/session", duck.drive_token).status == 200

    for daemon, number, code in (
        ("configd", signal.SIGKILL, 1013),
        ("mediad", signal.SIGTERM, 1001),
    ):
        async with agent(duck.port, duck.drive_token) as rpc:
            os.kill(duck.pid(daemon=daemon), number)
            assert await rpc.closed() == code
        wait_for(is_back)
