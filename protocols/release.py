"""The formats of a release: its version, its manifest and index, and the updater's state files.

docs/reference/releases.md lists a release's files, and says where they go on a robot.
"""

import re
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from protocols.base_models import Maybe, Result, matching

if TYPE_CHECKING:
    import semver

FORMAT_VERSION = 1
DAEMON = "daemon"

CURRENT = "current"
LAST_GOOD = "last-good"
GOLDEN = "golden"
RELEASES = "releases"
VERSION_FILE = "version.toml"
INSTALLED_MANIFEST = ".updater-manifest.json"
LATEST_MANIFEST = "manifest.json"
SIGNATURE_SUFFIX = ".minisig"

OWNER_SETTINGS = "robotd.toml"
CALIBRATION = "robotd/calibration.json"
"""These two are in `var/lib/robot`. They change how the robot moves, and early releases ignore
them."""

EARLIEST_CLOCK_S = 1_735_689_600
"""2025-01-01 as a Unix time. A clock that reads earlier is unset, and would fail TLS checks."""
MAX_ZSTD_WINDOW_BYTES = 16 * 1024 * 1024
"""Enough for every zstd level up to 19, without `--long`."""

# Unlike strict semver, this allows leading zeros in a prerelease, as in 1.0.0-dev.0123456.
_NUMBER = r"(0|[1-9][0-9]*)"
_WORDS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")
_MAX_VERSION_LENGTH = 100


def is_version(text: str) -> bool:
    return len(text) <= _MAX_VERSION_LENGTH and _SEMVER.fullmatch(text) is not None


def precedence(version: str) -> "semver.Version":
    """A sort key that puts versions in semver's order."""
    import semver  # Imported late, because most processes never compare versions.

    match = _SEMVER.fullmatch(version)
    if match is None:
        raise ValueError(f"{version!r} is not a version")
    major, minor, patch, prerelease = match.groups()
    return semver.Version(int(major), int(minor), int(patch), prerelease)


def is_older(version: str, than: str | None) -> bool:
    return than is not None and precedence(version) < precedence(than)


def _check_version(text: str) -> str:
    if not is_version(text):
        raise ValueError("not a version such as 1.2.3 or 1.2.3-rc.1")
    return text


Version = Annotated[str, AfterValidator(_check_version)]
Sha256 = Annotated[
    str, matching(r"^[0-9a-fA-F]{64}$", "64 hexadecimal digits"), AfterValidator(str.lower)
]
Size = Annotated[int, Field(ge=0)]


def manifest_name(version: str) -> str:
    return f"{version}.{LATEST_MANIFEST}"


def artifact_name(version: str) -> str:
    return f"{DAEMON}-{version}.tar.zst"


class Part(Result):
    """A published file. A `url` is a whole address, or the name of a file beside the manifest."""

    url: str
    sha256: Sha256
    size: Size


class Reuse(Result):
    """What a robot downloads in place of the full archive if it already has the dependencies.

    `index` lists every file of the release. `code` is an archive of all but the dependencies.
    """

    index: Part
    code: Part


class IndexEntry(Result):
    """A file or a link of the release. Folders are implied."""

    path: str
    sha256: Maybe[Sha256] = None
    size: Size = 0
    executable: bool = False
    link: Maybe[str] = None
    """A symbolic link's target, in place of `sha256`."""
    in_code: bool = False
    """True if the file is in the `Reuse.code` archive, and False if it belongs to a dependency."""


class ReleaseManifest(Result):
    channel: str
    version: Version
    url: str
    sig_url: str
    sha256: Sha256
    size: Maybe[Size] = None
    min_hw_rev: int = 0
    schema_version: int = 1
    min_supported: Maybe[Version] = None
    model_api: Maybe[int] = None
    source_revision: Maybe[str] = None
    changelog: Maybe[str] = None

    # Our additions to the manifest format. The Microduck's original updater ignores them.
    format_version: int = FORMAT_VERSION
    unpacked_size: Maybe[Size] = None
    """The sum of the files' sizes. An archive that holds more is refused."""
    python_abi: Maybe[str] = None
    """The Python that the board must have, as in `cpython-312`. Absent if the release has one."""
    platform: Maybe[str] = None
    """As `sysconfig.get_platform()` gives it: `linux-aarch64` or `linux-x86_64`."""
    reuse: Maybe[Reuse] = None
    unpacker: Maybe[Part] = None
    """A gzipped tar archive of the zstd program, for the installer."""


class VersionFile(Result):
    """`version.toml`, which identifies a release from inside its own folder."""

    format_version: int = FORMAT_VERSION
    version: Version
    channel: str = DAEMON
    revision: Maybe[str] = None
    built_at: Maybe[str] = None
    python_abi: Maybe[str] = None
    platform: Maybe[str] = None
    reads: tuple[str, ...] = ()
    """Which of `OWNER_SETTINGS` and `CALIBRATION` the release obeys."""


class Trial(Result):
    """A release that is being made live, and has not yet passed its health check."""

    version: Version
    previous: Version | None
    boots: int = 0
    """How many times updaterd has resumed trying this release after an interruption."""
    run: Maybe[int] = None
    requested_by: Maybe[str] = None
    failure: Maybe[str] = None
    """Why the release is being rolled back, once that is decided."""
    failed_parts: Maybe[tuple[str, ...]] = None
    """The parts that `failure` is about, to compare with the release that is put back."""
    blameless: Maybe[bool] = None
    """`failure` is known not to be the release's fault."""
    excused: Maybe[tuple[str, ...]] = None
    """The parts that fail under the previous release too, and so cannot fail this trial."""
    going_back: Maybe[bool] = None
    """The owner asked for a rollback, or for the golden release."""


class Pending(Result):
    """`pending.json`. The file exists only while some component has an unfinished `Trial`."""

    format_version: int = FORMAT_VERSION
    trials: dict[str, Trial] = Field(default_factory=dict)


class Pins(Result):
    """`pins.json`: the version that each component is pinned to.

    A null version unpins a component that the settings file pins.
    """

    format_version: int = FORMAT_VERSION
    pins: dict[str, Version | None] = Field(default_factory=dict)


_UnixTime = Annotated[int, Field(ge=0, lt=2**37)]


class CheckRecord(Result):
    at: _UnixTime
    error: Maybe[str] = None
    succeeded_at: Maybe[_UnixTime] = None
    failures: Maybe[int] = None
    """How many checks in a row have failed."""


class Checks(Result):
    """`checks.json`: the result of the last check for updates, for each component."""

    format_version: int = FORMAT_VERSION
    checks: dict[str, CheckRecord] = Field(default_factory=dict)
