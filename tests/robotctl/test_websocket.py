"""Network addresses, and both clients over a WebSocket to a fake server."""

import asyncio
import contextlib
import json
import logging
import threading
import traceback

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols import net, robot, table
from protocols.errors import Code, RpcError, UnreachableError
from protocols.services import ROBOTD
from protocols.via_and_priority import Via
from robotctl import Robot
from robotctl.address import resolve
from robotctl.errors import AddressError
from robotctl.remote_address import RemoteAddress
from robotctl.websocket import MAX_UNREAD
from tests.robotctl.fake_websocket_server import (
    accept_everything,
    fake_server,
    self_signed_tls,
    unresponsive_address,
)

SECRET = "5ec2e7"


@pytest.mark.parametrize(
    ("text", "url", "token"),
    [
        ("duck.local", "ws://duck.local:8080/agent", "other"),
        (" WSS://Duck:9/ \n", "wss://duck:9/agent", "other"),
        (f"http://127.0.0.1:8081/?token={SECRET}", "ws://127.0.0.1:8081/agent", SECRET),
        ("https://lab.example/duck/agent", "wss://lab.example:443/duck/agent", "other"),
        ("ws://[::1]", "ws://[::1]:8080/agent", "other"),
    ],
)
def test_an_address_is_read_as_people_write_it(text, url, token):
    assert RemoteAddress.parse(text, "other\r\n") == RemoteAddress(url, token)


@pytest.mark.parametrize(
    "text",
    ["ftp://d/?token=$", "ws://me:$@d", "ws://d:$", "ws://?token=$", "d/token=$", "d?token=$%0Ax"],
)
def test_a_bad_address_is_refused_without_being_quoted(text):
    with pytest.raises(AddressError) as refusal:
        RemoteAddress.parse(text.replace("$", SECRET))
    assert SECRET not in "".join(traceback.format_exception(refusal.value))


@given(
    st.sampled_from(["", "ws://", "ws://[", "https://d"]), st.text("d.:/[]@%?#1 é\0", max_size=9)
)
def test_any_text_is_refused_or_gives_an_address_that_reads_back_the_same(start, rest):
    with contextlib.suppress(AddressError):
        found = RemoteAddress.parse(start + rest)
        assert RemoteAddress.parse(found.url) == found


def test_the_environment_names_a_robot_unless_the_script_does(monkeypatch, root):
    monkeypatch.delenv("ROBOT_ROOT", raising=False)
    monkeypatch.setenv("ROBOT_ADDRESS", "duck")
    monkeypatch.setenv("ROBOT_TOKEN", SECRET)
    assert resolve(None) == RemoteAddress("ws://duck:8080/agent", SECRET)
    assert SECRET not in repr(resolve(None))
    assert resolve(root).robot.root == root
    monkeypatch.setenv("ROBOT_ROOT", str(root))
    with pytest.raises(AddressError, match="both set"):
        resolve(None)


def test_pings_are_answered_while_the_script_reads_nothing_and_the_oldest_events_are_dropped():
    answered = threading.Event()

    async def flood(websocket):
        for number in range(5 * MAX_UNREAD):
            refused = {"method": "m", "reason": str(number)}
            await websocket.send(json.dumps({"method": "robot.refused", "params": refused}))
        await (await websocket.ping())
        answered.set()
        await websocket.wait_closed()

    with fake_server(flood) as url, resolve(url).dial(ROBOTD) as connection:
        assert answered.wait(60)
        kept = [int(connection.next_event(robot.REFUSED, 60).reason)]
        while kept[-1] < 5 * MAX_UNREAD - 1:
            kept.append(int(connection.next_event(robot.REFUSED, 60).reason))
    assert kept == sorted(kept)
    assert MAX_UNREAD <= len(kept) < 5 * MAX_UNREAD


def test_what_the_network_may_not_carry_is_never_sent():
    received = []

    async def listen(websocket):
        received.extend([json.loads(text)["method"] async for text in websocket])

    with fake_server(listen) as url, resolve(url).dial(ROBOTD) as connection:
        with pytest.raises(RpcError, match=r"net\.connect is not available over the network"):
            connection.call(net.CONNECT, net.Connect(ssid="home", psk="password"))
        for method in table.METHODS.values():
            with contextlib.suppress(RpcError):
                connection.notify(method)
    assert received == [name for name, method in table.METHODS.items() if method.via & Via.NETWORK]


def test_the_token_reaches_no_log_no_error_and_no_proxy(caplog, monkeypatch, make_robot):
    def quote(websocket, request):
        return websocket.respond(401, f"bad header: {request.headers['Authorization']}")

    caplog.set_level(logging.DEBUG)
    quiet = logging.Logger("the fake server", logging.CRITICAL)
    with (
        unresponsive_address(listening=False) as dead,
        fake_server(process_request=quote, logger=quiet) as url,
    ):
        for name in ("ws_proxy", "http_proxy", "https_proxy"):
            monkeypatch.setenv(name, dead.replace("ws", "http"))
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(UnreachableError, match="bad header: Bearer") as refusal:
            make_robot(url, token=SECRET).health()
    assert refusal.value.code == Code.PERMISSION_DENIED
    assert SECRET not in caplog.text + "".join(traceback.format_exception(refusal.value))


def test_a_redirect_is_not_followed(make_robot):
    def redirect(websocket, _):
        response = websocket.respond(302, "")
        response.headers["Location"] = elsewhere
        return response

    with (
        fake_server() as elsewhere,
        fake_server(process_request=redirect) as url,
        pytest.raises(UnreachableError, match="no WebSocket answered"),
    ):
        make_robot(url, token=SECRET).health()


def test_a_client_that_is_dropped_disconnects():
    left = threading.Event()

    async def handler(websocket):
        await accept_everything(websocket)
        left.set()

    with fake_server(handler) as url:
        assert Robot(url).health().healthy
        assert left.wait(60)


def test_the_reason_for_a_close_is_quoted_and_the_next_call_connects_again(make_robot):
    handlers = [accept_everything, lambda websocket: websocket.close(1001, "mediad is stopping")]
    with (
        fake_server(lambda websocket: asyncio.ensure_future(handlers.pop()(websocket))) as url,
        make_robot(url) as duck,
    ):
        with pytest.raises(UnreachableError, match="mediad is stopping"):
            duck.health()
        assert duck.health().healthy


def test_tls_is_verified_and_each_mistake_is_named(root, make_robot):
    with fake_server(ssl=self_signed_tls(root)) as plain:
        secure = plain.replace("ws", "wss")
        with make_robot(secure, ca_file=root / "cert.pem") as duck:
            assert duck.health().healthy
        with pytest.raises(UnreachableError, match="not trusted"):
            make_robot(secure).health()
        with pytest.raises(UnreachableError, match="use wss://"):
            make_robot(plain).health()
        with pytest.raises(AddressError, match="not a PEM file"):
            make_robot(secure, ca_file=root / "key.pem").health()


def test_a_refused_connection_is_reported_in_the_system_s_words(make_robot):
    with (
        unresponsive_address(listening=False) as url,
        pytest.raises(UnreachableError, match=r"is not reachable \(Connection refused\): check"),
    ):
        make_robot(url).health()


@pytest.mark.sweep
def test_no_tls_connection_hangs_on_a_race_between_reading_and_writing(root):
    with fake_server(ssl=self_signed_tls(root)) as url:
        for _ in range(400):
            with Robot(url.replace("ws", "wss"), ca_file=root / "cert.pem") as duck:
                assert duck.health().healthy
