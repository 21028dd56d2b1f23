"""mediad's camera worker: opens the devices that are in demand, and distributes their output."""

import contextlib
import importlib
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
from actors.sensors.camera.speaker_queue import SpeakerQueue
from actors.sensors.camera.video_steps import READING_PERIOD_S, Reading, VideoStepper
from ducklib.cpu_sensors import cpu_temp_c
from ducklib.rate_limiter import RateLimiter
from protocols import media, robot, state
from protocols.actor_messages import Message, Timer
from protocols.base_models import NoParams
from protocols.errors import Code, RpcError
from protocols.health import Health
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
NO_FRAME_S = 3.0
STALLED_S = 5.0
HUNG_S = 30.0

_CHECK_S = 0.5

log = logging.getLogger(__name__)


class _CheckDue(Message):
    pass


class _PoseOverdue(Timer):
    pass


class _ReadingDue(Message):
    pass


class CameraActor(Actor[MediaSettings]):
    late_imports = tuple(f"{__package__}.{name}" for name in ("pipeline", "head_camera", "alsa"))

    def on_start(self) -> None:
        # Loaded here, so that the time that av and numpy take does not count against a device.
        importlib.import_module(f"{__package__}.pipeline")
        self._run_request = messages.RunCamera()
        self._demand = MediaDemand()
        self._stepper = VideoStepper(self.settings.camera)
        self._reading = Reading()
        self._last_packet_was_late = False
        self._pipeline_demand = messages.PipelineDemand()
        self._keep_open_until = 0.0
        self._check_scheduled = False
        self._inbox = Inbox()
        self._transform = BallTransform()
        self._playback = SpeakerQueue()
        self._volume_reads = RateLimiter(per_s=1)
        loops = {"camera": self._run_camera, "microphone": self._record, "speaker": self._play}
        self._threads = {
            name: DeviceThread(name, loop, partial(self._inbox.put, messages.DeviceChanged(name)))
            for name, loop in loops.items()
        }
        self._devices = dict.fromkeys(loops, Device())
        self.watch(self._inbox.fd, self._read_inbox)
        self.send_after(READING_PERIOD_S, _ReadingDue())

    def on_stop(self) -> None:
        self.reply(self._run_request, None)
        self.exit()

    @handles(messages.RunCamera)
    def _on_run(self, request: messages.RunCamera) -> None:
        self._run_request = request

    @handles(messages.StopCamera)
    def _on_stop_camera(self, _: messages.StopCamera) -> None:
        self.reply(self._run_request, None)

    # The next four methods run on the device threads, so a slow device cannot block the actor.

    def _run_camera(self) -> DeviceLoop:
        from actors.sensors.camera.pipeline import FramePipeline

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
            if not isinstance(message, AudioChunk):
                self.dispatch(message)
            elif self._demand.microphone:
                self.tell(self._demand.role, message)

    @handles(VideoPacket)
    def _on_packet(self, packet: VideoPacket) -> None:
        self._last_packet_was_late = packet.late
        self._reading.frames += 1
        if packet.late:
            self._reading.late_frames += 1
        if self._demand.video:
            self.tell(self._demand.role, packet)

    @handles(MediaDemand)
    def _on_demand(self, demand: MediaDemand) -> None:
        previous = self._demand
        self._demand = demand
        if demand.video and not previous.video:
            self._stepper = VideoStepper(self.settings.camera)
            self._pipeline_demand.keyframe = True
        if demand.features and not previous.features:
            self.subscribe(state.SUBSCRIBE, state.Subscribe(hz=STATE_HZ), self._on_robot_state)
        elif not demand.features:
            self.unsubscribe(state.SUBSCRIBE)
        self._pipeline_demand.features = demand.features
        self._apply_step()
        self._update_devices()

    @handles(KeyframeRequest)
    def _on_keyframe_request(self, request: KeyframeRequest) -> None:
        self._pipeline_demand.keyframe = True
        self._reading.sender_is_behind |= request.sender_is_behind

    @handles(_ReadingDue)
    def _on_reading_due(self, due: _ReadingDue) -> None:
        reading = self._reading
        self._reading = Reading()
        if self._demand.video:
            if not reading.frames and self._last_packet_was_late:
                reading.late_frames = 1  # The encoder needs more than a whole reading for a frame.
            reading.cpu_temp_c = cpu_temp_c(self.launch.layout)
            self._stepper.update(reading, self.now())
            self._apply_step()
            self.request(robot.HEALTH, NoParams(), self._on_health)
        self.send_after(READING_PERIOD_S, due)

    def _on_health(self, health: Health | RpcError) -> None:
        loop = health.control_loop if isinstance(health, Health) else None
        if loop and loop.achieved_hz is not None:
            self._reading.loop_share = loop.achieved_hz / loop.target_hz

    def _apply_step(self) -> None:
        step = self._stepper.step if self._demand.video else None
        if step != self._pipeline_demand.video:
            if step and self._pipeline_demand.video:
                log.info("the video is now at %s", step)
            self._pipeline_demand.video = step
            self._send_statuses()

    def _send_statuses(self) -> None:
        video = self._pipeline_demand.video
        self.tell(SOCKET_ROLE, messages.DeviceStatuses(**self._devices, video=video))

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
        self._pipeline_demand.stills = {**self._pipeline_demand.stills, request: self.now()}
        self._pipeline_demand.wakeup.set()
        self._keep_open_until = self.now() + KEEP_OPEN_S
        self._update_devices()

    @handles(messages.StillsDone)
    def _on_stills_done(self, done: messages.StillsDone) -> None:
        waiting = self._pipeline_demand.stills.items()
        self._pipeline_demand.stills = {r: at for r, at in waiting if r not in done.requests}
        for request in done.requests:
            self.reply(request, done.outcome)

    def _fail_stills(self, reason: str) -> None:
        requests = frozenset(self._pipeline_demand.stills)
        self._on_stills_done(messages.StillsDone(requests, RpcError(Code.INTERNAL, reason)))

    @handles(messages.BallDetection)
    def _on_detection(self, detection: messages.BallDetection) -> None:
        self._transform.add_detection(detection)
        self._publish_detections()
        self.set_timer(_PoseOverdue(detection.captured_at + MAX_POSE_AGE_S))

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
            self._fail_stills(device.reason or "")

    def _report(self, name: str, device: Device) -> None:
        if device != self._devices[name]:
            if device.state is DeviceState.FAILED:
                log.warning("the %s has failed, and will be retried: %s", name, device.reason)
            else:
                log.info("the %s is %s", name, device.state)
            self._devices[name] = device
            self._send_statuses()

    @handles(_CheckDue)
    def _check_for_stalls(self, _: _CheckDue) -> None:
        self._check_scheduled = False
        for name, thread in self._threads.items():
            blocked_s = thread.blocked_s(self.now())
            if blocked_s > HUNG_S:
                # Only ending the process frees a thread that is stuck in a kernel driver.
                log.error("the %s has hung for %g s: restarting the camera worker", name, HUNG_S)
                self.exit()
            if name == "camera" and blocked_s > NO_FRAME_S:
                self._fail_stills(f"the camera gave no frame in {NO_FRAME_S:g} s")
            stalled = Device(state=DeviceState.FAILED, reason=f"no answer for {STALLED_S:g} s")
            self._report(name, stalled if blocked_s > STALLED_S else thread.device)
        self._update_devices()

    def _update_devices(self) -> None:
        now = self.now()
        demand = self._demand
        stills = demand.stills or bool(self._pipeline_demand.stills) or now < self._keep_open_until
        wanted = {
            "camera": demand.video or demand.features or stills,
            "microphone": demand.microphone,
            "speaker": self._playback.is_playing(now),
        }
        for name, thread in self._threads.items():
            thread.set_wanted(wanted[name])
        busy = any(wanted.values()) or any(each.blocked_s(now) for each in self._threads.values())
        if busy and not self._check_scheduled:
            self._check_scheduled = True
            self.send_after(_CHECK_S, _CheckDue())
