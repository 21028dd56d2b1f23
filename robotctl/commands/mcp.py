"""`robotctl mcp`: runs the Model Context Protocol server."""

import os
import sys
from importlib.util import find_spec

from robotctl.cli.exit_codes import CommandError
from robotctl.cli.output import note
from robotctl.cli.target import address


def command() -> None:
    """Offer the robot to a language model: an MCP server on stdin and stdout."""
    if not find_spec("mcp"):
        raise CommandError('this needs the mcp extra: pip install "ducktroupe[mcp]"')
    robot = address()
    if sys.stdin.isatty():
        note("waiting for an MCP client on stdin: name this command in the client's settings")

    import asyncio

    from robotctl.mcp_server.tools import serve

    asyncio.run(serve(robot, f"robotctl mcp (pid {os.getpid()})"))
