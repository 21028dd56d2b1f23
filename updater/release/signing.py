"""Keys and signatures, in the minisign program's own formats."""

import os
import shutil
import tempfile
from pathlib import Path

import minisign

from protocols.parsing import MAX_DOCUMENT_BYTES, decode, parse_json, parse_toml
from protocols.release import (
    LATEST_MANIFEST,
    SIGNATURE_SUFFIX,
    VERSION_FILE,
    ReleaseManifest,
    VersionFile,
    precedence,
)
from protocols.update_settings import UpdaterSettings
from updater import archive, trust
from updater.disk import Disk
from updater.release.build_spec import ReleaseError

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
    # The key is the last word, whatever an editor did around it.
    words = decode(_head(path), str(path)).encode().split()
    try:
        key = minisign.SecretKey.from_base64(words[-1] if words else b"")
    except minisign.Error:
        raise ReleaseError(f"{path} is not a minisign secret key, such as NAME.key") from None
    if key.is_encrypted():
        if not password:
            raise ReleaseError(f"{path} is encrypted: put its password in {PASSWORD_VARIABLE}")
        try:
            key.decrypt(password)
        except minisign.Error:
            raise ReleaseError(f"{PASSWORD_VARIABLE} is not the password of {path}") from None
    return key


def sign(manifest_path: Path, key: minisign.SecretKey) -> ReleaseManifest:
    """Sign a release, and make it its folder's `manifest.json` unless that names a newer one."""
    manifest, folder = _read_manifest(manifest_path), manifest_path.parent
    _check_parts(manifest, folder)
    for path in (_beside(folder, manifest.url), manifest_path):
        # No timestamp, so that a release is reproducible down to its signatures.
        comment = f"{manifest.channel} {manifest.version}"
        key.sign_file(path, prehash=True, trusted_comment=comment, drop_signature=True)
    latest = folder / LATEST_MANIFEST
    newest = _read_manifest(latest).version if latest.exists() else manifest.version
    if manifest_path != latest and precedence(manifest.version) >= precedence(newest):
        for suffix in (SIGNATURE_SUFFIX, ""):
            shutil.copyfile(f"{manifest_path}{suffix}", f"{latest}{suffix}")
    return manifest


def verify(manifest_path: Path, keys: Path) -> tuple[ReleaseManifest, str]:
    """Do what a robot does before it runs a release. Returns the manifest and its signer's name."""
    keyring, folder = trust.Keyring(keys, allow_dev_keys=True), manifest_path.parent
    signature = _head(Path(f"{manifest_path}{SIGNATURE_SUFFIX}"))
    manifest, signer = keyring.manifest(_head(manifest_path), signature)
    artifact = _beside(folder, manifest.url)
    _check_parts(manifest, folder)
    keyring.verify_artifact(artifact, manifest, _head(_beside(folder, manifest.sig_url)))
    robot = UpdaterSettings()
    limits = archive.Limits(robot.max_uncompressed_bytes, robot.max_archive_entries)
    with tempfile.TemporaryDirectory() as scratch:
        archive.unpack(artifact, Path(scratch), limits, Disk())
        inside = parse_toml(VersionFile, _head(Path(scratch, VERSION_FILE)), VERSION_FILE)
    trust.check_identity(manifest, inside.channel, inside.version)
    return manifest, signer


def _check_parts(manifest: ReleaseManifest, folder: Path) -> None:
    parts = (manifest.reuse.index, manifest.reuse.code) if manifest.reuse else ()
    for url, sha256 in [(manifest.url, manifest.sha256), *((p.url, p.sha256) for p in parts)]:
        path = _beside(folder, url)
        trust.verify_digest(path, sha256, path.name)


def _beside(folder: Path, url: str) -> Path:
    return folder / url.rpartition("/")[2]


def _read_manifest(path: Path) -> ReleaseManifest:
    return parse_json(ReleaseManifest, _head(path), str(path))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_DOCUMENT_BYTES + 1)
