"""Given damaged input, each of our parsers either reads it or raises its documented error.

A target takes bytes, asserts what must hold, and returns whether the parser accepted them.
`./dev test --sweep tests/fuzz` runs a hundred times as many trials.
"""

import json
import random

import pytest
from pydantic import ValidationError
from zeroconf import ServiceInfo

from actors.robot.bus.dynamixel_client import DynamixelClient
from ducklib.safe_text import safe
from ducksim.bus.packets import packet
from protocols import ble, discovery, flock_messages, rpc, table
from protocols import dynamixel as dxl
from protocols.base_models import explain
from protocols.capability_manifest import microduck
from protocols.errors import RpcError
from protocols.file_parsing import DocumentError
from protocols.web_wire_formats import Signal
from robotctl.errors import AddressError
from robotctl.remote_address import RemoteAddress
from tests.actors.robot.bus.test_dynamixel_client import IDS, ScriptedPort, reply_of
from tests.fuzz.mutation import mutate
from tests.protocols.test_parsing import FILES, read
from tests.support.flock_bus import every_kind
from tests.transports.ble.test_session import PIN, Harness, line, login
from transports.webrtc.teleop import Teleop

TRIALS = 400
BROKER = {"url": "mqtts://[::1]:8883", "username": "duck", "password": "secret"}
REQUESTS = [
    line("hello", api_version=41),
    line("robot.move", vx=0.1, vy=0, vyaw=-0.5),
    line("robot.look", x=1, y=0, z=0),
    line("net.connect", ssid="café", psk="password"),
    line("system.setName", name="ada"),
    line("update.apply", component="daemon", target={"ref": "main"}),
    line("flock.join", flock="pond", name="ada", broker=BROKER),
    line("flock.talk", text="hi", to="bo"),
]
REPLIES = [
    b'{"jsonrpc":"2.0","id":1,"result":{"accepted":true}}',
    b'{"jsonrpc":"2.0","id":"a","error":{"code":1,"message":"busy"}}',
    b'{"jsonrpc":"2.0","method":"robot.state","params":{"t":1}}',
]
SIGNALS = [
    b'{"type":"startSession","peerId":"mediad","media":false}',
    b'{"type":"peer","sessionId":"s","sdp":{"type":"answer","sdp":"v=0\\r\\n"}}',
    b'{"type":"peer","sessionId":"s","ice":{"candidate":"candidate:1","sdpMLineIndex":1}}',
]
PAIRS = [f"{k}={v}".encode() for k, v in discovery.write_txt(microduck("ada"), "duck").items()]


def request(data):
    parsed = rpc.parse_request(data)
    try:
        if isinstance(parsed, rpc.Malformed):
            raise parsed.error
        method = table.METHODS.get(parsed.method, table.METHODS["hello"])
        params = method.decode_params(parsed.params)
    except RpcError as error:
        assert len(error.message) < 1000
        assert rpc.parse_reply(rpc.error_line(parsed.id, error)).error.code == error.code
        return False
    assert method.decode_params(json.loads(method.encode_params(params))) == params
    return True


def reply(data):
    try:
        parsed = rpc.parse_reply(data)
        if error := getattr(parsed, "error", None):
            assert rpc.parse_reply(rpc.error_line(parsed.id, error)).error.message == error.message
        elif isinstance(parsed, rpc.Response):
            table.METHODS["robot.stop"].decode_result(parsed.result)
    except RpcError:
        return False
    return True


def ble_chunks(data):
    size = len(data) % 20 + 1
    phone = Harness()
    chunks = [data[at : at + size] for at in range(0, len(data), size)]
    replies = phone.talk(*chunks, b"\n")
    passed = [call.method for call in phone.gateway.calls]
    if PIN.encode() not in data:
        assert not phone.gate.authenticated
        assert passed == []
    assert ble.AUTHENTICATE not in passed
    return bool(passed) or any("api_version" in reply for reply in replies)


def bus_reply(data):
    """The data is also tried in a packet with a valid CRC, which random damage rarely gives."""
    found = {}
    for received in (data, packet(data[4] if data[4:] else 0, dxl.Instruction.STATUS, data[8:-2])):
        for fast in (True, False):
            part = DynamixelClient(ScriptedPort(received, 7), timeout_s=60).sync_read(
                IDS, dxl.MOTION, fast
            )
            assert list(part) == list(IDS[: len(part)])
            assert all(len(block) == dxl.MOTION.size for block in part.values())
            found |= part
    return bool(found)


def signal(data):
    try:
        return bool(Signal.model_validate_json(data).model_dump_json())
    except ValidationError as error:
        assert len(explain(error).encode()) < 2000
        return False


def teleop(data):
    channel = Teleop(0.5, 0.0)
    channel.telemetry(0.01, 0.0)
    try:
        calls = channel.receive(data, 0.1)
    except RpcError:
        return False
    for call in calls:
        table.METHODS[call.method].decode_params(call.params)
    assert channel.receive(data, 0.2) == []
    return bool(channel.telemetry(0.01, 0.2).model_dump_json())


def txt_record(data):
    kind = discovery.SERVICE_TYPE
    pairs = ServiceInfo(kind, f"ada.{kind}", properties=data).properties
    robot = discovery.read_record("ada", "", 0, pairs, ())
    assert not robot or (robot.n_verbs >= 0 and "\x1b" not in safe(robot.manifest_id))
    return bool(robot)


def flock_message(data):
    try:
        message = flock_messages.decode(data)
    except flock_messages.MalformedError:
        return False
    assert flock_messages.decode(flock_messages.encode(message)) == message
    return True


def address(data):
    try:
        found = RemoteAddress.parse(data.decode(errors="surrogateescape"))
    except AddressError:
        return False
    assert RemoteAddress.parse(found.url).url == found.url
    return True


def document(model):
    def target(data):
        try:
            read(model, data)
        except DocumentError as error:
            assert len(str(error)) < 4000
            return False
        return True

    return target


TARGETS = {
    "request": (request, REQUESTS),
    "reply": (reply, REPLIES),
    "BLE chunks": (ble_chunks, [login(PIN) + REQUESTS[3], login("000000") + b"".join(REQUESTS)]),
    "bus reply": (
        bus_reply,
        [reply_of(dict.fromkeys(IDS, b"\xff" * 12), f) for f in (True, False)],
    ),
    "signal": (signal, SIGNALS),
    "teleop": (teleop, [b'{"seq":1,"ack":0,"move":{"vx":0.1,"vy":0,"vyaw":0},"mouth":{"open":1}}']),
    "TXT record": (txt_record, [b"".join(bytes([len(pair)]) + pair for pair in PAIRS)]),
    "flock message": (flock_message, list(map(flock_messages.encode, every_kind()))),
    "address": (address, [b"wss://[::1]:8443/agent?token=abc", "http://küche.local/".encode()]),
    **{model.__module__: (document(model), [text.encode()]) for model, text in FILES.items()},
}


@pytest.mark.parametrize("trials", [TRIALS, pytest.param(100 * TRIALS, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("name", TARGETS)
def test_damaged_input_is_read_or_refused(name, trials):
    target, samples = TARGETS[name]
    assert all(map(target, samples))
    rng = random.Random(name)
    outcomes = set()
    for _ in range(trials):
        data = mutate(rng, rng.choice(samples))
        try:
            outcomes.add(target(data))
        except Exception as error:
            error.add_note(f"the input: {data!r:.1000}")
            raise
    assert outcomes == {True, False}
