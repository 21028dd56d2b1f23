"""Selects the robot from the global flags, and makes calls to it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from ducklib.blocking_client import BlockingClient
from protocols import session
from protocols.method import E, Event, Method, P, R
from protocols.services import ROBOTD, Layout, Service
from robotctl import local_root
from robotctl.address import Address, LocalAddress, resolve
from robotctl.cli.output import note
from robotctl.errors import AddressError
from robotctl.remote_address import RemoteAddress, as_url
from robotctl.ssh.address import SshAddress

M = TypeVar("M", bound=BaseModel)


@dataclass
class Flags:
    root: Path | None = None
    duck: int | None = None
    sockets: dict[str, Path] = field(default_factory=dict)
    addresses: set[str] = field(default_factory=set)
    robots: set[str] = field(default_factory=set)


FLAGS = Flags()


def named_root() -> Path | None:
    """The folder that `--root` or ROBOT_ROOT names, if any. No `duck-N` subfolder is added."""
    return local_root.named_root(FLAGS.root)


def layout() -> Layout:
    """The paths of the robot's files. Raises AddressError for a robot on the network."""
    if not isinstance(robot := address(), LocalAddress):
        advice = "run it on the robot"
        if isinstance(robot, RemoteAddress):
            advice += ", or give an ssh://USER@HOST address"
        raise AddressError(
            f"this needs the robot's files, which the network does not carry: {advice}"
        )
    return robot.robot


def robot_settings(model: type[M]) -> M:
    """Read the robot's robotd.toml, with the owner's layer."""
    from ducklib.robotd_toml import read_robotd_toml  # Imported late, to keep start-up fast.
    from protocols.file_parsing import MAX_DOCUMENT_BYTES
    from protocols.settings_layers import Layer, parse_layers

    if not isinstance(robot := address(), SshAddress):
        return read_robotd_toml(model, layout())
    layers = []
    for path in (robot.robot.base_settings, robot.robot.owner_settings):
        data = b""
        with contextlib.suppress(FileNotFoundError):
            data = robot.read(path, MAX_DOCUMENT_BYTES + 1)
        layers.append(Layer(str(path), data))
    return parse_layers(model, *layers).settings


def address() -> Address:
    """The robot chosen by flags, or else by environment variables. Raises if flags conflict."""
    is_local = bool(FLAGS.root or FLAGS.duck or FLAGS.sockets)
    remote_count = len(FLAGS.addresses) + len(FLAGS.robots)
    if remote_count > (0 if is_local else 1):
        raise AddressError("choose one robot: by --robot, by --address, or by --root and --duck")
    if FLAGS.robots:
        from robotctl import fleet

        return fleet.find(*FLAGS.robots)
    if is_local:
        return LocalAddress(local_root.find_robot(FLAGS.root, FLAGS.duck), FLAGS.sockets)
    return resolve(as_url(*FLAGS.addresses) if FLAGS.addresses else None)


def connect(service: Service) -> BlockingClient:
    """Connect, and warn if the API versions differ. The caller must close the connection."""
    connection = address().dial(service)
    try:
        welcome = connection.hello(session.hello_timeout_s(service))
    except BaseException:
        connection.close()
        raise
    if welcome and welcome.api_version != session.API_VERSION:
        note(
            f"warning: {service.name} speaks API {welcome.api_version} and this robotctl "
            f"speaks {session.API_VERSION}: some commands may fail"
        )
    return connection


def call(method: Method[P, R], params: P | None = None, *, timeout_s: float | None = None) -> R:
    """Make one call, on a new connection."""
    with connect(method.service or ROBOTD) as connection:
        return connection.call(method, params, timeout_s=timeout_s)


def stream(method: Method[P, Any], event: Event[E], params: P | None = None) -> Iterator[E]:
    """Subscribe, and yield each event."""
    with connect(method.service or ROBOTD) as connection:
        connection.subscribe(method, params)
        yield from connection.events(event)
