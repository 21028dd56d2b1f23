"""Serves the `media.*` methods on mediad's socket. Still pictures come from the camera worker."""

import base64
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from actors.runtime.dispatch import handles, serves
from actors.runtime.frame_ring import read_frame
from actors.runtime.inline_handlers import InlineHandlers
from actors.runtime.rpc_messages import Call
from actors.sensors.camera.behaviour_viewers import BehaviourViewers
from actors.sensors.camera.camera_on_demand import CameraOnDemand, CameraTimerDue
from actors.sensors.camera.intrinsics import lens_and_source
from actors.sensors.camera.messages import DeviceStatuses
from protocols import consent, media, table
from protocols.actor_messages import Message
from protocols.base_models import NoParams
from protocols.errors import Code, RpcError
from protocols.media_settings import MediaSettings
from protocols.media_worker_messages import (
    CAMERA_ROLE,
    STILL_TIMEOUT_S,
    BehavioursWatching,
    MediaDemand,
    Still,
    StillFormat,
    TakeStill,
    WebStatus,
)
from protocols.services import SOCKET_ROLE

_WATCH_POLL_S = 0.05
_VIEWERS_POLL_S = 0.5
_WEB_RESTART_S = 5.0
"""How long a web worker's last status stays in force while that worker restarts."""
_IDLE = media.Device()


class _WatchDue(Message):
    pass


class _ViewersDue(Message):
    pass


class _WebOverdue(Message):
    pass


