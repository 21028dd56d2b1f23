"""What the controller carries from tick to tick, and what each tick decides."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from actors.body.odometry import OdometerState
from actors.robot.arbiter import ArbiterState
from actors.robot.bus_data import BusSample, BusStatus, Drive
from actors.robot.command_filter import FilterState
from actors.robot.depth_guard import UNGUARDED, Clearance
from actors.robot.goals.driver import GoalState
from actors.robot.motion_state_machine import MachineState, MotionState
from actors.robot.policy.command import PolicyCommand
from actors.robot.policy.runner import RunnerState
from actors.robot.thermal_and_battery import (
    BatteryState,
    ThermalState,
)
from protocols.base_models import Vector
from protocols.robot_settings import RobotSettings
from protocols.standing_orders import StandingOrders


class StopSequence(StrEnum):
    """What follows once the robot has sat down."""

    SERVICE_STOP = auto()
    POWER_OFF = auto()
    REST = auto()
    """The servos are rebooted, and the robot stays on. A stop or a halt calls this off."""


@dataclass(frozen=True)
class Stance:
    balancing: bool
    seated: bool
    sitting_down: bool = False
    """Whether a seated robot is only part of the way down."""


@dataclass
class ControllerState:
    """Everything that carries over from one tick to the next, and nothing that is a setting.

    Black box recordings store this state, and the supervisor keeps a copy for a warm start.
    """

    motion: MachineState
    runner: RunnerState
    orders: StandingOrders = field(default_factory=StandingOrders)
    arbiter: ArbiterState = field(default_factory=ArbiterState)
    filter: FilterState = field(default_factory=FilterState)
    goals: GoalState = field(default_factory=GoalState)
    thermal: ThermalState = field(default_factory=ThermalState)
    battery: BatteryState = field(default_factory=BatteryState)
    odometer: OdometerState = field(default_factory=OdometerState)
    bus_status: BusStatus = field(default_factory=BusStatus)
    sample: BusSample | None = None
    """The last successful read."""
    lost_reads: int = 0
    clearance: Clearance = UNGUARDED
    stop: StopSequence | None = None
    stop_began_at: float = 0.0
    last_step_at: float = 0.0
    monitors_due_at: float = 0.0
    warm_start: tuple[Stance, float] | None = None
    """The stance to resume after a restart, and the deadline. The first bus sample clears this."""
    inherited_sample: BusSample | None = None
    """A crashed controller's last sample. A ramp starts from it if the bus gives no other."""
    holds_still: bool = False
    """Every twist is zero, because a new gait is waiting to take over."""

    @classmethod
    def initial(cls, settings: RobotSettings, orders: StandingOrders) -> "ControllerState":
        return cls(MachineState(settings.policy.gain), RunnerState(settings.policy.mode), orders)

    @property
    def stance(self) -> Stance:
        if self.warm_start:
            return self.warm_start[0]
        balancing = self.motion.current is MotionState.POLICY
        seated = self.runner.seated if self.runner.underway else self.runner.sat_down
        seated = balancing and seated
        return Stance(balancing, seated, seated and self.runner.underway)


@dataclass(frozen=True)
class Decision:
    """What one tick decided.

    The fields are ordered from cause to effect, because a replay lists differences in field order.
    """

    holder: int | None
    """The number of the connection that holds the legs' lease."""
    fallen: bool
    activity: str
    limits: tuple[str, ...]
    requested: Vector
    command: PolicyCommand
    drive: Drive | None
    """None if there is nothing to write to the servos yet."""
    position: Vector
    yaw: float
