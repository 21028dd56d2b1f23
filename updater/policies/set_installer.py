"""Installs a set of policies: download, check the hashes, test-load it, switch, tell robotd.

Nothing changes until the set has loaded. After the switch, a refusal by robotd undoes it at once,
and so does `recover` after a crash or a power cut.
"""

import contextlib
import logging
import re
from collections.abc import Callable, Collection
from pathlib import Path

from ducklib.policy_folder import active_set, installed_set
from protocols.errors import Code, RpcError
from protocols.policy_channel import NAME_PATTERN, OFFICIAL_SET, InstalledSet, SetVersions
from protocols.policy_manifest import MANIFEST_NAME
from protocols.robot import CommandResult
from protocols.robot_settings import PolicySettings
from protocols.services import Layout
from updater.file_operations import Disk
from updater.policies.folders import folders_in_use, has_files, real_path, staging_folder
from updater.policies.hub import Hub, HubFile, parse_manifest, unusable, version_numbers
from updater.policies.set_store import SetSource, SetStore

MAX_SET_FILES = 64
MAX_SET_BYTES = 256 * 1024 * 1024

Reload = Callable[[], CommandResult | None]
"""Has robotd read its policies again. None if it is not running. May raise RpcError."""

log = logging.getLogger(__name__)


def check(hub: Hub, layout: Layout) -> SetVersions:
    folder = installed_set(layout)
    source = SetSource.of(folder)
    if source is None and folder.is_dir():
        return SetVersions()
    repo = source.repo if source else OFFICIAL_SET
    installed = source.version if source else None
    try:
        versions = hub.versions(repo)
    except RpcError as error:
        return SetVersions(repo=repo, installed=installed, unreachable=error.message)
    newest = _newest_of(versions)
    return SetVersions(repo=repo, installed=installed, available=newest, versions=tuple(versions))


def _newest_of(tags: list[str]) -> str | None:
    """The first tag that is a version, as `Hub.versions` puts the newest first."""
    return next(filter(version_numbers, tags), None)


def recover(layout: Layout, disk: Disk, reload: Reload) -> None:
    for store in SetStore.both(layout, disk):
        if store.undo():
            log.warning("an installation of policies did not finish, and has been undone")
            with contextlib.suppress(RpcError):
                reload()


class SetInstaller:
    """`why_unusable` loads the set in a folder as robotd would, and returns its first fault."""

    def __init__(
        self,
        hub: Hub,
        layout: Layout,
        disk: Disk,
        why_unusable: Callable[[Path], str | None],
        reload: Reload,
    ) -> None:
        self._hub = hub
        self._layout = layout
        self._disk = disk
        self._why_unusable = why_unusable
        self._reload = reload

    def install(self, version: str | None, settings: PolicySettings) -> InstalledSet:
        """Raises RpcError or OSError, and then the robot has the set that it had."""
        layout = self._layout
        recover(layout, self._disk, self._reload)
        in_state, usual = SetStore.both(layout, self._disk)
        store = usual if usual.can_switch and not in_state.current.is_dir() else in_state
        before = real_path(installed_set(layout))
        previous = SetSource.of(before)
        repo = previous.repo if previous else OFFICIAL_SET
        source = SetSource(repo, version or self._newest(repo))
        in_use = folders_in_use(settings, layout)
        existing = [before, *in_state.sets(), *usual.sets()]
        on_disk = {real_path(folder) for folder in existing}
        copies = [each for each in existing if SetSource.of(each) == source]
        folder = self._obtain(source, copies, store)
        is_another_set = real_path(folder) != before
        try:
            if is_another_set:
                store.switch(folder)
            reloaded, reason = self._tell_robotd(source, settings)
        except (RpcError, OSError):
            recover(layout, self._disk, self._reload)
            store.prune(keep=on_disk)
            raise
        if is_another_set:
            store.commit()
            with contextlib.suppress(OSError):  # The set is installed, whatever becomes of others.
                store.prune(keep={real_path(folder), before, *in_use})
        replaced = previous.version if previous and is_another_set else None
        return InstalledSet(
            installed=source.version, previous=replaced, reloaded=reloaded, reason=reason
        )

    def _newest(self, repo: str) -> str:
        if version := _newest_of(self._hub.versions(repo)):
            return version
        raise unusable(f"{repo} has no tag such as v1: name a version")

    def _obtain(self, source: SetSource, copies: list[Path], store: SetStore) -> Path:
        """The folder of a set that loads: one of the `copies` if it is whole, or else a new one."""
        try:
            listed = self._hub.files(source.repo, source.version)
        except RpcError:
            # Going back to the previous set must work with no network.
            for copy in copies:
                if self._why_unusable(copy) is None:
                    return copy
            raise
        files = self._choose_files(source, listed)
        for copy in copies:
            if has_files(copy, files):
                self._require_usable(copy, source)
                return copy
        size_bytes = sum(file.size for file in files)
        if len(files) > MAX_SET_FILES or size_bytes > MAX_SET_BYTES:
            limits = f"{MAX_SET_FILES} files or {MAX_SET_BYTES // 2**20} MiB"
            raise unusable(f"{source.version} has more than {limits}")
        with staging_folder(store.releases, size_bytes, self._disk) as staging:
            for file in files:
                data = self._hub.download(source.repo, source.version, file)
                self._disk.create(staging / file.path, [data])
            self._require_usable(staging, source)
            return store.add(staging, source)

    def _choose_files(self, source: SetSource, listed: dict[str, HubFile]) -> Collection[HubFile]:
        """The manifest and the files that it lists or, if it lists none, every ONNX file."""
        manifest = listed.get(MANIFEST_NAME)
        data = self._hub.download(source.repo, source.version, manifest) if manifest else None
        names = [entry.file or "" for entry in parse_manifest(data).policies or ()]
        names = names or [name for name in listed if name.endswith(".onnx")]
        files = {MANIFEST_NAME: manifest} if manifest else {}
        for name in names:
            if name in listed:
                files[name] = listed[name]
            elif re.fullmatch(NAME_PATTERN, name):
                raise unusable(f"{source.version} lacks {name}, which its manifest lists")
        return files.values()

    def _require_usable(self, folder: Path, source: SetSource) -> None:
        if fault := self._why_unusable(folder):
            fault = fault.replace(f"{folder}/", "").replace(str(folder), "it")
            raise unusable(f"{source.version} was not installed: {fault}")

    def _tell_robotd(self, source: SetSource, settings: PolicySettings) -> tuple[bool, str | None]:
        """Whether robotd has taken the set, and what it is waiting for. Raises if it refuses."""
        in_use = active_set(settings, self._layout)
        if real_path(in_use) != real_path(installed_set(self._layout)):
            return False, f"robotd uses {in_use} instead, as [policy] folder says"
        try:
            result = self._reload()
        except RpcError as error:
            result = CommandResult(accepted=False, reason=error.message)
        if result is None:
            return False, "robotd is not running, and will load it when it starts"
        if not result.accepted:
            message = f"robotd did not take {source.version}, so nothing has changed"
            raise RpcError(Code.HEALTH_CHECK_FAILED, f"{message}: {result.reason}")
        return True, result.reason
