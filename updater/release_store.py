"""One component's releases on disk, and the links that say which is which."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from protocols import release
from protocols.parsing import DocumentError, M, parse_json
from protocols.release import CURRENT, ReleaseManifest
from protocols.services import Layout
from protocols.session import Identity
from updater.disk import Disk


def read_if_whole(model: type[M], path: Path) -> M | None:
    try:
        return parse_json(model, path.read_bytes(), str(path))
    except (OSError, DocumentError):
        return None


class ReleaseStore:
    def __init__(self, folder: Path, disk: Disk) -> None:
        self.folder, self._disk = folder, disk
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

    def manifest(self, version: str) -> ReleaseManifest | None:
        return self.manifest_in(self.path(version))

    def manifest_in(self, tree: Path) -> ReleaseManifest | None:
        return read_if_whole(ReleaseManifest, tree / release.KEPT_MANIFEST)

    def linked(self, link: str) -> str | None:
        """The version that a link names, whether or not it is still there."""
        try:
            name = (self.folder / link).readlink().name
        except OSError:
            return None
        return name if release.is_version(name) else None

    def target(self, link: str) -> str | None:
        version = self.linked(link)
        return version if version and self.path(version).is_dir() else None

    @property
    def current(self) -> str | None:
        return self.target(CURRENT)

    def running(self, layout: Layout) -> dict[str, str]:
        """The version that each live daemon runs from, for those that run from this store."""
        versions = {}
        for path in layout.root.glob("run/*/identity.json"):
            identity = read_if_whole(Identity, path)
            if identity and identity.exe and Path(f"/proc/{identity.pid}").exists():
                with contextlib.suppress(ValueError, IndexError):
                    inside = Path(identity.exe).relative_to(self.releases.resolve())
                    versions[path.parent.name] = inside.parts[0]
        return versions

    def prepare_link(self, link: str, version: str) -> Path:
        """Do ahead of time the only part of `point` that a full disk can refuse."""
        spare = self.folder / f".link-{link}-{version}"
        if not spare.is_symlink():
            self._disk.symlink(spare, f"{release.RELEASES}/{version}")
        return spare

    def point(self, link: str, version: str) -> None:
        if self.linked(link) != version:
            self._disk.rename(self.prepare_link(link, version), self.folder / link)
            self._disk.flush(self.folder)

    def admit(self, version: str) -> None:
        """Give a staged tree its name. It is flushed first, so a named release is always whole."""
        self._disk.flush_all(self.releases)
        self._discard(version)
        self._disk.rename(self.staging(version), self.path(version))
        self._disk.flush(self.releases)

    def prune(self, keep: Iterable[str | None]) -> None:
        for version in sorted(set(self.installed()).difference(keep)):
            self._discard(version)

    def clear_staging(self) -> None:
        for path in (*self.releases.glob(".staging-*"), *self.releases.glob(".trash-*")):
            self._disk.remove(path)

    def clear_spare_links(self) -> None:
        for path in self.folder.glob(".link-*"):
            self._disk.remove(path)

    def clear_downloads(self, keep: Iterable[str] = ()) -> None:
        for name in sorted({path.name for path in self.downloads.glob("*")}.difference(keep)):
            self._disk.remove(self.downloads / name)

    def _discard(self, version: str) -> None:
        """Its name goes first, so that half a release is never taken for one."""
        if self.path(version).exists():
            trash = self.releases / f".trash-{version}"
            self._disk.remove(trash)
            self._disk.rename(self.path(version), trash)
            self._disk.flush(self.releases)
            self._disk.remove(trash)
