"""The tables of robotd.toml that robotd reads. Every key is optional."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from protocols.access import Access, DaemonSettings
from protocols.base_models import Positive, Section, Unsupported, Vector, matching
from protocols.boards import DEFAULT_SOUND_DEVICE, BoardSettings, SoundDeviceName
from protocols.services import SERVICES

NO_FILE = "none"
"""In place of a path, it leaves a policy slot empty."""
MAX_SKILL_S = 600.0
MAX_SKILL_TWIST_S = 10.0
"""A skill's own twist is zero after this long, because no deadman watches it."""
MAX_SKILLS = 32

Fraction = Annotated[float, Field(gt=0, le=1)]
Gain = Annotated[int, Field(ge=1, le=16383)]
Millis = Annotated[int, Field(ge=1, le=60_000)]
GravityZ = Annotated[float, Field(ge=-1, le=1)]
OtherDaemonTable = Annotated[Any, Field(exclude=True, repr=False)]
"""Read by mediad or padd. robotd does not check it, so a mistake in it cannot stop robotd."""
NonNegative = Annotated[float, Field(ge=0)]
Volume = Annotated[int, Field(ge=0, le=100)]
SlotFile = Annotated[str, AfterValidator(lambda path: NO_FILE if path.lower() == NO_FILE else path)]
SkillName = Annotated[str, matching(r"^[\w-]+$", "letters, digits, _ and -", max_length=64)]
SkillSeconds = Annotated[float, Field(gt=0, le=MAX_SKILL_S)]


class BusSettings(Section):
    port: str = "/dev/ttyS2"
    fast_sync_read: bool = True
    timeout_ms: Millis = 30
    battery_voltage_based_pwm_limit: bool = False
    impact_guard: bool = False
    impact_guard_v_min: Annotated[int, Field(ge=0, le=255)] = 6
    impact_guard_brake_ms: Annotated[int, Field(ge=0, le=255)] = 20
    impact_guard_decel: Annotated[int, Field(ge=0, le=32767)] = 400
    impact_guard_i_hold_ma: Annotated[int, Field(ge=0, le=32767)] = 32767
    impact_guard_v_fast: Annotated[int, Field(ge=1, le=255)] = 7
    impact_guard_pwm_fast: Annotated[int, Field(ge=0, le=100)] = 40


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
    boot_deadline_s: Unsupported = None
    auto_rollback: Unsupported = None


class SkillParams(Section):
    action_scale: Positive | None = None
    gain_ratio: Annotated[float, Field(gt=0, le=2)] | None = None


class SkillSettings(Section):
    """One `[[policy.skill]]`. It adds a skill, or replaces the set's skill of the same name."""

    name: SkillName
    path: SlotFile | None = None
    """Without it, the file is `<name>.onnx` in the set."""
    duration: SkillSeconds | None = None
    command: Vector = (0.0, 0.0, 0.0)
    """The twist that the policy is given for `duration`."""
    unwind: Vector = (0.0, 0.0, 0.0)
    """The twist that follows, for `unwind_s`."""
    unwind_s: Annotated[float, Field(ge=0, le=MAX_SKILL_S)] = 0.0
    chain: bool = False
    params: SkillParams = SkillParams()


class PolicySettings(Section):
    """The keys from `walk` to `get_up` are the slots.

    Each takes the path of a policy file, or "none" to leave the slot empty. A slot that is not set
    uses its standard file in `folder`, if it has one.
    """

    enabled: bool = True
    mode: Literal["walk", "roller"] = "walk"
    folder: str | None = None
    walk: SlotFile | None = None
    roller: SlotFile | None = None
    stand: SlotFile | None = None
    sitstand: SlotFile | None = None
    ground_pick: SlotFile | None = None
    kick_left: SlotFile | None = None
    kick_right: SlotFile | None = None
    roulade: SlotFile | None = None
    get_up: SlotFile | None = None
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
    ground_pick_action_scale: Positive | None = None
    ground_pick_gain_ratio: Annotated[float, Field(gt=0, le=2)] = 1.0
    accel_vx: NonNegative | None = None
    """The fastest change of speed, in m/s². Zero is no limit, the default except in roller mode."""
    accel_vy: NonNegative = 0.0
    accel_vyaw: NonNegative = 0.0
    allow_community: bool = False
    """Whether `policy.fetch` takes policies that the robot's maker did not publish."""
    skill: Annotated[tuple[SkillSettings, ...], Field(max_length=MAX_SKILLS)] = ()
    roulade_action_scale: Unsupported = None
    roulade_gain_ratio: Unsupported = None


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
    limp_fall_arm_ms: Annotated[int, Field(ge=0, le=60_000)] = 200
    """The robot goes limp only if it has been upright for this long since it last did."""
    limp_fall_still_rate: Positive = 1.0
    limp_fall_still_ms: Millis = 200
    limp_fall_max_ms: Millis = 1500
    limp_fall_pose_ms: Millis = 600
    limp_fall_pose_gain: Gain = 160
    limp_fall_standup_ms: Millis = 3000
    limp_fall_standup_retries: Annotated[int, Field(ge=0, le=100)] = 3
    limp_fall_standup_resume_ms: Annotated[int, Field(ge=0, le=60_000)] = 1000
    get_up_unasked: bool = False
    """Get up after a fall without waiting for `robot.enable`."""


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


class AudioSettings(Section):
    enabled: bool = True
    device: SoundDeviceName = DEFAULT_SOUND_DEVICE
    volume: Volume = 100
    bank: Unsupported = None
    greet: Unsupported = None
    pet_detect: Unsupported = None
    pet_model: Unsupported = None
    pet_enter_threshold: Unsupported = None
    pet_exit_threshold: Unsupported = None


class BlackBoxSettings(Section):
    enabled: bool = True
    max_disk_mb: Annotated[int, Field(ge=1, le=1024)] = 32


class RobotAccess(Access):
    allow_users: tuple[str, ...] = tuple(name for name, row in SERVICES.items() if row.priority)


class RobotSettings(DaemonSettings):
    access: RobotAccess = RobotAccess()
    board: BoardSettings = BoardSettings()
    bus: BusSettings = BusSettings()
    control: ControlSettings = ControlSettings()
    update_gate: GateSettings = GateSettings()
    policy: PolicySettings = PolicySettings()
    safety: SafetySettings = SafetySettings()
    depth_guard: GuardSettings = GuardSettings()
    sound: SoundSettings = SoundSettings()
    audio: AudioSettings = AudioSettings()
    black_box: BlackBoxSettings = BlackBoxSettings()
    media: OtherDaemonTable = None
    pad: OtherDaemonTable = None
    pad_drive: OtherDaemonTable = None
    pad_head: OtherDaemonTable = None
    pad_body: OtherDaemonTable = None
    pad_axes: OtherDaemonTable = None
    pad_roller: OtherDaemonTable = None
    autonomous: Unsupported = None
    chorale: Unsupported = None
    detect: Unsupported = None
    duck_detector: Unsupported = None
    emotions: Unsupported = None
    head_imu: Unsupported = None
    idle: Unsupported = None
    imu_head: Unsupported = None
    laser: Unsupported = None
    map: Unsupported = None
    netpad: Unsupported = None
    pad_imu_head_control: Unsupported = None
    pickup: Unsupported = None
    soccer: Unsupported = None
    theremin: Unsupported = None
