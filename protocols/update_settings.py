"""The model of `etc/robot/updater.toml`. Every top-level key is optional.

Paths of the type `Absolute` are resolved under the robot's root folder.
"""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from protocols.access import Access
from protocols.base_models import ClassName, Section, matching
from protocols.release import DAEMON, LATEST_MANIFEST, Version

_UNITS_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(ms|s|m|h|d) ?")


def _parse_seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not value or _DURATION.sub("", value):
        raise ValueError('not a time such as "30s", "10m" or "1h 30m"')
    return sum(float(number) * _UNITS_S[unit] for number, unit in _DURATION.findall(value))


def _check_absolute(path: str) -> str:
    if not path.startswith("/") or ".." in path.split("/") or "\0" in path:
        raise ValueError('must be an absolute path, without ".."')
    return path


Seconds = Annotated[float, BeforeValidator(_parse_seconds), Field(ge=0)]
"""Written as "6h" or "1m 30s", or as a number of seconds."""
Absolute = Annotated[str, AfterValidator(_check_absolute)]
Url = Annotated[
    str, matching(r"^https?://[^/\s@]+(/[^\s?#]*)?$", "an http(s) address, with no login or query")
]
Name = Annotated[
    str, matching(r"^[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}$", "up to 64 letters, digits and _.@-")
]


class GitHubSource(Section):
    type: Literal["github_releases"]
    repo: Annotated[str, matching(r"^[A-Za-z0-9_.-]+/[A-Za-z0-9_.-]+$", "OWNER/NAME")]
    tag_prefix: str = "daemon-v"
    staging_tag_prefix: str = "daemon-staging-v"
    ref_tag_prefix: str = "daemon-dev-"
    manifest_asset: str = LATEST_MANIFEST
    api_url: Url = "https://api.github.com"
    """The `GITHUB_TOKEN` secret is sent only to this URL's origin."""


class HttpSource(Section):
    """A static web folder. Release candidates are in `staging/`, branches in `ref/<name>/`."""

    type: Literal["http"]
    url: Url


class LocalSource(Section):
    """A local folder, laid out like an HttpSource. Its manifests' file names list the versions."""

    type: Literal["local_dir"]
    path: Absolute


SourceSettings = Annotated[GitHubSource | HttpSource | LocalSource, Field(discriminator="type")]


class OnApply(Section):
    action: Literal["none", "restart", "reload"] = "restart"
    units: tuple[Name, ...] = ()
    """Extra systemd units to restart, besides the services in the release."""
    unit: Name | None = None
    signal: Annotated[str, matching(r"^[A-Z0-9]+$", "a signal such as SIGHUP")] = "SIGHUP"

    @model_validator(mode="after")
    def _names_its_unit(self) -> Self:
        if self.action == "reload" and self.unit is None:
            raise ValueError('action = "reload" needs a unit')
        return self


class Probe(Section):
    probe: Literal["none", "socket", "command"] = "socket"
    timeout: Seconds = 30.0
    program: str | None = None
    """The program's path: either absolute, or relative to the release's folder."""
    args: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _names_its_program(self) -> Self:
        if self.probe == "command" and not self.program:
            raise ValueError('probe = "command" needs a program')
        return self


class ComponentSettings(Section):
    install_dir: Absolute = "/opt/robot/daemon"
    keep_previous: Annotated[int, Field(ge=0)] = 1
    golden: Version | None = None
    pinned: Version | None = None
    required_files: tuple[str, ...] = ()
    source: SourceSettings | None = None
    on_apply: OnApply = OnApply()
    health: Probe = Probe()

    @model_validator(mode="after")
    def _keeps_a_rollback_target(self) -> Self:
        if self.keep_previous == 0 and self.golden is None:
            raise ValueError("keep_previous = 0 leaves nothing to roll back to: set golden too")
        return self


class UpdaterSettings(Section):
    format_version: Literal[1] = 1
    trusted_keys_dir: Absolute = "/etc/robot/trusted_keys"
    state_dir: Absolute = "/var/lib/robot/updater"
    robot_socket: Absolute = "/run/robotd.sock"
    hw_rev: Annotated[int, Field(ge=0)] = 1
    allow_dev_keys: bool = False
    allow_fault_injection: Literal[False] = False
    """Must be false. The key is accepted because the Microduck's original settings file has it."""
    check_interval: Seconds = 6 * 3600.0
    """Zero turns scheduled checks off."""
    first_check: Seconds = 60.0
    auto_apply: Literal["off", "mandatory", "all"] = "mandatory"
    allow_users: tuple[str, ...] = ("btd",)
    allow_groups: tuple[str, ...] = ()
    allow_uids: tuple[int, ...] = ()
    allow_gids: tuple[int, ...] = ()
    max_uncompressed_bytes: Annotated[int, Field(gt=0)] = 2 * 1024**3
    max_archive_entries: Annotated[int, Field(gt=0)] = 50_000
    service_manager: ClassName = "updater.systemd.Systemd"
    job_nice: Annotated[int, Field(ge=0, le=19)] = 10
    component: dict[Name, ComponentSettings] = Field(default={DAEMON: ComponentSettings()})

    @property
    def access(self) -> Access:
        """The `allow_*` settings, without the mediad user: mediad is exposed to the network."""
        return Access(
            allow_users=tuple(user for user in self.allow_users if user != "mediad"),
            allow_groups=self.allow_groups,
            allow_uids=self.allow_uids,
            allow_gids=self.allow_gids,
        )

    @model_validator(mode="after")
    def _keeps_folders_apart(self) -> Self:
        folders = {f"component.{n}.install_dir": c.install_dir for n, c in self.component.items()}
        for outer_key, outer in folders.items():
            for key, inner in {**folders, "state_dir": self.state_dir}.items():
                if key != outer_key and PurePosixPath(inner).is_relative_to(outer):
                    raise ValueError(f"{key} is inside {outer_key}: give each its own folder")
        return self
