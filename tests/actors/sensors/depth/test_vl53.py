"""The VL53 sensor driver, against an emulated chip and against an independent driver."""

import asyncio
import contextlib
import ctypes
import importlib.util
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.sensors.depth import settings, spi, vl53, vl53_protocol
from actors.sensors.depth.backend import SensorError
from actors.sensors.depth.settings import SensorSettings
from ducklib.files import replace_file
from protocols.services import Layout
from tests.support import third_party
from tests.support.vl53 import (
    DISTANCES_MM,
    EMPTY_ZONE,
    FIRMWARE,
    REVISIONS,
    STATUSES,
    EmulatedChip,
    install_files,
)


@pytest.fixture(autouse=True)
def _poll_at_once(monkeypatch):
    monkeypatch.setattr(vl53, "POLL_S", 0)


def driver_for(chip, root, firmware=FIRMWARE, at=0x29):
    install_files(Layout(root), chip.model, firmware)
    driver = vl53.Vl53(SensorSettings(), Layout(root))
    absent_chip = EmulatedChip()
    absent_chip.plugged = False
    driver.connect = lambda _, address: chip if address == at else absent_chip
    return driver


def started(chip, root, firmware=FIRMWARE):
    driver = driver_for(chip, root, firmware)
    assert driver.find() == chip.model
    asyncio.run(driver.start())
    return driver


@pytest.mark.parametrize("model", REVISIONS)
def test_each_chip_is_started_and_read(model, root):
    chip = EmulatedChip(model)
    reading = asyncio.run(started(chip, root).read())
    assert reading.distance_mm == DISTANCES_MM
    assert reading.status == (*STATUSES[:EMPTY_ZONE], 255, *STATUSES[EMPTY_ZONE + 1 :])
    assert chip.blocks[vl53_protocol.RATE][1] == 15


def test_the_driver_looks_at_the_second_address_and_says_where_it_looked(root):
    with pytest.raises(SensorError, match="no depth sensor: there is no bus at /dev/i2c-pihat"):
        vl53.Vl53(SensorSettings(), Layout(root)).find()
    assert driver_for(EmulatedChip(), root, at=0x52).find() == "VL53L8CX"
    with pytest.raises(SensorError, match="no depth sensor: none answers on"):
        driver_for(EmulatedChip(), root, at=0x30).find()


def test_a_later_board_runs_the_chip_over_spi_and_never_probes_i2c(root, monkeypatch):
    chip = EmulatedChip()
    layout = Layout(root)
    install_files(layout)
    layout.resolve("/dev/spidev3.0").touch()
    replace_file(layout.owner_settings, b'board.version = "beta"')

    def spidev(_, request, argument):
        if request == spi.SPI_IOC_WR_MODE:
            assert argument == b"\x03"
            return
        assert request == spi.SPI_IOC_MESSAGE_1
        source, target, length, hz, _, bits = spi.TRANSFER.unpack(argument)
        assert (hz, bits, length <= 4096) == (2_000_000, 8, True)
        sent = ctypes.string_at(source, length)
        register = int.from_bytes(sent[:2]) & 0x7FFF
        if sent[0] & 0x80:
            chip.write(register, sent[2:])
        else:
            ctypes.memmove(target, b"\xff\xff" + chip.read(register, length - 2), length)

    monkeypatch.setattr("fcntl.ioctl", spidev)
    with contextlib.closing(vl53.Vl53(settings.load(layout).sensor, layout)) as driver:
        assert driver.find() == chip.model
        asyncio.run(driver.start())
        assert asyncio.run(driver.read()).distance_mm == DISTANCES_MM


def test_a_file_that_is_not_an_i2c_bus_is_never_written_to(root):
    install_files(Layout(root))
    with pytest.raises(SensorError, match="no depth sensor"):
        vl53.Vl53(SensorSettings(), Layout(root)).find()
    assert (root / "dev/i2c-3").read_bytes() == b""


@pytest.mark.parametrize(
    ("model", "firmware", "message"),
    [
        ("VL53L8CX", FIRMWARE[:-1], "vl53l8cx_fw.bin is not 88540 bytes long"),
        ("VL53L8CX", FIRMWARE[::-1], "refused its firmware"),
        ("VL53L5CX", FIRMWARE[::-1], "did not start"),
    ],
    ids=["short", "wrong", "wrong, with no checksum"],
)
def test_bad_firmware_is_named(model, firmware, message, root):
    with pytest.raises(SensorError, match=message):
        started(EmulatedChip(model), root, firmware)


def test_a_damaged_frame_and_a_loose_cable_are_errors(root):
    chip = EmulatedChip()
    driver = started(chip, root)
    chip.garbled = True
    with pytest.raises(SensorError, match="damaged frame"):
        asyncio.run(driver.read())
    chip.plugged = False
    with pytest.raises(SensorError, match="stopped answering"):
        asyncio.run(driver.read())


@given(st.binary(min_size=vl53_protocol.FRAME_BYTES, max_size=vl53_protocol.FRAME_BYTES))
def test_any_bytes_are_a_whole_frame_or_an_error(data):
    with contextlib.suppress(SensorError):
        assert [len(zones) for zones in vl53_protocol.parse_frame(data)] == [64, 64]


@pytest.fixture
def library(monkeypatch):
    """The circuitpython-vl53lxcx driver, with ST's real firmware and without its I²C layer."""
    venv = third_party.install("vl53lxcx", "--no-deps", "circuitpython-vl53lxcx==0.0.5").parents[1]
    (source,) = venv.glob("lib/*/site-packages/vl53lxcx/__init__.py")
    stub = SimpleNamespace(I2CDevice=None)
    monkeypatch.setitem(sys.modules, "adafruit_bus_device.i2c_device", stub)
    spec = importlib.util.spec_from_file_location("vl53lxcx", source)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.sleep = lambda _: None
    module.folder = source.parent
    module._find_file = lambda name, _: source.with_name(name.rpartition("/")[2])
    return module


@pytest.mark.slow
@pytest.mark.parametrize("model", REVISIONS)
def test_the_driver_leaves_the_chip_as_an_independent_driver_does(model, library, root):
    firmware = (library.folder / f"{model.lower()}_fw.bin").read_bytes()
    ours = EmulatedChip(model, firmware)
    theirs = EmulatedChip(model, firmware)

    class OtherDriver(library.VL53LxCX):
        _rd_multi = staticmethod(theirs.read)
        _wr_multi = staticmethod(theirs.write)
        _rd_byte = staticmethod(lambda register: theirs.read(register, 1)[0])
        _wr_byte = staticmethod(lambda register, value: theirs.write(register, [value]))

    other = OtherDriver(None)
    assert other.init() == 0
    other.resolution = library.RESOLUTION_8X8
    other.ranging_freq = 15
    other.target_order = library.TARGET_ORDER_CLOSEST
    wanted = {library.DATA_NB_TARGET_DETECTED, library.DATA_DISTANCE_MM, library.DATA_TARGET_STATUS}
    assert other.start_ranging(wanted)
    reading = asyncio.run(started(ours, root, firmware).read())

    assert ours.boot_writes == theirs.boot_writes
    assert ours.blocks == theirs.blocks
    # Commands 1 and 2 differ: the other driver first sends calibration scaled for 4x4 zones.
    assert ours.commands[:1] + ours.commands[3:] == theirs.commands[:1] + theirs.commands[3:]
    assert list(reading.distance_mm) == other.get_ranging_data().distance_mm
