"""The methods with which an owner chooses policies and skills, and binds skills to buttons."""

from typing import Annotated

from pydantic import Field

from protocols.base_models import Maybe, NoParams, Params, Result, Vector
from protocols.method import Effect, Lane, Method
from protocols.robot import CommandResult, Name
from protocols.services import ROBOTD
from protocols.via_and_priority import Via

FilePath = Annotated[str, Field(min_length=1, max_length=4096)]


class LoadPolicy(Params):
    """Without `path`, the slot gets its stock file again. With neither member, every slot does."""

    slot: Name | None = None
    path: FilePath | None = None
    """An absolute path on the robot, or "none" to empty the slot."""


class Skill(Params):
    """In `robot.setSkill`, a member that is left out keeps its value."""

    name: Name
    path: Maybe[FilePath] = None
    """Without it, the file is `<name>.onnx` in the set."""
    duration: Maybe[float] = None
    command: Maybe[Vector] = None
    """The twist that the policy is given for `duration` seconds. Every limit on twists applies."""
    unwind: Maybe[Vector] = None
    """The twist that follows, for `unwind_s`."""
    unwind_s: Maybe[float] = None
    chain: Maybe[bool] = None
    action_scale: Maybe[float] = None
    gain_ratio: Maybe[float] = None
    overridden: Maybe[bool] = None
    """Whether the settings define it. `robot.setSkill` ignores this."""


class ListedSkill(Skill, strict=False, extra="ignore"):
    """A skill in a result, to which a later release may add members."""


class Skills(Result):
    skills: tuple[ListedSkill, ...]
    built_in: tuple[str, ...] = ()
    """The skills that have no timings to set."""


class SkillName(Params):
    name: Name


class Binding(Result):
    button: str
    skill: str
    overridden: bool
    error: Maybe[str] = None
    """Present if the robot lacks the skill."""


class Bindings(Result):
    bindings: tuple[Binding, ...]


class Bind(Params):
    button: Name
    skill: Name | None = None
    """An empty name unbinds the button. Without one, the button returns to its default."""


_REMOTE = Via.BLE | Via.NETWORK
_CHANGES = Effect.CHANGES
_SLOW = Lane.SLOW
CHANGE_TIMEOUT_S = 30.0

# fmt: off
LOAD = Method("robot.loadPolicy", LoadPolicy, CommandResult,
              "Put a file in a slot, and save that. A file that does not load changes nothing.",
              service=ROBOTD, effect=_CHANGES, via=Via.BLE, lane=_SLOW, timeout_s=CHANGE_TIMEOUT_S,
              params_optional=True)
RELOAD = Method("robot.reloadPolicies", NoParams, CommandResult,
                "Read `[policy]` and every file again. If one does not load, nothing changes.",
                service=ROBOTD, effect=_CHANGES, via=_REMOTE, lane=_SLOW,
                timeout_s=CHANGE_TIMEOUT_S)
SKILLS = Method("robot.skills", NoParams, Skills, "Each skill's file, timing and twist.",
                service=ROBOTD, via=_REMOTE)
SET_SKILL = Method("robot.setSkill", Skill, CommandResult, "Add or change a skill, and save that.",
                   service=ROBOTD, effect=_CHANGES, via=Via.BLE, lane=_SLOW,
                   timeout_s=CHANGE_TIMEOUT_S)
REMOVE_SKILL = Method("robot.removeSkill", SkillName, CommandResult,
                      "Remove a skill from the settings. One that the set has comes back.",
                      service=ROBOTD, effect=_CHANGES, via=_REMOTE, lane=_SLOW,
                      timeout_s=CHANGE_TIMEOUT_S)
BINDINGS = Method("pad.bindings", NoParams, Bindings, "The skill that each gamepad button starts.",
                  service=ROBOTD, via=_REMOTE, lane=_SLOW, timeout_s=CHANGE_TIMEOUT_S)
BIND = Method("pad.bind", Bind, CommandResult, "Bind a skill to a button, and save that.",
              service=ROBOTD, effect=_CHANGES, via=_REMOTE, lane=_SLOW, timeout_s=CHANGE_TIMEOUT_S)
# fmt: on
