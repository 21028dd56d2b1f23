"""Reads a behaviour's file or folder, for sending to the robot."""

import base64
import os
from collections.abc import Iterator
from pathlib import Path

from ducklib.files import read_capped
from protocols.behaviour import MAX_FILES, MAX_PROGRAM_BYTES, Add, File, check_name
from robotctl.cli.exit_codes import CommandError, Exit


def read_behaviour(source: Path, name: str | None) -> Add:
    source = Path(os.path.abspath(source))  # noqa: PTH100  A link keeps its own name.
    if not source.exists():
        raise CommandError(f"there is no file or folder {source}", Exit.USAGE)
    is_folder = source.is_dir()
    try:
        name = check_name(name or (source.name if is_folder else source.stem))
    except ValueError as error:
        raise CommandError(f"{error}: rename it, or give --name", Exit.USAGE) from None
    files: list[File] = []
    room = MAX_PROGRAM_BYTES
    for path in _files_in(source) if is_folder else [source]:
        if not path.is_file():
            raise CommandError(f"{path} is not an ordinary file", Exit.USAGE)
        data = read_capped(path, room)
        room -= len(data)
        if room < 0 or len(files) == MAX_FILES:
            limit = f"{MAX_FILES} files and {MAX_PROGRAM_BYTES // 1024} KiB"
            raise CommandError(f"a behaviour is at most {limit}: {path} is past that", Exit.USAGE)
        inside = path.relative_to(source).as_posix() if is_folder else _file_name(path, name)
        files.append(File(path=inside, data=base64.b64encode(data).decode()))
    if not files:
        raise CommandError(f"{source} holds no files", Exit.USAGE)
    return Add(name=name, files=tuple(files))


def _file_name(path: Path, name: str) -> str:
    """A single file is sent as `main.py`, unless it is named after the behaviour."""
    return path.name if path.name == f"{name}.py" else "main.py"


def _files_in(folder: Path) -> Iterator[Path]:
    """Leaves out hidden files, caches and virtual environments."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        if path.is_symlink():
            raise CommandError(f"{path} is a link: put the file itself in the folder", Exit.USAGE)
        if not path.is_dir():
            yield path
        elif not (path / "pyvenv.cfg").exists():
            yield from _files_in(path)
