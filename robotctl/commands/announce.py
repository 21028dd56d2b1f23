"""`robotctl announce`: announces a robot on the LAN with mDNS."""

import contextlib
import signal
import socket
import time
from typing import Annotated

from typer import Option

from protocols.capability_manifest import Manifest, microduck
from protocols.discovery import SERVICE_TYPE
from robotctl.cli.discovery_options import (
    ManifestFile,
    ServiceType,
    discovery_errors_as_exits,
    read_manifest,
)
from robotctl.cli.output import note, say


def command(
    name: Annotated[
        str | None, Option(metavar="ID", help="By default the manifest's id, or this host's name.")
    ] = None,
    manifest: ManifestFile = None,
    adapter: Annotated[str, Option(help="The quackd adapter that drives it.")] = "microduck",
    port: Annotated[int, Option(min=0, max=65535, help="The port to announce. 0 means none.")] = 0,
    seconds: Annotated[
        float | None,
        Option("--for", metavar="SECONDS", min=0, max=1e9, help="Stop after this long."),
    ] = None,
    service_type: ServiceType = SERVICE_TYPE,
) -> None:
    """Announce a Microduck, or the robot that a manifest describes, on the LAN until Ctrl-C.

    A running robot does not need this command, because it announces itself.
    """
    from transports.mdns.announcer import announce
    from transports.mdns.name_conflict import AnnouncementStatus

    def print_status(status: AnnouncementStatus) -> None:
        if status.problem:
            note(status.problem)
        if record := status.record:
            where = ", ".join(record.addresses)
            digest = record.properties["sha"]
            say(f"announcing {record.name} at {where}, with the digest {digest}")

    robot = read_manifest(manifest) if manifest else microduck(socket.gethostname().split(".")[0])
    if name is not None:
        robot = Manifest.model_validate(robot.model_dump() | {"id": name})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        discovery_errors_as_exits(),
        announce(
            robot,
            adapter=adapter,
            service_type=service_type,
            port=port,
            on_change=print_status,
            wait=False,
        ) as announcement,
        contextlib.suppress(KeyboardInterrupt),
    ):
        announcement.settle()
        time.sleep(1e9 if seconds is None else seconds)
