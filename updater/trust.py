"""The rules that decide whether a release may be installed. Nothing here downloads or writes.

A trusted key signs the manifest, which holds the hash of every other file but the signatures. The
archive also has a signature of its own, which is checked because upstream's updater checks it.
"""

import hashlib
import logging
import os
import posixpath
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import minisign

from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError, decode, parse_json
from protocols.release import EARLIEST_CLOCK_S, FORMAT_VERSION, ReleaseManifest, is_older
from updater.subprocesses import PATH

MAX_PATH_BYTES = 1024

log = logging.getLogger(__name__)


def unverified(message: str) -> RpcError:
    return RpcError(Code.VERIFICATION_FAILED, message)


class Keyring:
    """The trusted minisign public keys: the `*.pub` files of a folder, or one such file."""

    def __init__(self, path: Path, *, allow_dev_keys: bool = False) -> None:
        self._keys: dict[str, minisign.PublicKey] = {}
        unusable = []
        for file in [path] if path.is_file() else sorted(path.glob("*.pub")):
            try:
                if file.name.endswith(".dev.pub") and not allow_dev_keys:
                    raise ValueError("a development key, and allow_dev_keys is off")
                # The key is the file's last line. An optional comment line before it is ignored.
                lines = decode(file.read_bytes(), file.name).strip().splitlines() or [""]
                self._keys[file.name] = minisign.PublicKey.from_base64(lines[-1].strip())
            except (OSError, ValueError) as error:
                log.warning("ignoring the key %s: %s", file, error)
                unusable.append(f"; {file.name} is ignored: {error}")
        self._unusable = "".join(unusable)
        if not self._keys:
            raise unverified(f"no trusted key: put a minisign *.pub in {path}{self._unusable}")

    def manifest(self, data: bytes, signature: bytes) -> tuple[ReleaseManifest, str]:
        """Verify a manifest, and only then parse it. Also returns the signing key's name."""
        signer = self._verify(data, signature, "the manifest")
        try:
            return parse_json(ReleaseManifest, data, "the manifest"), signer
        except DocumentError as error:
            raise unverified(str(error)) from None

    def verify_artifact(self, path: Path, manifest: ReleaseManifest, signature: bytes) -> None:
        verify_digest(path, manifest.sha256, "the artifact")
        with path.open("rb") as file:
            self._verify(file, signature, "the artifact")

    def _verify(self, data: bytes | BinaryIO, signature_file: bytes, what: str) -> str:
        try:
            signature = minisign.Signature.from_bytes(decode(signature_file, "it").strip().encode())
        except ValueError as error:
            raise unverified(f"{what}'s signature is unreadable: {error}") from None
        if not signature.is_prehashed():
            raise unverified(f"{what} has a legacy signature: sign it again, without minisign -l")
        for name, key in self._keys.items():
            if not isinstance(data, bytes):
                data.seek(0)
            try:
                key.verify(data, signature)
            except minisign.VerifyError:
                continue
            return name
        raise unverified(
            f"{what} was changed, or signed by none of the trusted keys "
            f"({', '.join(self._keys)}){self._unusable}"
        )


def sha256_of(path: str | Path) -> str:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        return hashlib.file_digest(file, "sha256").hexdigest()


def verify_digest(path: Path, sha256: str, what: str) -> None:
    if (found := sha256_of(path)) != sha256:
        hashes = f"its SHA-256 is {found}, and the manifest says {sha256}"
        raise unverified(f"{what} is cut short or changed: {hashes}")


def check_clock(now: float) -> None:
    if now < EARLIEST_CLOCK_S:
        message = "the clock is before 2025: connect to a network, and wait for it to be set"
        raise RpcError(Code.PREFLIGHT_FAILED, message)


def check_identity(manifest: ReleaseManifest, component: str, version: str | None) -> None:
    """Refuse a correctly signed manifest that is for another release than the one asked for."""
    if manifest.channel != component:
        message = f"the manifest is for {manifest.channel!r}, not for {component!r}"
        raise RpcError(Code.INCOMPATIBLE, message)
    if version is not None and manifest.version != version:
        raise unverified(f"asked for {version}, but the manifest is for {manifest.version}")


def check_pin(component: str, version: str, pinned: str | None) -> None:
    if pinned not in (None, version):
        raise RpcError(
            Code.INCOMPATIBLE,
            f'{component} is pinned to {pinned}: to allow {version}, run "robotctl update pin '
            f'{component}" with no version',
        )


def check_not_downgrade(version: str, installed: str | None) -> None:
    """Refuse a version that is older than the installed one.

    The caller must skip this check if a user named the version, as a user may downgrade on purpose.
    """
    if is_older(version, than=installed):
        raise RpcError(
            Code.WOULD_DOWNGRADE,
            f"the source offers {version}, older than the installed {installed}: "
            "to go back on purpose, name the version",
        )


def check_compatible(manifest: ReleaseManifest, hw_rev: int, model_api: int | None) -> None:
    """`model_api` is the version that robotd serves, or None if robotd does not answer."""
    needs = None
    if manifest.format_version > FORMAT_VERSION:
        needs = f"an updater that reads release format {manifest.format_version}"
    elif manifest.min_hw_rev > hw_rev:
        needs = f"hardware revision {manifest.min_hw_rev}, and this board is {hw_rev}"
    elif manifest.python_abi and not _has_python(manifest.python_abi):
        needs = f"{manifest.python_abi}, which this board does not have"
    elif manifest.platform not in (None, sysconfig.get_platform()):
        needs = f"{manifest.platform}, and this board is {sysconfig.get_platform()}"
    elif manifest.model_api is not None and (model_api is None or manifest.model_api > model_api):
        has = "is not answering" if model_api is None else f"serves {model_api}"
        needs = f"model API {manifest.model_api}, and robotd {has}"
    if needs:
        raise RpcError(Code.INCOMPATIBLE, f"{manifest.version} needs {needs}")


def _has_python(abi: str) -> bool:
    """This process may run on its release's own Python, so the board can have another."""
    program = abi.replace("cpython-3", "python3.")
    return abi == sys.implementation.cache_tag or shutil.which(program, path=PATH) is not None


def safe_relative_path(name: str) -> str:
    """Normalise an archive entry's path, and refuse one that leads outside the release."""
    if name.startswith("/") or ".." in name.split("/") or "\0" in name:
        raise unverified(f"the release holds {name[:200]!r}, a path outside itself")
    if len(os.fsencode(name)) > MAX_PATH_BYTES:
        raise RpcError(Code.ARCHIVE_TOO_LARGE, f"a path is longer than {MAX_PATH_BYTES} bytes")
    return posixpath.normpath(name)


def check_links(links: Mapping[str, str]) -> None:
    """Refuse symlinks that lead outside the release. `links` maps their paths to targets."""
    for path, target in links.items():
        steps = [step for step in target.split("/") if step not in ("", ".")]
        climbs = next((n for n, step in enumerate(steps) if step != ".."), len(steps))
        # A ".." after a name is refused outright: if that name is a link, it could go anywhere.
        escapes = climbs > path.count("/") or ".." in steps[climbs:]
        if escapes or not target or target.startswith("/") or "\0" in target:
            raise unverified(f"{path!r} links to {target[:200]!r}, outside the release")
