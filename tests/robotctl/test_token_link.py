"""`token create` prints a link and a QR code that open a simulated duck's console."""

import json
import re
import socket

import numpy as np
import pytest
import zxingcpp

from ducklib.files import replace_file
from ducksim.service_setup import Duck, provision
from ducksim.toml_defaults import to_toml
from protocols.services import CONFIGD
from tests.support.command_line import Terminal, environment, robotctl, start
from tests.support.daemon import Daemon
from tests.support.remote import RemoteDuck
from tests.support.waiting import wait_for

LIGHT_HALVES = {"█": (255, 255), "▀": (255, 0), "▄": (0, 255), " ": (0, 0)}


@pytest.fixture(scope="module")
def duck():
    with RemoteDuck.running() as duck:
        yield duck


def scan(text):
    """Draws the block characters as a terminal would, and reads them with another library."""
    lines = re.findall(r"█[█▀▄ ]{20,}", text)
    rows = [[LIGHT_HALVES[each][half] for each in line] for line in lines for half in (0, 1)]
    picture = np.kron(np.array(rows, np.uint8), np.ones((6, 6), np.uint8))
    return zxingcpp.read_barcode(picture, try_invert=False).text


@pytest.mark.sweep
def test_the_qr_code_holds_the_link_and_the_link_opens_the_console(duck):
    made = robotctl(duck.root, "token", "create", "drive")
    link = scan(made.stderr)
    assert link == f"http://127.0.0.1:{duck.port}/?token={made.stdout.strip()}"
    assert link in made.stderr.split()
    path = link.partition(str(duck.port))[2]
    wait_for(lambda: b"STOP" in duck.get(path).body, "the link to work")

    with Terminal(duck.root, "token", "create", "view") as terminal:
        assert terminal.wait() == 0
        assert scan(terminal.shown) in terminal.shown.split()
        assert "\x1b[97;40m█" in terminal.shown


def test_the_link_stays_out_of_a_script_s_log_and_an_ascii_terminal_gets_no_qr_code(duck, root):
    with (root / "log").open("w") as log:
        token, _ = start(duck.root, "token", "create", "view", stderr=log).communicate()
    assert "made the view token" in (root / "log").read_text()
    assert token.strip() not in (root / "log").read_text()

    ascii_only = environment(duck.root) | {"PYTHONIOENCODING": "ascii"}
    made = robotctl(duck.root, "token", "create", "view", env=ascii_only)
    assert made.stderr.endswith(f"?token={made.stdout}")


def test_the_link_follows_the_settings_and_broken_ones_do_not_lose_the_token(root):
    duck = Duck(1, root, 0)
    provision(CONFIGD, duck)

    def create(**web):
        replace_file(duck.layout.config / "robotd.toml", to_toml({"media": {"web": web}}))
        made = json.loads(robotctl(duck.layout.root, "token", "create", "view", "--json").stdout)
        assert made["token"]
        return made["link"] and made["link"].removesuffix(f"/?token={made['token']}")

    by_name = f"{socket.gethostname().partition('.')[0]}.local"
    with Daemon("configd", duck.layout.root):
        assert create(bind="::1", port=81) == "http://[::1]:81"
        assert create(tls_certificate="/c", tls_key="/k") == f"https://{by_name}:8080"
        assert create(port="eighty") is None
        assert create() == "http://127.0.0.1:8080"  # The simulated wifi's address.
        robotctl(duck.layout.root, "net", "forget", "duckpond")
        assert create() == f"http://{by_name}:8080"
