"""Builds the command line of `ssh`. A process's sessions with one robot share a single login."""

import atexit
import contextlib
import functools
import os
import shlex
import shutil
import subprocess
import tempfile

from robotctl.errors import AddressError

SSH_VARIABLE = "ROBOT_SSH"

_OPTIONS = {
    "BatchMode": "yes",
    "ConnectTimeout": "10",
    # Without these two, a link that has gone silent would hold a call until its own timeout.
    "ServerAliveInterval": "5",
    "ServerAliveCountMax": "3",
    "LogLevel": "ERROR",
    # A host's entry in ~/.ssh/config may set these for interactive logins.
    "RequestTTY": "no",
    "RemoteCommand": "none",
    "ClearAllForwardings": "yes",
    "PermitLocalCommand": "no",
    "ForwardAgent": "no",
    "ForwardX11": "no",
}
_IDLE_LOGIN_S = 60
_LOCAL_TIMEOUT_S = 5


def ssh_command(user: str | None, host: str, port: int | None) -> list[str]:
    """Everything but the remote command. What the address leaves out comes from ssh's config."""
    try:
        program = shlex.split(os.environ.get(SSH_VARIABLE, "")) or ["ssh"]
    except ValueError as error:
        raise AddressError(f"{SSH_VARIABLE} is not a command: {error}") from None
    if os.name != "posix":
        raise AddressError("an ssh:// address needs Linux or macOS: on Windows, use WSL")
    if not shutil.which(program[0]):
        raise AddressError(f"an ssh:// address needs {program[0]}: install OpenSSH's client")
    command = [*program, *(f"-o{name}={value}" for name, value in _OPTIONS.items())]
    command += ["-l", user] if user else []
    command += ["-p", str(port)] if port else []
    return [*command, *_sharing_options(tuple(command), host), "--", host]


@functools.cache
def _sharing_options(command: tuple[str, ...], host: str) -> tuple[str, ...]:
    """Nothing if the user's config shares logins already, as one of them may be open."""
    if b"\ncontrolpath " in _run_locally(*command, "-G", "--", host):
        return ()
    # In /tmp, because a socket's path must be short and macOS's TMPDIR is not.
    folder = tempfile.mkdtemp(prefix="robotctl-ssh-", dir="/tmp")
    path = f"-oControlPath={folder}/login"
    atexit.register(_log_out, os.getpid(), folder, (*command, path, "-Ostop", "--", host))
    return (path, "-oControlMaster=auto", f"-oControlPersist={_IDLE_LOGIN_S}")


def _log_out(owner_pid: int, folder: str, stop_command: tuple[str, ...]) -> None:
    """The login ends with its last session. A forked child leaves its parent's login alone."""
    if os.getpid() == owner_pid:
        _run_locally(*stop_command)
        shutil.rmtree(folder, ignore_errors=True)


def _run_locally(*command: str) -> bytes:
    """The output of an `ssh` that contacts no host. The session itself reports any error."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        return subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LOCAL_TIMEOUT_S
        ).stdout
    return b""
