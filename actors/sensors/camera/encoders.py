"""Encodes frames as H.264 video, or as JPEG, PNG or UYVY stills."""

import io
import itertools
from fractions import Fraction

import av
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter
from PIL import Image

from protocols.media import VideoStep
from protocols.media_settings import CameraSettings
from protocols.media_worker_messages import StillFormat

KEYFRAME_EVERY_S = 1.0
KEYFRAME_GAP_S = 0.1
"""The shortest time between keyframes. They are large, and viewers request them most often when
the link is already congested."""


class Converter:
    """Converts frames to one size and pixel format, reusing FFmpeg's scaler between frames."""

    def __init__(self, pixel_format: str, width: int, height: int) -> None:
        self._reformatter = VideoReformatter()
        self._shape = width, height, pixel_format
        self._range = None if pixel_format.startswith("rgb") else 1  # 1: limited range, 16-235.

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
    """Buffers no frames: each one comes out at once, as one packet."""

    def __init__(self, step: VideoStep) -> None:
        self.step = step
        self._convert = Converter("yuv420p", step.width, step.height)
        self._codec = codec = av.VideoCodecContext.create("libx264", "w")
        codec.width, codec.height = step.width, step.height
        codec.pix_fmt = "yuv420p"
        codec.framerate = Fraction(step.fps)
        codec.time_base = Fraction(1, step.fps)
        codec.bit_rate = step.bitrate_kbps * 1000
        codec.thread_count = 1
        codec.options = {
            "preset": "ultrafast",
            "tune": "zerolatency",
            "profile": "baseline",
            "forced-idr": "1",
            # A 0.2 s rate-control buffer limits how long one keyframe can occupy the link.
            "x264-params": f"keyint=infinite:vbv-maxrate={step.bitrate_kbps}"
            f":vbv-bufsize={step.bitrate_kbps // 5}",
        }
        self._frame_numbers = itertools.count()
        self._keyframe_at = float("-inf")

    def encode(
        self, frame: av.VideoFrame, at: float, *, force_keyframe: bool
    ) -> tuple[bytes, bool]:
        """Returns the packet, and whether it is a keyframe."""
        keyframe = at - self._keyframe_at >= (
            KEYFRAME_GAP_S if force_keyframe else KEYFRAME_EVERY_S
        )
        if keyframe:
            self._keyframe_at = at
        frame = self._convert(frame)
        frame.pts = next(self._frame_numbers)
        frame.time_base = self._codec.time_base
        frame.pict_type = PictureType.I if keyframe else PictureType.NONE
        return b"".join(map(bytes, self._codec.encode(frame))), keyframe


class StillEncoder:
    def __init__(self, camera: CameraSettings) -> None:
        self._camera = camera
        self._to_rgb = Converter("rgb24", camera.width, camera.height)
        self._to_uyvy = Converter("uyvy422", camera.width, camera.height)

    def encode(self, frame: av.VideoFrame, kind: StillFormat) -> tuple[bytes, int, int]:
        """Returns the bytes, the width and the height."""
        if kind is StillFormat.UYVY:
            plane = self._to_uyvy(frame).planes[0]
            starts = range(0, plane.buffer_size, plane.line_size)
            rows = (memoryview(plane)[start : start + 2 * frame.width] for start in starts)
            return b"".join(rows), frame.width, frame.height
        image = Image.fromarray(self._to_rgb(frame).to_ndarray())
        image = image.rotate(-self._camera.rotate, expand=True)
        file = io.BytesIO()
        image.save(file, kind, quality=self._camera.jpeg_quality, compress_level=1)
        return file.getvalue(), *image.size
