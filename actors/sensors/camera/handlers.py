"""Answers `media.*` inside the socket actor, with pictures straight from the ring."""

import base64
import itertools
import time
from collections.abc import Callable
from functools import partial

from actors.runtime.frame_ring import read_frame
from actors.runtime.handlers import handles, serves
from actors.runtime.inline_handlers import InlineHandlers
from actors.runtime.rpc_messages import Call
from actors.sensors.camera import intrinsics
from actors.sensors.camera.messages import DeviceStatuses
from protocols import media, media_messages
from protocols.errors import Code, RpcError
from protocols.media_messages import CAMERA_ROLE, NoStill, Still, StillFormat
from protocols.media_settings import MediaSettings
from protocols.messages import Message
from protocols.models import NoParams
from protocols.services import SOCKET_ROLE

_Refuse = Callable[[RpcError], None]

_WATCH_POLL_S = 0.05
_DOWN = media.Device(state=media.DeviceState.FAILED, reason="the camera worker is starting")


class _WatchDue(Message):
    pass


class MediaHandlers(InlineHandlers[MediaSettings]):
    def on_start(self) -> None:
        self._condition = DeviceStatuses(_DOWN, _DOWN, _DOWN)
        self._sessions = media_messages.Sessions("")
        self._numbers = itertools.count(time.monotonic_ns())  # Never a predecessor's.
        self._awaited_stills: dict[int, tuple[Callable[[Still, bytes], None], _Refuse]] = {}
        self._camera_is_up = self._polling = self._taking = False

    def on_worker_up(self, role: str) -> None:
        if role == CAMERA_ROLE:
            self._camera_is_up = True
            self.on_subscriptions_changed()

    def on_worker_down(self, role: str) -> None:
        if role == self._sessions.role:
            self._sessions = media_messages.Sessions("")
        if role == CAMERA_ROLE:
            self._camera_is_up, self._condition = False, DeviceStatuses(_DOWN, _DOWN, _DOWN)
            for ticket in list(self._awaited_stills):
                self._on_no_still(NoStill(ticket, "the camera worker died"))

    def on_subscriptions_changed(self) -> None:
        watched = media.PICTURE.name in self.subscribed_events
        if self._camera_is_up:
            self.tell(CAMERA_ROLE, media_messages.MediaDemand(SOCKET_ROLE, stills=watched))
        if not self._polling:
            self._on_watch_due(_WatchDue())

    @handles(DeviceStatuses)
    def _on_condition(self, condition: DeviceStatuses) -> None:
        self._condition = condition

    @handles(media_messages.Sessions)
    def _on_sessions(self, sessions: media_messages.Sessions) -> None:
        self._sessions = sessions

    @serves(media.STATUS)
    def _status(self, _: Call[NoParams]) -> media.Status:
        condition, sessions = self._condition, self._sessions
        return media.Status(
            camera=condition.camera,
            microphone=condition.microphone,
            speaker=condition.speaker,
            session_open=sessions.peers > 0,
            peers=sessions.peers,
            watching=sessions.watching,
            port=sessions.port,
            signalling_port=sessions.signalling_port,
        )

    @serves(media.VIDEO)
    def _video(self, _: Call[NoParams]) -> media.Video:
        if fault := self._camera_fault():
            raise RpcError(Code.INTERNAL, f"no video: {fault}")
        camera = self.settings.camera
        return media.Video(
            width=camera.width,
            height=camera.height,
            rotate=camera.rotate,
            mono_ns=time.monotonic_ns(),
            real_ns=time.time_ns(),
            intrinsics=intrinsics.intrinsics(camera),
        )

    @serves(media.WATCH, media.FEATURES)
    def _subscribe(self, _: Call[media.Watch | media.Sample]) -> media.Streaming:
        return media.Streaming(unavailable=self._camera_fault())

    @serves(media.FRAME)
    def _frame(self, call: Call[NoParams]) -> None:
        def answer(still: Still, data: bytes) -> None:
            header = media.RawFrame(
                width=still.width,
                height=still.height,
                bytes=len(data),
                captured_at_unix_us=still.captured_at_unix_us,
                rotate=self.settings.camera.rotate,
            )
            self.answer(call, header, trailer=data)

        self._take(StillFormat.UYVY, answer, partial(self.answer, call))

    @serves(media.GET_FRAME)
    def _get_frame(self, call: Call[NoParams]) -> None:
        def answer(still: Still, data: bytes) -> None:
            self.answer(call, _picture(still, data))

        self._take(StillFormat.JPEG, answer, partial(self.answer, call))

    @handles(_WatchDue)
    def _on_watch_due(self, due: _WatchDue) -> None:
        def push(still: Still, data: bytes) -> None:
            self._taking = False
            self.publish(media.PICTURE, _picture(still, data))

        def skip(_: RpcError) -> None:
            self._taking = False

        self._polling = media.PICTURE.name in self.subscribed_events
        if self._polling:
            self.send_after(_WATCH_POLL_S, due)
            if not self._taking and self.clients.is_due(media.PICTURE.name):
                self._taking = True
                self._take(StillFormat.JPEG, push, skip)

    def _take(
        self, kind: StillFormat, then: Callable[[Still, bytes], None], refuse: _Refuse
    ) -> None:
        ticket = next(self._numbers)
        self._awaited_stills[ticket] = then, refuse
        if self._camera_is_up:
            self.tell(CAMERA_ROLE, media_messages.TakeStill(SOCKET_ROLE, ticket, kind))
        else:
            self._on_no_still(NoStill(ticket, str(_DOWN.reason)))

    @handles(Still)
    def _on_still(self, still: Still) -> None:
        data = read_frame(still.slot)
        if data is None:
            self._on_no_still(NoStill(still.ticket, "newer ones overwrote it: try again"))
        elif awaited := self._awaited_stills.pop(still.ticket, None):
            awaited[0](still, data)

    @handles(NoStill)
    def _on_no_still(self, refusal: NoStill) -> None:
        if awaited := self._awaited_stills.pop(refusal.ticket, None):
            awaited[1](RpcError(Code.INTERNAL, f"no frame: {refusal.reason}"))

    def _camera_fault(self) -> str | None:
        camera = self._condition.camera
        return camera.reason if camera.state is media.DeviceState.FAILED else None


def _picture(still: Still, jpeg: bytes) -> media.Picture:
    return media.Picture(
        width=still.width,
        height=still.height,
        data=base64.b64encode(jpeg).decode(),
        captured_at_unix_us=still.captured_at_unix_us,
    )
