"""The control actor's answers to the calls that only read."""

from actors.robot.arbiter import BodyPart
from actors.robot.controller import Controller
from actors.robot.policy_change import PolicyChange
from protocols import policy_choice, robot, state
from protocols.policy_slots import BUILT_IN_SKILLS


def policies(controller: Controller, change: PolicyChange) -> robot.Policies:
    registry = controller.registry
    return robot.Policies(
        mode=controller.state.runner.mode,
        enabled=controller.state.motion.enabled,
        slots=registry.slots,
        skills=registry.skills,
        homed=controller.state.motion.homed,
        sitting=controller.motion.seated,
        twist_limits=controller.filter.twist_ranges,
        not_loaded=registry.not_loaded or None,
        default_speeds=controller.filter.default_speeds,
        dead_band=controller.filter.envelope.dead_band,
        change_error=change.error,
        change_pending=True if change.pending else None,
    )


def skills(controller: Controller) -> policy_choice.Skills:
    built_in = tuple(name for name in BUILT_IN_SKILLS if name in controller.registry.skills)
    return policy_choice.Skills(skills=controller.runner.timed_skills, built_in=built_in)


def restart_safety(controller: Controller, now: float) -> robot.RestartSafety:
    holder = controller.arbiter.holder(BodyPart.LEGS, now)
    moving = f"the robot is moving ({controller.motion.activity})"
    # A skill outlasts its lease. robotd sits before it restarts, so a behaviour need not stop.
    last_lease = controller.state.arbiter.leases.get(BodyPart.LEGS)
    safe = not controller.moving or bool(last_lease and last_lease.holder.peer.behaviour)
    return robot.RestartSafety(
        safe=safe,
        reason=None if safe else moving,
        holder=state.Driver.of(holder.peer) if holder else None,
    )
