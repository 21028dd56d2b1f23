import ast
import pkgutil
import re
from pathlib import Path

import pytest

from protocols import media, robot, system, table, update
from protocols.access import OWN_CALLS, Access, Account
from protocols.errors import RpcError
from protocols.method import Effect, Method
from protocols.services import SERVICES, Layout
from protocols.session import Peer
from protocols.via_and_priority import Priority, Via
from tests.support.daemon import PROJECT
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


ACCOUNTS = sorted(SERVICES.keys() - {"updaterd"})


def source_of(module):
    path = PROJECT / module.replace(".", "/")
    return next((p for p in (path.with_suffix(".py"), path / "__init__.py") if p.is_file()), None)


def imports_of(tree):
    """Maps each name that a module imports, even inside a function, to its full dotted name."""
    return {
        name.asname or name.name: f"{node.module}.{name.name}"
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for name in node.names
    }


def methods_named_by(service):
    """The other services' methods that appear in the code of this service's workers."""
    classes = [*(worker.actor for worker in service.workers), service.inline_handlers]
    modules = [name.rpartition(".")[0] for name in classes if name]
    named = set()
    for module in modules:
        tree = ast.parse(source_of(module).read_text())
        imports = imports_of(tree)
        for full in imports.values():
            found = full if source_of(full) else full.rpartition(".")[0]
            if found.startswith(("actors.", "transports.")) and found not in modules:
                modules.append(found)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name | ast.Attribute):
                first, dot, rest = ast.unparse(node).partition(".")
                full = imports.get(first, "") + dot + rest
                if re.fullmatch(r"protocols\.\w+\.[A-Z_]+", full):
                    named.add(full)
    values = map(pkgutil.resolve_name, named)
    return {v.name for v in values if isinstance(v, Method) and v.service not in (None, service)}


def carried_by(service):
    via = service.gateway_for
    return {method.name for method in table.METHODS.values() if via and via in method.via}


@pytest.mark.parametrize("name", ACCOUNTS)
def test_a_daemons_account_may_call_exactly_what_its_code_calls_or_its_transport_carries(name):
    service = SERVICES[name]
    assert set(OWN_CALLS[name]) == methods_named_by(service) - carried_by(service)
    listed = Access(allow_users=(name,))
    methods = [method for method in table.METHODS.values() if method.service]
    granted = {method.name for method in methods if allowed(name, method, listed)}
    assert granted == (set(OWN_CALLS[name]) | carried_by(service)) - {"hello"}


def test_no_other_daemon_can_read_the_camera_and_flockd_cannot_power_off():
    access = Access(allow_users=tuple(SERVICES))
    pictures = (media.FRAME, media.GET_FRAME, media.WATCH)
    for name in set(ACCOUNTS) - {"mediad"}:
        assert not [method.name for method in pictures if allowed(name, method, access)]
    for method in (robot.SHUTDOWN, system.POWER_OFF, system.REBOOT):
        assert not allowed("flockd", method, access)


def test_a_phone_may_change_the_release_but_not_the_pin_and_a_network_peer_neither():
    access = Access(allow_users=tuple(SERVICES))
    changes = (update.APPLY, update.ROLLBACK, update.SELECT, update.RESET_TO_GOLDEN)
    assert all(allowed("btd", method, access) for method in changes)
    assert not allowed("btd", update.PIN, access)
    for name in set(ACCOUNTS) - {"btd"}:
        assert not any(allowed(name, method, access) for method in (*changes, update.PIN))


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
