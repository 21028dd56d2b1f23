"""Builds the link that opens the console with a token, and shows it with a QR code."""

import contextlib
import io
import os
import socket
import stat
import sys

from protocols import flock, net
from protocols.errors import RpcError
from protocols.file_parsing import DocumentError
from protocols.media_settings import MediaFile, WebSettings
from robotctl.cli.output import note, warn
from robotctl.cli.target import address, call, robot_settings
from robotctl.ssh.address import SshAddress

_WILDCARDS = ("0.0.0.0", "::")
_LOOPBACK = "127.0.0.1"
_TIMEOUT_S = 2.0
_WHITE_ON_BLACK = "\x1b[97;40m"
_RESET = "\x1b[0m"


def link_for(token: str) -> str | None:
    """Returns None, and says why, if mediad's settings cannot be read."""
    try:
        web = robot_settings(MediaFile).media.web
    except (DocumentError, OSError, RpcError) as error:
        warn(f"there is no link, as the console's port is unknown: {error}")
        return None
    return f"{web.scheme}://{_host(web)}:{web.port}/?token={token}"


def show(link: str) -> None:
    """Print to stderr, so that a script finds only the token on stdout."""
    if _stderr_is_a_log():
        return
    note(f"open the console at {link}")
    lines = _qr_code(link)
    with contextlib.suppress(UnicodeEncodeError):
        "".join(lines).encode(sys.stderr.encoding)
        note("or scan this with a phone:")
        for line in lines:
            # The blocks are the light modules, which a terminal with a light theme would invert.
            coloured = f"{_WHITE_ON_BLACK}{line}{_RESET}" if sys.stderr.isatty() else line
            print(coloured, file=sys.stderr)


def _host(web: WebSettings) -> str:
    """An address if possible, as not every phone resolves `.local`. A certificate needs a name."""
    if web.bind == _LOOPBACK or not (web.tls or web.bind in _WILDCARDS):
        return _in_url(web.bind)
    if web.scheme == "http":
        with contextlib.suppress(RpcError):
            if ip4 := call(net.STATUS, timeout_s=_TIMEOUT_S).ip4:
                return ip4
    if not web.tls_certificate:  # The owner's own certificate is for a name that we do not know.
        with contextlib.suppress(RpcError):
            if announced := call(flock.STATUS, timeout_s=_TIMEOUT_S).host_name:
                return announced
    if isinstance(robot := address(), SshAddress):
        return _in_url(robot.host)
    return f"{socket.gethostname().partition('.')[0]}.local"


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _qr_code(link: str) -> list[str]:
    import segno

    text = io.StringIO()
    segno.make_qr(link).terminal(text, compact=True)
    return text.getvalue().splitlines()


def _stderr_is_a_log() -> bool:
    """Whether stderr is a file, or the journal's socket, to which the token itself does not go."""
    try:
        errors = os.fstat(sys.stderr.fileno())
        output = os.fstat(sys.stdout.fileno())
    except OSError:
        return False
    is_kept = stat.S_ISREG(errors.st_mode) or stat.S_ISSOCK(errors.st_mode)
    return is_kept and not os.path.samestat(errors, output)
