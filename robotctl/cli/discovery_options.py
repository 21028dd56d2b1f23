"""The options and error handling that `robotctl announce` and `robotctl discover` share."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from ducklib.files import read_capped
from protocols.capability_manifest import Manifest
from protocols.discovery import RecordError
from protocols.file_parsing import parse_json
from robotctl.cli.exit_codes import CommandError, Exit
from transports.lan_extra import MissingExtraError

ManifestFile = Annotated[
    Path | None, Option(metavar="FILE", help="A robot's manifest, in quackd's JSON.")
]
ServiceType = Annotated[str, Option(metavar="TYPE", help="The mDNS service type.")]


def read_manifest(path: Path) -> Manifest:
    return parse_json(Manifest, read_capped(path), str(path))


@contextlib.contextmanager
def discovery_errors_as_exits() -> Iterator[None]:
    try:
        yield
    except MissingExtraError as error:
        raise CommandError(str(error)) from None
    except RecordError as error:
        raise CommandError(str(error), Exit.USAGE) from None
