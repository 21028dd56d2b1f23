"""The `robot.*` methods. Units are metres, radians and seconds; x is forward, y left, z up."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from protocols.base_models import Maybe, NoParams, Params, Result, Vector
from protocols.dead_band import DeadBand
from protocols.health import Health
from protocols.method import Effect, Event, Lane, Method
from protocols.services import ROBOTD
from protocols.session import Peer
from protocols.state import Driver, GoalStatus
from protocols.via_and_priority import Via

PAUSE_S = 1.0
"""A driver that was stopped may move again once it has sent no twist for this long."""

SOUND_RATE_HZ = 16_000
MAX_SOUND_S = 10.0
MAX_CLIP_BYTES = round(2 * SOUND_RATE_HZ * MAX_SOUND_S)

Name = Annotated[str, Field(max_length=64)]
Metres = Annotated[float, Field(ge=-1e6, le=1e6)]


class Twist(Params):
    vx: float = 0.0
    vy: float = 0.0
    vyaw: float = 0.0


class Head(Params):
    """Offsets from the home pose. Positive `head_pitch` looks down, positive `head_yaw` left."""

    neck_pitch: float = 0.0
    head_pitch: float = 0.0
    head_yaw: float = 0.0
    head_roll: float = 0.0
    alpha: Maybe[float] = None
    """The share of the remaining angle covered each tick, for this target only. 1 is at once."""

    @classmethod
    def of(cls, angles: Sequence[float]) -> Self:
        neck_pitch, pitch, yaw, roll = angles
        return cls(neck_pitch=neck_pitch, head_pitch=pitch, head_yaw=yaw, head_roll=roll)


class Pose(Params):
    z: float = 0.0
    roll: float = 0.0
    pitch: float = 0.0
    active: bool = True


class Mouth(Params):
    open: float = 0.0


class Look(Params):
    """A point in the trunk frame."""

    x: Metres = 0.0
    y: Metres = 0.0
    z: Metres = 0.0
    neck_pitch: float = 0.0


class Enable(Params):
    on: bool | None = None
    toggle: bool = False

    @model_validator(mode="after")
    def _check_on_or_toggle(self) -> Self:
        if self.on is None and not self.toggle:
            raise ValueError("give on, or toggle: true")
        return self


class Do(Params):
    skill: Name


class SoundTag(StrEnum):
    ALARM = "alarm"
    GREET = "greet"
    INQUIRE = "inquire"
    PECK = "peck"
    CHIRP = "chirp"
    COO = "coo"
    WHEEE = "wheee"
    BWEP = "bwep"


class Sound(Params):
    tag: SoundTag
    hold: bool | None = None
    """Only for `wheee`, which plays while `hold: true` is repeated, and ends on `hold: false`."""


class Play(Params):
    """A piece of a clip, whose samples are mono, 16-bit and little-endian, at 16 kHz."""

    data: Annotated[str, Field(repr=False)]
    """Base64. A request must fit in 64 KiB."""
    offset: Annotated[int, Field(ge=0)] = 0
    """How many bytes of the clip this connection has already sent."""
    more: bool = False
    """The clip plays when a piece without this arrives."""


class SetVolume(Params):
    volume: Annotated[int, Field(ge=0, le=100)]
    """0 is silent, and 1 to 100 spans 45 dB."""


class Volume(Result):
    volume: int
    applies: bool
    """False if the settings switch sound off."""


class SetMode(Params):
    mode: Name


class RebootMotors(Params):
    ids: Annotated[tuple[int, ...], Field(max_length=64)] = ()


class Refusal(StrEnum):
    """The `cause` of a refused command."""

    HALTED = "halted"
    LEASE_HELD = "lease_held"
    STOPPED = "stopped"
    """The caller must send a zero twist, or pause, before it may move again."""
    SHUTTING_DOWN = "shutting_down"
    BATTERY_EMPTY = "battery_empty"
    TOO_HOT = "too_hot"
    HARDWARE_FAULT = "hardware_fault"
    NOT_ENABLED = "not_enabled"
    FALLEN = "fallen"
    SEATED = "seated"
    BUSY = "busy"
    UNSUPPORTED = "unsupported"
    """This robot lacks the policy, skill, mode, servo or speaker."""
    SLOW_LINK = "slow_link"
    """A network caller's round trip passed the limit."""
    NO_CONSENT = "no_consent"
    """The owner has not opened the camera to this caller."""


