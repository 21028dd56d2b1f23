"""Our copies of the kernel's structures and constants, against its headers and a C compiler."""

import ctypes
import re
import subprocess

from actors.sensors.camera import videodev2
from actors.sensors.depth import spi
from tests.support.waiting import require_program

HEADERS = ("stddef.h", "sys/time.h", "linux/ioctl.h", "linux/videodev2.h", "linux/spi/spidev.h")


def assert_true_in_c(values):
    includes = (f"#include <{name}>" for name in HEADERS)
    checks = (f'_Static_assert({name} == {value}u, "{name}");' for name, value in values.items())
    command = [require_program("gcc"), "-fsyntax-only", "-xc", "-"]
    source = "\n".join((*includes, *checks))
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_video_structures_and_requests():
    named = {name: value for name, value in vars(videodev2).items() if name[0] != "_"}
    values = {name: value for name, value in named.items() if name.isupper() and name != "POINTER"}
    for structure in ctypes.Structure.__subclasses__():
        if structure.__module__ == videodev2.__name__:
            c_type = "struct v4l2" + re.sub("([A-Z])", r"_\1", structure.__name__).lower()
            values[f"sizeof({c_type})"] = ctypes.sizeof(structure)
            for field, _ in structure._fields_:
                if not field.startswith("reserved"):
                    values[f"offsetof({c_type}, {field})"] = getattr(structure, field).offset
    assert "offsetof(struct v4l2_buffer, timestamp)" in values
    assert_true_in_c(values)


def test_spi_transfers_and_requests():
    fields = ("tx_buf", "rx_buf", "len", "speed_hz", "delay_usecs", "bits_per_word")
    packed = spi.TRANSFER.pack(*range(1, len(fields) + 1))
    offsets = {
        f"offsetof(struct spi_ioc_transfer, {field})": packed.index(number)
        for number, field in enumerate(fields, 1)
    }
    constants = {
        "sizeof(struct spi_ioc_transfer)": spi.TRANSFER.size,
        "SPI_IOC_MESSAGE(1)": spi.SPI_IOC_MESSAGE_1,
        "SPI_IOC_WR_MODE": spi.SPI_IOC_WR_MODE,
        "SPI_MODE_3": spi.MODE,
    }
    assert_true_in_c(offsets | constants)
