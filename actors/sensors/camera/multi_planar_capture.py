"""Captures UYVY frames from a multi-planar V4L2 device, such as the ISP's main path."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import select
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from actors.sensors.camera import videodev2 as v4l2

BUFFERS = 4
"""With two, the ISP has nowhere to write every third frame."""
FRAME_TIMEOUT_S = 4.0

_CAPTURE = v4l2.V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE


class UyvyFrame(NamedTuple):
    rows: NDArray[np.uint8]
    """Two bytes for each pixel. The odd bytes are the brightness."""
    timestamp: float
    full_range: bool


class MultiPlanarCapture:
    """Raises OSError, or ValueError for a device that cannot give this size."""

    def __init__(self, device: Path, width: int, height: int) -> None:
        self._device = device
        with contextlib.ExitStack() as stack:
            self._fd = os.open(device, os.O_RDWR)
            stack.callback(os.close, self._fd)  # This also stops the stream, and frees the buffers.
            self._format = self._set_format(width, height)
            request = v4l2.Requestbuffers(BUFFERS, _CAPTURE, v4l2.V4L2_MEMORY_MMAP)
            self._ioctl(v4l2.VIDIOC_REQBUFS, request)
            self._maps = [stack.enter_context(self._map(index)) for index in range(request.count)]
            self._ioctl(v4l2.VIDIOC_STREAMON, ctypes.c_int(_CAPTURE))
            self._resources = stack.pop_all()

    def read(self) -> UyvyFrame | None:
        """Wait for the next frame. None if it was damaged on its way from the sensor."""
        if not select.select([self._fd], [], [], FRAME_TIMEOUT_S)[0]:
            raise TimeoutError(f"{self._device} has sent no frame for {FRAME_TIMEOUT_S:g} s")
        buffer = _buffer()
        self._ioctl(v4l2.VIDIOC_DQBUF, buffer)
        plane = buffer.m.contents
        data = self._maps[buffer.index][plane.data_offset : plane.bytesused]
        damaged = buffer.flags & v4l2.V4L2_BUF_FLAG_ERROR
        seconds, microseconds = buffer.timestamp
        self._ioctl(v4l2.VIDIOC_QBUF, buffer)
        height = self._format.height
        stride = self._format.plane_fmt[0].bytesperline
        if damaged or len(data) < height * stride:
            return None
        rows = np.frombuffer(data, np.uint8, height * stride).reshape(height, stride)
        return UyvyFrame(
            rows[:, : 2 * self._format.width],
            seconds + microseconds / 1e6,
            self._format.quantization == v4l2.V4L2_QUANTIZATION_FULL_RANGE,
        )

    def close(self) -> None:
        self._resources.close()

    def _set_format(self, width: int, height: int) -> v4l2.PixFormatMplane:
        request = v4l2.Format(_CAPTURE)
        wanted = (width, height, v4l2.V4L2_PIX_FMT_UYVY, v4l2.V4L2_FIELD_NONE)
        request.fmt.pix_mp = v4l2.PixFormatMplane(*wanted, num_planes=1)
        self._ioctl(v4l2.VIDIOC_S_FMT, request)
        given: v4l2.PixFormatMplane = request.fmt.pix_mp
        # The kernel driver silently picks the nearest format that it has.
        if (given.width, given.height, given.pixelformat) != wanted[:3]:
            kind = given.pixelformat.to_bytes(4, "little").decode(errors="replace")
            raise ValueError(
                f"{self._device} gives {given.width}x{given.height} {kind}, not {width}x{height} "
                "UYVY: change [media] quality, or width and height in [media.camera]"
            )
        return given

    def _map(self, index: int) -> mmap.mmap:
        """Map one buffer, and queue it for the kernel to fill."""
        buffer = _buffer(index)
        self._ioctl(v4l2.VIDIOC_QUERYBUF, buffer)
        plane = buffer.m.contents
        length, offset = plane.length, plane.m.mem_offset
        self._ioctl(v4l2.VIDIOC_QBUF, buffer)
        return mmap.mmap(self._fd, length, prot=mmap.PROT_READ, offset=offset)

    def _ioctl(self, request: int, argument: ctypes.Structure | ctypes.c_int) -> None:
        try:
            fcntl.ioctl(self._fd, request, argument)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._device)) from None


def _buffer(index: int = 0) -> v4l2.Buffer:
    planes = ctypes.pointer(v4l2.Plane())
    return v4l2.Buffer(index, _CAPTURE, memory=v4l2.V4L2_MEMORY_MMAP, m=planes, length=1)
