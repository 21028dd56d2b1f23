"""Who is at the other end of a unix socket."""

import grp
import os
import pwd
import socket
import struct

from protocols.access import Account

_UCRED = struct.Struct("iII")


def account_of(sock: socket.socket) -> Account:
    credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _UCRED.size)
    pid, uid, gid = _UCRED.unpack(credentials)
    try:
        user = pwd.getpwuid(uid).pw_name
    except KeyError:
        user = f"uid {uid}"
    gids = frozenset(os.getgrouplist(user, gid))
    groups = frozenset(group.gr_name for group in grp.getgrall() if group.gr_gid in gids)
    return Account(pid, uid, user, gids, groups, privileged=uid in (0, os.geteuid()))
