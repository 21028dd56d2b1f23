"""The releases, state files and history of one component: software that is updated as a unit.

updaterd's long-lived actor imports this module, so it must not import large libraries.
"""

from pathlib import Path

from protocols.errors import Code, RpcError
from protocols.release import GOLDEN, LAST_GOOD, is_older
from protocols.services import ROOT_VARIABLE, UPDATERD, Layout
from protocols.update import Installed
from protocols.update_settings import UpdaterSettings
from updater.file_operations import Disk
from updater.history import History
from updater.release_store import ReleaseStore, read_manifest
from updater.state_files import StateFiles


class InstalledComponent:
    def __init__(self, name: str, settings: UpdaterSettings, layout: Layout, disk: Disk) -> None:
        if name not in settings.component:
            known = ", ".join(settings.component) or "none"
            raise RpcError(Code.UNKNOWN_COMPONENT, f"no component {name!r}: there is {known}")
        self.name = name
        self.config = settings.component[name]
        self.settings = settings
        self.layout = layout
        self.disk = disk
        self.store = ReleaseStore(layout.resolve(self.config.install_dir), disk)
        state_folder = layout.resolve(settings.state_dir)
        runtime_folder = layout.runtime(UPDATERD.name)
        self.state = StateFiles(state_folder, runtime_folder, disk, name, self.config.pinned)
        self.history = History(state_folder, disk)

    def root_variable(self) -> dict[str, str]:
        """The environment that tells a release's programs where a simulated robot's files are."""
        return {} if self.layout.root == Path("/") else {ROOT_VARIABLE: str(self.layout.root)}

    def golden(self) -> str | None:
        """The version in the `golden` setting if it is installed, else the `golden` symlink's."""
        configured = self.config.golden
        return configured if configured in self.store.installed() else self.store.target(GOLDEN)

    def good_before(self, version: str | None) -> str | None:
        """The highest installed release that is older than this one, and not known to be bad."""
        bad = self.history.known_bad(self.name)
        older = (each for each in self.store.installed() if is_older(each, than=version))
        return next((each for each in older if each not in bad), None)

    def release_to_leave(self) -> str | None:
        """The live release or, during an unfinished rollback, the one that it is leaving."""
        live = self.store.current
        proven = self.store.target(LAST_GOOD)
        return proven if live and is_older(live, than=proven) else live

    def in_use(self) -> set[str | None]:
        """The versions that must be neither deleted nor replaced."""
        running = self.store.running(self.layout).values()
        return {self.store.current, self.store.target(LAST_GOOD), self.golden(), *running}

    def describe(self, version: str) -> Installed:
        manifest = read_manifest(self.store.path(version))
        return Installed(
            version=version,
            active=version == self.store.current,
            golden=version == self.golden(),
            source_revision=manifest.source_revision if manifest else None,
            known_bad=version in self.history.known_bad(self.name) or None,
        )
