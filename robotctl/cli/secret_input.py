"""Reads a password or a token from stdin, allowing for a byte-order mark and CRLF."""

import sys

from protocols.file_parsing import DocumentError, decode
from robotctl.cli.exit_codes import CommandError, Exit

MAX_SECRET_BYTES = 4096


def read_secret(what: str) -> str:
    """Returns the first line. Spaces are kept, because they may be part of a password."""
    try:
        line = decode(sys.stdin.buffer.readline(MAX_SECRET_BYTES + 1), what, MAX_SECRET_BYTES)
    except DocumentError as error:
        raise CommandError(str(error), Exit.USAGE) from None
    if not (secret := line.partition("\n")[0]):
        raise CommandError(f"there is no {what} on stdin's first line", Exit.USAGE)
    return secret
