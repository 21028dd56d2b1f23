"""The engine's operations. Each blocks until it is done, and raises RpcError if it is refused."""

import contextlib
import errno
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from protocols import robot, update
from protocols.errors import Code, RpcError
from protocols.release import KEPT_MANIFEST, SIGNATURE_SUFFIX, ReleaseManifest
from protocols.services import Layout
from protocols.update import ApplyOptions, Outcome, Phase, Target
from protocols.update_settings import UpdaterSettings
from updater import activation, health_gate, recovery, release_checks, trust, unit_files
from updater.component import InstalledComponent
from updater.disk import Disk
from updater.environment import Environment, UnitError
from updater.run_log import RunLog, if_possible
from updater.sources import LocalFolder, Offer, Source, open_source
from updater.staging import Stager

SCHEDULER = "the schedule"
_SELF = "updaterd.service"

Done = TypeVar("Done", bound=Outcome | None)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Found:
    offer: Offer
    keyring: trust.Keyring
    manifest: ReleaseManifest
    signed_bytes: bytes
    signer: str


class Engine:
    """For one component."""

    def __init__(
        self,
        component: str,
        settings: UpdaterSettings,
        layout: Layout,
        around: Environment,
        disk: Disk,
    ) -> None:
        self._ledger = InstalledComponent(component, settings, layout, disk)
        self._name, self._store, self._around = component, self._ledger.store, around

    def check(self) -> update.Verdict:
        with self._locked():
            manifest = self._find("latest", None).manifest
        installed, candidate = self._store.current, manifest.version
        if installed and not trust.is_older(installed, than=candidate):
            return update.UpToDate(installed=installed)
        try:
            trust.check_pin(self._name, candidate, self._ledger.pinned())
            self._check_compatible(manifest)
        except RpcError as error:
            return update.Incompatible(candidate=candidate, reason=error.message)
        return update.Available(
            installed=installed,
            candidate=candidate,
            mandatory=trust.is_mandatory(manifest, installed),
            changelog=manifest.changelog,
        )

    def apply(self, target: Target, options: ApplyOptions, by: str | None = None) -> Outcome:
        asked = target if isinstance(target, str) else next(iter(dict(target).values()))
        with self._changing():
            return self._run(asked, by, lambda run: self._apply(run, target, options), options)

    def rollback(self, by: str | None = None) -> Outcome:
        def older() -> str:
            if version := self._ledger.good_before(current := self._store.current):
                return version
            message = f"no good release older than {current or 'the live one'} is installed"
            raise RpcError(Code.NOT_INSTALLED, message)

        return self._switch("rollback", older, by)

    def select(self, version: str, by: str | None = None) -> Outcome:
        def named() -> str:
            if version not in (installed := self._store.installed()):
                message = f"{version} is not installed: there is {', '.join(installed) or 'none'}"
                raise RpcError(Code.NOT_INSTALLED, message)
            trust.check_pin(self._name, version, self._ledger.pinned())
            return version

        return self._switch(version, named, by)

    def reset_to_golden(self, by: str | None = None) -> Outcome:
        def golden() -> str:
            if (version := self._ledger.golden()) is None:
                raise RpcError(Code.NOT_INSTALLED, f"{self._name} has no golden release installed")
            return version

        return self._switch("golden", golden, by)

    def pin(self, version: str | None) -> None:
        with self._locked():
            self._ledger.state.set_pin(self._name, version, self._ledger.config.pinned)

    def on_schedule(self) -> Outcome | None:
        """Check, and install what `auto_apply` allows, but nothing that anyone went back from."""
        found, history, policy = (
            self.check(),
            self._ledger.history,
            self._ledger.settings.auto_apply,
        )
        if not isinstance(found, update.Available):
            return None
        version = found.candidate
        if version in history.known_bad(self._name) or history.was_left(self._name, version):
            log.info("%s %s is not installed unasked: it was rolled back", self._name, version)
        elif policy == "all" or (policy == "mandatory" and found.mandatory):
            self._preflight(ApplyOptions())  # So that a busy robot does not fill the history.
            return self.apply(update.Exact(exact=version), ApplyOptions(), SCHEDULER)
        return None

    def recover(self, *, starting: bool, fell_back: bool = False) -> None:
        """`starting`: updaterd has only just started, so restarting it again would cure nothing."""
        ledger = self._ledger
        with self._changing(wait=True, renew=not starting):
            with if_possible("clear the staging folder"):
                self._store.clear_staging()
            if due := recovery.plan(ledger, fell_back=fell_back):
                armed, work = due
                by, number = (armed.requested_by, armed.run) if armed else (None, None)
                self._run("recovery", by, work, number=number)
            recovery.settle_links(ledger, self._around.robot)
            if (live := self._store.current) and {*recovery.stale_units(ledger)} - {_SELF}:
                self._run("recovery", None, lambda r: recovery.restart_stale(r, live, (_SELF,)))

    def _apply(self, run: RunLog, target: Target, options: ApplyOptions) -> Outcome:
        run.enter(Phase.PREFLIGHT)
        self._preflight(options)
        run.enter(Phase.CHECKING)
        found = self._find(target, options.from_dir)
        manifest, installed = found.manifest, self._store.current
        run.candidate = version = manifest.version
        run.event(
            "manifest",
            version=version,
            sha256=manifest.sha256,
            bytes=manifest.size,
            url=manifest.url,
            signed_by=found.signer,
            source_revision=manifest.source_revision,
        )
        trust.check_pin(self._name, version, self._ledger.pinned())
        in_use, kept = version in self._ledger.in_use(), self._store.manifest(version)
        if in_use and kept and kept.sha256 != manifest.sha256:
            message = f"another build of {version} is in use: give this one a version of its own"
            raise RpcError(Code.INCOMPATIBLE, message)
        if version == installed:
            return recovery.restart_stale(run, version, unit_files.RESTARTED_LAST)
        if isinstance(target, str) and options.from_dir is None:
            trust.check_not_downgrade(version, installed)
        self._check_compatible(manifest)
        try:
            return self._install(run, found, options, in_use=in_use)
        finally:
            with if_possible("clear the staging folder"):
                self._store.clear_staging()

    def _install(
        self, run: RunLog, found: _Found, options: ApplyOptions, *, in_use: bool
    ) -> Outcome:
        version, installed, disk = found.manifest.version, self._store.current, self._ledger.disk
        tree = self._store.path(version)
        if not in_use:
            tree = Stager(run, found.offer, found.manifest, found.keyring).stage()
            disk.remove(tree / KEPT_MANIFEST)
            disk.create(tree / KEPT_MANIFEST, [found.signed_bytes])
        release_checks.check_complete(run, tree)
        if options.dry_run:
            return update.DryRunPassed(candidate=version)
        if failure := release_checks.run_hook(run, "preinstall", tree, installed, version):
            raise RpcError(Code.HOOK_FAILED, failure)
        run.enter(Phase.VERIFYING, "that its programs load")
        if failure := release_checks.self_test(run, tree):
            self._store.clear_downloads()
            run.conclude("rolled_back", installed, version, failure)
            return update.RolledBack(attempted=version, reverted_to=installed, reason=failure)
        self._preflight(options)  # Again: the robot may have set off during the download.
        recovery.settle_links(self._ledger, self._around.robot)
        run.enter(Phase.SWAPPING)
        self._store.clear_downloads()
        if not in_use:
            self._store.admit(version)
        return activation.switch(run, version)

    def _switch(self, asked: str, choose: Callable[[], str], by: str | None) -> Outcome:
        """No preflight: this is the way out of a bad release, which must not be able to bar it."""

        def work(run: RunLog) -> Outcome:
            run.candidate = version = choose()
            if version == self._store.current:
                return recovery.restart_stale(run, version, unit_files.RESTARTED_LAST)
            run.enter(Phase.SWAPPING)
            return activation.switch(run, version)

        with self._changing():
            return self._run(asked, by, work)

    def _preflight(self, options: ApplyOptions) -> None:
        if options.from_dir is None:  # With no network there is no time, and no need of it.
            trust.check_clock(self._around.wall_clock())
        health_gate.check_restartable(
            self._around.robot, interrupt_sessions=options.interrupt_sessions
        )

    def _check_compatible(self, manifest: ReleaseManifest) -> None:
        served = None
        if manifest.model_api is not None:
            with contextlib.suppress(RpcError):
                served = self._around.robot.ask(robot.MODEL_API)
        hw_rev = self._ledger.settings.hw_rev
        trust.check_compatible(manifest, hw_rev, served.model_api if served else None)

    def _source(self, from_dir: str | None) -> Source | None:
        config = self._ledger.config.source
        if from_dir is not None:
            return LocalFolder(Path(from_dir))
        return open_source(config, self._ledger.layout, self._around.token) if config else None

    def _find(self, target: Target, from_dir: str | None) -> _Found:
        """Any look at the source's latest release counts as a check, and shows in `status`."""
        failure = None
        try:
            return self._fetch_manifest(target, from_dir)
        except RpcError as error:
            failure = error.message
            raise
        finally:
            if target == "latest" and from_dir is None:
                with if_possible("note the check"):
                    now = int(self._around.wall_clock())
                    self._ledger.state.note_check(self._name, now, failure)

    def _fetch_manifest(self, target: Target, from_dir: str | None) -> _Found:
        settings, source = self._ledger.settings, self._source(from_dir)
        if source is None:
            message = (
                f"{self._name} has no source: set one in updater.toml, or apply --from a folder"
            )
            raise RpcError(Code.PREFLIGHT_FAILED, message)
        keys = self._ledger.layout.resolve(settings.trusted_keys_dir)
        keyring = trust.Keyring(keys, allow_dev_keys=settings.allow_dev_keys)
        offer = source.find(target)
        data = offer.read(offer.manifest_name)
        manifest, signer = keyring.manifest(
            data, offer.signature(offer.manifest_name + SIGNATURE_SUFFIX)
        )
        trust.check_identity(manifest, self._name, offer.version)
        return _Found(offer, keyring, manifest, data, signer)

    def _run(
        self,
        asked: str,
        by: str | None,
        work: Callable[[RunLog], Done],
        options: ApplyOptions | None = None,
        number: int | None = None,
    ) -> Done:
        run, before = RunLog(self._ledger, self._around, by, number), self._store.current
        run.begin(asked, str(self._source(options.from_dir) if options else self._store.releases))
        try:
            with self._disk_faults():
                outcome = work(run)
        except RpcError as error:
            if not run.concluded:
                with if_possible("write the history"):
                    run.conclude("aborted", before, run.candidate, error.message)
            run.end(error.message)
            raise
        run.end("recovered" if outcome is None else update.describe(outcome))
        return outcome

    @contextlib.contextmanager
    def _disk_faults(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise RpcError(Code.INTERNAL, f"the disk refused: {error}") from None
            with if_possible("give the space back"):
                self._store.clear_downloads()
            raise RpcError(Code.PREFLIGHT_FAILED, "the disk is full: free some space") from None

    @contextlib.contextmanager
    def _locked(self, *, wait: bool = False) -> Iterator[None]:
        with self._disk_faults(), self._ledger.state.locked(wait=wait):
            yield

    @contextlib.contextmanager
    def _changing(self, *, wait: bool = False, renew: bool = True) -> Iterator[None]:
        """Hold the lock, and afterwards see to it that updaterd and btd run the live release."""
        services, before = self._around.services, self._store.current
        with self._locked(wait=wait):
            postponed = renew and self._behind()
            if postponed:  # The last run's restart of updaterd would cut this one short.
                with contextlib.suppress(UnitError):
                    services.cancel_later()
            try:
                yield
            finally:
                if (postponed or self._store.current != before) and self._behind():
                    try:
                        services.restart_later(unit_files.RESTARTED_LAST)
                    except UnitError as error:
                        log.error("updaterd will not restart by itself: %s", error)

    def _behind(self) -> bool:
        return any(unit in unit_files.RESTARTED_LAST for unit in recovery.stale_units(self._ledger))