class Remark(StrEnum):
    """The `cause` of an accepted command whose effect is incomplete."""

    SKILL_CONTINUES = "skill_continues"
    """A skill that has begun runs to its end."""
    IGNORED = "ignored"
    """The robot does not walk until its skill or ramp has ended."""
    TOO_SLOW = "too_slow"
    """The twist is in the gait's dead band, so the robot stands still."""
    NOT_SAVED = "not_saved"
    """The command is in effect, but may not survive a restart or a reboot."""
    SERVOS_UNREACHABLE = "servos_unreachable"
    """Some servos may keep their torque until the bus answers again."""


class CommandResult(Result):
    """A refused command gets this result with `accepted: false`, not a JSON-RPC error."""

    accepted: bool
    reason: Maybe[str] = None
    cause: Maybe[str] = None
    """A `Refusal` or a `Remark`: the reason, for programs."""
    goal: Maybe[GoalStatus] = None
    """The goal that the call started or asked about."""
    limited_by: Maybe[tuple[str, ...]] = None
    """What reduces a `robot.move`, as in `robot.state`."""


class Gaze(Result):
    head: Head
    clamped: bool


class Mode(Result):
    mode: str


class Slot(Result):
    slot: str
    path: str | None
    origin: str | None
    overridden: bool
    error: str | None


class NotLoaded(Result):
    file: str
    reason: str


class Policies(Result):
    mode: str
    enabled: bool
    slots: tuple[Slot, ...]
    skills: Maybe[tuple[str, ...]] = None
    homed: Maybe[bool] = None
    sitting: Maybe[bool] = None
    twist_limits: Maybe[tuple[tuple[float, float], ...]] = None
    """The lowest and highest vx, vy and vyaw that the loaded gaits and the settings allow."""
    not_loaded: Maybe[tuple[NotLoaded, ...]] = None
    """The manifest's entries that are neither in a slot nor a skill."""
    default_speeds: Maybe[Vector] = None
    """A vx, vy and vyaw that suit the loaded gait, for a client that has been given none."""
    dead_band: Maybe[DeadBand] = None
    change_error: Maybe[str] = None
    """Why the latest change of policies failed."""
    change_pending: Maybe[bool] = None
    """New policies are loaded, and take over once the robot stands still."""


class RestartSafety(Result):
    safe: bool
    reason: Maybe[str] = None
    holder: Maybe[Driver] = None
    """Who has the lease on the legs."""


class ModelApi(Result):
    model_api: int


class RemoteSession(Result):
    active: bool


class Refused(Result):
    method: str
    reason: str
    holder: Maybe[Driver] = None
    cause: Maybe[str] = None
    """A `Refusal`."""


class HaltRecord(Result):
    """`var/lib/robot/robotd/halt.json`, which exists only during a halt."""

    format_version: Literal[1] = 1
    halted_by: Peer


_NETWORK = Via.NETWORK
_REMOTE = Via.BLE | Via.NETWORK
_ACTS = Effect.ACTS

# fmt: off
MOVE = Method("robot.move", Twist, CommandResult,
              "Walk. Keep repeating the call: the robot stops 500 ms after the last one.",
              service=ROBOTD, effect=_ACTS, via=_NETWORK, notifiable=True, latest_wins=True,
              starts_motion=True, walks=True)
HEAD = Method("robot.head", Head, CommandResult, "Set the four head joints.",
              service=ROBOTD, effect=_ACTS, via=_NETWORK, notifiable=True, latest_wins=True,
              starts_motion=True)
POSE = Method("robot.pose", Pose, CommandResult, "Crouch or lean; `active: false` resets.",
              service=ROBOTD, effect=_ACTS, via=_NETWORK, notifiable=True, latest_wins=True,
              starts_motion=True)
MOUTH = Method("robot.mouth", Mouth, CommandResult, "Open the beak, from 0 to 1.",
               service=ROBOTD, effect=_ACTS, via=_NETWORK, notifiable=True, latest_wins=True,
               starts_motion=True)
LOOK = Method("robot.look", Look, Gaze, "Point the camera at a spot. A refusal is a BUSY error.",
              service=ROBOTD, effect=_ACTS, via=_NETWORK, starts_motion=True)
DO = Method("robot.do", Do, CommandResult, "Start a skill, without waiting for it to end.",
            service=ROBOTD, effect=_ACTS, via=_REMOTE, notifiable=True, starts_motion=True)
