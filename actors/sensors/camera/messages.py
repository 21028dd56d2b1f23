"""What mediad's threads tell the camera actor, and what that tells the desk."""

from protocols.media import Ball, Device
from protocols.messages import Message


class DeviceChanged(Message):
    name: str


class BallDetection(Message):
    """What one frame shows, from the camera alone."""

    ball: Ball | None
    captured_at: float


class DeviceStatuses(Message):
    camera: Device
    microphone: Device
    speaker: Device
