"""The robot's own certificates, as OpenSSL judges them under Python 3.13's strict defaults."""

import stat
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from ducklib.files import replace_file
from protocols.services import MEDIAD, Layout
from tests.support.daemon import Daemon
from tests.support.socket_client import ask
from tests.support.third_party import interpreter
from tests.support.waiting import wait_for
from transports.web.certificates import CertificateStore

NOW = datetime.now(UTC)
_HANDSHAKE = """
import socket, ssl, sys, threading
server_file, host = sys.argv[1:]
client = ssl.create_default_context(cadata=sys.stdin.read())
assert client.verify_flags & ssl.VERIFY_X509_STRICT
server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
server.load_cert_chain(server_file)
near, far = socket.socketpair()
served = server.wrap_socket(far, server_side=True, do_handshake_on_connect=False)
threading.Thread(target=served.do_handshake, daemon=True).start()
try:
    client.wrap_socket(near, server_hostname=host)
    print("trusted")
except ssl.SSLCertVerificationError as error:
    print(error.verify_message)
"""


def verdict(store, authority, host):
    command = [interpreter("3.13"), "-c", _HANDSHAKE, store.server_file, host]
    return subprocess.run(command, input=authority, capture_output=True, text=True).stdout.strip()


@pytest.mark.slow
def test_python_3_13_trusts_the_robot_across_a_rename_and_for_no_other_site(tmp_path):
    store = CertificateStore(tmp_path)
    authority = store.update({"ada.local"}, NOW)
    for host in ("ada.local", "localhost", "127.0.0.1"):
        assert verdict(store, authority, host) == "trusted"
    assert "Hostname mismatch" in verdict(store, authority, "bo.local")
    assert store.update({"bo.local"}, NOW) == authority
    assert verdict(store, authority, "bo.local") == "trusted"
    store.update({"bank.example"}, NOW)
    assert verdict(store, authority, "bank.example") == "permitted subtree violation"


@pytest.mark.parametrize(("days", "is_renewed"), [(0, False), (60, False), (100, True), (-5, True)])
def test_the_certificate_follows_the_clock(tmp_path, days, is_renewed):
    store = CertificateStore(tmp_path)
    authority = store.update({"ada.local"}, NOW)
    before = store.server_file.read_bytes()
    assert store.update({"ada.local"}, NOW + timedelta(days)) == authority
    assert (store.server_file.read_bytes() != before) == is_renewed


def test_a_clock_that_is_not_set_leaves_the_dates_as_they_were_even_at_a_rename(tmp_path):
    store = CertificateStore(tmp_path)
    store.update({"ada.local"}, NOW)
    before = store.server_file.read_bytes()
    unset = NOW.replace(year=1970, day=1)
    store.update({"ada.local"}, unset)
    assert store.server_file.read_bytes() == before
    store.update({"bo.local"}, unset)
    old, new = map(x509.load_pem_x509_certificate, (before, store.server_file.read_bytes()))
    assert new != old
    assert new.not_valid_after_utc == old.not_valid_after_utc


def test_the_keys_are_private_and_a_damaged_server_certificate_is_made_again(tmp_path):
    store = CertificateStore(tmp_path)
    authority = store.update({"ada.local"}, NOW)
    assert "PRIVATE" not in authority
    store.server_file.write_text("damaged")
    assert store.update({"ada.local"}, NOW) == authority
    assert "BEGIN CERTIFICATE" in store.server_file.read_text()
    assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()] == [0o600, 0o600]


def test_a_damaged_authority_keeps_the_ports_closed_only_if_there_is_no_last_certificate(root):
    layout = Layout(root)
    web = '[media.web]\ntls = true\nbind = "127.0.0.1"\nport = 0\nsignalling_port = 0\n'
    replace_file(layout.base_settings, web.encode())
    authority = layout.state / "mediad/tls-authority.pem"
    replace_file(authority, b"damaged")
    with Daemon("mediad", root) as mediad:
        wait_for(lambda: f"cannot make a certificate: {authority} is damaged" in mediad.log)
        assert ask(layout.socket(MEDIAD), "media.status")["port"] is None
        assert authority.read_text() == "damaged"
        authority.unlink()
        wait_for(lambda: ask(layout.socket(MEDIAD), "media.status")["port"])
        assert ask(layout.socket(MEDIAD), "media.tlsAuthority")["pem"] in authority.read_text()
    replace_file(authority, b"damaged")
    with Daemon("mediad", root):
        wait_for(lambda: (ask(layout.socket(MEDIAD), "media.status") or {}).get("port"))
