"""Keeps each behaviour's files and record on the disk. Every method blocks.

A program's files go into a new numbered folder, and the record then names it. So a power cut
leaves the old program or the new.
"""

import os
import shutil
import warnings
from pathlib import Path

from ducklib.files import fsync_path, read_record, replace_file
from protocols.behaviour import Add, Refusal
from protocols.behaviour_records import InstalledRecord
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError
from protocols.services import Layout

_FOLDER = "config/behaviours"
_RECORD = "behaviour.json"


def folder_of(layout: Layout, name: str) -> Path:
    return layout.state / _FOLDER / name


class BehaviourStore:
    def __init__(self, layout: Layout) -> None:
        self._folder = layout.state / _FOLDER

    def load(self) -> dict[str, InstalledRecord | DocumentError]:
        found: dict[str, InstalledRecord | DocumentError] = {}
        for path in sorted(self._folder.glob(f"*/{_RECORD}")):
            try:
                if record := read_record(InstalledRecord, path):
                    found[path.parent.name] = record
            except DocumentError as error:
                found[path.parent.name] = error
        return found

    def write_program(self, add: Add) -> str:
        """Returns the path for the record's `program`. Raises RpcError for a syntax error."""
        for file in add.files:
            if file.path.endswith(".py"):
                _check_syntax(file.path, file.contents())
        folder = self._folder / add.name
        number = 1 + max((int(path.name) for path in _programs_in(folder)), default=0)
        for file in add.files:
            replace_file(folder / str(number) / file.path, file.contents())
        for each, _, _ in os.walk(folder):
            Path(each).chmod(0o755)  # The behaviour's own account must be able to read them.
            fsync_path(Path(each))
        fsync_path(self._folder)
        fsync_path(self._folder.parent)
        return f"{number}/{add.main}"

    def save(self, name: str, record: InstalledRecord) -> None:
        replace_file(self._folder / name / _RECORD, record.model_dump_json().encode() + b"\n")

    def delete_other_programs(self, name: str, program: str) -> None:
        for folder in _programs_in(self._folder / name):
            if folder.name != program.partition("/")[0]:
                shutil.rmtree(folder, ignore_errors=True)

    def delete(self, name: str) -> None:
        (self._folder / name / _RECORD).unlink(missing_ok=True)
        shutil.rmtree(self._folder / name, ignore_errors=True)
        fsync_path(self._folder)


def _programs_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.name.isdecimal()]


def _check_syntax(path: str, source: bytes) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, path, "exec", dont_inherit=True)
    except SyntaxError as error:
        problem = f"{path}, line {error.lineno or 1}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        problem = f"{path}: {error or 'it is nested too deeply'}"
    else:
        return
    raise RpcError(Code.INVALID_PARAMS, f"not Python: {problem}", Refusal.BAD_PROGRAM)
