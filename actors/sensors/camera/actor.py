"""mediad's camera worker: opens the devices that are in demand, and distributes their output."""

import contextlib
import logging
import time
from functools import partial

from actors.runtime.actor import Actor
from actors.runtime.class_loader import resolve
from actors.runtime.dispatch import handles
from actors.sensors.camera import messages
from actors.sensors.camera.backends import Audio
from actors.sensors.camera.ball_transform import MAX_POSE_AGE_S, STATE_HZ, BallTransform
from actors.sensors.camera.device_thread import DeviceLoop, DeviceThread, Inbox
from actors.sensors.camera.speaker_queue import PlaybackQueue
from ducklib.rate_limiter import RateLimiter
from protocols import media, robot, state
from protocols.actor_messages import Message
from protocols.base_models import NoParams
from protocols.errors import Code, RpcError
from protocols.media import Device, DeviceState
from protocols.media_settings import MediaSettings
from protocols.media_worker_messages import (
    AudioChunk,
    KeyframeRequest,
    MediaDemand,
    TakeStill,
    VideoPacket,
)
from protocols.services import SOCKET_ROLE
from protocols.volume import gain_at

KEEP_OPEN_S = 5.0
"""The camera stays open this long after a still picture, in case another is requested."""
STALLED_S = 5.0
HUNG_S = 30.0
MAX_STILLS_WAITING = 64

_CHECK_S = 0.5

log = logging.getLogger(__name__)


class _CheckDue(Message):
    pass


class _PoseOverdue(Message):
    pass


