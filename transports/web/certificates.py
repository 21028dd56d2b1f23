"""The robot's own certificate authority, and the server certificate that it issues.

The owner's devices trust the authority once. The server certificate then follows the robot's name.
The authority may sign only for `.local` names and loopback, so it is no danger to other sites.
"""

import contextlib
import secrets
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ducklib.files import read_if_present, replace_file
from protocols.file_parsing import DocumentError
from protocols.release import EARLIEST_CLOCK_S

VALID_FOR = timedelta(days=820)
"""Apple's devices refuse a server certificate that lasts over 825 days."""
RENEW_BEFORE = timedelta(days=730)
"""Early, so that the certificate stays valid on a robot whose clock then falls far behind."""
CLOCK_TOLERANCE = timedelta(days=2)

_EARLIEST = datetime.fromtimestamp(EARLIEST_CLOCK_S, UTC)
# Fixed dates, because the board has no clock battery, and its clock may be wrong.
_AUTHORITY_DATES = (_EARLIEST, datetime(2100, 1, 1, tzinfo=UTC))
_LOOPBACK = IPv4Address("127.0.0.1")
_LOCALHOST = x509.DNSName("localhost")
_PEM = serialization.Encoding.PEM


class _KeyPair(NamedTuple):
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate


class CertificateStore:
    """Each PEM file holds a key and its certificate, so that one atomic write replaces both."""

    def __init__(self, folder: Path) -> None:
        self._authority_file = folder / "tls-authority.pem"
        self.server_file = folder / "tls-server.pem"

    def update(self, hosts: Collection[str], now: datetime) -> str:
        """Make `server_file` valid for these `.local` names. Returns the authority's certificate.

        Raises OSError or DocumentError.
        """
        authority = _read(self._authority_file)
        if authority is None:
            authority = _make_authority()
            _write(self._authority_file, authority)
        if now < _EARLIEST:  # The clock is not set, so use the last certificate's date.
            now = self._issued_at() or _EARLIEST
        if not self._is_current(authority, hosts, now):
            _write(self.server_file, _issue(authority, hosts, now))
        return authority.certificate.public_bytes(_PEM).decode()

    def _issued_at(self) -> datetime | None:
        with contextlib.suppress(DocumentError):
            if server := _read(self.server_file):
                return server.certificate.not_valid_before_utc + CLOCK_TOLERANCE
        return None

    def _is_current(self, authority: _KeyPair, hosts: Collection[str], now: datetime) -> bool:
        with contextlib.suppress(DocumentError, InvalidSignature, ValueError):
            if server := _read(self.server_file):
                certificate = server.certificate
                certificate.verify_directly_issued_by(authority.certificate)
                names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName)
                renew_at = certificate.not_valid_after_utc - RENEW_BEFORE
                is_in_date = certificate.not_valid_before_utc <= now < renew_at
                return is_in_date and {*hosts} <= {*names.value.get_values_for_type(x509.DNSName)}
        return False


def _make_authority() -> _KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"ducktroupe robot {secrets.token_hex(4)}")
    permitted = [x509.DNSName("local"), _LOCALHOST, x509.IPAddress(IPv4Network(_LOOPBACK))]
    certificate = (
        _builder(name, name, key, *_AUTHORITY_DATES)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(_key_usage(is_authority=True), critical=True)
        .add_extension(x509.NameConstraints(permitted, None), critical=True)
        .sign(key, hashes.SHA256())
    )
    return _KeyPair(key, certificate)


def _issue(authority: _KeyPair, hosts: Collection[str], now: datetime) -> _KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    start = now - CLOCK_TOLERANCE
    issuer = authority.certificate.subject
    issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key())
    names = [*map(x509.DNSName, sorted(hosts)), _LOCALHOST, x509.IPAddress(_LOOPBACK)]
    certificate = (
        _builder(_name("ducktroupe console"), issuer, key, start, start + VALID_FOR)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_key_usage(is_authority=False), critical=True)
        .add_extension(issuer_id, critical=False)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(authority.key, hashes.SHA256())
    )
    return _KeyPair(key, certificate)


def _builder(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    start: datetime,
    end: datetime,
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(end)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _key_usage(*, is_authority: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not is_authority,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )


def _read(path: Path) -> _KeyPair | None:
    data = read_if_present(path)
    if data is None:
        return None
    with contextlib.suppress(ValueError, TypeError):
        key = serialization.load_pem_private_key(data, None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return _KeyPair(key, x509.load_pem_x509_certificate(data))
    raise DocumentError(f"{path} is damaged: delete it, and have each device trust the new one")


def _write(path: Path, pair: _KeyPair) -> None:
    pkcs8 = serialization.PrivateFormat.PKCS8
    key = pair.key.private_bytes(_PEM, pkcs8, serialization.NoEncryption())
    replace_file(path, key + pair.certificate.public_bytes(_PEM), 0o600)
