"""The network's limits on connections, unread output and the size of an answer, on real mediad."""

import base64
import contextlib
import json
import socket

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.remote import TIMEOUT_S, RemoteDuck, agent, in_a_loop, until
from tests.support.socket_client import CallError
from tests.support.waiting import wait_for
from tests.support.webrtc_client import viewer

KIB = 1024


@pytest.fixture(scope="module")
def running():
    camera = {"backend": "tests.support.noisy_camera.Camera", "fps": 10, "jpeg_quality": 95}
    with RemoteDuck.running(camera=camera) as duck:
        duck.view_token = duck.token("view")
        duck.warm_camera()
        yield duck
        assert "Traceback" not in duck.log("mediad")


@pytest.fixture
def duck(running):
    running.wait_until_alone()
    return running


def open_agent(duck, tcp):
    """With `max_queue=1`, the library stops reading the socket until a message is taken."""
    url = f"ws://127.0.0.1:{duck.port}/agent?token={duck.view_token}"
    return connect(url, sock=tcp, max_queue=1, ping_interval=None, close_timeout=0)


def test_a_port_takes_96_connections_and_the_next_when_one_has_closed(duck):
    def dial(number):
        """Each loopback address stays under the limit for one address."""
        source = (f"127.0.0.{2 + number % 8}", 0)
        return socket.create_connection(("127.0.0.1", duck.port), TIMEOUT_S, source)

    def is_served(tcp):
        request = f"GET /icon.svg?token={duck.view_token} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n"
        answer = b""
        with contextlib.suppress(ConnectionError):
            tcp.sendall(request.encode())
            while b"</svg>" not in answer and (data := tcp.recv(64 * KIB)):
                answer += data
        return answer.startswith(b"HTTP/1.1 200")

    def one_more_is_served():
        with dial(96) as tcp:
            return is_served(tcp)

    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(dial(number)) for number in range(96)]
        assert all(map(is_served, held))
        assert not one_more_is_served()
        assert is_served(held[0])
        held[0].close()
        wait_for(one_more_is_served, "the free place to be given out")


@in_a_loop
async def test_a_peer_may_leave_3_mib_unread_but_past_4_it_alone_is_disconnected(duck):
    def ask_without_reading(peer, mib):
        """Each answer repeats its call's id, and so has a little over 32 KiB."""
        call = {"jsonrpc": "2.0", "id": "x" * 32 * KIB, "method": "hello"}
        for _ in range(32 * mib):
            peer.send(json.dumps(call | {"params": {"api_version": 41}}))

    def is_disconnected_for_not_reading():
        return "the peer is not reading its answers" in duck.log("mediad")

    def fall_behind():
        with socket.socket() as tcp:
            tcp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 * KIB)
            tcp.connect(("127.0.0.1", duck.port))
            with open_agent(duck, tcp) as peer:
                ask_without_reading(peer, 3)
                assert all("result" in json.loads(peer.recv(TIMEOUT_S)) for _ in range(32 * 3))
                assert not is_disconnected_for_not_reading()
                with contextlib.suppress(ConnectionClosed):
                    ask_without_reading(peer, 5)
                return wait_for(is_disconnected_for_not_reading, "the disconnection")

    async with agent(duck.port, duck.view_token) as other:
        await until(fall_behind)
        await until(lambda: duck.media_status()["peers"] == 1)
        assert await other.code("robot.health") is None


@in_a_loop
async def test_an_answer_over_256_kib_is_an_error_on_a_data_channel_and_whole_on_agent(duck):
    async with agent(duck.port, duck.view_token) as peer:
        picture = await peer.call("media.get_frame")
    assert len(picture["data"]) > 256 * KIB
    assert base64.b64decode(picture["data"]).endswith(b"\xff\xd9")

    async with viewer(duck.signalling_port, duck.view_token, media=False) as client:
        with pytest.raises(CallError, match=f"over {256 * KIB} bytes: ask on /agent"):
            await client.control.call("media.get_frame")
        assert await client.control.code("robot.health") is None
