"""Which host name a robot takes, on a fake network. `tests/rigs` asks Avahi for it."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols.discovery import host_name
from transports.mdns.host_name import HostNameResolver


class FakeResponder:
    def __init__(self, **hosts):
        self.own_addresses = ("10.0.0.5",)
        self.hosts = {f"{name}.local.": address for name, address in hosts.items()}
        self.record = None
        self.error = None

    def addresses(self):
        return self.own_addresses

    def probe(self, record):
        self._probed = record.server

    def take_claimants(self):
        return [address for name, address in self.hosts.items() if name == self._probed]

    def register(self, record):
        if self.error:
            raise self.error
        self.record = record

    def withdraw(self):
        self.record = None


def updater_for(network):
    resolver = HostNameResolver(network, "Ada")
    return lambda: next(filter(None, (resolver.update() for _ in range(9))))


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("Kitchen Duck", "kitchen-duck"),
        ("Zoë's_duck", "zoe-s-duck"),
        ("Ольга", "olga"),
        ("小鸭", "xiaoya"),
        ("あひる", "ahiru"),
        ("오리", "oli"),
        ("xn--duck", "xn-duck"),
        ("!!!", "duck"),
    ],
)
def test_a_name_in_any_script_is_spelt_in_latin_letters(name, label):
    assert host_name(name) == f"{label}.local"


@given(st.text(max_size=80), st.integers(1, 999))
def test_every_name_gives_a_valid_host_name(name, number):
    label = host_name(name, number).removesuffix(".local")
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", label)
    assert len(label) <= 63


def test_a_taken_name_gets_a_number_until_the_network_changes():
    update = updater_for(network := FakeResponder(**{"ada": "10.0.0.1", "ada-2": "10.0.0.2"}))
    assert "is ada.local, so this robot is ada-3.local" in update().problem
    network.own_addresses = None
    assert "waiting for a network" in update().problem
    assert network.record is None
    network.own_addresses = ("10.0.1.5",)
    network.hosts.clear()
    assert update().problem is None
    assert (network.record.server, network.record.addresses) == ("ada.local.", ("10.0.1.5",))


@pytest.mark.parametrize(
    ("rival", "kept"), [("10.0.0.4", "ada"), ("10.0.0.5", "ada"), ("10.0.0.6", "ada-2")]
)
def test_when_two_networks_join_the_higher_address_keeps_the_name(rival, kept):
    update = updater_for(network := FakeResponder())
    network.own_addresses = ("10.0.0.5", "192.168.42.1")
    update()
    network.hosts["ada.local."] = rival
    assert update().record.server == f"{kept}.local."


def test_a_failure_is_reported_and_retried():
    update = updater_for(network := FakeResponder())
    network.error = OSError("No such device")
    assert update().problem == "cannot announce a host name: No such device"
    network.error = None
    assert update().record.server == "ada.local."
