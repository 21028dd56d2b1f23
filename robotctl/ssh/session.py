"""One `ssh` process, with `relay.py` at its far end."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from importlib import resources

from pydantic import Base64Bytes, ValidationError

from ducklib.safe_text import safe
from protocols.base_models import Result
from protocols.errors import Code, UnreachableError
from robotctl.ssh.relay import REPLY_MARK

REPLY_TIMEOUT_S = 20.0
MAX_REPLY_BYTES = 256 * 1024 * 1024

# The robot's shell sees only this constant. Paths and arguments travel on standard input.
# A board with no Python of its own uses a release's, preferring one that is known to work.
_REMOTE_COMMAND = (
    "sh -c 'for link in golden last-good current; do "
    "PATH=$PATH:/opt/robot/daemon/$link/runtime/bin; done; "
    'exec python3 -I -S -c "import sys; exec(eval(sys.stdin.buffer.readline()))"\''
)
_EXIT_TIMEOUT_S = 2.0
_CHUNK_BYTES = 64 * 1024
_MAX_ERROR_LENGTH = 400
_NETWORK_ADVICE = "check the address, and that the robot is on and running an ssh server"
# The first text that is found in ssh's errors decides. `login` is the command to log in by hand.
_ADVICE = {
    "IDENTIFICATION HAS CHANGED": (
        Code.PERMISSION_DENIED,
        'its host key has changed: run "{login}" to see what to do',
    ),
    "Host key verification failed": (
        Code.PERMISSION_DENIED,
        'run "{login}" once, to check and accept its host key',
    ),
    "Permission denied (": (
        Code.PERMISSION_DENIED,
        'robotctl asks for no password: give the robot your key with "ssh-copy-id", '
        'and unlock the key with "ssh-add"',
    ),
    "python3": (Code.INTERNAL, "install a release, or python3, on the robot"),
    "ssh: ": (Code.INTERNAL, _NETWORK_ADVICE),
}


class RelayReply(Result):
    """What the relay answers. Each action fills in only its own members."""

    error: str | None = None
    errno: int | None = None
    status: int = 0
    stdout: str = ""
    stderr: str = ""
    file: Base64Bytes = b""


class SshSession:
    """`socket` is ssh's standard input and output. Closing it ends the session."""

    def __init__(self, command: Sequence[str], name: str, login: str) -> None:
        self._name = name
        self._login = login
        self._errors, path = tempfile.mkstemp()  # A pipe would block ssh once it was full.
        os.unlink(path)  # noqa: PTH108
        weakref.finalize(self, os.close, self._errors)
        self.socket, theirs = socket.socketpair()
        with theirs:
            # In a new session, Ctrl-C does not end ssh before the client has sent its zero twist.
            self._process = subprocess.Popen(
                [*command, _REMOTE_COMMAND],
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=self._errors,
                start_new_session=True,
            )
        threading.Thread(target=self._process.wait, daemon=True).start()

    def request(
        self, action: str, timeout_s: float = REPLY_TIMEOUT_S, **parameters: object
    ) -> RelayReply:
        """Run a function of `relay.py`. Raises its OSError, or UnreachableError if ssh fails."""
        source = resources.files("robotctl.ssh").joinpath("relay.py").read_text("utf-8")
        program = f"{source}\nserve({action!a}, {parameters!a})"
        try:
            reply = self._exchange(f"{program!a}\n".encode(), timeout_s)
            if reply.error is not None:
                raise OSError(reply.errno, reply.error)
        except BaseException:
            self.socket.close()
            self._process.terminate()
            raise
        return reply

    def errors(self) -> str:
        """The end of what ssh and the robot's shell have written to stderr, on one line."""
        start = max(0, os.fstat(self._errors).st_size - _CHUNK_BYTES)
        text = os.pread(self._errors, _CHUNK_BYTES, start).decode(errors="replace")
        return safe(" ".join(text.split()))

    def _exchange(self, request: bytes, timeout_s: float) -> RelayReply:
        deadline = time.monotonic() + timeout_s
        try:
            self.socket.settimeout(timeout_s)
            self.socket.sendall(request)
            left_bytes = MAX_REPLY_BYTES
            mark = REPLY_MARK.encode()
            while not (line := self._read_line(deadline, left_bytes)).startswith(mark):
                left_bytes -= len(line)
            return RelayReply.model_validate_json(line.removeprefix(mark))
        except TimeoutError:
            raise self._failure(f"no answer within {timeout_s:g} s") from None
        except ValidationError:
            raise self._failure("its answer is unreadable") from None
        except OSError as error:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_TIMEOUT_S)  # It may not have written its reason yet.
            raise self._failure(error.strerror or str(error)) from None

    def _read_line(self, deadline: float, limit_bytes: int) -> bytes:
        """Reads nothing past the line, because what follows the reply comes from the service."""
        line = bytearray()
        while not line.endswith(b"\n"):
            if len(line) > limit_bytes:
                raise ConnectionError(f"it sent more than {MAX_REPLY_BYTES} bytes")
            if (left_s := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self.socket.settimeout(left_s)
            if not (waiting := self.socket.recv(_CHUNK_BYTES, socket.MSG_PEEK)):
                raise ConnectionError("the session ended")
            line += self.socket.recv(waiting.find(b"\n") + 1 or len(waiting))
        return bytes(line)

    def _failure(self, fallback: str) -> UnreachableError:
        errors = self.errors()
        code, advice = next(
            (row for text, row in _ADVICE.items() if text in errors),
            (Code.INTERNAL, 'check that "{login}" gives you a shell'),
        )
        cause = errors[-_MAX_ERROR_LENGTH:].rstrip(".") or fallback
        message = f"{self._name} is not reachable ({cause}): {advice.format(login=self._login)}"
        return UnreachableError(code, message)
