"""Reads small files into models, and writes them so that a power cut leaves the old or the new."""

import os
from collections.abc import Callable
from pathlib import Path

from protocols.parsing import MAX_DOCUMENT_BYTES, DocumentError, M, decode, parse_json, parse_toml


def read_settings(model: type[M], path: Path) -> M:
    """Read a TOML file. One that does not exist reads as empty."""
    return parse_toml(model, _read(path) or b"", str(path))


def read_record(model: type[M], path: Path) -> M | None:
    """Read a JSON file, or None if it does not exist."""
    data = _read(path)
    return None if data is None else parse_json(model, data, str(path))


def read_text(path: Path, limit_bytes: int = MAX_DOCUMENT_BYTES) -> str:
    with path.open("rb") as file:
        return decode(file.read(limit_bytes + 1), str(path), limit_bytes)


def replace_file(
    path: Path,
    data: bytes,
    mode: int = 0o644,
    before_step: Callable[[str, Path], None] = lambda _action, _path: None,
) -> None:
    """Write a file atomically. A test can raise from `before_step` to cut the write short."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.new")
    scratch.unlink(missing_ok=True)
    before_step("open", scratch)
    with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        scratch.chmod(mode)  # Other accounts must be able to read it, whatever the umask.
        before_step("write", scratch)
        file.write(data)
        file.flush()
        before_step("flush", scratch)
        os.fsync(file.fileno())
    before_step("rename", path)
    scratch.replace(path)
    if os.name == "posix":  # Windows cannot open a folder.
        before_step("flush", path.parent)
        fsync_path(path.parent)


def fsync_path(path: Path) -> None:
    """Make a file's contents, or a folder's names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(MAX_DOCUMENT_BYTES + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise DocumentError(f"{path}: {error.strerror}") from None
