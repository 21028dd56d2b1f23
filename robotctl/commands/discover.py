"""`robotctl discover`: lists the robots that announce themselves on the LAN."""

from typing import Annotated

from typer import Option

from protocols.capability_manifest import Manifest
from protocols.discovery import SERVICE_TYPE, DiscoveredRobot
from robotctl.cli.discovery_options import (
    ManifestFile,
    ServiceType,
    discovery_errors_as_exits,
    read_manifest,
)
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import Json, columns, note, show, warn
from robotctl.cli.target import call

_HEADINGS = ("NAME", "ADDRESS", "MODEL", "ADAPTER", "VERBS", "DIGEST")


def command(
    timeout: Annotated[
        float, Option(metavar="SECONDS", min=0.1, max=600, help="How long to listen.")
    ] = 3.0,
    verify: Annotated[
        bool,
        Option("--verify", help="Fetch the manifest of the robot that --robot or --address names."),
    ] = False,
    manifest: ManifestFile = None,
    service_type: ServiceType = SERVICE_TYPE,
    as_json: Json = False,
) -> None:
    """List the robots that answer on the LAN.

    With --verify or --manifest, also check that a robot announces its manifest's digest (hash).
    """
    from protocols import flock
    from transports.mdns.browser import discover

    if verify and manifest:
        raise CommandError("give --verify or --manifest, not both", Exit.USAGE)
    expected = read_manifest(manifest) if manifest else None
    if verify:
        expected = Manifest.model_validate(call(flock.MANIFEST).manifest)
    with discovery_errors_as_exits():
        robots = discover(timeout, service_type=service_type)
    rows = [
        (
            robot.instance.removesuffix(f".{service_type}"),
            ", ".join(robot.addresses) or None,
            *(robot.model, robot.adapter, robot.n_verbs, robot.digest),
        )
        for robot in robots
    ]
    show(robots, as_json, columns([_HEADINGS, *rows]) if rows else f"no answer in {timeout:g} s")
    ids = [robot.manifest_id for robot in robots]
    for duplicate in sorted({each for each in ids if ids.count(each) > 1}):
        warn(f"{ids.count(duplicate)} robots are called {duplicate}")
    if expected:
        _check(expected, [robot for robot in robots if robot.manifest_id == expected.id])


def _check(manifest: Manifest, robots_with_its_id: list[DiscoveredRobot]) -> None:
    if not robots_with_its_id:
        raise CommandError(f"no robot called {manifest.id} answered", Exit.UNREACHABLE)
    for robot in robots_with_its_id:
        if not robot.matches(manifest):
            message = f"{robot.instance} announces {robot.digest}, not the manifest's digest"
            raise CommandError(f"{message} {manifest.digest()}", Exit.REFUSED)
    note(f"{manifest.id} announces the digest of its manifest")
