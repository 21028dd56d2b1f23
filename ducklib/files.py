"""Small files: read into a model, and replaced so that a power cut leaves the old or the new."""

import os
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


def replace_file(path: Path, data: bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.new")
    with open(scratch, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    scratch.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _read(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(MAX_DOCUMENT_BYTES + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise DocumentError(f"{path}: {error.strerror}") from None
