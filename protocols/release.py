"""A release: what is published, what is inside it, and where it rests on a robot.

**Published**, side by side, as the assets of a GitHub release or the files of a folder:

    <ver>.manifest.json, .minisig      the Manifest and its prehashed minisign signature
    manifest.json, .minisig            the same bytes; in a folder, those of the newest release
    daemon-<ver>.tar.zst, .minisig     the whole release
    daemon-<ver>.index.zst             optional: one IndexEntry a line, as JSON
    daemon-<ver>.code.tar.zst          with the index: every file that is not a dependency's

The manifest's hashes sign the last two. A robot that has every other file of the index, at the
same path and with the same hash, downloads only those two; any other takes the whole release.

**Inside**, with relative names and no enclosing folder. Only files, folders and symbolic links
that stay inside; of a mode, only the executable bit counts:

    version.toml                       VersionFile
    bin/<daemon>, bin/robotctl         each must pass `--self-test` before the swap
    systemd/*.service                  those with `[Install]` are restarted after the swap
    hooks/preinstall                   optional; runs before the swap, on `apply` only
    hooks/postinstall                  optional; makes the system match this release, units
                                       included. It runs after every swap, rollbacks too

**On a robot**, under the component's `install_dir`. Links are relative: `releases/<ver>`.

    current                            the live release
    last-good                          the last to pass the health gate
    golden                             the configured one, else the first to pass the gate
    releases/<ver>/                    with its manifest as `.updater-manifest.json`
    releases/.staging-<ver>/           being unpacked
    downloads/<sha256>                 partial downloads, kept until they are installed

and under `state_dir`:

    pending.json                       Pending: releases that are live but not yet proven
    rescued                            `key=value` lines left by the shell rescue: `from` and `to`
                                       (versions), `reason`, `at` (Unix seconds), `component`.
                                       updaterd logs it, drops the trial and removes it
    pins.json, checks.json             Pins, Checks
    update-log.jsonl, runs/<n>.jsonl   the history, and a transcript of each run
    update.lock                        held with flock during a run

An installer need only unpack a release and make `current`: updaterd makes the other two links
when that release first passes the gate.
"""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from protocols.models import Maybe, Result

FORMAT_VERSION = 1
DAEMON = "daemon"

CURRENT, LAST_GOOD, GOLDEN = "current", "last-good", "golden"
RELEASES = "releases"
VERSION_FILE = "version.toml"
KEPT_MANIFEST = ".updater-manifest.json"
LATEST_MANIFEST = "manifest.json"
SIGNATURE_SUFFIX = ".minisig"

EARLIEST_CLOCK_S = 1_735_689_600
"""2025-01-01. A board with no battery clock starts long before, and cannot judge a certificate."""
MAX_ZSTD_WINDOW_BYTES = 16 * 1024 * 1024
"""Enough for every level up to 19, without `--long`."""

_NUMBER = r"(0|[1-9][0-9]*)"
_WORDS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")
_MAX_VERSION_LENGTH = 100


def is_version(text: str) -> bool:
    return len(text) <= _MAX_VERSION_LENGTH and _SEMVER.fullmatch(text) is not None


def precedence(version: str) -> tuple[int, int, int, bool, list[tuple[bool, int, str]]]:
    """A sort key in semver's order. Its fourth member is false for a prerelease."""
    match = _SEMVER.fullmatch(version)
    if match is None:
        raise ValueError(f"{version!r} is not a version")
    major, minor, patch, pre = match.groups()
    words = [(False, int(w), "") if w.isdigit() else (True, 0, w) for w in (pre or "").split(".")]
    return int(major), int(minor), int(patch), pre is None, words


def _check_version(text: str) -> str:
    if not is_version(text):
        raise ValueError("not a version such as 1.2.3 or 1.2.3-rc.1")
    return text


Version = Annotated[str, AfterValidator(_check_version)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]
Size = Annotated[int, Field(ge=0)]


def manifest_name(version: str) -> str:
    return f"{version}.{LATEST_MANIFEST}"


def artifact_name(version: str, channel: str = DAEMON) -> str:
    return f"{channel}-{version}.tar.zst"


def index_name(version: str, channel: str = DAEMON) -> str:
    return f"{channel}-{version}.index.zst"


def code_name(version: str, channel: str = DAEMON) -> str:
    return f"{channel}-{version}.code.tar.zst"


class Part(Result):
    """A published file. A `url` is a whole address, or the name of a file beside the manifest."""

    url: str
    sha256: Sha256
    size: Size


class Reuse(Result):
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
    """The code archive holds it."""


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

    # Additions to the Microduck manifest, which its own updater ignores.
    format_version: int = FORMAT_VERSION
    unpacked_size: Maybe[Size] = None
    """The sum of the files' sizes. An archive that holds more is refused."""
    python_abi: Maybe[str] = None
    """As `sys.implementation.cache_tag` gives it: `cpython-313`."""
    platform: Maybe[str] = None
    """As `sysconfig.get_platform()` gives it: `linux-aarch64` or `linux-x86_64`."""
    reuse: Maybe[Reuse] = None


class VersionFile(Result):
    """`version.toml`, which says what a release's folder holds when nothing else can."""

    format_version: int = FORMAT_VERSION
    version: Version
    channel: str = DAEMON
    revision: Maybe[str] = None
    built_at: Maybe[str] = None
    python_abi: Maybe[str] = None
    platform: Maybe[str] = None


class Trial(Result):
    version: Version
    previous: Version | None
    boots: int = 0
    """How many times updaterd has had to take this trial up again."""
    run: Maybe[int] = None
    requested_by: Maybe[str] = None
    failure: Maybe[str] = None
    """Why it is being rolled back, once that is decided."""


class Pending(Result):
    """`pending.json`. The file exists only while some component is on trial."""

    format_version: int = FORMAT_VERSION
    trials: dict[str, Trial] = Field(default_factory=dict)


class Pins(Result):
    """`pins.json`. A null lifts a pin that the settings make."""

    format_version: int = FORMAT_VERSION
    pins: dict[str, Version | None] = Field(default_factory=dict)


class CheckRecord(Result):
    at: int
    error: Maybe[str] = None
    succeeded_at: Maybe[int] = None


class Checks(Result):
    """`checks.json`: how the last look at each component's source went."""

    format_version: int = FORMAT_VERSION
    checks: dict[str, CheckRecord] = Field(default_factory=dict)
