"""The errors that the client raises, besides those of `protocols.errors`."""

from typing import TYPE_CHECKING, Any

from protocols.errors import Code, RpcError

if TYPE_CHECKING:  # Every command imports this module, and few need the state's models.
    from protocols.state import GoalStatus


class RefusedError(RpcError):
    """The robot refused a command. The message says why, such as who is driving."""


class GoalError(RefusedError):
    """A goal ended before it was reached. `cause` says why, and `goal` what was left of it."""

    def __init__(self, goal: "GoalStatus") -> None:
        super().__init__(Code.BUSY, goal.reason or "the goal has ended", goal.cause)
        self.goal = goal

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.goal,)


class AddressError(ValueError):
    """The arguments do not select exactly one robot, or a name, token or CA file is unusable.

    The message never quotes an address, because an address may contain a token.
    """


class SoundFileError(ValueError):
    """A file cannot be played. The message names it, and says why."""
