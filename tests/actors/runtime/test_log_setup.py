import subprocess
import sys
import unicodedata

from ducklib.safe_text import safe
from protocols.services import CONFIGD, Layout
from tests.support.daemon import PROJECT, Daemon
from tests.support.socket_client import SocketClient
from tests.support.waiting import wait_for


def test_every_control_and_format_character_is_escaped():
    for character in map(chr, range(sys.maxunicode + 1)):
        if unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp"):
            assert safe(f"a{character}b").isascii()
            assert safe(f"a{character}b").isprintable()


def test_a_peers_name_cannot_reorder_the_log(root):
    with Daemon("configd", root) as configd, SocketClient(Layout(root).socket(CONFIGD)) as client:
        client.call("peer.declare", rank="local", name="evil\u202e\u2028鴨")
        client.call("system.setName", name="ada")
        wait_for(lambda: r"by evil\u202e\u2028鴨" in configd.log, "the audit line")


def test_an_exceptions_text_cannot_forge_a_log_line():
    script = (
        "import logging; from actors.runtime import log_setup; log_setup.configure()\n"
        "logging.error('failed', exc_info=ValueError('a\\u202e\\nINFO socket: audit: forged'))"
    )
    log = subprocess.run(
        [sys.executable, "-c", script], cwd=PROJECT, capture_output=True, text=True
    ).stderr
    assert log.splitlines()[1:] == [r"  ValueError: a\u202e", "  INFO socket: audit: forged"]
