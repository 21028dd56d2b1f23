"""Sends an intent, and reports whether the robot took it."""

import os

from protocols.method import Method, P
from protocols.robot import CommandResult
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import say, say_json
from robotctl.cli.target import address, call
from robotctl.client import Robot


def driver(name: str) -> Robot:
    """A client for a command that keeps driving, named so that a rival can find its process."""
    return Robot(address(), name=f"{name} (pid {os.getpid()})")


def intend(method: Method[P, CommandResult], params: P | None, as_json: bool, done: str) -> None:
    report(call(method, params), as_json, done)


def report(intent: CommandResult, as_json: bool, done: str) -> None:
    if as_json:
        say_json(intent)
    if not intent.accepted:
        raise CommandError(f"refused: {intent.reason or 'no reason given'}", Exit.REFUSED)
    if not as_json:
        say(intent.reason or done)