SOUND = Method("robot.sound", Sound, CommandResult, "Make a sound.",
               service=ROBOTD, effect=_ACTS, via=_REMOTE, notifiable=True)
PLAY = Method("robot.play", Play, CommandResult, "Play a clip of your own, of up to 10 s.",
              service=ROBOTD, effect=_ACTS, via=_NETWORK, ours=True)
CHIME = Method("robot.chime", NoParams, CommandResult,
               "Play the sound that says that the camera is in use, whatever the volume.",
               service=ROBOTD, effect=_ACTS, ours=True)
VOLUME = Method("robot.volume", NoParams, Volume, "The speaker's volume.",
                service=ROBOTD, via=_REMOTE)
SET_VOLUME = Method("robot.setVolume", SetVolume, Volume, "Set the volume, and save it.",
                    service=ROBOTD, effect=Effect.CHANGES, via=_REMOTE, lane=Lane.SLOW,
                    timeout_s=10.0)
INIT = Method("robot.init", NoParams, CommandResult, "Torque on, and ramp to the home pose.",
              service=ROBOTD, effect=_ACTS, via=_REMOTE, starts_motion=True)
ENABLE = Method("robot.enable", Enable, CommandResult, "Turn the policy on or off.",
                service=ROBOTD, effect=_ACTS, via=_REMOTE, starts_motion=True)
RELAX = Method("robot.relax", NoParams, CommandResult, "Torque off: a standing robot drops.",
               service=ROBOTD, effect=_ACTS, via=_NETWORK, notifiable=True, never_stale=True,
               urgent=True)
REST = Method("robot.rest", NoParams, CommandResult,
              "Sit, fold into the rest pose, cut torque and reboot the servos.",
              service=ROBOTD, effect=_ACTS, via=_REMOTE, starts_motion=True)
SET_MODE = Method("robot.setMode", SetMode, CommandResult, "Choose `walk` or `roller`.",
                  service=ROBOTD, effect=_ACTS, starts_motion=True)
REBOOT_MOTORS = Method("robot.rebootMotors", RebootMotors, CommandResult,
                       "Reboot some servos, or all, to clear latched errors. Leaves torque off.",
                       service=ROBOTD, effect=_ACTS, via=_REMOTE)
STOP = Method("robot.stop", NoParams, CommandResult,
              "Zero the twist, whoever is driving, and cancel a skill that has not begun.",
              service=ROBOTD, effect=Effect.STOPS, via=_NETWORK | Via.MQTT, notifiable=True,
              never_stale=True, urgent=True)
HALT = Method("robot.halt", NoParams, CommandResult,
              "Stop, and refuse motion until `robot.resume`.",
              service=ROBOTD, effect=_ACTS, via=_REMOTE, notifiable=True, never_stale=True,
              urgent=True, ours=True)
RESUME = Method("robot.resume", NoParams, CommandResult,
                "Lift a halt, or call off a failing power-off.",
                service=ROBOTD, effect=_ACTS, via=_REMOTE, ours=True, starts_motion=True)
SHUTDOWN = Method("robot.shutdown", NoParams, CommandResult, "Sit, cut torque and power off.",
                  service=ROBOTD, effect=Effect.CHANGES, via=_NETWORK, never_stale=True,
                  urgent=True)
HEALTH = Method("robot.health", NoParams, Health, "Health, even if the control loop is down.",
                service=ROBOTD, via=_REMOTE | Via.MQTT)
MODE = Method("robot.mode", NoParams, Mode, "`walk` or `roller`.",
              service=ROBOTD, via=_REMOTE)
POLICIES = Method("robot.policies", NoParams, Policies, "What each policy slot holds.",
                  service=ROBOTD, via=_REMOTE)
SAFE_TO_RESTART = Method("robot.safeToRestart", NoParams, RestartSafety, "False while moving.",
                         service=ROBOTD)
MODEL_API = Method("robot.modelApi", NoParams, ModelApi, "The newest policy API supported.",
                   service=ROBOTD)
REMOTE_SESSION = Method("robot.remoteSessionActive", NoParams, RemoteSession,
                        "Whether a network peer is connected.", service=ROBOTD)
REFUSED = Event("robot.refused", Refused,
                "A notification of yours was refused. At most one a second.", ours=True)
# fmt: on

# An alias that users' scripts may import.
Intent = CommandResult
