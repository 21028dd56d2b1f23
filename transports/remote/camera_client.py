"""The camera worker, as the network side sees it."""

import asyncio
import itertools
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Protocol

from actors.runtime.frame_ring import read_frame
from protocols import media_messages
from protocols.messages import Message
from transports.remote.auth import HttpError

MAX_STILLS = 4
_GRACE_S = 0.5


class MediaSink(Protocol):
    """The one session that has media."""

    anonymous: bool

    def show(self, packet: media_messages.VideoPacket) -> None: ...
    def play(self, sound: media_messages.AudioChunk) -> None: ...
    def end(self, reason: str) -> None: ...


class CameraClient:
    def __init__(self, role: str, tell: Callable[[Message], None]) -> None:
        self._role, self.tell = role, tell
        self._tickets = itertools.count(time.monotonic_ns())  # Never a predecessor's.
        self._awaited: dict[int, asyncio.Future[media_messages.Still | media_messages.NoStill]] = {}
        self.screen: MediaSink | None = None

    def want(self, *, stills: bool) -> media_messages.MediaDemand:
        video = self.screen is not None
        microphone = self.screen is not None and not self.screen.anonymous
        return media_messages.MediaDemand(
            self._role, stills=stills, video=video, microphone=microphone
        )

    async def take_png(self) -> bytes:
        if len(self._awaited) >= MAX_STILLS:
            raise _no_picture(f"{MAX_STILLS} are being taken already")
        ticket = next(self._tickets)
        self._awaited[ticket] = asyncio.get_running_loop().create_future()
        self.tell(media_messages.TakeStill(self._role, ticket, media_messages.StillFormat.PNG))
        try:
            async with asyncio.timeout(media_messages.STILL_TIMEOUT_S + _GRACE_S):
                still = await self._awaited[ticket]
        except TimeoutError:
            raise _no_picture("the camera is not answering") from None
        finally:
            del self._awaited[ticket]
        if isinstance(still, media_messages.NoStill):
            raise _no_picture(still.reason)
        if (png := read_frame(still.slot)) is None:
            raise _no_picture("it was overwritten before it could be sent")
        return png

    def deliver(self, still: media_messages.Still | media_messages.NoStill) -> None:
        if (awaited := self._awaited.get(still.ticket)) and not awaited.done():
            awaited.set_result(still)


def _no_picture(reason: str) -> HttpError:
    return HttpError(HTTPStatus.SERVICE_UNAVAILABLE, f"no picture: {reason}")
