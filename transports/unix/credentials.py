"""Finds out which account is at the other end of a unix socket."""

import contextlib
import grp
import os
import pwd
import socket
import struct

from protocols.access import Access, Account

_UCRED = struct.Struct("iII")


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
    return Account(pid, uid, user, frozenset(gids), frozenset(names), privileged)
