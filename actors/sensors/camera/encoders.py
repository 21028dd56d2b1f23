"""Frames as H.264, JPEG, PNG and UYVY."""

import io
from fractions import Fraction

import av
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter
from PIL import Image

from protocols.media_messages import StillFormat
from protocols.media_settings import CameraSettings

KEYFRAME_EVERY_S = 1.0
KEYFRAME_GAP_S = 0.1
"""However often peers ask: keyframes are large, and they ask when the link is already short."""


class Converter:
    """To one pixel format. It keeps FFmpeg's tables from frame to frame."""

    def __init__(self, pixel_format: str, width: int, height: int) -> None:
        self._reformatter = VideoReformatter()
        self._shape = width, height, pixel_format
        self._range = None if pixel_format.startswith("rgb") else 1  # Video's 16 to 235.

    def __call__(self, frame: av.VideoFrame) -> av.VideoFrame:
        return self._reformatter.reformat(
            frame,
            *self._shape,
            interpolation="AREA",
            src_color_range=frame.color_range,
            dst_color_range=self._range,
            threads=1,
        )


class VideoEncoder:
    """Each frame gives its packet at once."""

    def __init__(self, camera: CameraSettings) -> None:
        self._convert = Converter("yuv420p", camera.width, camera.height)
        self._codec = codec = av.VideoCodecContext.create("libx264", "w")
        codec.width, codec.height, codec.pix_fmt = camera.width, camera.height, "yuv420p"
        codec.framerate, codec.time_base = Fraction(camera.fps), Fraction(1, camera.fps)
        codec.bit_rate, codec.thread_count = camera.bitrate_kbps * 1000, 1
        codec.options = {
            "preset": "ultrafast",
            "tune": "zerolatency",
            "profile": "baseline",
            "forced-idr": "1",
            # A buffer of a fifth of a second keeps a keyframe from holding up the link.
            "x264-params": f"keyint=infinite:vbv-maxrate={camera.bitrate_kbps}"
            f":vbv-bufsize={camera.bitrate_kbps // 5}",
        }
        self._count = 0
        self._keyframe_at = float("-inf")

    def encode(self, frame: av.VideoFrame, at: float, *, asked: bool) -> tuple[bytes, bool]:
        """The packet, and whether it is a keyframe."""
        keyframe = at - self._keyframe_at >= (KEYFRAME_GAP_S if asked else KEYFRAME_EVERY_S)
        if keyframe:
            self._keyframe_at = at
        frame = self._convert(frame)
        frame.pts, frame.time_base = self._count, self._codec.time_base
        frame.pict_type = PictureType.I if keyframe else PictureType.NONE
        self._count += 1
        return b"".join(map(bytes, self._codec.encode(frame))), keyframe


class StillEncoder:
    def __init__(self, camera: CameraSettings) -> None:
        self._camera = camera
        self._to_rgb = Converter("rgb24", camera.width, camera.height)
        self._to_uyvy = Converter("uyvy422", camera.width, camera.height)

    def encode(self, frame: av.VideoFrame, kind: StillFormat) -> tuple[bytes, int, int]:
        """The bytes, the width and the height."""
        if kind is StillFormat.UYVY:
            plane = self._to_uyvy(frame).planes[0]
            data, starts = memoryview(plane), range(0, plane.buffer_size, plane.line_size)
            rows = (data[start : start + 2 * frame.width] for start in starts)
            return b"".join(rows), frame.width, frame.height
        image = Image.fromarray(self._to_rgb(frame).to_ndarray())
        image, file = image.rotate(-self._camera.rotate, expand=True), io.BytesIO()
        image.save(file, kind, quality=self._camera.jpeg_quality, compress_level=1)
        return file.getvalue(), *image.size
