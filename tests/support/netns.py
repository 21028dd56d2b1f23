"""A network namespace that has a LAN address and a default route, but reaches no other host."""

import contextlib
import subprocess

from tests.support.waiting import require, require_program

# aiortc needs an address besides loopback, and Chromium a default route.
_SET_UP = """
ip link set lo up; ip link add v0 type veth peer name v1
ip addr add 192.0.2.1/24 dev v0; ip link set v0 up; ip link set v1 up
ip route add default dev v0
ip rule add pref 10 lookup local; ip rule del pref 0
echo ready
while read -r words; do ip $words; echo done; done
"""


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

    @contextlib.contextmanager
    def losing(self, protocol):
        """Drop every "udp" or "tcp" packet while the block runs."""
        self._ip(f"rule add pref 5 ipproto {protocol} blackhole")
        try:
            yield
        finally:
            self._ip(f"rule del pref 5 ipproto {protocol}")

    def _ip(self, words):
        print(words, file=self._holder.stdin)
        assert self._holder.stdout.readline() == "done\n"
