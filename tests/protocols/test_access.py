from pathlib import Path

import pytest

from protocols import robot, table
from protocols.access import Access, Account
from protocols.errors import RpcError
from protocols.method import Effect
from protocols.services import Layout
from protocols.session import Peer
from protocols.via_and_priority import Priority, Via
from transports.rpc.gateway import Gateway


def account(user):
    return Account(1, 1000, user, frozenset({44}), frozenset({"staff"}), privileged=False)


def allowed(user, method, access):
    try:
        account(user).check_call(method, access)
    except RpcError:
        return False
    return True


def test_anyone_admitted_may_read_and_stop_but_not_move():
    verdicts = [allowed("visitor", m, Access()) for m in (robot.HEALTH, robot.STOP, robot.MOVE)]
    assert verdicts == [True, True, False]


@pytest.mark.parametrize(
    "listing",
    [
        {"allow_users": ("owner",)},
        {"allow_uids": (1000,)},
        {"allow_groups": ("staff",)},
        {"allow_gids": (44,)},
    ],
)
def test_each_kind_of_listing_lets_an_account_move(listing):
    assert allowed("owner", robot.MOVE, Access(**listing))


@pytest.mark.parametrize(
    ("groups", "advice"),
    [((), "add 1000 to .* allow_uids"), (("admin",), 'join the "admin" group')],
)
def test_a_denial_gives_advice_that_locks_no_daemon_out(groups, advice):
    with pytest.raises(RpcError, match=advice):
        account("owner").check_call(robot.MOVE, Access(allow_groups=groups))


def test_a_listed_gateway_gets_no_more_than_its_transport_carries():
    access = Access(allow_users=("mediad",))
    for method in table.METHODS.values():
        carried = bool(method.via & Via.NETWORK) or "mediad" in method.trusts
        assert allowed("mediad", method, access) == (carried or method.effect.open_to_all)


@pytest.mark.parametrize("via", [Via.BLE, Via.NETWORK, Via.MQTT])
def test_a_gateway_refuses_every_method_that_its_transport_may_not_carry_even_a_read(via):
    """A socket lets any account read, so only the gateway keeps these reads from outsiders."""
    gateway = Gateway(Layout(Path("/nowhere")), via, Peer(rank=Priority.NETWORK, name="peer"))
    refused = [method for method in table.METHODS.values() if not method.via & via]
    assert any(method.effect is Effect.READS for method in refused)
    for method in refused:
        with pytest.raises(RpcError, match="is not available over"):
            gateway.find(method.name)


@pytest.mark.parametrize(
    ("user", "highest"),
    [("padd", "gamepad"), ("owner", "local"), ("btd", "app"), ("mediad", "network")],
)
def test_an_account_caps_the_priority_that_it_can_claim(user, highest):
    for rank in Priority:
        claim = Peer(rank=rank, name="peer")
        if rank.outranks(Priority(highest)):
            with pytest.raises(RpcError, match="may not claim"):
                account(user).check_claim(claim)
        else:
            account(user).check_claim(claim)
