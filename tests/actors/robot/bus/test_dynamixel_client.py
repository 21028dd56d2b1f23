"""Tests each workaround for dynamixel-sdk, and the handling of arbitrary reply bytes."""

import os
import time
import tty

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.robot.bus.dynamixel_client import DynamixelClient
from actors.robot.bus.serial_port import SerialPort
from ducksim.bus.packets import StatusPacket, fast_status, packet, status
from protocols import dynamixel as dxl
from protocols.dynamixel import Instruction, Register

IDS = (200, 20, 21)
header_like = st.lists(st.sampled_from([b"\xff", b"\xfd", b"\x00", b"\xff\xff\xfd"]), min_size=12)
blocks = st.binary(min_size=12, max_size=12) | header_like.map(lambda parts: b"".join(parts)[:12])
readings = st.fixed_dictionaries(dict.fromkeys(IDS, blocks)).map(
    lambda found: {each: found[each] for each in IDS}
)
both_reads = pytest.mark.parametrize("fast", [True, False])


class ScriptedPort:
    """A serial port that answers every request with the same reply, `chunk` bytes at a time."""

    def __init__(self, reply=b"", chunk=4096):
        self.reply = reply
        self.chunk = chunk
        self.sent = b""
        self.unread = b""

    def send(self, data):
        self.sent = data
        self.unread = self.reply
        return len(data)

    def receive(self, wait_s):
        data, self.unread = self.unread[: self.chunk], self.unread[self.chunk :]
        return data


def reply_of(data, fast, errors=(0, 0, 0)):
    answers = [
        StatusPacket(each, error, data[each]) for each, error in zip(data, errors, strict=True)
    ]
    return fast_status(answers, len(IDS), 12) if fast else b"".join(map(status, answers))


def read(reply, fast, chunk=4096):
    return DynamixelClient(ScriptedPort(reply, chunk), timeout_s=60).sync_read(
        IDS, dxl.MOTION, fast
    )


@pytest.fixture
def silent_port():
    """A real serial port on which nothing answers, and the other end of its pty."""
    master, slave = os.openpty()
    tty.setraw(slave)
    port = SerialPort(os.ttyname(slave))
    port.open()
    with os.fdopen(master, "wb", buffering=0) as far_end:
        yield port, far_end
    port.close()
    os.close(slave)


def test_waiting_sleeps_for_our_timeout_and_not_the_sdks(silent_port):
    started = time.monotonic()
    cpu = time.thread_time()
    assert DynamixelClient(silent_port[0], timeout_s=0.4).ping(1) is None
    assert time.monotonic() - started >= 0.39
    assert time.thread_time() - cpu < 0.05


def test_the_wall_clock_is_never_consulted(silent_port, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", None)
        assert DynamixelClient(silent_port[0], timeout_s=0.01).ping(1) is None


def test_endless_noise_ends_at_the_deadline():
    port = ScriptedPort()
    port.receive = lambda wait_s: b"\x55" * 64
    assert DynamixelClient(port, timeout_s=0.01).sync_read(IDS, dxl.MOTION, fast=True) == {}


def test_an_exception_does_not_leave_the_port_in_use():
    port = ScriptedPort(status(StatusPacket(1, 0, b"\xb0\x04\x34")))
    client = DynamixelClient(port, timeout_s=60)
    port.send = None
    with pytest.raises(TypeError):
        client.ping(1)
    del port.send
    assert client.ping(1) == 1200


def test_a_hung_up_device_raises_only_os_error(silent_port):
    port, far_end = silent_port
    client = DynamixelClient(port, timeout_s=0.01)
    far_end.close()
    for call in (lambda: client.ping(1), lambda: port.send(b"0"), lambda: client.set_baud(57_600)):
        with pytest.raises(OSError):  # noqa: PT011 - the errno depends on the call
            call()


def test_a_port_that_nobody_reads_never_blocks_a_write(silent_port):
    for _ in range(1000):
        accepted = silent_port[0].send(bytes(1024))
    assert accepted == 0
    assert (
        DynamixelClient(silent_port[0], timeout_s=0.01).sync_read(IDS, dxl.MOTION, fast=True) == {}
    )


def test_a_ping_matches_the_example_in_the_protocol_manual():
    port = ScriptedPort()
    DynamixelClient(port, timeout_s=60).ping(1)
    assert port.sent == bytes.fromhex("FF FF FD 00 01 03 00 01 19 4E")


@given(blocks)
def test_requests_are_stuffed(data):
    port = ScriptedPort()
    DynamixelClient(port, timeout_s=60).sync_write(Register("any", 116, 12), {20: data})
    params = bytes([116, 0, 12, 0, 20]) + data
    assert port.sent == packet(dxl.BROADCAST_ID, Instruction.SYNC_WRITE, params)


def test_unstuffing_is_right_after_the_first_escape():
    data = dict.fromkeys(IDS, bytes.fromhex("ff ff fd 00 00 ff fd fd 00 00 00 00"))
    assert read(reply_of(data, fast=False), fast=False) == data


@both_reads
@given(readings, st.integers(1, 80))
def test_any_data_arrives_intact_however_it_is_split(fast, data, chunk):
    assert read(reply_of(data, fast), fast, chunk) == data


def test_negative_values_keep_their_sign():
    assert dxl.HOMING_OFFSET.decode(bytes.fromhex("00 fe ff ff"), start=20) == -512


@both_reads
def test_an_alert_is_tolerated_and_an_error_is_not(fast):
    data = dict.fromkeys(IDS, bytes(12))
    assert list(read(reply_of(data, fast, errors=(0, dxl.ALERT, 7)), fast)) == [200, 20]


@both_reads
@given(readings, st.data())
def test_a_damaged_reply_yields_only_the_true_data_before_the_damage(fast, data, draw):
    reply = bytearray(reply_of(data, fast))
    at = draw.draw(st.integers(0, len(reply) - 1))
    if draw.draw(st.booleans()):
        reply[at] ^= draw.draw(st.integers(1, 255))
    else:
        del reply[at:]
    found = list(read(bytes(reply), fast).items())
    assert len(found) < len(IDS)
    assert found == list(data.items())[: len(found)]


def test_a_fast_reply_shows_which_device_did_not_answer():
    answers = [StatusPacket(200, 0, bytes(12)), StatusPacket(20, 0, bytes(12))]
    assert list(read(fast_status(answers, len(IDS), 12), fast=True)) == [200, 20]


@both_reads
def test_a_late_reply_to_another_request_is_rejected(fast):
    reply = reply_of(dict.fromkeys(IDS, bytes(12)), fast)
    client = DynamixelClient(ScriptedPort(reply), timeout_s=60)
    assert client.sync_read(IDS, dxl.SUPPLY, fast) == {}
    assert client.sync_read(IDS[::-1], dxl.MOTION, fast) == {}
    assert client.ping(200) is None


fragments = st.binary(max_size=9) | st.sampled_from(
    [dxl.HEADER, dxl.HEADER + b"\xc8\x00\x00\x55", packet(200, 0x55), packet(0xFE, 0x55)]
)


@both_reads
@given(st.lists(fragments).map(b"".join))
def test_arbitrary_bytes_yield_nothing(fast, noise):
    assert read(noise, fast) == {}
    assert not DynamixelClient(ScriptedPort(noise), timeout_s=60).write(200, dxl.TORQUE, 1)
