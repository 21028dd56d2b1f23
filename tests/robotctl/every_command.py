"""Runs each robotctl command with made-up arguments, and prints what each said, as JSON.

    python every_command.py ADDRESS [MODULE...]

It runs each with no robot, and then against ADDRESS. Unless it is on Windows, it first takes away
the MODULEs, and the parts of the standard library that Windows lacks.
"""

import contextlib
import io
import json
import os
import signal
import socket
import sys
import traceback
from enum import EnumType
from importlib import import_module
from pathlib import Path

import typer

from robotctl.__main__ import main
from robotctl.cli import command_tree, target

NOT_ON_WINDOWS = {
    os: ("O_DIRECTORY", "O_NOFOLLOW", "geteuid", "getgid", "getuid", "killpg"),
    signal: ("SIGHUP", "SIGKILL", "SIGQUIT", "setitimer"),
    socket: ("AF_UNIX",),
}
UNIX_MODULES = ("fcntl", "grp", "pty", "pwd", "resource", "termios", "tty")
RUNS_UNTIL_INTERRUPTED = ("view",)


class Keyboard(io.TextIOWrapper):
    def isatty(self):
        return True


def imitate_windows(missing_modules):
    # These choose their implementation as they are imported, and Windows's cannot run here.
    for name in ("asyncio", "av", "filelock", "numpy", "ssl", "urllib.request", "uuid"):
        import_module(name)
    sys.modules.update(dict.fromkeys((*UNIX_MODULES, *missing_modules)))
    for module, names in NOT_ON_WINDOWS.items():
        for name in names:
            delattr(module, name)
    sys.platform = "win32"


def command_lines(command, address, words=()):
    if hasattr(command, "list_commands"):
        for name in command.list_commands(None):
            yield from command_lines(command.get_command(None, name), address, (*words, name))
        return
    arguments = []
    for param in command.params:
        if param.required:
            flag = param.opts[:1] if param.param_type_name == "option" else []
            arguments += [*flag, made_up_value(param, address)]
    yield words, arguments


def made_up_value(param, address):
    if param.name in ("address", "url", "broker"):  # "1" would be taken for a host.
        return address
    kind = param.type_descriptor.annotation
    return next(iter(kind)).value if isinstance(kind, EnumType) else "1"


def outcome(arguments):
    Path("1").write_text("")
    target.FLAGS.addresses.clear()
    sys.argv[1:] = arguments
    sys.stdin = Keyboard(io.BytesIO())
    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        try:
            main()
        except SystemExit:
            pass
        except Exception:
            traceback.print_exc()
    return said.getvalue()


if __name__ == "__main__":
    address, *missing_modules = sys.argv[1:]
    if sys.platform != "win32":
        imitate_windows(missing_modules)
    said = {}
    for words, arguments in command_lines(typer.main.get_command(command_tree.app), address):
        if words[0] not in RUNS_UNTIL_INTERRUPTED:
            name = " ".join(words)
            said[name] = outcome([*words, *arguments])
            said[f"{name}, remote"] = outcome([f"--address={address}", *words, *arguments])
    print(json.dumps(said, indent=1))
