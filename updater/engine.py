"""The update engine's operations. Each blocks until it is done, or raises RpcError."""

import contextlib
import errno
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from protocols import robot, update
from protocols.errors import Code, RpcError
from protocols.release import SIGNATURE_SUFFIX, ReleaseManifest, is_older
from protocols.update import ApplyOptions, Outcome, Phase, Target
from updater import activation, disk_space, health_gate, install_hooks, recovery, sources, trust
from updater.component import InstalledComponent
from updater.injected_dependencies import Environment, UnitError
from updater.release_store import read_manifest
from updater.run_log import RunLog, best_effort
from updater.staging import Stager, VerifiedRelease
from updater.unit_file_reader import RESTARTED_LAST

SCHEDULER = "the schedule"
"""The requester that the history gives for an automatic update."""
_OWN_UNIT = {"updaterd.service"}

OutcomeT = TypeVar("OutcomeT", bound=Outcome | None)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Engine:
    """Updates one component. An operation's `by` says who asked for it, for the history."""

    component: InstalledComponent
    env: Environment

    def check(self) -> update.Verdict:
        """Takes no lock, so that a check neither waits for a run nor delays one."""
        with self._explaining_disk_errors():
            manifest = self._find_release("latest", None).manifest
        installed = self.component.store.current
        if installed and not is_older(installed, than=manifest.version):
            return update.UpToDate(installed=installed)
        try:
            self._check_pin(manifest.version)
            self._check_compatible(manifest)
        except RpcError as error:
            return update.Incompatible(candidate=manifest.version, reason=error.message)
        return update.Available(
            installed=installed,
            candidate=manifest.version,
            mandatory=installed is not None and is_older(installed, than=manifest.min_supported),
            changelog=manifest.changelog,
        )

    def apply(self, target: Target, options: ApplyOptions, by: str | None = None) -> Outcome:
        label = target if isinstance(target, str) else next(iter(dict(target).values()))
        with self._changing_releases():
            source = str(self._source(options.from_dir))
            return self._run(label, by, lambda run: self._apply(run, target, options), source)

    def switch(self, target: str, by: str | None = None, leaving: str | None = None) -> Outcome:
        """Make an installed release live. `target` is a version, "rollback" or "golden".

        robotd is not asked if a restart is safe, so that a bad release cannot block a rollback.
        `leaving` is the release that was live when a rollback was asked for. If the robot has gone
        back from it since, it does not go back further.
        """

        def work(run: RunLog) -> Outcome:
            live = self.component.store.current
            gone_back = target == "rollback" and live and is_older(live, than=leaving)
            run.candidate = live if live and gone_back else self._resolve_installed(target)
            if run.candidate == live:
                return recovery.restart_stale(run, run.candidate, skip=RESTARTED_LAST)
            going_back = target in ("rollback", "golden")
            trial = activation.new_trial(run, run.candidate, going_back=going_back)
            return activation.switch_to(run, trial)

        with self._changing_releases():
            disk_space.release_reserve(self.component)
            return self._run(target, by, work)

    def pin(self, version: str | None) -> None:
        with self._locked():
            self.component.state.set_pin(version)

    def on_schedule(self) -> Outcome | None:
        """Install any new release that `auto_apply` allows, unless it was rolled back before."""
        found = self.check()
        if not isinstance(found, update.Available):
            return None
        name = self.component.name
        policy = self.component.settings.auto_apply
        if self._was_rolled_back(found.candidate):
            log.info("not installing %s %s by itself: it was rolled back", name, found.candidate)
        elif policy == "all" or (policy == "mandatory" and found.mandatory):
            # `apply` makes this check too, but would record a refusal in the update history.
            self._preflight(ApplyOptions())
            return self.apply(update.Exact(exact=found.candidate), ApplyOptions(), SCHEDULER)
        return None

    def recover(self, *, starting: bool, fell_back: bool = False) -> None:
        """Finish or undo whatever was interrupted.

        `starting` means that updaterd has just started. It is then not restarted merely for running
        a release other than the live one, because it would start from the same release again.
        `fell_back` means that the `robot-guard` launcher had to start updaterd from a fallback
        release.
        """
        with self._changing_releases(wait=True, restart_if_stale=not starting):
            with best_effort("clear the staging folder"):
                self.component.store.clear_staging()
            if needed := recovery.plan(self.component, fell_back=fell_back):
                trial, repair = needed
                by = trial.requested_by if trial else None
                disk_space.release_reserve(self.component)
                self._run("recovery", by, repair, number=trial.run if trial else None)
            if change := recovery.unrecorded_change(self.component):
                with best_effort("write the history"):
                    run = RunLog(self.component, self.env, None, None)
                    run.add_to_history("success", *change, "found live, with no record of why")
            recovery.repair_links(self.component, self.env.robotd)
            live = self.component.store.current
            if live and recovery.stale_units(self.component) - _OWN_UNIT:
                self._run("recovery", None, lambda r: recovery.restart_stale(r, live, _OWN_UNIT))

    def _was_rolled_back(self, version: str) -> bool:
        """Whether the robot has gone back from a release that is newer than the live one."""
        name = self.component.name
        history = self.component.history
        # The release's folder shows this even if the history was damaged, or could not be written.
        if version in self.component.store.installed() and not history.was_aborted(name, version):
            return True
        return version in history.known_bad(name) or history.was_undone(name, version)

    def _resolve_installed(self, target: str) -> str:
        store = self.component.store
        if target == "rollback":
            version = self.component.good_before(store.current)
            problem = f"no good release older than {store.current or 'the live one'} is installed"
        elif target == "golden":
            version = self.component.golden()
            problem = f"{self.component.name} has no golden release installed"
        else:
            version = target if target in store.installed() else None
            installed = ", ".join(store.installed()) or "none"
            problem = f"{target} is not installed: there is {installed}"
        if version is None:
            raise RpcError(Code.NOT_INSTALLED, problem)
        # A pin restricts a target that is a version number, but not "rollback" or "golden".
        if version == target:
            self._check_pin(version)
        return version

    def _apply(self, run: RunLog, target: Target, options: ApplyOptions) -> Outcome:
        store = self.component.store
        run.enter(Phase.PREFLIGHT)
        self._preflight(options)
        run.enter(Phase.CHECKING)
        release = self._find_release(target, options.from_dir)
        manifest = release.manifest
        version = manifest.version
        run.candidate = version
        run.event(
            "manifest",
            version=version,
            sha256=manifest.sha256,
            bytes=manifest.size,
            url=manifest.url,
            signed_by=release.signer,
            source_revision=manifest.source_revision,
        )
        self._check_pin(version)
        in_use = version in self.component.in_use()
        existing = read_manifest(store.path(version))
        if in_use and existing and existing.sha256 != manifest.sha256:
            message = f"another build of {version} is in use: give this one a version of its own"
            raise RpcError(Code.INCOMPATIBLE, message)
        if version == store.current:
            return recovery.restart_stale(run, version, skip=RESTARTED_LAST)
        if isinstance(target, str) and options.from_dir is None:
            trust.check_not_downgrade(version, store.current)
        self._check_compatible(manifest)
        try:
            tree = store.path(version) if in_use else Stager(run, release).stage()
            return self._install(run, version, tree, options)
        finally:
            with best_effort("clear the staging folder"):
                store.clear_staging()

    def _install(self, run: RunLog, version: str, tree: Path, options: ApplyOptions) -> Outcome:
        store = self.component.store
        install_hooks.check_complete(self.component, tree)
        if options.dry_run:
            return update.DryRunPassed(candidate=version)
        if failure := install_hooks.run_hook(run, "preinstall", tree, store.current, version):
            raise RpcError(Code.HOOK_FAILED, failure)
        run.enter(Phase.VERIFYING, "that its programs load")
        if failure := install_hooks.self_test(run, tree):
            store.clear_downloads()
            run.add_to_history("rolled_back", store.current, version, failure)
            return update.RolledBack(attempted=version, reverted_to=store.current, reason=failure)
        self._preflight(options)  # Again, as the robot may have started moving since.
        recovery.repair_links(self.component, self.env.robotd)
        store.clear_downloads()
        trial = activation.new_trial(run, version)
        return activation.switch_to(run, trial, staged=tree == store.staging(version))

    def _preflight(self, options: ApplyOptions) -> None:
        # Installing from a local folder must work offline, when the clock may not have been set.
        if options.from_dir is None:
            trust.check_clock(self.env.wall_clock())
        interrupt = options.interrupt_sessions
        health_gate.check_restartable(self.env.robotd, interrupt_sessions=interrupt)

    def _check_pin(self, version: str) -> None:
        trust.check_pin(self.component.name, version, self.component.state.pinned())

    def _check_compatible(self, manifest: ReleaseManifest) -> None:
        served = None
        if manifest.model_api is not None:
            with contextlib.suppress(RpcError):
                served = self.env.robotd.ask(robot.MODEL_API)
        hw_rev = self.component.settings.hw_rev
        trust.check_compatible(manifest, hw_rev, served.model_api if served else None)

    def _source(self, from_dir: str | None) -> sources.Source | None:
        if from_dir is not None:
            return sources.LocalFolder(Path(from_dir))
        config = self.component.config.source
        return sources.open_source(config, self.component.layout, self.env.github_token)

    def _find_release(self, target: Target, from_dir: str | None) -> VerifiedRelease:
        """Fetch and verify a release's manifest.

        Asking the configured source for "latest" is recorded as the last check for updates.
        """
        name = self.component.name
        settings = self.component.settings
        failure = None
        try:
            if (source := self._source(from_dir)) is None:
                message = f"{name} has no source: set one in updater.toml, or apply --from a folder"
                raise RpcError(Code.PREFLIGHT_FAILED, message)
            keys = self.component.layout.resolve(settings.trusted_keys_dir)
            keyring = trust.Keyring(keys, allow_dev_keys=settings.allow_dev_keys)
            published = source.find(target)
            data = published.read(published.manifest_name)
            signature = published.signature(published.manifest_name + SIGNATURE_SUFFIX)
            manifest, signer = keyring.manifest(data, signature)
            trust.check_identity(manifest, name, published.version)
            return VerifiedRelease(published, keyring, manifest, data, signer)
        except Exception as error:
            failure = str(error) or type(error).__name__
            raise
        finally:
            if target == "latest" and from_dir is None:
                with best_effort("record the check"):
                    self.component.state.record_check(int(self.env.wall_clock()), failure)

    def _run(
        self,
        target: str,
        by: str | None,
        work: Callable[[RunLog], OutcomeT],
        source: str | None = None,
        number: int | None = None,
    ) -> OutcomeT:
        """Do `work` and log its events. Given a `number`, append to that earlier run's log."""
        run = RunLog(self.component, self.env, by, number)
        before = self.component.store.current
        run.event(
            "began",
            component=self.component.name,
            target=target,
            installed=before,
            source=source or str(self.component.store.releases),
            requested_by=by,
        )
        try:
            with self._explaining_disk_errors():
                outcome = work(run)
        except RpcError as error:
            if not run.ending:
                with best_effort("write the history"):
                    run.add_to_history("aborted", before, run.candidate, error.message)
            run.end(error.message)
            raise
        run.end("recovered" if outcome is None else update.describe(outcome))
        return outcome

    @contextlib.contextmanager
    def _explaining_disk_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno == errno.EROFS:
                path = error.filename2 or error.filename or "a file"
                message = f"the disk is read-only, so {path} cannot be written"
                advice = 'a failing SD card does this: see "dmesg", reboot, or replace the card'
                raise RpcError(Code.PREFLIGHT_FAILED, f"{message}; {advice}") from None
            if not disk_space.is_full_error(error):
                raise RpcError(Code.INTERNAL, f"the disk refused: {error}") from None
            with best_effort("delete the downloads"):
                self.component.store.clear_downloads()
            raise RpcError(Code.PREFLIGHT_FAILED, "the disk is full: free some space") from None

    @contextlib.contextmanager
    def _locked(self, *, wait: bool = False) -> Iterator[None]:
        with self._explaining_disk_errors(), self.component.state.locked(wait=wait):
            with best_effort("repair the state files"):
                self.component.state.repair()
            with best_effort("repair the history"):
                self.component.history.repair()
            yield

    @contextlib.contextmanager
    def _changing_releases(
        self, *, wait: bool = False, restart_if_stale: bool = True
    ) -> Iterator[None]:
        """Hold the update lock during an operation that may change the live release.

        Afterwards, schedule a restart of updaterd and btd if either is not running the live
        release. If `restart_if_stale` is False, do so only if the operation changed that release.
        """
        before = self.component.store.current
        with self._locked(wait=wait):
            postponed = restart_if_stale and self._needs_late_restart()
            if postponed:  # A restart that the previous run scheduled would interrupt this run.
                with contextlib.suppress(UnitError):
                    self.env.services.cancel_later()
            try:
                yield
            finally:
                disk_space.fill_reserve(self.component)
                changed = self.component.store.current != before
                if (postponed or changed) and self._needs_late_restart():
                    try:
                        self.env.services.restart_later(sorted(RESTARTED_LAST))
                    except UnitError as error:
                        log.error("updaterd will not restart by itself: %s", error)

    def _needs_late_restart(self) -> bool:
        return bool(recovery.stale_units(self.component) & RESTARTED_LAST)
