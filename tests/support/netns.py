"""A network namespace that has a LAN address and a default route, but reaches no other host."""

import contextlib
import socket
import subprocess
import sys

from tests.support.waiting import require, require_program, wait_for

# aiortc needs an address besides loopback, and Chromium a default route.
_SET_UP = """
ip link set lo up; ip link add v0 type veth peer name v1
ip addr add 192.0.2.1/24 dev v0; ip link set v0 up; ip link set v1 up
ip route add default dev v0
ip rule add pref 10 lookup local; ip rule del pref 0
echo ready
while read -r words; do ip $words; echo done; done
"""
_SEND_A_SOCKET = """
import socket
made = socket.socket()
socket.send_fds(socket.socket(fileno=0), [b"."], [made.fileno()])
"""


def socket_made_by(prefix):
    """A new TCP socket, of the network namespace that this prefix runs a command in."""
    near, far = socket.socketpair()
    with near, far:
        subprocess.run([*prefix, sys.executable, "-c", _SEND_A_SOCKET], stdin=far, check=True)
        _, (descriptor,), _, _ = socket.recv_fds(near, 1, 1)
    return socket.socket(fileno=descriptor)


class NetworkNamespace:
    def __init__(self, holder):
        self._holder = holder
        self.inside = ("nsenter", f"-t{holder.pid}", "--user", "--net", "--preserve-credentials")
        """A prefix that runs a command in the namespace, as the same user."""

    @classmethod
    @contextlib.contextmanager
    def made(cls):
        command = [require_program("unshare"), "-cn", "--keep-caps", "sh", "-ec", _SET_UP]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen(command, **pipes) as holder:
            require(holder.stdout.readline(), "cannot make a network namespace")
            yield cls(holder)

    def connect(self, port):
        """A TCP connection to a port of the namespace's loopback, once something listens there."""
        tcp = socket_made_by(self.inside)
        wait_for(lambda: tcp.connect_ex(("127.0.0.1", port)) == 0, f"port {port}")
        tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return tcp

    @contextlib.contextmanager
    def losing(self, *selectors):
        """Drop the packets that match, such as "udp" or "tcp dport 80", while the block runs."""
        for selector in selectors:
            self._ip(f"rule add pref 5 ipproto {selector} blackhole")
        try:
            yield
        finally:
            for selector in selectors:
                self._ip(f"rule del pref 5 ipproto {selector}")

    def _ip(self, words):
        print(words, file=self._holder.stdin)
        assert self._holder.stdout.readline() == "done\n"
