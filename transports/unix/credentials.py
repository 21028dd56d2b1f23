"""Finds out which account is at the other end of a unix socket."""

import contextlib
import grp
import os
import pwd
import re
import socket
import struct
from pathlib import Path

from protocols.access import Access, Account
from protocols.services import BEHAVIOUR_VARIABLE

# No account can be added to the maker's read-only image. There, behaviours and flockd borrow the
# accounts of two of the maker's daemons, which do not run beside ours.
BEHAVIOUR_GROUPS = ("robot-behaviour", "autod")
_BORROWED_USERS = {"netpadd": "flockd"}
_UCRED = struct.Struct("iII")
_UNIT = re.compile(rb"/robot-behaviour(?:-online)?@([\w-]{1,32})\.service")
_VARIABLE = re.compile(rb"(?:^|\0)%b=([\w-]{1,32})\0" % BEHAVIOUR_VARIABLE.encode())
_UNKNOWN_BEHAVIOUR = "?"


def account_of(sock: socket.socket, access: Access) -> Account:
    """Only the groups that `access` names are looked up, as listing them all can be slow."""
    credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size)
    pid, uid, gid = _UCRED.unpack(credentials)
    try:
        user = pwd.getpwuid(uid).pw_name
    except KeyError:
        user = f"uid {uid}"
    privileged = uid in (0, os.geteuid())
    gids = {gid}
    names = set()
    allowed: list[str | int] = [*access.allow_groups, *access.allow_gids]
    for wanted in [] if privileged else allowed:
        with contextlib.suppress(KeyError, ValueError, OverflowError):  # There is no such group.
            group = grp.getgrnam(wanted) if isinstance(wanted, str) else grp.getgrgid(wanted)
            if group.gr_gid == gid or user in group.gr_mem:
                gids.add(group.gr_gid)
                names.add(group.gr_name)
    behaviour = _behaviour_of(pid, uid, gid)
    user = _BORROWED_USERS.get(user, user)
    return Account(pid, uid, user, frozenset(gids), frozenset(names), privileged, behaviour)


def _behaviour_of(pid: int, uid: int, gid: int) -> str | None:
    """On a board its group and its unit tell. In the simulator, only its environment does."""
    with contextlib.suppress(KeyError):
        if grp.getgrgid(gid).gr_name in BEHAVIOUR_GROUPS:
            return _search(pid, "cgroup", _UNIT) or _UNKNOWN_BEHAVIOUR
    return _search(pid, "environ", _VARIABLE) if uid == os.geteuid() else None


def _search(pid: int, file: str, pattern: re.Pattern[bytes]) -> str | None:
    with contextlib.suppress(OSError):  # The process has gone.
        if found := pattern.search(Path(f"/proc/{pid}/{file}").read_bytes()):
            return found[1].decode()
    return None
