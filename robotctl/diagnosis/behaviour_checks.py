"""Checks the owner's own programs."""

from collections.abc import Iterator

from protocols.behaviour import Behaviour, Behaviours, Ending, State
from protocols.errors import RpcError
from robotctl.diagnosis.finding import Finding, fail, ok, warn


def examine(listed: Behaviours | RpcError) -> Iterator[Finding]:
    """A configd that does not answer has a finding of its own."""
    if isinstance(listed, Behaviours):
        yield from map(_behaviour, listed.behaviours)


def _behaviour(status: Behaviour) -> Finding:
    part = f"behaviour {status.name}"
    see_log = f'see "robotctl behaviour logs {status.name}"'
    if status.state is State.FAILED and status.cause != Ending.INTERRUPTED:
        after = f" after {status.crashes} crashes" if status.crashes > 1 else ""
        return fail(part, f"was stopped{after}: {status.reason}", f"{see_log}, then add it again")
    if status.state is State.WAITING and status.cause == Ending.CRASHED:
        return warn(part, f"has crashed, and will start again: {status.reason}", see_log)
    if status.warning:
        return warn(part, f"is {status.state}, and {status.warning}", "check the disk")
    return ok(part, f"is {status.state}" + (f": {status.reason}" if status.reason else ""))
