"""Sends a command to robotd, and prints whether the robot accepted it."""

import contextlib
import os
from collections.abc import Iterator

from protocols.errors import Code, RpcError
from protocols.method import Method, P
from protocols.robot import CommandResult
from protocols.services import ROBOTD
from protocols.session import API_VERSION, with_versions
from robotctl.cli.exit_codes import refuse
from robotctl.cli.output import show
from robotctl.cli.target import address, call
from robotctl.client import Robot
from robotctl.errors import GoalError, RefusedError


def driving_client(name: str) -> Robot:
    """A client named with this process's pid, so that others can tell which process is driving."""
    return Robot(address(), name=f"{name} (pid {os.getpid()})")


@contextlib.contextmanager
def driving(name: str, as_json: bool) -> Iterator[Robot]:
    """A `driving_client` whose refusal, or goal that was not reached, ends the command."""
    try:
        with driving_client(name) as duck:
            yield duck
    except RefusedError as error:
        goal = error.goal if isinstance(error, GoalError) else None
        result = CommandResult(accepted=False, reason=error.message, cause=error.cause, goal=goal)
        refuse(result, as_json, f"{'not reached' if goal else 'refused'}: {error.message}")


def send_command(
    method: Method[P, CommandResult], params: P | None, as_json: bool, success_text: str
) -> None:
    report(call(method, params), as_json, success_text)


def send_stop(method: Method[P, CommandResult], as_json: bool, success_text: str) -> None:
    """Sends no `hello` first, so that the order reaches a robotd that is too busy to answer one."""
    with address().dial(ROBOTD, orders_only=True) as connection:
        try:
            result = connection.call(method)
        except RpcError as error:
            if error.code == Code.METHOD_NOT_FOUND:
                raise with_versions(error, API_VERSION, connection.hello()) from None
            raise
    report(result, as_json, success_text)


def report(result: CommandResult, as_json: bool, success_text: str) -> None:
    if not result.accepted:
        refuse(result, as_json, f"refused: {result.reason or 'no reason given'}")
    show(result, as_json, result.reason or success_text)
