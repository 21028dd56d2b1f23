"""Origins, tokens and permissions, without a server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols import goal, media, table
from protocols.consent import Grants, HashedToken, digest
from protocols.errors import RpcError
from protocols.media_settings import WebSettings
from protocols.method import Effect
from protocols.via_and_priority import Via
from protocols.web_wire_formats import CloseCode
from transports.remote.auth import Authenticator, HttpError, Principal, cookie_for

DRIVE = HashedToken(name="pilot", kind="drive", created_at=0, sha256=digest("d"))
VIEW = HashedToken(name="viewer", kind="view", created_at=0, sha256=digest("v"))
NETWORK_METHODS = [method for method in table.METHODS.values() if method.via & Via.NETWORK]


def authenticator(consent=True, **settings):
    auth = Authenticator(WebSettings(**settings))
    auth.grants = Grants(consent=consent, tokens=(DRIVE, VIEW))
    return auth


def status(act, *arguments):
    try:
        act(*arguments)
    except HttpError as refusal:
        return refusal.status
    return 200


@pytest.mark.parametrize(
    ("origin", "host", "expected"),
    [
        (None, "anything", 200),
        ("http://duck.local:8080", "duck.local:8080", 200),
        ("http://duck.local:8080", "DUCK.local:8443", 200),
        ("http://[::1]:8080", "[::1]:8443", 200),
        ("http://localhost:9000", "localhost:9000", 200),
        ("https://duck.example", "duck.example", 200),
        ("https://lab.example", "duck.local:8080", 200),
        ("http://lab.example", "duck.local:8080", 403),
        ("http://duck.local:3000", "duck.local:8080", 403),
        ("http://duck.local.other.example:8080", "duck.local:8080", 403),
        ("null", "duck.local:8080", 403),
        ("", "", 403),
        ("http://[", "[", 403),
    ],
)
def test_only_the_console_and_listed_pages_may_call(origin, host, expected):
    auth = authenticator(allowed_origins=("https://Lab.example/",))
    assert status(auth.check_origin, origin, host, 8080) == expected


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        *[(ours, 200) for ours in ("192.0.2.7:8080", "[::1]", "duck", "duck.local", "lab.example")],
        *[(other, 401) for other in ("rebound.example:8080", "192.0.2.7.example", "a.b.local", "")],
    ],
)
def test_anonymous_viewing_refuses_a_host_name_that_could_be_dns_rebinding(host, expected):
    auth = authenticator(anonymous_viewing=True, allowed_origins=("https://lab.example",))
    assert status(auth.authenticate, None, host) == expected
    assert auth.authenticate("d", host).may_drive


@given(st.text().filter(lambda text: text not in ("d", "v")), st.text())
def test_no_other_secret_or_cookie_gets_in_even_with_anonymous_viewing(secret, host):
    auth = authenticator(anonymous_viewing=True)
    assert status(auth.authenticate, secret, host) == 401
    assert not auth.accepts_cookie(secret)
    assert status(auth.check_origin, secret, host, 8080) in (200, 403)


def test_without_grants_nobody_is_admitted_or_stays():
    auth = authenticator(anonymous_viewing=True)
    auth.grants = None
    assert [status(auth.authenticate, secret, "duck") for secret in ("d", None)] == [503, 503]
    assert auth.close_reason(Principal(None), watching=False)[0] is CloseCode.TRY_LATER
    assert not auth.accepts_cookie(cookie_for(DRIVE))


def test_a_new_token_of_the_same_name_does_not_keep_the_old_session():
    auth = authenticator()
    auth.grants = Grants(tokens=(DRIVE.model_copy(update={"sha256": digest("new")}),))
    assert auth.close_reason(Principal(DRIVE), watching=False)[0] is CloseCode.TOKEN_REVOKED


def test_a_view_token_reads_and_stops_and_an_anonymous_viewer_reads_less():
    viewer = {method for method in NETWORK_METHODS if Principal(VIEW).may_call(method)}
    anonymous = {method for method in NETWORK_METHODS if Principal(None).may_call(method)}
    acts = {method.name for method in viewer if method.effect is not Effect.READS}
    assert acts == {"robot.stop", "flock.cancel"}
    assert {method.effect for method in anonymous} == {Effect.READS}
    assert not {m.name for m in anonymous} & {
        "system.logs",
        "net.scan",
        "update.check",
        "pad.input",
    }


def test_every_media_method_is_known_to_need_consent_or_not():
    refused = set()
    for method in NETWORK_METHODS:
        try:
            authenticator(consent=False).check_call(Principal(DRIVE), method)
        except RpcError:
            refused.add(method)
    others = {m for m in NETWORK_METHODS if m.name.startswith("media.")} - refused
    assert refused == {media.GET_FRAME, media.WATCH, media.FEATURES, goal.APPROACH}
    assert others == {media.VIDEO, media.STATUS}
