"""Keys and signatures, in the minisign program's own formats."""

import os
import shutil
from pathlib import Path

import minisign
from minisign.exceptions import Error as MinisignError

from protocols.documents import MAX_DOCUMENT_BYTES, parse_json
from protocols.release import LATEST_MANIFEST, SIGNATURE_SUFFIX, Manifest, precedence
from updater.release.packing import describe
from updater.release.recipe import ReleaseError

PASSWORD_VARIABLE = "DUCK_KEY_PASSWORD"


def generate_key(name: Path, password: str | None = None) -> tuple[Path, Path]:
    """Write `name.key` and `name.pub`, and return them in that order."""
    secret, public = Path(f"{name}.key"), Path(f"{name}.pub")
    for path in (secret, public):
        if path.exists():
            raise ReleaseError(f"{path} exists, and robots may trust it: choose another name")
    pair = minisign.KeyPair.generate()
    if password:
        pair.secret_key.encrypt(password)
    secret.parent.mkdir(parents=True, exist_ok=True)
    with open(secret, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(bytes(pair.secret_key) + b"\n")
    pair.public_key.untrusted_comment = "ducktroupe release key"
    public.write_bytes(bytes(pair.public_key) + b"\n")
    return secret, public


def load_key(path: Path, password: str | None = None) -> minisign.SecretKey:
    words = _head(path).split()  # The key is the last word, whatever an editor did around it.
    try:
        key = minisign.SecretKey.from_base64(words[-1] if words else b"")
    except MinisignError:
        raise ReleaseError(f"{path} is not a minisign secret key, such as NAME.key") from None
    if key.is_encrypted():
        if not password:
            raise ReleaseError(f"{path} is encrypted: put its password in {PASSWORD_VARIABLE}")
        try:
            key.decrypt(password)
        except MinisignError:
            raise ReleaseError(f"{PASSWORD_VARIABLE} is not the password of {path}") from None
    return key


def sign(manifest_path: Path, key: minisign.SecretKey) -> Manifest:
    """Sign a release, and make it its folder's `manifest.json` unless that names a newer one."""
    manifest, folder = read_manifest(manifest_path), manifest_path.parent
    check_parts(manifest, folder)
    for path in (beside(folder, manifest.url), manifest_path):
        # No timestamp, so that a release is reproducible down to its signatures.
        comment = f"{manifest.channel} {manifest.version}"
        key.sign_file(path, prehash=True, trusted_comment=comment, drop_signature=True)
    latest = folder / LATEST_MANIFEST
    newest = read_manifest(latest).version if latest.exists() else manifest.version
    if manifest_path != latest and precedence(manifest.version) >= precedence(newest):
        for suffix in (SIGNATURE_SUFFIX, ""):
            shutil.copyfile(f"{manifest_path}{suffix}", f"{latest}{suffix}")
    return manifest


def check_parts(manifest: Manifest, folder: Path) -> None:
    parts = (manifest.reuse.index, manifest.reuse.code) if manifest.reuse else ()
    for url, sha256 in ((each.url, each.sha256) for each in (manifest, *parts)):
        if describe(path := beside(folder, url)).sha256 != sha256:
            raise ReleaseError(f"{path} is not the file that the manifest names: its hash differs")


def beside(folder: Path, url: str) -> Path:
    return folder / url.rpartition("/")[2]


def read_manifest(path: Path) -> Manifest:
    return parse_json(Manifest, _head(path), str(path))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_DOCUMENT_BYTES + 1)
