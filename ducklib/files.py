"""Reads small files into models, and writes files atomically."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from protocols.file_parsing import (
    MAX_DOCUMENT_BYTES,
    DocumentError,
    M,
    decode,
    parse_json,
    parse_toml,
)


def read_settings(model: type[M], path: Path) -> M:
    """Read a TOML file. A missing file is treated as an empty one."""
    return parse_toml(model, read_if_present(path) or b"", str(path))


def read_record(model: type[M], path: Path) -> M | None:
    """Read a JSON file, or None if it does not exist."""
    data = read_if_present(path)
    return None if data is None else parse_json(model, data, str(path))


def read_text(path: Path, limit_bytes: int = MAX_DOCUMENT_BYTES) -> str:
    return decode(read_capped(path, limit_bytes), str(path), limit_bytes)


def read_capped(path: Path, limit_bytes: int = MAX_DOCUMENT_BYTES) -> bytes:
    """Read at most one byte past the limit, which lets a parser see that the file is too large."""
    with path.open("rb") as file:
        return file.read(limit_bytes + 1)


def open_unless_link(path: Path) -> BinaryIO:
    """Refuses a symbolic link: the reader may be root, and a link could expose a secret."""
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def read_last_lines(path: Path, count: int, limit_bytes: int = 1024 * 1024) -> list[str]:
    with open_unless_link(path) as file:
        start = file.seek(max(0, os.fstat(file.fileno()).st_size - limit_bytes))
        lines = file.read(limit_bytes).splitlines()[1 if start else 0 :]
    return [line.decode(errors="replace") for line in lines[max(0, len(lines) - count) :]]


def replace_file(
    path: Path,
    data: bytes,
    mode: int = 0o644,
    before_step: Callable[[str, Path], None] = lambda _action, _path: None,
    *,
    durable: bool = True,
) -> None:
    """Write a file so that a power cut leaves either the old contents or the new.

    Without `durable` nothing is flushed to the disk, which suits a file in `/run`.
    A test can raise from `before_step` to interrupt the write.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.new")
    temporary.unlink(missing_ok=True)
    before_step("open", temporary)
    with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        temporary.chmod(mode)  # The umask may have removed permissions that readers need.
        before_step("write", temporary)
        file.write(data)
        file.flush()
        before_step("flush", temporary)
        if durable:
            os.fsync(file.fileno())
    before_step("rename", path)
    temporary.replace(path)
    if durable and os.name == "posix":  # Windows cannot open a folder.
        before_step("flush", path.parent)
        fsync_path(path.parent)


def fsync_path(path: Path) -> None:
    """Make a file's contents, or a folder's list of entries, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_if_present(path: Path) -> bytes | None:
    try:
        return read_capped(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise DocumentError(f"{path}: {error.strerror}") from None
