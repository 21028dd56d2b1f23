"""mediad's settings: the optional `[media]` table in `etc/robot/robotd.toml`."""

import re
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from protocols.access import Access
from protocols.base_models import ClassName, Section, Unsupported, matching
from protocols.boards import (
    DEFAULT_SOUND_DEVICE,
    NO_DISTORTION,
    BoardSettings,
    CameraModule,
    Distortion,
    Lens,
    SoundDeviceName,
)
from protocols.media import Rotation

Name = Annotated[str, Field(min_length=1)]
Pixels = Annotated[int, Field(ge=64, le=1920, multiple_of=8)]
Port = Annotated[int, Field(ge=0, le=65535)]
Origin = Annotated[str, matching(r"^(?i)https?://[^/\s?#*]+/?$", "an origin, as http://HOST:PORT")]
Count = Annotated[int, Field(ge=1)]
Quality = Literal["1080p30", "720p30", "720p15", "360p30"]

HEAD = "head"
"""As `device`, the sensor in the head. The board's row then gives the camera's defaults."""

_MIN_CHROMA = 64
_HOST = r"[\w.-]+(:\d{1,5})?"
_ICE_URL = re.compile(rf"stun:{_HOST}|turns?:{_HOST}(\?transport=(udp|tcp))?")


class CameraSettings(Section):
    backend: ClassName = "actors.sensors.camera.v4l2.Camera"
    device: Name = HEAD
    width: Pixels = 640
    height: Pixels = 480
    fps: Annotated[int, Field(ge=1, le=60)] = 30
    rotate: Rotation = 0
    fov_deg: Annotated[float, Field(ge=20, le=140)] = 75
    """The field of view across the sensor's width. The ball's bearing and distance depend on it."""
    bitrate_kbps: Annotated[int, Field(ge=100, le=20_000)] = 1500
    jpeg_quality: Annotated[int, Field(ge=10, le=95)] = 80


class HeadCameraSettings(CameraSettings):
    """No file holds this. `media_defaults.complete` makes it."""

    module: Annotated[CameraModule, Field(exclude=True)]


class LensSettings(Section):
    """A calibration of this robot's own lens, on unrotated pictures of this size."""

    width: Annotated[int, Field(ge=64, le=8192)]
    height: Annotated[int, Field(ge=64, le=8192)]
    fx: Annotated[float, Field(ge=10)]
    fy: Annotated[float, Field(ge=10)]
    cx: Annotated[float, Field(gt=0)]
    cy: Annotated[float, Field(gt=0)]
    distortion: Annotated[Distortion, Field(strict=False)] = NO_DISTORTION

    @property
    def lens(self) -> Lens:
        return Lens(**self.model_dump())


class PerceptionSettings(Section):
    features_hz: Annotated[float, Field(ge=1, le=30)] = 10
    ball_radius_mm: Annotated[float, Field(ge=5, le=500)] = 35
    ball_rgb: Annotated[str, matching(r"^#[0-9a-fA-F]{6}$", "a colour such as #ff6a00")] = "#ff6a00"

    @field_validator("ball_rgb")
    @classmethod
    def _check_colourful(cls, rgb: str) -> str:
        channels = bytes.fromhex(rgb[1:])
        if max(channels) - min(channels) < _MIN_CHROMA:
            raise ValueError("the ball is found by its colour, so cannot be white, grey or black")
        return rgb


class AudioSettings(Section):
    backend: ClassName = "actors.sensors.camera.alsa.Audio"
    microphone: Name = DEFAULT_SOUND_DEVICE
    speaker: Name = DEFAULT_SOUND_DEVICE


class IceServer(Section):
    url: str
    username: Name | None = None
    credential: Annotated[Name | None, Field(repr=False, exclude=True)] = None

    @model_validator(mode="after")
    def _check_url_and_login(self) -> Self:
        if not _ICE_URL.fullmatch(self.url):
            raise ValueError(
                "url must be stun:HOST, turn:HOST or turns:HOST, with no // or password. "
                ":PORT may follow, and for TURN ?transport=udp or ?transport=tcp"
            )
        if self.url.startswith("turn") and not (self.username and self.credential):
            raise ValueError("a TURN server needs a username and a credential")
        return self


class WebSettings(Section):
    bind: Name = "0.0.0.0"
    port: Port = 8080
    signalling_port: Port = 8443
    anonymous_viewing: bool = False
    allowed_origins: tuple[Origin, ...] = ()
    """Web origins that may connect, besides the console's own."""
    ice_servers: tuple[IceServer, ...] = ()
    """STUN and TURN servers. With none, no outside host is contacted."""
    tls: bool = False
    """Serve TLS with a certificate that the robot makes itself."""
    tls_certificate: Name | None = None
    tls_key: Name | None = None
    indicator_led: Annotated[str, matching(r"^[^/]+$", "a name in /sys/class/leds")] | None = None
    """A name in `/sys/class/leds`, by default the board's. With no LED, the robot chimes."""
    max_peers: Count = 8
    max_message_bytes: Count = 64 * 1024
    max_messages_per_s: Count = 200
    max_round_trip_ms: Annotated[int, Field(ge=20, le=10_000)] = 500

    @property
    def scheme(self) -> str:
        return "https" if self.tls or self.tls_certificate else "http"

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.tls_certificate is None) != (self.tls_key is None):
            raise ValueError("give both tls_certificate and tls_key, or neither")
        if self.tls and self.tls_certificate:
            raise ValueError("tls and tls_certificate exclude each other: remove one")
        if self.port == self.signalling_port != 0:
            raise ValueError("port and signalling_port must differ")
        return self


class MediaSettings(Section):
    camera: CameraSettings = CameraSettings()
    perception: PerceptionSettings = PerceptionSettings()
    audio: AudioSettings = AudioSettings()
    web: WebSettings = WebSettings()
    quality: Quality | None = None
    """The camera's size, rate and bit rate, where `[media.camera]` does not set them."""
    bitrate: Annotated[int, Field(ge=100_000, le=20_000_000)] | None = None
    """In bits a second. It replaces the bit rate of `quality`."""
    sensor: Literal["board", "imx219", "gc2093"] = "board"
    intrinsics: LensSettings | None = None
    source: Unsupported = None
    congestion_control: Unsupported = None

    @field_validator("intrinsics", mode="before")
    @classmethod
    def _empty_table_is_unset(cls, table: object) -> object:
        return None if table == {} else table

    @property
    def access(self) -> Access:
        """An empty allow-list. Every method on mediad's socket only reads, so is open to all."""
        return Access()


class SoundDevice(Section):
    """The one key of robotd's `[audio]` table that mediad reads."""

    model_config = ConfigDict(extra="ignore")

    device: SoundDeviceName = DEFAULT_SOUND_DEVICE


class MediaFile(Section):
    """robotd.toml as mediad reads it. Other tables are not validated."""

    model_config = ConfigDict(extra="ignore")

    media: MediaSettings = MediaSettings()
    board: BoardSettings = BoardSettings()
    audio: SoundDevice = SoundDevice()
