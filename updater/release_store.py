"""One component's release folders, and the three symlinks that point to them.

`current` is the live release, `last-good` the last to pass its health check, and `golden` the
release of last resort.
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from protocols import release
from protocols.release import CURRENT, ReleaseManifest
from protocols.services import Layout
from protocols.session import Identity
from updater.file_operations import Disk, read_if_valid


def read_manifest(tree: Path) -> ReleaseManifest | None:
    return read_if_valid(ReleaseManifest, tree / release.INSTALLED_MANIFEST)


class ReleaseStore:
    def __init__(self, folder: Path, disk: Disk) -> None:
        self.folder = folder
        self._disk = disk
        self.releases = folder / release.RELEASES
        self.downloads = folder / "downloads"

    def path(self, version: str) -> Path:
        return self.releases / version

    def staging(self, version: str) -> Path:
        return self.releases / f".staging-{version}"

    def installed(self) -> list[str]:
        """Newest first."""
        names = [path.name for path in self.releases.glob("*/") if release.is_version(path.name)]
        return sorted(names, key=release.precedence, reverse=True)

    def linked(self, link: str) -> str | None:
        """The version that a link names, even if its folder is gone."""
        try:
            name = (self.folder / link).readlink().name
        except OSError:
            return None
        return name if release.is_version(name) else None

    def target(self, link: str) -> str | None:
        """The version that a link names, only if its folder exists."""
        version = self.linked(link)
        return version if version and self.path(version).is_dir() else None

    @property
    def current(self) -> str | None:
        return self.target(CURRENT)

    def running(self, layout: Layout) -> dict[str, str]:
        """Maps each running daemon to its version, if it runs from a release in this store."""
        versions = {}
        for path in layout.root.glob("run/*/identity.json"):
            identity = read_if_valid(Identity, path)
            if identity and identity.exe and Path(f"/proc/{identity.pid}").exists():
                with contextlib.suppress(ValueError, IndexError):
                    inside = Path(identity.exe).relative_to(self.releases.resolve())
                    versions[path.parent.name] = inside.parts[0]
        return versions

    def prepare_link(self, link: str, version: str) -> Path:
        """Create the temporary symlink that `set_link` renames into place.

        Only this step needs free disk space, so a caller can do it early, before the disk fills.
        """
        prepared = self.folder / f".link-{link}-{version}"
        if not prepared.is_symlink():
            self._disk.symlink(prepared, f"{release.RELEASES}/{version}")
        return prepared

    def set_link(self, link: str, version: str) -> None:
        if self.linked(link) != version:
            self._disk.rename(self.prepare_link(link, version), self.folder / link)
            self._disk.flush(self.folder)

    def install_staged(self, version: str) -> None:
        """Rename the staging folder to its version, once all its files are safely on disk."""
        self._disk.flush_all(self.releases)
        self._delete(version)
        self._disk.rename(self.staging(version), self.path(version))
        self._disk.flush(self.releases)

    def prune(self, keep: Iterable[str | None]) -> None:
        """Delete every release that is not in `keep`, and any unused link from `prepare_link`."""
        for version in sorted(set(self.installed()).difference(keep)):
            self._delete(version)
        for path in self.folder.glob(".link-*"):
            self._disk.remove(path)

    def clear_staging(self) -> None:
        for path in (*self.releases.glob(".staging-*"), *self.releases.glob(".trash-*")):
            self._disk.remove(path)

    def clear_downloads(self, keep: Iterable[str] = ()) -> None:
        for name in sorted({path.name for path in self.downloads.glob("*")}.difference(keep)):
            self._disk.remove(self.downloads / name)

    def _delete(self, version: str) -> None:
        """Rename the folder first, so that a half-deleted release never looks installed."""
        if self.path(version).exists():
            trash = self.releases / f".trash-{version}"
            self._disk.remove(trash)
            self._disk.rename(self.path(version), trash)
            self._disk.flush(self.releases)
            self._disk.remove(trash)
