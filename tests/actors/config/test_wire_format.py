import json
import unicodedata

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from actors.config import settings, system_queries
from protocols import consent, net, pad, system, table
from protocols.access import Account
from protocols.config_store_format import StoredConfig
from protocols.errors import RpcError
from protocols.file_parsing import DocumentError
from protocols.services import CONFIGD, Layout

ACCESS = settings.ConfigSettings().access


def callable_by(user):
    account = Account(1, 999, user, frozenset(), frozenset({"robot"}), privileged=False)

    def allowed(method):
        try:
            account.check_call(method, ACCESS)
        except RpcError:
            return False
        return not method.effect.open_to_all

    return {m.name for m in table.METHODS.values() if m.service == CONFIGD and allowed(m)}


def test_each_account_may_change_and_learn_only_what_it_needs():
    either = {"system.setName", "system.reboot", "pad.forget"}
    only_over_ble = {"net.connect", "net.forget", "pad.pair", "system.pairingPin"}
    assert callable_by("mediad") == either | {
        "consent.subscribe",
        "behaviour.start",
        "behaviour.stop",
    }
    assert callable_by("btd") == either | only_over_ble
    assert "system.powerOff" in callable_by("robotd")
    assert callable_by("guest") == set()


def test_no_model_prints_its_secret():
    models = [
        net.Connect(ssid="home", psk="123456"),
        system.SetPin(pin="123456"),
        system.PairingPin(pin="123456", is_default=False),
        StoredConfig(pairing_pin="123456"),
        consent.NewToken(name="a", kind="view", created_at=0, token="123456"),
    ]
    assert "123456" not in repr(models) + "".join(map(str, models))


@pytest.mark.parametrize(
    ("method", "params", "cause"),
    [
        (system.SET_PAIRING_PIN, {"pin": 123456}, "valid string"),
        (system.SET_PAIRING_PIN, {"pin": "12345\n"}, "six digits"),
        (system.SET_PAIRING_PIN, {"pin": "١٢٣٤٥٦"}, "six digits"),
        (system.SET_NAME, {"name": " \t\u202e\u200b"}, "visible character"),
        (system.LOGS, {"unit": "--file=x"}, "logs are served for"),
        (system.LOGS, {"unit": "btd", "boot": 1}, "boot"),
        (net.CONNECT, {"ssid": ""}, "ssid"),
        (net.CONNECT, {"ssid": "é" * 17}, "at most 32 bytes"),
        (pad.FORGET, {"mac": "AA:BB:CC:DD:EE"}, "AA:BB:CC:DD:EE:FF"),
        (pad.PAIR, {"mac": "AA:BB:CC:DD:EE:FG"}, "AA:BB:CC:DD:EE:FF"),
        (consent.CREATE_TOKEN, {"kind": "admin"}, "'view' or 'drive'"),
        (consent.CREATE_TOKEN, {"kind": "view", "name": "a\nb"}, "name"),
        (consent.SET_CONSENT, {"granted": "no"}, "boolean"),
    ],
)
def test_bad_params_are_refused_with_their_cause(method, params, cause):
    with pytest.raises(RpcError, match=cause):
        method.decode_params(params)


def test_pairing_needs_no_params_and_caps_its_search():
    assert pad.PAIR.decode_params(None).search_s == 15
    assert pad.PAIR.decode_params({"mac": None, "timeout_seconds": 999}).search_s == 120


@given(st.binary(min_size=1, max_size=32))
def test_every_ssid_has_a_spelling_that_the_api_takes(ssid):
    assert net.CONNECT.decode_params({"ssid": net.ssid_text(ssid)}).ssid == net.ssid_text(ssid)


@given(st.text())
def test_a_stored_name_is_short_plain_and_reads_back_the_same(typed):
    try:
        name = system.tidy_name(typed)
    except ValueError:
        assume(False)
    assert 0 < len(name) <= 24
    assert system.tidy_name(name) == name == name.strip()
    assert "Cc" not in map(unicodedata.category, name)


@given(st.lists(st.text(max_size=5), max_size=6), st.integers(1, 900), st.integers(1, 200))
def test_any_log_fits_a_ble_reply_and_keeps_its_newest_line(words, width, repeats):
    lines = [word * width for word in words] * repeats
    kept = system_queries.newest_that_fit(lines)
    assert len(kept) <= 500
    assert len(json.dumps(kept, separators=",:")) <= 48 * 1024 + 1
    assert kept[-1:] == [line[: system_queries.MAX_LINE_LENGTH] for line in lines[-1:]]


def test_settings_keep_the_daemons_allowed_and_report_a_missing_backend(root):
    path = Layout(root).config / "configd.toml"
    path.parent.mkdir(parents=True)
    path.write_text('[access]\nallow_groups = ["robot-admin"]\n')
    assert settings.load(Layout(root)).access.allow_users == ("btd", "mediad", "robotd")
    path.write_text('[wifi]\nbackend = "actors.config.iwd.Iwd"\n')
    with pytest.raises(DocumentError, match=r"wifi\.backend.*iwd"):
        settings.load(Layout(root))
