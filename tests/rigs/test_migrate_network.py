"""deploy/migrate-network.sh, against real netplan, systemd-networkd and NetworkManager."""

from pathlib import Path

import pytest

from tests.rigs.container import Container
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.rig, pytest.mark.xdist_group("rig"), pytest.mark.timeout(900)]

DEPLOY = Path(__file__).parents[2] / "deploy"
NETPLAN = """
network:
  version: 2
  renderer: networkd
  ethernets:
    eth0: {%s}
  wifis:
    wlan0:
      dhcp4: true
      access-points: {"Caf\\u00e9 au lait": {password: "correct horse"}}
"""
# networkd is the router too, so a board that needs DHCP cannot come back under NetworkManager.
ROUTER = "[Match]\nName=router\n[Network]\nAddress=192.0.2.1/24\nDHCPServer=yes"


@pytest.fixture
def board(tree, tmp_path):
    with Container(tree, tmp_path / "console.log", {DEPLOY: "/mnt"}) as board:
        yield board


def boot_on_netplan(board, eth0):
    board.run(f"""
        systemctl disable --now NetworkManager
        echo '{NETPLAN % eth0}' > /etc/netplan/10-board.yaml; chmod 600 /etc/netplan/*
        echo '{ROUTER}' > /etc/systemd/network/router.network
        ip link add eth0 type veth peer name router; ip link set router up
        netplan generate; systemctl enable --now systemd-networkd
    """)
    await_address(board)


def await_address(board):
    wait_for(lambda: "192.0.2." in board.run("ip -4 address show eth0"), "an address")


def test_a_board_moves_with_its_networks_and_a_second_run_does_nothing(board):
    boot_on_netplan(board, "addresses: [192.0.2.7/24]")
    output = board.run("/mnt/migrate-network.sh")
    assert board.run("nmcli -g IP4.ADDRESS device show eth0") == "192.0.2.7/24"
    wifi = board.run("nmcli -g NAME connection show | grep wlan0")
    fields = "802-11-wireless.ssid,802-11-wireless-security.psk"
    show = f"nmcli -s -g {fields} connection show '{wifi}'"
    # Just after NetworkManager starts, nmcli may leave the secret out.
    wait_for(lambda: board.run(show) == "Café au lait\ncorrect horse", "the network", every_s=1)
    assert "correct horse" not in output + board.run("journalctl")
    assert board.unit("systemd-networkd", "UnitFileState") == "disabled"
    assert "Nothing to move" in board.run("/mnt/migrate-network.sh")
    board.reboot()
    assert board.unit("NetworkManager", "UnitFileState") == "enabled"
    assert board.unit("robot-network-undo", "LoadState") == "not-found"


@pytest.mark.sweep
def test_a_board_that_does_not_come_back_online_returns_to_netplan(board):
    boot_on_netplan(board, "dhcp4: true")
    before = board.run("cat /etc/netplan/*")
    failed = board.attempt("/mnt/migrate-network.sh --wait 2")
    assert (failed.returncode, "was undone" in failed.stderr) == (1, True)
    assert "not online under NetworkManager" in board.run("journalctl -u robot-migrate-network")
    assert board.run("cat /etc/netplan/*") == before
    assert board.run("ls /etc/NetworkManager/system-connections") == ""
    await_address(board)
