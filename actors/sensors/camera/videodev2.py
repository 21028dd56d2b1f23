"""The parts of linux/videodev2.h that multi-planar capture needs. A test compares the two."""

from ctypes import (
    POINTER,
    Structure,
    Union,
    c_int,
    c_int32,
    c_long,
    c_uint8,
    c_uint16,
    c_uint32,
    c_ulong,
    c_void_p,
    sizeof,
)

V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE = 9
V4L2_MEMORY_MMAP = 1
V4L2_FIELD_NONE = 1
V4L2_QUANTIZATION_FULL_RANGE = 1
V4L2_BUF_FLAG_ERROR = 0x40
V4L2_PIX_FMT_UYVY = int.from_bytes(b"UYVY", "little")
V4L2_CID_EXPOSURE = 0x00980911
V4L2_CID_ANALOGUE_GAIN = 0x009E0903


class PlanePixFormat(Structure):
    _fields_ = (("sizeimage", c_uint32), ("bytesperline", c_uint32), ("reserved", c_uint16 * 6))


class PixFormatMplane(Structure):
    _fields_ = (
        ("width", c_uint32),
        ("height", c_uint32),
        ("pixelformat", c_uint32),
        ("field", c_uint32),
        ("colorspace", c_uint32),
        ("plane_fmt", PlanePixFormat * 8),
        ("num_planes", c_uint8),
        ("flags", c_uint8),
        ("ycbcr_enc", c_uint8),
        ("quantization", c_uint8),
        ("xfer_func", c_uint8),
        ("reserved", c_uint8 * 7),
    )


class _AnyFormat(Union):
    # Another of the union's members holds a pointer, and that sets its alignment.
    _fields_ = (("pix_mp", PixFormatMplane), ("raw_data", c_uint8 * 200), ("pointer", c_void_p))


class Format(Structure):
    _fields_ = (("type", c_uint32), ("fmt", _AnyFormat))


class Requestbuffers(Structure):
    _fields_ = (
        ("count", c_uint32),
        ("type", c_uint32),
        ("memory", c_uint32),
        ("capabilities", c_uint32 * 2),
    )


class _PlaneMemory(Union):
    _fields_ = (("mem_offset", c_uint32), ("userptr", c_ulong))


class Plane(Structure):
    _fields_ = (
        ("bytesused", c_uint32),
        ("length", c_uint32),
        ("m", _PlaneMemory),
        ("data_offset", c_uint32),
        ("reserved", c_uint32 * 11),
    )


class Buffer(Structure):
    _fields_ = (
        ("index", c_uint32),
        ("type", c_uint32),
        ("bytesused", c_uint32),
        ("flags", c_uint32),
        ("field", c_uint32),
        ("timestamp", c_long * 2),
        ("timecode", c_uint32 * 4),
        ("sequence", c_uint32),
        ("memory", c_uint32),
        ("m", POINTER(Plane)),
        ("length", c_uint32),
        ("reserved2", c_uint32),
        ("reserved", c_uint32),
    )


class Control(Structure):
    _fields_ = (("id", c_uint32), ("value", c_int32))


_WRITES = 1
_READS_AND_WRITES = 3


def _request(direction: int, number: int, size: int) -> int:
    return direction << 30 | size << 16 | ord("V") << 8 | number


VIDIOC_S_FMT = _request(_READS_AND_WRITES, 5, sizeof(Format))
VIDIOC_REQBUFS = _request(_READS_AND_WRITES, 8, sizeof(Requestbuffers))
VIDIOC_QUERYBUF = _request(_READS_AND_WRITES, 9, sizeof(Buffer))
VIDIOC_QBUF = _request(_READS_AND_WRITES, 15, sizeof(Buffer))
VIDIOC_DQBUF = _request(_READS_AND_WRITES, 17, sizeof(Buffer))
VIDIOC_STREAMON = _request(_WRITES, 18, sizeof(c_int))
VIDIOC_S_CTRL = _request(_READS_AND_WRITES, 28, sizeof(Control))
