"""`policy.*`: finding and downloading policies on the Hugging Face Hub.

A "set" is a robot's whole folder of policies. Each of its versions is a tag of one repository.
"""

from typing import Annotated, Any

from pydantic import Field

from protocols.base_models import Maybe, NoParams, Params, Result, Vector, matching
from protocols.method import Effect, Lane, Method
from protocols.services import UPDATERD
from protocols.via_and_priority import Via

OFFICIAL_ORG = "pollen-robotics"
OFFICIAL_SET = f"{OFFICIAL_ORG}/microduck-policies"
REPO_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]{0,95}/[A-Za-z0-9_][A-Za-z0-9_-]{0,95}"
NAME_PATTERN = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"
"""A revision or a file's name. Each becomes one part of a path on the robot."""

Repo = Annotated[str, matching(f"^{REPO_PATTERN}$", "ORG/NAME, in letters, digits, _ and -")]
HubName = Annotated[
    str, matching(f"^{NAME_PATTERN}$", "up to 128 letters, digits and _.-, with no . or - first")
]


class SetVersions(Result):
    """`repo` is null if the installed set does not say where it came from."""

    repo: str | None = None
    installed: str | None = None
    available: str | None = None
    """The newest version, which may be the installed one."""
    versions: tuple[str, ...] = ()
    """Newest first."""
    unreachable: str | None = None
    """Why the Hub gave no answer."""


class Install(Params):
    version: HubName | None = None
    """A tag or a branch. By default, the newest version."""


class InstalledSet(Result):
    installed: str
    previous: str | None
    reloaded: bool
    reason: Maybe[str] = None
    """Why robotd is not running the set yet. Not in the original Microduck API."""


class Fetch(Params):
    repo: Repo
    revision: HubName | None = None
    """By default, `main`."""
    file: HubName | None = None
    """Needed if the repository has several ONNX files."""


class Fetched(Result):
    """The members from `name` on are what the policy's manifest says."""

    path: str
    repo: str
    revision: str
    commit: str | None
    file: str
    origin: str
    name: str | None
    description: str | None
    kind: str | None
    duration_s: float | None
    action_scale: float | None
    unwind_s: float | None
    idle: Vector | None
    encoding: str | None
    chain: bool
    schema_version: int | None


class Search(Params):
    query: Annotated[str, Field(max_length=200)]


class SearchHit(Result):
    id: str
    origin: str
    likes: int | None
    downloads: int | None
    description: Maybe[str] = None


class SearchHits(Result):
    models: tuple[SearchHit, ...]


def origin_of(repo: str) -> str:
    return "official" if repo.partition("/")[0] == OFFICIAL_ORG else "community"


_QUERY: dict[str, Any] = {
    "service": UPDATERD,
    "via": Via.BLE | Via.NETWORK,
    "lane": Lane.SLOW,
    "timeout_s": 120.0,
}
_DOWNLOAD: dict[str, Any] = {
    "service": UPDATERD,
    "effect": Effect.CHANGES,
    "via": Via.BLE,
    "lane": Lane.OPERATION,
    "timeout_s": 780.0,
}

# fmt: off
CHECK = Method("policy.check", NoParams, SetVersions,
               "Compare the installed set of policies with the versions on the Hub.", **_QUERY)
INSTALL = Method("policy.install", Install, InstalledSet,
                 "Download and check a set, and switch to it. If robotd refuses it, go back.",
                 params_optional=True, **_DOWNLOAD)
FETCH = Method("policy.fetch", Fetch, Fetched,
               "Download one policy. Give its `path` to `robot.loadPolicy` or `robot.setSkill`.",
               **_DOWNLOAD)
SEARCH = Method("policy.search", Search, SearchHits, "Search the Hub by name.", **_QUERY)
# fmt: on
