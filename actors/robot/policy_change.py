"""Replaces a running robot's policies: loads them aside, checks them, and picks the moment."""

from actors.robot.controller import Controller
from actors.robot.motion_state_machine import MotionState
from actors.robot.policy.registry import PolicyRegistry
from protocols.actor_messages import WorkerRequest
from protocols.robot import CommandResult, Refusal
from protocols.robot_settings import PolicySettings

STAND_STILL_S = 0.6
"""A new gait takes over only after the old one has had a zero twist for this long."""


class CheckPolicies(WorkerRequest):
    """The reply is None if these settings load, or else the reason why not. Nothing changes yet."""

    settings: PolicySettings


class UseCheckedPolicies(WorkerRequest):
    """The reply is a CommandResult, whose reason says if the change must wait."""


class GetPolicySettings(WorkerRequest):
    """The reply is the PolicySettings that are in use, or that are about to be."""


class ListSkills(WorkerRequest):
    """The reply is the names that `robot.do` takes."""


class PolicyChange:
    def __init__(self, controller: Controller) -> None:
        self.error: str | None = None
        self.pending: PolicyRegistry | None = None
        """Accepted, and waiting for the right moment."""
        self._controller = controller
        self._checked: PolicyRegistry | None = None
        self._still_since: float | None = None

    def check(self, registry: PolicyRegistry) -> str | None:
        """Refuse policies that have a fault which the running ones lack."""
        current = self._controller.registry
        bus = self._controller.state.bus_status
        no_gait = registry.why_no_gait if registry.settings.enabled else None
        faults = [each for each in registry.fallbacks if each not in current.fallbacks]
        if no_gait and (no_gait != current.why_no_gait or registry.gait_error):
            faults.insert(0, no_gait)
        if self._controller.state.sample and (mismatch := registry.imu_mismatch(bus.imu_model)):
            faults.append(mismatch)
        self.error = faults[0] if faults else None
        self._checked = None if faults else registry
        return self.error

    def accept(self) -> CommandResult:
        registry = self._checked
        self._checked = None
        if registry is None:
            reason = "the control loop has restarted meanwhile: reload the policies"
            return CommandResult(accepted=False, reason=reason, cause=Refusal.BUSY)
        self.pending = registry
        event = self._waiting_for(registry)
        return CommandResult(accepted=True, reason=event and f"it takes effect once {event}")

    def _waiting_for(self, registry: PolicyRegistry) -> str | None:
        """What must happen before `registry` can take over, apart from the robot standing still."""
        controller = self._controller
        state = controller.state
        if state.motion.enabled and not registry.has_mode(registry.settings.mode):
            return "the robot is disabled"
        if state.motion.current is not MotionState.POLICY:
            return None
        if controller.motion.in_motion:
            return f"{controller.motion.activity} has ended"
        if controller.motion.seated and "sitstand" not in registry.policies:
            return "the robot has risen"
        if state.orders.halted_by and not self._keeps_network(registry):
            return "the halt has been lifted"
        return None

    def is_due(self, now: float) -> bool:
        """Whether the pending policies can take over now, between two ticks."""
        controller = self._controller
        registry = self.pending
        if registry is None or self._waiting_for(registry):
            self._still_since = None
            return False
        on_its_feet = controller.state.stance.balancing and not controller.motion.seated
        if not on_its_feet or self._keeps_network(registry):
            return True
        if self._still_since is None:
            self._still_since = now
        return now - self._still_since >= STAND_STILL_S

    def carry_out(self) -> None:
        assert self.pending
        self._controller.use_policies(self.pending, same_network=self._keeps_network(self.pending))
        self._controller.state.holds_still = False
        self.pending = None
        self._still_since = None

    @property
    def needs_stillness(self) -> bool:
        return self._still_since is not None

    def _keeps_network(self, registry: PolicyRegistry) -> bool:
        current = self._controller.registry
        slots = self._controller.runner.running_policies
        same_files = all(registry.checksums.get(n) == current.checksums.get(n) for n in slots)
        return same_files and registry.settings.mode == current.settings.mode
