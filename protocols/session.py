"""`hello` and `peer.declare`, which each service's socket answers, and a daemon's identity file."""

from typing import Annotated, Self

from pydantic import Field

from protocols import build_info
from protocols.base_models import Empty, Maybe, Params, Result, matching
from protocols.errors import Code, RpcError
from protocols.method import Method
from protocols.services import ON_DEMAND_START_S, Service
from protocols.via_and_priority import Priority, Via

API_VERSION = 68
OLDEST_CLIENT = 16

_BEHAVIOUR_PREFIX = "behaviour "
_ROBOT_VERSIONS = "; the robot has API "
_CLIENT_VERSION = "; the client has API "


class Hello(Params):
    api_version: Annotated[int, Field(ge=0, lt=2**32)]
    client: Maybe[Annotated[str, Field(max_length=64)]] = None
    """A name for this connection, which `robot.state` shows as `move.source`."""


class Welcome(Result):
    api_version: int
    daemon_version: str | None = None
    revision: str | None = None
    implementation: Maybe[str] = None


class Peer(Params):
    """The name and priority of the caller behind a connection."""

    rank: Priority
    name: Annotated[
        str,
        matching(r"^[^\p{Cc}]*$", "text without control characters", min_length=1, max_length=64),
    ]

    @classmethod
    def of_behaviour(cls, name: str) -> Self:
        """Clients of release 0.1.0 refuse an unknown rank, so the name marks the lowest class."""
        return cls(rank=Priority.FLOCK, name=_BEHAVIOUR_PREFIX + name)

    @property
    def behaviour(self) -> str | None:
        """The name of the owner's program that this is, if it is one."""
        is_marked = self.rank is Priority.FLOCK and self.name.startswith(_BEHAVIOUR_PREFIX)
        return self.name.removeprefix(_BEHAVIOUR_PREFIX) if is_marked else None

    def outranks(self, other: "Peer") -> bool:
        return self.rank.outranks(other.rank) or (bool(other.behaviour) and not self.behaviour)

    def __str__(self) -> str:
        return self.name if self.behaviour else f"{self.name} [{self.rank}]"


class Identity(Result):
    """`run/<service>/identity.json`: what a daemon is actually running."""

    format_version: int = 1
    service: str
    version: str
    revision: Maybe[str] = None
    built_at: Maybe[str] = None
    exe: Maybe[str] = None
    pid: int


def welcome(hello: Hello) -> Welcome:
    if hello.api_version < OLDEST_CLIENT:
        raise RpcError(
            Code.PROTOCOL_MISMATCH,
            f"this robot speaks API {API_VERSION} and serves clients from {OLDEST_CLIENT} up; "
            f"yours speaks {hello.api_version}: update the client",
        )
    return Welcome(
        api_version=API_VERSION,
        daemon_version=build_info.VERSION,
        revision=build_info.REVISION,
        implementation="ducktroupe",
    )


def with_versions(
    error: RpcError, client_api: int | None, robot: Welcome | None = None
) -> RpcError:
    """Add both sides' versions to the error for an unknown method.

    `client_api` is None if the client has not said `hello`. `robot` defaults to this build. A
    version that the message has already is kept, as an error may pass through a gateway.
    """
    robot = robot or Welcome(api_version=API_VERSION, daemon_version=build_info.VERSION)
    message = error.message
    if _ROBOT_VERSIONS not in message:
        release = robot.daemon_version or "unknown"
        message += f"{_ROBOT_VERSIONS}{robot.api_version}, release {release}"
    if client_api is not None and _CLIENT_VERSION not in message:
        message += f"{_CLIENT_VERSION}{client_api}"
    return RpcError(error.code, message)


# fmt: off
HELLO = Method("hello", Hello, Welcome, "Compare API versions. Optional.",
               service=None, via=Via.BLE | Via.NETWORK)
DECLARE = Method("peer.declare", Peer, Empty,
                 "Give this connection's priority and name. Once, before any call but `hello`.",
                 service=None, ours=True)
# fmt: on

# An alias that users' scripts may import.
Rank = Priority


def hello_timeout_s(service: Service) -> float:
    """A `hello` is a connection's first call, so it waits for an on-demand service to start."""
    return ON_DEMAND_START_S if service.on_demand else HELLO.timeout_s
