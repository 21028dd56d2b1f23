"""What the camera actor asks of the darkroom's thread."""

import threading
from collections import deque
from dataclasses import dataclass, field

from protocols.media_messages import StillFormat

MAX_STILLS_WAITING = 64


@dataclass
class PipelineDemand:
    video: bool = False
    features: bool = False
    keyframe: bool = False
    stills: deque[tuple[int, StillFormat]] = field(
        default_factory=lambda: deque(maxlen=MAX_STILLS_WAITING)
    )
    """Each with the ticket that its `Still` will bear."""
    bell: threading.Event = field(default_factory=threading.Event)
