"""`ice_servers`, with a STUN server of the test's own on loopback."""

import asyncio
import contextlib
import json

import pytest
from aioice import stun

from robotctl.testing.simulator_process import free_port
from tests.support.remote import RemoteDuck, in_a_loop
from tests.support.webrtc_client import viewer


class StunServer(asyncio.DatagramProtocol):
    """Tells each caller that it is behind a NAT at 127.0.0.2."""

    def connection_made(self, transport):
        self.transport = transport

    def datagram_received(self, data, caller):
        asked = stun.parse_message(data)
        answer = stun.Message(asked.message_method, stun.Class.RESPONSE, asked.transaction_id)
        answer.attributes["XOR-MAPPED-ADDRESS"] = ("127.0.0.2", caller[1])
        self.transport.sendto(bytes(answer), caller)


@pytest.mark.sweep
@in_a_loop
async def test_stun_is_asked_a_dead_relay_does_no_harm_and_its_password_needs_a_token():
    loop = asyncio.get_running_loop()
    server, _ = await loop.create_datagram_endpoint(StunServer, ("127.0.0.1", 0))
    public = f"stun:127.0.0.1:{server.get_extra_info('sockname')[1]}"
    relay = f"turn:127.0.0.1:{free_port()}?transport=tcp"
    login = {"username": "duck", "credential": "hush-hush"}
    web = {"anonymous_viewing": True, "ice_servers": [{"url": public}, {"url": relay, **login}]}
    with contextlib.closing(server), RemoteDuck.running(web=web, servo_power=False) as duck:
        token = duck.token("view")
        told = [json.loads(duck.get("/session", who).body)["ice_servers"] for who in (token, None)]
        assert told == [[{"urls": public}, {"urls": relay, **login}], [{"urls": public}]]
        async with viewer(duck.signalling_port, token, media=False) as client:
            assert any("127.0.0.2" in row and "srflx" in row for row in client.offer.splitlines())
            assert await client.control.code("media.status") is None
        assert login["credential"] not in duck.log("mediad")
