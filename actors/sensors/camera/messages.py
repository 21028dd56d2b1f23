"""What the camera actor exchanges with its device threads and with mediad's socket actor."""

import threading
import time
from dataclasses import dataclass, field

from protocols.actor_messages import Message
from protocols.errors import RpcError
from protocols.media import Ball, Device
from protocols.media_worker_messages import Still, TakeStill


@dataclass
class PipelineDemand:
    """The outputs that are needed now. The actor sets them, and the pipeline thread reads them."""

    video: bool = False
    features: bool = False
    keyframe: bool = False
    stills: frozenset[TakeStill] = frozenset()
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


def unix_us(monotonic_s: float) -> int:
    return round((time.time() - time.monotonic() + monotonic_s) * 1e6)
