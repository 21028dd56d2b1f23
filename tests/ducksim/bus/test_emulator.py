"""Tests the bus emulator with the unmodified dynamixel-sdk, which shares no code with it."""

from typing import Annotated

import dynamixel_sdk as sdk
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field, TypeAdapter, ValidationError

from actors.body.joints import HOME, JOINTS
from ducksim.bus.emulator import EmulatedBus
from ducksim.bus.packets import Deframer, InstructionPacket, packet
from protocols import bus_faults as faults
from protocols import dynamixel as dxl
from tests.support.bus import Pty

IDS = [joint.servo_id for joint in JOINTS]


class LongTimeoutPort(sdk.PortHandler):
    def setPacketTimeout(self, packet_length):  # noqa: N802
        self.setPacketTimeoutMillis(30_000)


@pytest.fixture
def wired(root):
    bus = EmulatedBus()
    clock = iter(range(10**6))
    pty = Pty(bus, lambda: next(clock), root / "bus")
    port = LongTimeoutPort(str(root / "bus"))
    port.openPort()
    yield bus, port, sdk.PacketHandler(2.0)
    port.closePort()
    pty.unplug()


@pytest.mark.parametrize("how", ["txRxPacket", "fastSyncRead"])
def test_the_stock_sdk_reads_every_position(wired, how):
    _, port, packets = wired
    group = sdk.GroupSyncRead(port, packets, 124, 12)
    for servo_id in IDS:
        group.addParam(servo_id)
    assert getattr(group, how)() == sdk.COMM_SUCCESS
    angles = [dxl.to_angle(group.getData(each, 132, 4)) for each in IDS]
    assert angles == pytest.approx(HOME, abs=dxl.RAD_PER_COUNT)


def test_torque_locks_the_eeprom_and_a_reboot_loses_torque_and_gains(wired):
    bus, port, packets = wired
    assert packets.ping(port, 23) == (1200, 0, 0)
    assert packets.write2ByteTxRx(port, 23, 84, 200) == (0, 0)
    assert packets.write1ByteTxRx(port, 23, 64, 1) == (0, 0)
    assert packets.write4ByteTxRx(port, 23, 20, 0) == (0, sdk.ERRNUM_ACCESS)
    assert (bus.gains[3], bus.torques[3]) == (200, True)
    assert packets.reboot(port, 23) == (0, 0)
    assert (bus.gains[3], bus.torques[3]) == (dxl.BOOT_GAIN, False)


def test_a_knee_without_its_homing_offset_is_an_eighth_of_a_turn_out(wired):
    bus, port, packets = wired
    packets.write4ByteTxRx(port, 23, 20, 0)
    assert packets.read4ByteTxRx(port, 23, 132)[0] == dxl.to_counts(HOME[3]) + 512
    packets.write4ByteTxRx(port, 23, 116, 2048 + 512)
    assert bus.goals[3] == pytest.approx(0)


def test_a_latched_error_raises_the_alert_bit(wired):
    bus, port, packets = wired
    bus.inject(faults.HardwareError(joint="mouth", cause="heat"))
    assert packets.read1ByteTxRx(port, 34, 70) == (4, 0, sdk.ERRBIT_ALERT)


params = st.lists(st.sampled_from([b"\xff", b"\xfd", b"\x00", b"\x17", b"\x7c"])).map(b"".join)
requests = st.builds(
    InstructionPacket,
    st.sampled_from([1, 23, 200, 254]),
    st.sampled_from([*dxl.Instruction, 9]),
    params,
)


@given(st.lists(st.tuples(requests, st.integers(0, 9))), st.integers(1, 50))
def test_requests_are_found_among_truncated_ones_however_they_are_split(sent, chunk):
    stream = b"".join(packet(*request)[:cut] + packet(*request) for request, cut in sent)
    deframer = Deframer()
    pieces = (stream[at : at + chunk] for at in range(0, len(stream), chunk))
    found = [request for piece in pieces for request in deframer.feed(piece)]
    assert found == [request for request, _ in sent]


@given(st.lists(requests.map(lambda request: packet(*request)) | st.binary()))
def test_no_request_breaks_the_bus(stream):
    bus = EmulatedBus()
    for data in stream:
        bus.receive(data, now=0)
    assert bus.receive(packet(34, dxl.Instruction.PING), now=1).startswith(dxl.HEADER + b"\x22")


def test_a_seed_fixes_the_noise():
    request = packet(200, dxl.Instruction.READ, bytes([124, 0, 12, 0]))
    first, again, other = (EmulatedBus(seed).receive(request, 0) for seed in (1, 1, 2))
    assert first == again != other


def test_an_invalid_fault_is_refused_with_the_reason():
    parser = TypeAdapter(Annotated[faults.BusFault, Field(discriminator="kind")])
    with pytest.raises(ValidationError, match="share"):
        parser.validate_python({"kind": "corrupt", "share": 5})
    with pytest.raises(ValueError, match=r"no joint is called 'knee'.*left_knee"):
        EmulatedBus().inject(parser.validate_python({"kind": "silent", "joint": "knee"}))
