"""The model of robotd's settings file, `etc/robot/robotd.toml`. Every key is optional."""

from typing import Annotated, Any, Literal

from pydantic import Field

from protocols.access import Access, DaemonSettings
from protocols.base_models import Section
from protocols.services import SERVICES

Positive = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(gt=0, le=1)]
Gain = Annotated[int, Field(ge=1, le=16383)]
Millis = Annotated[int, Field(ge=1, le=60_000)]
GravityZ = Annotated[float, Field(ge=-1, le=1)]
OtherDaemonTable = Annotated[Any, Field(exclude=True, repr=False)]
"""Read by mediad or padd. robotd does not check it, so a mistake in it cannot stop robotd."""
UNUSED = "has no effect"
Unused = Annotated[Any, Field(exclude=True, repr=False, description=UNUSED)]
"""A setting of the original Microduck daemons. It is accepted, so that their files still load."""


POLICY_SLOTS = (
    *("walk", "roller", "stand", "sitstand", "ground_pick"),
    *("kick_left", "kick_right", "roulade", "get_up"),
)


class BusSettings(Section):
    port: str = "/dev/ttyS2"
    fast_sync_read: bool = True
    timeout_ms: Millis = 30


class ControlSettings(Section):
    hz: Annotated[float, Field(ge=10, le=200)] = 50
    cmd_alpha: Fraction = 0.2
    head_alpha: Fraction = 0.2
    publish_velocity_and_load: bool = True
    resume_within_ms: Millis = 500
    """A control actor restarted this soon after a crash resumes balancing, unless crashes recur."""


class GateSettings(Section):
    min_achieved_hz: Annotated[float, Field(ge=0)] = 45
    stall_periods: Annotated[int, Field(ge=1)] = 25
    max_consecutive_errors: Annotated[int, Field(ge=1)] = 10


class PolicySettings(Section):
    """The keys from `walk` to `get_up` are the slots.

    Each takes the path of a policy file, or "none" to leave the slot empty. A slot that is not set
    uses its standard file in `folder`, if it has one.
    """

    enabled: bool = True
    mode: Literal["walk", "roller"] = "walk"
    folder: str | None = None
    walk: str | None = None
    roller: str | None = None
    stand: str | None = None
    sitstand: str | None = None
    ground_pick: str | None = None
    kick_left: str | None = None
    kick_right: str | None = None
    roulade: str | None = None
    get_up: str | None = None
    action_scale: Positive = 0.9
    standing_action_scale: Positive = 1.0
    standing_gain_ratio: Fraction = 0.8
    gain: Gain = 200
    head_lowpass: Fraction = 0.5
    legs_lowpass: Fraction = 0.7
    voltage_adapt: bool = True
    nominal_voltage: Positive = 7.4
    kick_duration: Positive | None = None
    roulade_duration: Positive | None = None
    ground_pick_period: Positive | None = None
    ground_pick_action_scale: Unused = None
    ground_pick_gain_ratio: Unused = None
    roulade_action_scale: Unused = None
    roulade_gain_ratio: Unused = None


class SafetySettings(Section):
    deadman_ms: Annotated[int, Field(ge=20, le=1000)] = 500
    max_vx: Positive = 0.4
    max_vy: Positive = 0.3
    max_vyaw: Positive = 1.5
    fall_gravity_z: GravityZ = -0.5
    fall_debounce_ms: Millis = 200
    gain_limp: Gain = 50
    battery_empty_shutdown: bool = True
    thermal_slow_c: Positive = 60
    thermal_sit_c: Positive = 67
    thermal_hysteresis_c: Positive = 5
    limp_fall: bool = True
    limp_fall_tilt_z: GravityZ = -0.9
    limp_fall_predict_z: GravityZ = -0.5
    limp_fall_lookahead_ms: Millis = 300
    limp_fall_debounce_ms: Millis = 60
    limp_fall_still_rate: Positive = 1.0
    limp_fall_still_ms: Millis = 200
    limp_fall_max_ms: Millis = 1500
    limp_fall_pose_ms: Millis = 600
    limp_fall_pose_gain: Gain = 160


class GuardSettings(Section):
    mode: Literal["auto", "required", "off"] = "auto"
    """`auto` turns the guard on once tofd has found a sensor."""
    stop_mm: Annotated[int, Field(ge=150, le=2000)] = 400
    """Stop for an obstacle that is this close, measured from the trunk's centre."""
    stale_ms: Annotated[int, Field(ge=100, le=10_000)] = 500


class SoundSettings(Section):
    player: tuple[str, ...] = ("aplay", "--quiet")
    """The command that plays a WAV file from its standard input. Empty keeps the robot silent."""
    volume: Annotated[float, Field(ge=0, le=1)] = 0.6


class BlackBoxSettings(Section):
    enabled: bool = True
    max_disk_mb: Annotated[int, Field(ge=1, le=1024)] = 32


class RobotAccess(Access):
    allow_users: tuple[str, ...] = tuple(name for name, row in SERVICES.items() if row.priority)


class RobotSettings(DaemonSettings):
    access: RobotAccess = RobotAccess()
    bus: BusSettings = BusSettings()
    control: ControlSettings = ControlSettings()
    update_gate: GateSettings = GateSettings()
    policy: PolicySettings = PolicySettings()
    safety: SafetySettings = SafetySettings()
    depth_guard: GuardSettings = GuardSettings()
    sound: SoundSettings = SoundSettings()
    black_box: BlackBoxSettings = BlackBoxSettings()
    media: OtherDaemonTable = None
    pad: OtherDaemonTable = None
    pad_drive: OtherDaemonTable = None
    pad_head: OtherDaemonTable = None
    pad_body: OtherDaemonTable = None
    pad_axes: OtherDaemonTable = None
    audio: Unused = None
    board: Unused = None
    chorale: Unused = None
    duck_detector: Unused = None
    head_imu: Unused = None
    pad_imu_head_control: Unused = None
    pad_roller: Unused = None
    pickup: Unused = None
    theremin: Unused = None


def unused_keys(section: Section) -> list[str]:
    """The dotted names of the `Unused` keys that the file sets."""
    keys = []
    for name, value in section:
        if isinstance(value, Section):
            keys += [f"{name}.{key}" for key in unused_keys(value)]
        elif type(section).model_fields[name].description == UNUSED and value not in (None, {}):
            keys.append(name)
    return keys
