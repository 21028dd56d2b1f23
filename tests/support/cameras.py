"""The real camera backend, fed by FFmpeg's filters or by a pipe in place of a device."""

import time

import av

from actors.sensors.camera import v4l2


class Filters(v4l2.Camera):
    """`device` is a filter graph."""

    def open(self, settings):
        return av.open(settings.device, format="lavfi")

    def expose(self):
        # A filter's packets hold pointers, and so cannot be copied as a device's are.
        return v4l2._Exposure(next(self._container.decode(video=0)), time.monotonic())


class Pipe(v4l2.Camera):
    """`device` is a named pipe that carries raw frames."""

    def open(self, settings):
        size = f"{settings.width}x{settings.height}"
        options = {"video_size": size, "pixel_format": "yuyv422", "probesize": "32"}
        return av.open(settings.device, format="rawvideo", options=options)
