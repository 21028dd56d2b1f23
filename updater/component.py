"""Everything that is on disk for one component. It is light, so updaterd can always read it."""

import contextlib

from protocols.errors import Code, RpcError
from protocols.release import GOLDEN, LAST_GOOD, precedence
from protocols.services import Layout
from protocols.update import CheckAttempt, Installed, Phase, Status
from protocols.update_settings import UpdaterSettings
from updater.disk import Disk
from updater.history import History
from updater.release_store import ReleaseStore
from updater.state_files import UpdateState


class InstalledComponent:
    def __init__(self, name: str, settings: UpdaterSettings, layout: Layout, disk: Disk) -> None:
        if name not in settings.component:
            known = ", ".join(settings.component) or "none"
            raise RpcError(Code.UNKNOWN_COMPONENT, f"no component {name!r}: there is {known}")
        self.name, self.config = name, settings.component[name]
        self.settings, self.layout, self.disk = settings, layout, disk
        self.store = ReleaseStore(layout.resolve(self.config.install_dir), disk)
        self.state = UpdateState(layout.resolve(settings.state_dir), disk)
        self.history = History(layout.resolve(settings.state_dir), disk)

    def pinned(self) -> str | None:
        return self.state.pinned(self.name, self.config.pinned)

    def golden(self) -> str | None:
        configured = self.config.golden
        return configured if configured in self.store.installed() else self.store.target(GOLDEN)

    def good_before(self, version: str | None) -> str | None:
        """The highest installed release that is older than this one, and not known to be bad."""
        bad = self.history.known_bad(self.name)
        good = (each for each in self.store.installed() if each not in bad)
        return next((v for v in good if version and precedence(v) < precedence(version)), None)

    def in_use(self) -> set[str | None]:
        """The versions that must be neither deleted nor replaced."""
        running = self.store.running(self.layout).values()
        return {self.store.current, self.store.target(LAST_GOOD), self.golden(), *running}

    def installed(self) -> tuple[Installed, ...]:
        current, golden, bad = self.store.current, self.golden(), self.history.known_bad(self.name)
        return tuple(
            Installed(
                version=version,
                active=version == current,
                golden=version == golden,
                source_revision=kept.source_revision
                if (kept := self.store.manifest(version))
                else None,
                known_bad=version in bad or None,
            )
            for version in self.store.installed()
        )

    def status(self, phase: Phase) -> Status:
        """All but the robot's health, which is not on disk."""
        check, pinned = self.state.checks().get(self.name), None
        with contextlib.suppress(RpcError):
            pinned = self.pinned()
        return Status(
            component=self.name,
            installed=self.store.current,
            phase=phase,
            healthy=None,
            pinned=pinned,
            last_attempt=next(iter(self.history.entries(self.name)), None),
            last_checked=check.succeeded_at if check else None,
            last_check_attempt=CheckAttempt(at=check.at, error=check.error) if check else None,
        )
