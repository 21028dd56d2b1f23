"""A laptop in another network namespace finds a robot by name, with Avahi as its resolver."""

import os
import signal
import subprocess
import sys

import pytest

from ducksim.ble_radio import phone_socket
from ducksim.service_setup import Duck, provision
from protocols.services import CONFIGD, FLOCKD, MEDIAD
from tests.support.avahi import Laptop
from tests.support.browser import Tab
from tests.support.browsers import chromium
from tests.support.command_line import ROBOTCTL, robotctl
from tests.support.console import turn_by_key, until_ready
from tests.support.daemon import Daemon
from tests.support.lan_hosts import Lan
from tests.support.remote import RemoteDuck
from tests.support.socket_client import SocketClient, ask
from tests.support.waiting import require_program, wait_for

pytestmark = pytest.mark.rig


@pytest.fixture
def lan():
    with Lan() as lan:
        yield lan


def trust_in_chromium(home, certificate):
    database = home / ".pki/nssdb"
    database.mkdir(parents=True)
    add = ("-A", "-d", f"sql:{database}", "-n", "duck", "-t", "C,,", "-i", certificate)
    subprocess.run([require_program("certutil"), *add], check=True)


def test_a_name_set_over_bluetooth_resolves_by_mdns_and_opens_the_console_over_tls(lan, root):
    board = lan.host()
    simulator = board.command(sys.executable, "-m", "robotctl", "sim", "--announce")
    options = {"program": simulator, "also": ("btd", "flockd"), "web": {"bind": "0.0.0.0"}}
    with Laptop.on(lan.host()) as laptop, RemoteDuck.running(**options) as duck:
        assert "robotctl tls on" in robotctl(duck.root, "tls", "certificate", status=5).stderr
        robotctl(duck.root, "tls", "on")
        os.kill(duck.pid(daemon="mediad"), signal.SIGTERM)  # The simulator starts it again.
        wait_for(lambda: (ask(duck.socket(MEDIAD), "media.tlsAuthority") or {}).get("pem"))
        certificate = root / "duck.crt"
        certificate.write_text(robotctl(duck.root, "tls", "certificate").stdout)
        trust_in_chromium(root, certificate)
        laptop.wait_until_resolved("duck-1.local", board.address)

        with SocketClient(phone_socket(duck.layout())) as phone:
            assert phone.call("system.authenticate", pin="000000")["authenticated"]
            phone.call("system.setName", name="Утёнок Ада")
        wait_for(lambda: "answering to utenok-ada.local" in duck.log("flockd"))
        wait_for(lambda: "utenok-ada.local" in duck.log("mediad"), "a new certificate")
        assert laptop.resolve("utenok-ada.local") == board.address

        made = robotctl(duck.root, "token", "create", "drive")
        link = f"https://utenok-ada.local:{duck.port}/?token={made.stdout.strip()}"
        assert link in made.stderr.split()
        token = {"ROBOT_TOKEN": made.stdout.strip(), "ROBOT_CA_FILE": str(certificate)}
        address = f"--address=wss://utenok-ada.local:{duck.port}"
        info = laptop.run(*ROBOTCTL, address, "system", "info", env=os.environ | token)
        assert "Утёнок Ада" in info.stdout, info.stderr

        with chromium.launch(laptop, root, "*.local") as browser, Tab(browser, link) as tab:
            assert tab.run("isSecureContext")
            until_ready(duck, tab)
            turn_by_key(duck, tab)


@pytest.mark.sweep
def test_the_name_yields_to_another_host_and_follows_a_rename_and_an_address(lan, root):
    board = lan.host()
    duck = Duck(1, root, 0)
    provision(CONFIGD, duck)
    robot = duck.layout.root

    def status():
        return ask(duck.layout.socket(FLOCKD), "flock.status")

    with Laptop.on(host := lan.host(), name="ada") as laptop, Daemon("configd", robot):
        robotctl(robot, "system", "set-name", "Ada")
        with Daemon("flockd", robot, prefix=board.command()):
            assert wait_for(lambda: status().get("host_name")) == "ada-2.local"
            assert "another host on this network is ada.local" in status()["announce_problem"]
            assert laptop.resolve("ada.local") == host.address
            assert laptop.resolve("ada-2.local") == board.address

            robotctl(robot, "system", "set-name", "小鸭")
            wait_for(lambda: status().get("host_name") == "xiaoya.local")
            assert laptop.resolve("xiaoya.local") == board.address
            assert "announce_problem" not in status()

            board.move("10.77.0.20")
            laptop.wait_until_resolved("ada-2.local", None)
            laptop.wait_until_resolved("xiaoya.local", "10.77.0.20")


@pytest.mark.sweep
def test_each_network_is_told_the_address_that_it_can_reach(lan, root):
    board = lan.host()
    cabled = lan.host()
    cabled.unplug()
    board.ip(f"link add usb0 type veth peer name usb0 netns {cabled.pid}")
    cabled.move(None)
    for host, number in ((board, 1), (cabled, 2)):
        host.ip(f"address add 10.78.0.{number}/24 dev usb0", "link set usb0 up")
    duck = Duck(1, root, 0)
    provision(CONFIGD, duck)
    with (
        Laptop.on(lan.host()) as on_wifi,
        Laptop.on(cabled, name="desk") as on_usb,
        Daemon("configd", duck.layout.root),
        Daemon("flockd", duck.layout.root, prefix=board.command()) as flockd,
    ):
        wait_for(lambda: "answering to duck-1.local" in flockd.log)
        for _ in range(3):
            assert on_wifi.resolve("duck-1.local") == board.address
            assert on_usb.resolve("duck-1.local") == "10.78.0.1"
