"""Builds robotctl's tree of commands, and defines the flags that apply to all of them."""

import copy
import os
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer._click import Command, Context
from typer._completion_classes import completion_init
from typer.core import TyperGroup, TyperOption

from protocols import build_info
from protocols.services import (
    ADDRESS_VARIABLE,
    CONFIGD,
    PADD,
    ROBOTD,
    ROOT_VARIABLE,
    TOFD,
    UPDATERD,
    Service,
)
from robotctl.address import TOKEN_VARIABLE
from robotctl.cli import fast_startup
from robotctl.cli.target import FLAGS

_COMMANDS_PACKAGE = "robotctl.commands"


class LazyGroup(TyperGroup):
    """Each file in `robotctl.commands` is a command, imported when it is used."""

    def list_commands(self, ctx: Context) -> list[str]:
        folders = import_module(_COMMANDS_PACKAGE).__path__
        files = [file for folder in folders for file in os.listdir(folder)]  # noqa: PTH208
        names = [file[:-3] for file in files if file.endswith(".py") and file[0] not in "_."]
        return sorted(name.replace("_", "-") for name in names)

    def get_command(self, ctx: Context, cmd_name: str) -> Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = import_module(f"{_COMMANDS_PACKAGE}.{cmd_name.replace('-', '_')}")
        parent = typer.Typer(add_completion=False, rich_markup_mode=None)
        if hasattr(module, "app"):
            parent.add_typer(module.app, name=cmd_name, no_args_is_help=True)
        else:
            parent.command(cmd_name)(module.command)
        command = typer.main.get_group(parent).commands[cmd_name]
        self._add_global_flags(command)
        return command

    def resolve_command(
        self, ctx: Context, args: list[str]
    ) -> tuple[str | None, Command | None, list[str]]:
        names = self.list_commands(ctx)
        mistyped = args[0] not in names and not ctx.resilient_parsing
        if mistyped and (nearest := get_close_matches(args[0], names, n=1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {nearest[0]!r}?")
        return super().resolve_command(ctx, args)

    def _add_global_flags(self, command: Command) -> None:
        """Accept each global flag after the command's name, unless the command redefines it."""
        # Use the help's whole first sentence as the summary. typer would cut it to fit one line.
        command.short_help = (command.help or "").partition(". ")[0].removesuffix(".") + "."
        taken = {flag for param in command.params for flag in param.opts}
        names = {param.name for param in command.params}
        for param in self.params:
            is_global = isinstance(param, TyperOption) and not param.expose_value
            if is_global and taken.isdisjoint(param.opts) and param.name not in names:
                flag_copy = copy.copy(cast(TyperOption, param))
                # The socket flags are seldom used, and would add five lines to every help page.
                flag_copy.hidden = flag_copy.opts[0].endswith("socket")
                command.params.append(flag_copy)
        for child in getattr(command, "commands", {}).values():
            self._add_global_flags(child)


def _flag(name: str, metavar: str, summary: str, store: Any, **limits: Any) -> Any:
    def store_if_given(value: Any) -> None:
        if value is not None:
            store(value)

    return typer.Option(
        name,
        metavar=metavar,
        help=summary,
        callback=store_if_given,
        expose_value=False,
        **limits,
    )


def _value_flag(name: str, metavar: str, summary: str, **limits: Any) -> Any:
    return _flag(f"--{name}", metavar, summary, lambda value: setattr(FLAGS, name, value), **limits)


def _socket_flag(name: str, service: Service) -> Any:
    summary = f"The path of {service.name}'s socket."
    return _flag(name, "PATH", summary, lambda path: FLAGS.sockets.update({service.name: path}))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"robotctl {build_info.describe()}")
        raise typer.Exit


# Enables shell completion. typer does not call this itself when `add_completion` is False.
completion_init()
app = typer.Typer(
    cls=LazyGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Plain text is readable in a pipe and on a serial console.
    context_settings={"help_option_names": ["-h", "--help"]},
)

_ROOT_HELP = f"A robot's or a simulator's folder. Also ${ROOT_VARIABLE}."
_ROBOT_HELP = 'A robot from "robotctl fleet list".'
_ADDRESS_HELP = (
    f"ssh://USER@HOST, or ws://HOST:PORT with its token in ${TOKEN_VARIABLE}. "
    f"Also ${ADDRESS_VARIABLE}."
)


@app.callback()
def robotctl(
    robot: Annotated[
        list[str] | None, _flag("--robot", "NAME", _ROBOT_HELP, FLAGS.robots.update)
    ] = None,
    address: Annotated[
        list[str] | None, _flag("--address", "URL", _ADDRESS_HELP, FLAGS.addresses.update)
    ] = None,
    root: Annotated[Path | None, _value_flag("root", "DIR", _ROOT_HELP)] = None,
    duck: Annotated[int | None, _value_flag("duck", "N", "Which simulated duck.", min=1)] = None,
    socket: Annotated[Path | None, _socket_flag("--socket", UPDATERD)] = None,
    robot_socket: Annotated[Path | None, _socket_flag("--robot-socket", ROBOTD)] = None,
    config_socket: Annotated[Path | None, _socket_flag("--config-socket", CONFIGD)] = None,
    pad_socket: Annotated[Path | None, _socket_flag("--pad-socket", PADD)] = None,
    tof_socket: Annotated[Path | None, _socket_flag("--tof-socket", TOFD)] = None,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Drive, inspect and update a Microduck: this board, the simulation, or one on the LAN."""
    fast_startup.finish()
