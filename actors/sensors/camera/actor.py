"""Opens the devices that are wanted, and passes on what their threads make."""

import itertools
import logging
from dataclasses import replace
from functools import partial

from actors.runtime.actor import Actor
from actors.runtime.backends import resolve
from actors.runtime.handlers import handles
from actors.sensors.camera import audio_loops, ball_transform, intrinsics
from actors.sensors.camera.backends import Audio
from actors.sensors.camera.demand import MAX_STILLS_WAITING, PipelineDemand
from actors.sensors.camera.device_thread import DeviceLoop, DeviceThread, Inbox
from actors.sensors.camera.messages import BallDetection, DeviceChanged, DeviceStatuses
from protocols import media, media_messages, state
from protocols.media import Device, DeviceState
from protocols.media_settings import MediaSettings
from protocols.messages import Message
from protocols.services import SOCKET_ROLE

LINGER_S = 5.0
"""The camera stays open this long after a still, for the next one."""
STALLED_S = 5.0
HUNG_S = 30.0

_REVIEW_S = 0.5

log = logging.getLogger(__name__)


class _Review(Message):
    pass


class _StillOverdue(Message):
    ticket: int


class _PoseOverdue(Message):
    pass


class CameraActor(Actor[MediaSettings]):
    late_imports = tuple(f"{__package__}.{name}" for name in ("pipeline", "v4l2", "alsa"))

    def on_start(self) -> None:
        self._wants: dict[str, media_messages.MediaDemand] = {}
        self._stills: dict[int, media_messages.TakeStill] = {}
        self._still_tickets = itertools.count()
        self._linger_until = 0.0
        self._reviewing = False
        self._inbox, self._orders = Inbox(), PipelineDemand()
        self._placer, self._playlist = ball_transform.BallTransform(), audio_loops.PlaybackQueue()
        duties = {"camera": self._film, "microphone": self._record, "speaker": self._play}
        self._keepers = {
            name: DeviceThread(name, begin, partial(self._inbox.put, DeviceChanged(name)))
            for name, begin in duties.items()
        }
        self._devices = dict.fromkeys(duties, Device())
        self.watch(self._inbox.fd, self._read_inbox)

    def on_worker_up(self, role: str) -> None:
        if role == SOCKET_ROLE:
            self.tell(SOCKET_ROLE, DeviceStatuses(**self._devices))

    def on_worker_down(self, role: str) -> None:
        self._wants.pop(role, None)
        self._review()

    def on_subscriptions_changed(self) -> None:
        wanted = media.SEEN.name in self.subscribed_events
        if wanted and not self._orders.features:
            self.subscribe(
                state.SUBSCRIBE, state.Subscribe(hz=ball_transform.STATE_HZ), self._hear_robotd
            )
        elif self._orders.features and not wanted:
            self.unsubscribe(state.SUBSCRIBE)
        self._orders.features = wanted
        self._review()

    # These three run on their keepers' threads, so that not even an import holds up the actor.

    def _film(self) -> DeviceLoop:
        from actors.sensors.camera.pipeline import FramePipeline  # Brings in av and numpy.

        return FramePipeline(self.launch, self.settings, self._orders, self._inbox.put)

    def _record(self) -> DeviceLoop:
        return audio_loops.CaptureLoop(self._audio().open_microphone(), self._inbox.put)

    def _play(self) -> DeviceLoop:
        return audio_loops.PlaybackLoop(self._audio().open_speaker(), self._playlist)

    def _audio(self) -> Audio:
        settings = self.settings.audio
        audio: Audio = resolve(settings.backend)(self.launch.layout, settings)
        return audio

    def _read_inbox(self) -> None:
        for message in self._inbox.take():
            if isinstance(message, media_messages.AudioChunk):
                self._pass_on(message, [w for w in self._wants.values() if w.microphone])
            elif isinstance(message, media_messages.VideoPacket):
                self._pass_on(message, [w for w in self._wants.values() if w.video])
            else:
                self.dispatch(message)

    def _pass_on(self, message: Message, wants: list[media_messages.MediaDemand]) -> None:
        for want in wants:
            self.tell(want.role, message)

    @handles(media_messages.MediaDemand)
    def _on_want(self, want: media_messages.MediaDemand) -> None:
        if (
            want.video
            and not self._wants.get(want.role, media_messages.MediaDemand(want.role)).video
        ):
            self._orders.keyframe = True
        self._wants[want.role] = want
        self._review()

    @handles(media_messages.KeyframeRequest)
    def _on_want_keyframe(self, _: media_messages.KeyframeRequest) -> None:
        self._orders.keyframe = True

    @handles(media_messages.AudioChunk)
    def _on_sound(self, heard: media_messages.AudioChunk) -> None:
        if not self._playlist.add(heard, self.now()):
            self.drops.count("sounds that the speaker would play late")
        self._review()

    @handles(media_messages.TakeStill)
    def _on_take_still(self, request: media_messages.TakeStill) -> None:
        if len(self._stills) >= MAX_STILLS_WAITING:
            reason = f"{MAX_STILLS_WAITING} pictures are already being taken"
            self.tell(request.role, media_messages.NoStill(request.ticket, reason))
            return
        ticket = next(self._still_tickets)
        self._stills[ticket] = request
        self._orders.stills.append((ticket, request.format))
        self._orders.bell.set()
        self._linger_until = self.now() + LINGER_S
        self.send_after(media_messages.STILL_TIMEOUT_S, _StillOverdue(ticket))
        self._review()

    @handles(media_messages.Still)
    def _on_still(self, still: media_messages.Still) -> None:
        if request := self._stills.pop(still.ticket, None):
            self.tell(request.role, replace(still, ticket=request.ticket))

    @handles(_StillOverdue)
    def _on_still_overdue(self, overdue: _StillOverdue) -> None:
        self._refuse(
            overdue.ticket, f"the camera gave no frame in {media_messages.STILL_TIMEOUT_S:g} s"
        )

    def _refuse(self, ticket: int, reason: str) -> None:
        if request := self._stills.pop(ticket, None):
            self.tell(request.role, media_messages.NoStill(request.ticket, reason))

    @handles(BallDetection)
    def _on_sighting(self, sighting: BallDetection) -> None:
        self._placer.note_sighting(sighting)
        self._publish_sightings()
        self.send_after(
            sighting.captured_at + ball_transform.MAX_POSE_AGE_S - self.now(), _PoseOverdue()
        )

    def _hear_robotd(self, news: object) -> None:
        if isinstance(news, state.State):
            self._placer.note_state(news)
            self._publish_sightings()

    @handles(_PoseOverdue)
    def _publish_sightings(self, _: _PoseOverdue | None = None) -> None:
        for sighting in self._placer.take(self.now()):
            at = sighting.captured_at
            seen = media.Features(
                t_ns=round(at * 1e9), captured_at_unix_us=intrinsics.unix_us(at), ball=sighting.ball
            )
            self.publish(media.SEEN, seen, at=at)

    @handles(DeviceChanged)
    def _on_device_changed(self, changed: DeviceChanged) -> None:
        device = self._keepers[changed.name].device
        self._note(changed.name, device)
        if changed.name == "camera" and device.state is DeviceState.FAILED:
            for ticket in list(self._stills):
                self._refuse(ticket, device.reason or "")

    def _note(self, name: str, device: Device) -> None:
        if device != self._devices[name]:
            if device.state is DeviceState.FAILED:
                log.warning("the %s has failed, and will be retried: %s", name, device.reason)
            else:
                log.info("the %s is %s", name, device.state)
            self._devices[name] = device
            self.tell(SOCKET_ROLE, DeviceStatuses(**self._devices))

    @handles(_Review)
    def _on_review(self, _: _Review) -> None:
        self._reviewing = False
        for name, keeper in self._keepers.items():
            blocked_s = keeper.blocked_s(self.now())
            if blocked_s > HUNG_S:
                # Nothing but the end of its process gets a thread out of a driver.
                log.error("the %s has hung for %g s: starting afresh", name, HUNG_S)
                self.exit()
            stalled = Device(state=DeviceState.FAILED, reason=f"no answer for {STALLED_S:g} s")
            self._note(name, stalled if blocked_s > STALLED_S else keeper.device)
        self._review()

    def _review(self) -> None:
        now, wants, orders = self.now(), self._wants.values(), self._orders
        orders.video = any(want.video for want in wants)
        stills = now < self._linger_until or any(want.stills for want in wants)
        wanted = {
            "camera": orders.video or orders.features or stills,
            "microphone": any(want.microphone for want in wants),
            "speaker": self._playlist.is_playing(now),
        }
        for name, keeper in self._keepers.items():
            keeper.want(wanted[name])
        busy = any(wanted.values()) or any(k.blocked_s(now) for k in self._keepers.values())
        if busy and not self._reviewing:
            self._reviewing = True
            self.send_after(_REVIEW_S, _Review())
