"""Which record is announced after name conflicts and address changes, on a fake network."""

from dataclasses import replace

import pytest

import robotctl
from protocols.discovery import SERVICE_TYPE
from transports.mdns.name_conflict import NameTakenError
from transports.mdns.service_name import ServiceNameResolver

ADA = robotctl.lan.microduck("Ada")


class FakeResponder:
    def __init__(self, *taken):
        self.own_addresses = ("10.0.0.1",)
        self.taken = taken
        self.record = None
        self.conflict = None

    def addresses(self):
        return self.own_addresses

    def register(self, record):
        if record.name.partition(".")[0] in self.taken:
            raise NameTakenError
        self.record = record

    def take_conflict(self):
        conflict, self.conflict = self.conflict, None
        return conflict

    def withdraw(self):
        self.record = None


def updater_for(network):
    """Returns a function that updates the resolver until it has a status, and returns that."""
    resolver = ServiceNameResolver(network, ADA, "microduck", SERVICE_TYPE, 0)
    return lambda: next(filter(None, (resolver.update() for _ in range(9))))


def test_a_taken_name_gets_a_number_until_the_network_changes():
    update = updater_for(network := FakeResponder("ada", "ada (2)"))
    assert "called ada" in update().problem
    assert network.record.name == f"ada (3).{SERVICE_TYPE}"
    assert network.record.properties["mid"] == "ada"
    network.own_addresses = None
    assert "waiting for a network" in update().problem
    assert network.record is None
    network.own_addresses = ("10.9.9.9",)
    network.taken = ()
    assert update().problem is None
    assert (network.record.name, network.record.addresses) == (
        f"ada.{SERVICE_TYPE}",
        network.own_addresses,
    )


def test_after_a_late_conflict_one_of_our_robots_yields_but_both_yield_to_other_software():
    networks = FakeResponder(), FakeResponder()
    updates = [updater_for(network) for network in networks]
    networks[1].conflict, networks[0].conflict = (update().record.server for update in updates)
    assert sorted(bool(update().problem) for update in updates) == [False, True]
    networks[0].conflict = networks[1].conflict = "zebra.local."
    assert all(update().problem for update in updates)


def test_a_failure_is_reported_and_tried_again(monkeypatch):
    def fail(_):
        raise OSError("no such device")

    update = updater_for(network := FakeResponder())
    with monkeypatch.context() as patch:
        patch.setattr(network, "register", fail)
        assert update().problem == "cannot announce: no such device"
    assert update().record == network.record is not None


class FakeZeroconf(list):
    register_service = list.append
    unregister_service = list.remove


def test_scripts_announce_and_discover_on_fakes():
    def browse(zc, service_type, timeout_s):
        return [replace(record, addresses=("127.0.0.1", "10.0.0.7")) for record in zc]

    lan = robotctl.lan
    zc = FakeZeroconf()
    fakes = {"zc": zc, "info_factory": lambda record: record}
    with lan.announce(lan.microduck("zoe"), **fakes), lan.announce(ADA, adapter="mock", **fakes):
        ada, zoe = lan.discover(timeout_s=3.0, zc=zc, browse=browse)
    assert (ada.manifest_id, ada.adapter, ada.addresses) == ("ada", "mock", ("10.0.0.7",))
    assert (zoe.matches(ADA), zc) == (True, [])
    with pytest.raises(lan.RecordError, match="no service type"):
        lan.announce(ADA, service_type="quackd", **fakes)
