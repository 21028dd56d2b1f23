"""Makes signing keys, and signs and verifies releases, in minisign's file formats."""

import os
import shutil
import tempfile
from pathlib import Path

import minisign

from ducklib.files import read_capped, read_text
from protocols.file_parsing import parse_json, parse_toml
from protocols.release import (
    LATEST_MANIFEST,
    SIGNATURE_SUFFIX,
    VERSION_FILE,
    ReleaseManifest,
    VersionFile,
    is_older,
)
from protocols.update_settings import UpdaterSettings
from updater import archive, trust
from updater.file_operations import Disk
from updater.release.build_spec import ReleaseError

PASSWORD_VARIABLE = "DUCK_KEY_PASSWORD"


def generate_key(name: Path, password: str | None = None) -> tuple[Path, Path]:
    """Write `name.key` and `name.pub`, and return them in that order."""
    secret = Path(f"{name}.key")
    public = Path(f"{name}.pub")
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
    # The base64 key is the last word of the file. Any comment before it is ignored.
    words = read_text(path).encode().split()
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
    """Sign a release's archive and manifest.

    If the release is the newest in its folder, also copy its manifest to `manifest.json`, along
    with the manifest's signature.
    """
    manifest = _read_manifest(manifest_path)
    folder = manifest_path.parent
    _check_parts(manifest, folder)
    for path in (_local_path(folder, manifest.url), manifest_path):
        # The comment has no timestamp, so that signing a release again gives the same signature.
        comment = f"{manifest.channel} {manifest.version}"
        key.sign_file(path, prehash=True, trusted_comment=comment, drop_signature=True)
    latest = folder / LATEST_MANIFEST
    newest = _read_manifest(latest).version if latest.exists() else manifest.version
    if manifest_path != latest and not is_older(manifest.version, than=newest):
        for suffix in (SIGNATURE_SUFFIX, ""):
            shutil.copyfile(f"{manifest_path}{suffix}", f"{latest}{suffix}")
    return manifest


def verify(manifest_path: Path, keys: Path) -> tuple[ReleaseManifest, str]:
    """Verify and unpack a release as a robot would. Returns the manifest and the key's name."""
    keyring = trust.Keyring(keys, allow_dev_keys=True)
    folder = manifest_path.parent
    signature = read_capped(Path(f"{manifest_path}{SIGNATURE_SUFFIX}"))
    manifest, signer = keyring.manifest(read_capped(manifest_path), signature)
    artifact = _local_path(folder, manifest.url)
    _check_parts(manifest, folder)
    keyring.verify_artifact(artifact, manifest, read_capped(_local_path(folder, manifest.sig_url)))
    defaults = UpdaterSettings()
    limits = archive.Limits(defaults.max_uncompressed_bytes, defaults.max_archive_entries)
    with tempfile.TemporaryDirectory() as scratch:
        archive.unpack(artifact, Path(scratch), limits, Disk())
        version_file = parse_toml(
            VersionFile, read_capped(Path(scratch, VERSION_FILE)), VERSION_FILE
        )
    trust.check_identity(manifest, version_file.channel, version_file.version)
    return manifest, signer


def _check_parts(manifest: ReleaseManifest, folder: Path) -> None:
    parts = [manifest.reuse.index, manifest.reuse.code] if manifest.reuse else []
    if manifest.unpacker:
        parts.append(manifest.unpacker)
    for url, sha256 in [(manifest.url, manifest.sha256), *((p.url, p.sha256) for p in parts)]:
        path = _local_path(folder, url)
        trust.verify_digest(path, sha256, path.name)


def _local_path(folder: Path, url: str) -> Path:
    return folder / url.rpartition("/")[2]


def _read_manifest(path: Path) -> ReleaseManifest:
    return parse_json(ReleaseManifest, read_capped(path), str(path))
