import contextlib
import signal
import socket
import time
from typing import Annotated

from typer import Option

from protocols.discovery import SERVICE_TYPE
from protocols.manifest import Manifest, microduck
from robotctl.cli.discovery_options import ManifestFile, ServiceType, explained, read_manifest
from robotctl.cli.output import note, say


def command(
    name: Annotated[
        str | None, Option(metavar="ID", help="By default the manifest's id, or this host's name.")
    ] = None,
    manifest: ManifestFile = None,
    adapter: Annotated[str, Option(help="The quackd adapter that drives it.")] = "microduck",
    port: Annotated[int, Option(min=0, max=65535, help="0 says that nothing listens.")] = 0,
    seconds: Annotated[
        float | None, Option("--for", metavar="SECONDS", min=0, max=1e9, help="Then withdraw it.")
    ] = None,
    service_type: ServiceType = SERVICE_TYPE,
) -> None:
    """Announce a Microduck, or any manifest, on the LAN until Ctrl-C. A robot announces itself."""
    from transports.mdns.announcement import announce
    from transports.mdns.name_conflict import AnnouncementStatus

    def show(standing: AnnouncementStatus) -> None:
        if standing.problem:
            note(standing.problem)
        if record := standing.record:
            where, digest = ", ".join(record.addresses), record.properties["sha"]
            say(f"announcing {record.name} at {where}, with the digest {digest}")

    robot = read_manifest(manifest) if manifest else microduck(socket.gethostname().split(".")[0])
    if name is not None:
        robot = Manifest.model_validate(robot.model_dump() | {"id": name})
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        explained(),
        announce(
            robot, adapter=adapter, service_type=service_type, port=port, on_change=show, wait=False
        ) as announcement,
        contextlib.suppress(KeyboardInterrupt),
    ):
        announcement.settle()
        time.sleep(1e9 if seconds is None else seconds)
