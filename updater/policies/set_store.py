"""The sets of policies on a robot's disk, and the link that chooses one.

    current -> releases/seed-v10
    .undo -> releases/seed-v9      only from a switch until it is committed or undone
    releases/seed-v10/             the ONNX files, manifest.json and .source

Upstream has the same layout, apart from `.undo`.
"""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ducklib.files import read_text
from protocols.file_parsing import DocumentError
from protocols.policy_channel import NAME_PATTERN, REPO_PATTERN
from protocols.services import POLICY_UNDO_LINK, Layout
from updater.file_operations import Disk
from updater.policies.folders import STAGING, delete_folder, numbered_paths, real_path

SOURCE_NAME = ".source"
_PREFIX = "seed-"
_NO_SET = "none"
"""The target of `.undo` if there was no `current`."""


@dataclass(frozen=True)
class SetSource:
    repo: str
    version: str

    @classmethod
    def of(cls, folder: Path) -> Self | None:
        """None if the set in this folder does not say where it came from."""
        try:
            lines = [line.partition("=") for line in read_text(folder / SOURCE_NAME).splitlines()]
        except (OSError, DocumentError):
            return None
        values = {key.strip(): value.strip() for key, _, value in lines}
        repo = values.get("repo", "")
        version = values.get("version", "")
        is_valid = re.fullmatch(REPO_PATTERN, repo) and re.fullmatch(NAME_PATTERN, version)
        return cls(repo, version) if is_valid else None

    def encode(self) -> bytes:
        return f"repo={self.repo}\nversion={self.version}\nformat_version=1\n".encode()


class SetStore:
    def __init__(self, current: Path, disk: Disk) -> None:
        self.current = current
        self.releases = current.with_name("releases")
        self._undo = current.with_name(POLICY_UNDO_LINK)
        self._disk = disk

    @classmethod
    def both(cls, layout: Layout, disk: Disk) -> tuple[Self, Self]:
        """The store in the state folder, and the usual one, which cannot always be changed."""
        return cls(layout.policies_in_state, disk), cls(layout.policies, disk)

    @property
    def can_switch(self) -> bool:
        """False on a read-only disk, and if `current` is a folder that the owner filled by hand."""
        nearest = next(folder for folder in self.current.parents if folder.exists())
        is_by_hand = self.current.exists() and not self.current.is_symlink()
        return os.access(nearest, os.W_OK) and not is_by_hand

    def sets(self) -> list[Path]:
        return sorted(self.releases.glob(f"{_PREFIX}*/"))

    def add(self, staging: Path, source: SetSource) -> Path:
        """Make a staged folder a set. It replaces none, as robotd may be using that."""
        self._disk.create(staging / SOURCE_NAME, [source.encode()])
        for path in (*staging.iterdir(), staging):
            self._disk.flush(path)
        names = numbered_paths(self.releases / f"{_PREFIX}{source.version}")
        folder = next(name for name in names if not os.path.lexists(name))
        self._disk.rename(staging, folder)
        self._disk.flush(self.releases)
        return folder

    def switch(self, folder: Path) -> None:
        """`commit` or `undo` must follow. Neither of them needs any free space."""
        disk = self._disk
        disk.ensure_folder(self.current.parent)
        prepared = self.current.with_name(".current.new")
        disk.remove(prepared)
        disk.symlink(prepared, os.path.relpath(real_path(folder), real_path(self.current.parent)))
        disk.symlink(
            self._undo, str(self.current.readlink()) if self.current.is_symlink() else _NO_SET
        )
        disk.flush(self.current.parent)
        disk.rename(prepared, self.current)
        disk.flush(self.current.parent)

    def commit(self) -> None:
        self._disk.remove(self._undo)
        self._disk.flush(self.current.parent)

    def undo(self) -> bool:
        """Take back a switch that was not committed. False if there is none."""
        if not self._undo.is_symlink():
            return False
        if self.current.exists() and not self.current.is_symlink():
            self._disk.remove(self._undo)  # The owner has since put a folder there.
        elif str(self._undo.readlink()) == _NO_SET:
            self._disk.remove(self.current)
            self._disk.flush(self.current.parent)
            self._disk.remove(self._undo)
        else:
            self._disk.rename(self._undo, self.current)
        self._disk.flush(self.current.parent)
        return True

    def prune(self, keep: Collection[Path]) -> None:
        """Delete the sets whose real paths are not in `keep`."""
        for folder in self.sets():
            if real_path(folder) not in keep:
                delete_folder(folder, self.releases / STAGING, self._disk)
