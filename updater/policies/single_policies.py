"""Searches the Hub for single policies, and downloads them. It loads none: robotd does that."""

import contextlib
import os
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from protocols.base_models import Result
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError, parse_json
from protocols.policy_channel import Fetch, Fetched, SearchHit, SearchHits, origin_of
from protocols.policy_manifest import MANIFEST_NAME, PolicyEntry
from protocols.robot_settings import PolicySettings
from protocols.services import Layout
from updater.file_operations import Disk
from updater.policies import folders
from updater.policies.hub import Hub, HubFile, parse_manifest, unusable

KEPT_REVISIONS = 2
MAX_DESCRIPTION_LENGTH = 300
_DESCRIPTIONS_TIMEOUT_S = 5.0
_DESCRIPTIONS_AT_ONCE = 8


class _Described(Result):
    description: str | None = None


def search(hub: Hub, query: str) -> SearchHits:
    """A description is in its repository's manifest, and is left out if that is slow to come."""
    models = hub.search(query)
    pool = ThreadPoolExecutor(_DESCRIPTIONS_AT_ONCE)
    manifests = [pool.submit(hub.unchecked_manifest, model.id) for model in models]
    done = wait(manifests, min(_DESCRIPTIONS_TIMEOUT_S, hub.remaining_s)).done
    pool.shutdown(wait=False, cancel_futures=True)
    hits = []
    for model, manifest in zip(models, manifests, strict=True):
        has_arrived = manifest in done and not manifest.exception()
        hit = SearchHit(
            id=model.id,
            origin=origin_of(model.id),
            likes=model.likes,
            downloads=model.downloads,
            description=_description(manifest.result() if has_arrived else None),
        )
        hits.append(hit)
    return SearchHits(models=tuple(hits))


class Fetcher:
    """`why_unfit` says why robotd would refuse a policy with this manifest entry."""

    def __init__(
        self, hub: Hub, layout: Layout, disk: Disk, why_unfit: Callable[[PolicyEntry], str | None]
    ) -> None:
        self._hub = hub
        self._layout = layout
        self._disk = disk
        self._why_unfit = why_unfit

    def fetch(self, asked: Fetch, settings: PolicySettings) -> Fetched:
        """Raises RpcError or OSError."""
        repo = asked.repo
        revision = asked.revision or "main"
        if origin_of(repo) != "official" and not settings.allow_community:
            advice = 'run "robotctl configure --set policy.allow_community=true" to allow it'
            message = f"{repo} is not from the robot's maker, and nobody has checked it: {advice}"
            raise RpcError(Code.PREFLIGHT_FAILED, message)
        listed = self._hub.files(repo, revision)
        file = _choose_file(asked, listed)
        manifests = [listed[MANIFEST_NAME]] if MANIFEST_NAME in listed else []
        data = self._hub.download(repo, revision, manifests[0]) if manifests else None
        manifest = parse_manifest(data)
        entry = manifest.entry(file.path)
        if fault := self._why_unfit(entry):
            raise unusable(f"{repo} is not for this robot: {fault}")
        in_use = folders.folders_in_use(settings, self._layout)
        folder = self._save(repo, revision, file, manifests, in_use)
        with contextlib.suppress(OSError):  # The policy is saved, whatever becomes of older ones.
            self._prune(folder, in_use)
        command = entry.command
        return Fetched(
            path=str(folder / file.path),
            repo=repo,
            revision=revision,
            commit=self._hub.commit(repo, revision),
            file=file.path,
            origin=origin_of(repo),
            name=entry.name,
            description=_description(data),
            kind=entry.kind,
            duration_s=entry.duration_s,
            action_scale=entry.action_scale,
            unwind_s=entry.unwind_s,
            idle=command.idle if command and "idle" in command.model_fields_set else None,
            encoding=entry.encoding,
            chain=bool(entry.chain),
            schema_version=manifest.schema_version,
        )

    def _save(
        self,
        repo: str,
        revision: str,
        file: HubFile,
        manifests: list[HubFile],
        in_use: Collection[Path],
    ) -> Path:
        """Return the folder that has the file. A file that the settings name is never replaced."""
        disk = self._disk
        library = self._layout.fetched_policies
        for folder in folders.numbered_paths(library / repo / revision):
            has_manifest = (folder / MANIFEST_NAME).exists()
            same_manifest = folders.has_files(folder, manifests) and has_manifest == bool(manifests)
            if same_manifest and folders.has_files(folder, [file]):
                return folder
            can_add_file = same_manifest and folder.is_dir() and not (folder / file.path).exists()
            if can_add_file or folders.real_path(folder) not in in_use:
                break
        wanted = [file] if can_add_file else [*manifests, file]
        with folders.staging_folder(library, sum(each.size for each in wanted), disk) as staging:
            for each in wanted:
                disk.create(staging / each.path, [self._hub.download(repo, revision, each)])
                disk.flush(staging / each.path)
            disk.flush(staging)
            disk.ensure_folder(folder.parent)
            if can_add_file:
                disk.rename(staging / file.path, folder / file.path)
            else:
                if folder.exists():
                    folders.delete_folder(folder, library / ".trash", disk)
                disk.rename(staging, folder)
            disk.flush(folder if can_add_file else folder.parent)
        return folder

    def _prune(self, newest: Path, in_use: Collection[Path]) -> None:
        os.utime(newest)
        others = [folder for folder in newest.parent.glob("*/") if folder != newest]
        others.sort(key=lambda folder: folder.stat().st_mtime_ns, reverse=True)
        for folder in others[KEPT_REVISIONS - 1 :]:
            if folders.real_path(folder) not in in_use:
                folders.delete_folder(folder, self._layout.fetched_policies / ".trash", self._disk)


def _choose_file(asked: Fetch, listed: dict[str, HubFile]) -> HubFile:
    onnx_files = [name for name in listed if name.endswith(".onnx")]
    if asked.file in onnx_files:
        return listed[asked.file or ""]
    if asked.file is None and len(onnx_files) == 1:
        return listed[onnx_files[0]]
    if not onnx_files:
        raise unusable(f"{asked.repo} has no .onnx file at its top level")
    problem = f"has no policy {asked.file}" if asked.file else "has several policies"
    raise unusable(f"{asked.repo} {problem}: name one of {', '.join(onnx_files[:20])}")


def _description(manifest: bytes | None) -> str | None:
    with contextlib.suppress(DocumentError):
        text = parse_json(_Described, manifest or b"{}", MANIFEST_NAME).description
        return text and text[:MAX_DESCRIPTION_LENGTH]
    return None