class MediaHandlers(InlineHandlers[MediaSettings]):
    def on_start(self) -> None:
        self._devices = DeviceStatuses(_IDLE, _IDLE, _IDLE)
        self._camera = CameraOnDemand(self, self._on_camera_ended)
        self._web_demand = MediaDemand()
        self._web = WebStatus("")
        self._polling = False
        self._watch_still_pending = False
        self._viewers = BehaviourViewers(self.clients)
        self._has_viewers = False

    def before_call(self, call: Call[Any]) -> None:
        if call.caller.peer.behaviour and table.METHODS[call.method].needs_consent:
            self._viewers.admit(call.caller, self.now())
            if not self._has_viewers:
                self._on_viewers_due(_ViewersDue())

    @handles(_ViewersDue)
    def _on_viewers_due(self, due: _ViewersDue) -> None:
        # A restarting web worker has no privacy indicator, so a viewer counts until it is back.
        self._has_viewers = self._web.restarting or self._viewers.any_watching(self.now())
        self._report_viewers()
        if self._has_viewers:
            self.send_after(_VIEWERS_POLL_S, due)

    def _report_viewers(self) -> None:
        if self._web.role and not self._web.restarting:
            self.tell(self._web.role, BehavioursWatching(self._has_viewers))

    def on_worker_up(self, role: str) -> None:
        if role == CAMERA_ROLE:
            self._devices = DeviceStatuses(_IDLE, _IDLE, _IDLE)
            self._camera.on_worker_up()

    def on_worker_down(self, role: str) -> None:
        if role == self._web.role and not self._web.restarting:
            self._on_web_status(WebStatus(""))
        if role == self._web_demand.role:
            self._on_web_demand(MediaDemand())
        if role == CAMERA_ROLE:
            self._camera.on_worker_down()

    def on_subscriptions_changed(self) -> None:
        self._on_web_demand(self._web_demand)
        if not self._polling:
            self._on_watch_due(_WatchDue())

    @handles(MediaDemand)
    def _on_web_demand(self, demand: MediaDemand) -> None:
        self._web_demand = demand
        stills = demand.stills or media.PICTURE.name in self.subscribed_events
        features = media.SEEN.name in self.subscribed_events
        self._camera.set_demand(replace(demand, stills=stills, features=features))

    @handles(TakeStill)
    def _on_take_still(self, request: TakeStill) -> None:
        self._camera.take_still(request)

    @handles(CameraTimerDue)
    def _on_camera_timer(self, _: CameraTimerDue) -> None:
        self._camera.on_timer()

    def _on_camera_ended(self, error: RpcError | None) -> None:
        def closed(device: media.Device) -> media.Device:
            return media.Device(reason=error.message if error else device.reason)

        self._devices = DeviceStatuses(
            closed(self._devices.camera),
            closed(self._devices.microphone),
            closed(self._devices.speaker),
        )

    @handles(DeviceStatuses)
    def _on_device_statuses(self, devices: DeviceStatuses) -> None:
        self._devices = devices

    @handles(WebStatus)
    def _on_web_status(self, web: WebStatus) -> None:
        self._web = web
        self._viewers.set_consent(web.consent)
        self._report_viewers()
        if web.restarting:
            self.send_after(_WEB_RESTART_S, _WebOverdue())
            # Until the next web worker is up, none can report a withdrawal of consent.
            self.host.subscribe(consent.SUBSCRIBE, NoParams(), self._on_grants)
        else:
            self.host.unsubscribe(consent.SUBSCRIBE)

    def _on_grants(self, event: consent.Grants | RpcError) -> None:
        self._viewers.set_consent(isinstance(event, consent.Grants) and event.consent)

    @handles(_WebOverdue)
    def _on_web_overdue(self, _: _WebOverdue) -> None:
        if self._web.restarting:
            self._on_web_status(WebStatus(""))

    @serves(media.STATUS)
    def _status(self, _: Call[NoParams]) -> media.Status:
        return media.Status(
            **vars(self._devices),
            session_open=self._web.peers > 0,
            peers=self._web.peers,
            watching=self._web.watching + (1 if self._has_viewers else 0),
            port=self._web.port,
            signalling_port=self._web.signalling_port,
        )

    @serves(media.TLS_AUTHORITY)
    def _tls_authority(self, _: Call[NoParams]) -> media.TlsAuthority:
        return media.TlsAuthority(pem=self._web.tls_authority)

    @serves(media.VIDEO)
    def _video(self, call: Call[NoParams]) -> media.Video:
        """For the peer that has the video, at its present size. For others, at that of stills."""
        if fault := self._camera_fault():
            raise RpcError(Code.INTERNAL, f"no video: {fault}")
        camera = self.settings.camera
        lens, source = lens_and_source(self.settings)
        intrinsics = media.Intrinsics(
            fx=lens.fx,
            fy=lens.fy,
            cx=lens.cx,
            cy=lens.cy,
            calibrated=source != "fov_deg",
            source=source,
            distortion=lens.distortion if any(lens.distortion) else None,
        )
        video = media.Video(
            width=camera.width,
            height=camera.height,
            rotate=camera.rotate,
            mono_ns=time.monotonic_ns(),
            real_ns=time.time_ns(),
            intrinsics=intrinsics,
        )
        if (step := self._devices.video) and call.caller.peer == self._web.video_peer:
            return video.scaled_to(step.width, step.height)
        return video

    @serves(media.WATCH, media.FEATURES)
    def _subscribe(self, _: Call[media.Watch | media.Sample]) -> media.Streaming:
        return media.Streaming(unavailable=self._camera_fault())

    @serves(media.FRAME, media.GET_FRAME)
    def _frame(self, call: Call[NoParams]) -> None:
        kind = StillFormat.UYVY if call.method == media.FRAME.name else StillFormat.JPEG
        self._request_still(kind, partial(self._answer_with_still, call, kind))

    def _answer_with_still(
        self, call: Call[NoParams], kind: StillFormat, still: Still | RpcError
    ) -> None:
        if isinstance(still, RpcError):
            self.answer(call, RpcError(Code.INTERNAL, f"no frame: {still.message}"))
        elif (data := read_frame(still.slot)) is None:
            message = "no frame: newer ones overwrote it: try again"
            self.answer(call, RpcError(Code.INTERNAL, message))
        elif kind is StillFormat.JPEG:
            self.answer(call, _picture(still, data))
        else:
            header = media.RawFrame(
                width=still.width,
                height=still.height,
                bytes=len(data),
                captured_at_unix_us=still.captured_at_unix_us,
                rotate=self.settings.camera.rotate,
            )
            self.answer(call, header, trailer=data)

    @handles(_WatchDue)
    def _on_watch_due(self, due: _WatchDue) -> None:
        self._polling = media.PICTURE.name in self.subscribed_events
        if self._polling:
            self.send_after(_WATCH_POLL_S, due)
            if not self._watch_still_pending and self.clients.is_due(media.PICTURE.name):
                self._watch_still_pending = True
                self._request_still(StillFormat.JPEG, self._publish_still)

    def _publish_still(self, still: Still | RpcError) -> None:
        self._watch_still_pending = False
        if isinstance(still, Still) and (jpeg := read_frame(still.slot)):
            self.publish(media.PICTURE, _picture(still, jpeg))

    def _request_still(self, kind: StillFormat, then: Callable[[Still | RpcError], None]) -> None:
        self.host.request_worker(SOCKET_ROLE, TakeStill(kind), then, STILL_TIMEOUT_S)

    def _camera_fault(self) -> str | None:
        camera = self._devices.camera
        return camera.reason if camera.state is media.DeviceState.FAILED else None


def _picture(still: Still, jpeg: bytes) -> media.Picture:
    return media.Picture(
        width=still.width,
        height=still.height,
        data=base64.b64encode(jpeg).decode(),
        captured_at_unix_us=still.captured_at_unix_us,
    )
