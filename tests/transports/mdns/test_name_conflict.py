"""What is announced, with no network."""

from dataclasses import replace

import pytest

import robotctl
from protocols.discovery import SERVICE_TYPE
from transports.mdns.name_conflict import NameConflictResolver, NameTakenError

ADA = robotctl.lan.microduck("Ada")


class Network:
    def __init__(self, *taken):
        self.own, self.taken, self.record, self.heard = ("10.0.0.1",), taken, None, None

    def addresses(self):
        return self.own

    def register(self, record):
        if record.name.partition(".")[0] in self.taken:
            raise NameTakenError
        self.record = record

    def rival(self):
        heard, self.heard = self.heard, None
        return heard

    def withdraw(self):
        self.record = None


def claim_on(network):
    claim = NameConflictResolver(network, ADA, "microduck", SERVICE_TYPE, 0)
    return lambda: next(filter(None, (claim.review() for _ in range(9))))


def test_a_taken_name_gets_a_number_until_the_network_changes():
    review = claim_on(network := Network("ada", "ada (2)"))
    assert "called ada" in review().problem
    assert network.record.name == f"ada (3).{SERVICE_TYPE}"
    assert network.record.properties["mid"] == "ada"
    network.own = None
    assert "waiting for a network" in review().problem
    assert network.record is None
    network.own, network.taken = ("10.9.9.9",), ()
    assert review().problem is None
    assert (network.record.name, network.record.addresses) == (f"ada.{SERVICE_TYPE}", network.own)


def test_of_two_that_meet_late_exactly_one_gives_way_and_both_would_to_a_stranger():
    networks = Network(), Network()
    reviews = [claim_on(network) for network in networks]
    networks[1].heard, networks[0].heard = (review().record.server for review in reviews)
    assert sorted(bool(review().problem) for review in reviews) == [False, True]
    networks[0].heard = networks[1].heard = "zebra.local."
    assert all(review().problem for review in reviews)


def test_a_failure_is_reported_and_tried_again(monkeypatch):
    def fail(_):
        raise OSError("no such device")

    review = claim_on(network := Network())
    with monkeypatch.context() as patch:
        patch.setattr(network, "register", fail)
        assert review().problem == "cannot announce: no such device"
    assert review().record == network.record is not None


class Registrar(list):
    register_service, unregister_service = list.append, list.remove


def test_scripts_announce_and_discover_on_fakes():
    def browse(zc, service_type, timeout_s):
        return [replace(record, addresses=("127.0.0.1", "10.0.0.7")) for record in zc]

    lan, zc = robotctl.lan, Registrar()
    fakes = {"zc": zc, "info_factory": lambda record: record}
    with lan.announce(lan.microduck("zoe"), **fakes), lan.announce(ADA, adapter="mock", **fakes):
        ada, zoe = lan.discover(timeout_s=3.0, zc=zc, browse=browse)
    assert (ada.manifest_id, ada.adapter, ada.addresses) == ("ada", "mock", ("10.0.0.7",))
    assert (zoe.matches(ADA), zc) == (True, [])
    with pytest.raises(lan.RecordError, match="no service type"):
        lan.announce(ADA, service_type="quackd", **fakes)
