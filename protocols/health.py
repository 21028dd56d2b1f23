"""The result of `robot.health`. A field that has not been measured is left out or null."""

from protocols.base_models import Maybe, Result


class Battery(Result):
    volts: float
    percent: float


class Motors(Result):
    hottest: str
    max_c: float
    mean_c: float
    hottest_c: Maybe[float] = None
    """The same as `max_c`, under the name that the third-party client microduck-cli reads."""
    temps_c: Maybe[dict[str, float]] = None


class Throttle(Result):
    level: int
    max_level: int
    khz: int
    max_khz: int


class ControlLoop(Result):
    target_hz: float
    achieved_hz: float | None
    ticks: int
    missed: int
    last_tick_age_ms: int


class BusHealth(Result):
    consecutive_errors: int = 0
    startup_failures: int = 0
    missing: Maybe[tuple[int, ...]] = None
    errors: Maybe[int] = None
    """Failed reads since the control loop started."""
    longest_gap: Maybe[int] = None
    """The most reads that have failed in a row, since the bus first came up."""
    old_firmware: Maybe[tuple[int, ...]] = None
    """The servos whose firmware is too old for Fast Sync Read."""
    adopted: Maybe[tuple[int, ...]] = None
    """The IDs given to factory-fresh servos since the control loop started."""


class ImuHealth(Result):
    ready: bool
    stale_blocks: int
    consecutive_stale_blocks: int
    missing: Maybe[bool] = None


class Fault(Result):
    """Something wrong with one part, and what its owner can do."""

    part: str
    cause: str
    next_step: str
    disabling: bool = True
    """Whether it stops the robot from being driven, and so makes health degraded."""
    count: Maybe[int] = None
    """The number of control-loop ticks on which the fault was seen."""

    def __str__(self) -> str:
        return f"{self.part} {self.cause}: {self.next_step}"


class Health(Result):
    healthy: bool
    degraded: Maybe[bool] = None
    """Set with `healthy: false` when the hardware or its set-up is at fault, not the software."""
    reason: Maybe[str] = None
    battery: Maybe[Battery] = None
    motors: Maybe[Motors] = None
    cpu_temp_c: Maybe[float] = None
    cpu_throttle: Maybe[Throttle] = None
    control_loop: Maybe[ControlLoop] = None
    bus: BusHealth = BusHealth()
    imu: Maybe[ImuHealth] = None
    faults: Maybe[tuple[Fault, ...]] = None
    limited_by: Maybe[tuple[str, ...]] = None
    """What is restricting motion, such as heat or a halt. This does not affect `healthy`."""
    depth_guard: Maybe[str] = None
    warnings: Maybe[tuple[str, ...]] = None
    """Mistakes in the settings that stop nothing, such as an unknown key."""
