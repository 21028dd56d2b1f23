"""What the camera actor exchanges with its device threads and with mediad's socket actor."""

import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from protocols.actor_messages import Message, WorkerRequest
from protocols.errors import RpcError
from protocols.media import Ball, Device, VideoStep
from protocols.media_worker_messages import Still, TakeStill


class RunCamera(WorkerRequest):
    """Starts the camera worker. The reply, None, comes when it is about to end."""


class StopCamera(Message):
    pass


@dataclass
class PipelineDemand:
    """The outputs that are needed now. The actor sets them, and the pipeline thread reads them."""

    video: VideoStep | None = None
    features: bool = False
    keyframe: bool = False
    stills: Mapping[TakeStill, float] = field(default_factory=dict)
    """When each was asked for. The actor replaces this mapping, and never changes it in place."""
    wakeup: threading.Event = field(default_factory=threading.Event)


class StillsDone(Message):
    requests: frozenset[TakeStill]
    outcome: Still | RpcError


class DeviceChanged(Message):
    name: str


class BallDetection(Message):
    ball: Ball | None
    captured_at: float


class DeviceStatuses(Message):
    camera: Device
    microphone: Device
    speaker: Device
    video: VideoStep | None = None


def unix_us(monotonic_s: float) -> int:
    return round((time.time() - time.monotonic() + monotonic_s) * 1e6)