class CameraActor(Actor[MediaSettings]):
    late_imports = tuple(f"{__package__}.{name}" for name in ("pipeline", "head_camera", "alsa"))

    def on_start(self) -> None:
        self._demands: dict[str, MediaDemand] = {}
        self._pipeline_demand = messages.PipelineDemand()
        self._keep_open_until = 0.0
        self._check_scheduled = False
        self._inbox = Inbox()
        self._transform = BallTransform()
        self._playback = PlaybackQueue()
        self._volume_reads = RateLimiter(per_s=1)
        loops = {"camera": self._run_camera, "microphone": self._record, "speaker": self._play}
        self._threads = {
            name: DeviceThread(name, loop, partial(self._inbox.put, messages.DeviceChanged(name)))
            for name, loop in loops.items()
        }
        self._devices = dict.fromkeys(loops, Device())
        self.watch(self._inbox.fd, self._read_inbox)

    def on_worker_up(self, role: str) -> None:
        if role == SOCKET_ROLE:
            self.tell(SOCKET_ROLE, messages.DeviceStatuses(**self._devices))

    def on_worker_down(self, role: str) -> None:
        self._demands.pop(role, None)
        self._update_devices()

    def on_subscriptions_changed(self) -> None:
        wanted = media.SEEN.name in self.subscribed_events
        if not wanted:
            self.unsubscribe(state.SUBSCRIBE)
        elif not self._pipeline_demand.features:
            self.subscribe(state.SUBSCRIBE, state.Subscribe(hz=STATE_HZ), self._on_robot_state)
        self._pipeline_demand.features = wanted
        self._update_devices()

    # The next four methods run on the device threads, so a slow import cannot block the actor.

    def _run_camera(self) -> DeviceLoop:
        from actors.sensors.camera.pipeline import FramePipeline  # Imports av and numpy.

        pipeline = FramePipeline(self.launch, self.settings, self._pipeline_demand, self._inbox.put)
        return pipeline.capture()

    def _record(self) -> DeviceLoop:
        with contextlib.closing(self._audio_backend().open_microphone()) as microphone:
            while True:
                self._inbox.put(AudioChunk(microphone.read(), time.monotonic()))
                yield

    def _play(self) -> DeviceLoop:
        return self._playback.play(self._audio_backend().open_speaker())

    def _audio_backend(self) -> Audio:
        audio: Audio = resolve(self.settings.audio.backend)(self.launch.layout, self.settings.audio)
        return audio

    def _read_inbox(self) -> None:
        for message in self._inbox.take():
            if isinstance(message, AudioChunk | VideoPacket):
                for demand in self._demands.values():
                    if demand.video if isinstance(message, VideoPacket) else demand.microphone:
                        self.tell(demand.role, message)
            else:
                self.dispatch(message)

    @handles(MediaDemand)
    def _on_demand(self, demand: MediaDemand) -> None:
        previous = self._demands.get(demand.role, MediaDemand(demand.role))
        if demand.video and not previous.video:
            self._pipeline_demand.keyframe = True
        self._demands[demand.role] = demand
        self._update_devices()

    @handles(KeyframeRequest)
    def _on_keyframe_request(self, _: KeyframeRequest) -> None:
        self._pipeline_demand.keyframe = True

    @handles(AudioChunk)
    def _on_audio_for_speaker(self, chunk: AudioChunk) -> None:
        if self._volume_reads.allow(self.now()):
            self.request(robot.VOLUME, NoParams(), self._on_volume)
        if not self._playback.add(chunk, self.now()):
            self.drops.count("sounds that the speaker would play late")
        self._update_devices()

    def _on_volume(self, answer: robot.Volume | RpcError) -> None:
        if isinstance(answer, robot.Volume):
            self._playback.gain = gain_at(answer.volume)

    @handles(TakeStill)
    def _on_take_still(self, request: TakeStill) -> None:
        if len(self._pipeline_demand.stills) < MAX_STILLS_WAITING:
            self._pipeline_demand.stills |= {request}
            self._pipeline_demand.wakeup.set()
        else:
            reason = f"{MAX_STILLS_WAITING} pictures are already being taken"
            self.reply(request, RpcError(Code.INTERNAL, reason))
        self._keep_open_until = self.now() + KEEP_OPEN_S
        self._update_devices()

    @handles(messages.StillsDone)
    def _on_stills_done(self, done: messages.StillsDone) -> None:
        self._pipeline_demand.stills -= done.requests
        for request in done.requests:
            self.reply(request, done.outcome)

    @handles(messages.BallDetection)
    def _on_detection(self, detection: messages.BallDetection) -> None:
        self._transform.add_detection(detection)
        self._publish_detections()
        self.send_after(detection.captured_at + MAX_POSE_AGE_S - self.now(), _PoseOverdue())

    def _on_robot_state(self, event: object) -> None:
        if isinstance(event, state.State):
            self._transform.add_state(event)
            self._publish_detections()

    @handles(_PoseOverdue)
    def _publish_detections(self, _: _PoseOverdue | None = None) -> None:
        for detection in self._transform.take(self.now()):
            at = detection.captured_at
            features = media.Features(
                t_ns=round(at * 1e9), captured_at_unix_us=messages.unix_us(at), ball=detection.ball
            )
            self.publish(media.SEEN, features, at=at)

    @handles(messages.DeviceChanged)
    def _on_device_changed(self, changed: messages.DeviceChanged) -> None:
        device = self._threads[changed.name].device
        self._report(changed.name, device)
        if changed.name == "camera" and device.state is DeviceState.FAILED:
            error = RpcError(Code.INTERNAL, device.reason or "")
            self._on_stills_done(messages.StillsDone(self._pipeline_demand.stills, error))

    def _report(self, name: str, device: Device) -> None:
        if device != self._devices[name]:
            if device.state is DeviceState.FAILED:
                log.warning("the %s has failed, and will be retried: %s", name, device.reason)
            else:
                log.info("the %s is %s", name, device.state)
            self._devices[name] = device
            self.tell(SOCKET_ROLE, messages.DeviceStatuses(**self._devices))

    @handles(_CheckDue)
    def _check_for_stalls(self, _: _CheckDue) -> None:
        self._check_scheduled = False
        for name, thread in self._threads.items():
            blocked_s = thread.blocked_s(self.now())
            if blocked_s > HUNG_S:
                # Only ending the process frees a thread that is stuck in a kernel driver.
                log.error("the %s has hung for %g s: restarting the camera worker", name, HUNG_S)
                self.exit()
            stalled = Device(state=DeviceState.FAILED, reason=f"no answer for {STALLED_S:g} s")
            self._report(name, stalled if blocked_s > STALLED_S else thread.device)
        self._update_devices()

    def _update_devices(self) -> None:
        now = self.now()
        demands = self._demands.values()
        self._pipeline_demand.video = any(demand.video for demand in demands)
        stills = now < self._keep_open_until or any(demand.stills for demand in demands)
        wanted = {
            "camera": self._pipeline_demand.video or self._pipeline_demand.features or stills,
            "microphone": any(demand.microphone for demand in demands),
            "speaker": self._playback.is_playing(now),
        }
        for name, thread in self._threads.items():
            thread.set_wanted(wanted[name])
        busy = any(wanted.values()) or any(each.blocked_s(now) for each in self._threads.values())
        if busy and not self._check_scheduled:
            self._check_scheduled = True
            self.send_after(_CHECK_S, _CheckDue())
