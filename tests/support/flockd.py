"""Starts a real flockd with mDNS announcements off, and calls its methods."""

from protocols.services import FLOCKD, Layout
from tests.support.daemon import Daemon
from tests.support.socket_client import SocketClient


def flockd(root, **options):
    (root / "etc/robot").mkdir(parents=True, exist_ok=True)
    (root / "etc/robot/flockd.toml").write_text("[discovery]\nannounce = false\n")
    return Daemon("flockd", root, **options)


def ask(root, method, **params):
    """Call `flock.<method>`."""
    with SocketClient(Layout(root).socket(FLOCKD)) as client:
        return client.call(f"flock.{method}", **params)
