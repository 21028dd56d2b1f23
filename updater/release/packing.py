"""Packs two folders, the code and its dependencies, into a release's archives, index and manifest.

The same input always gives the same bytes.
"""

import gzip
import tarfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import IO

import zstandard

from protocols import release
from protocols.release import IndexEntry, Part, ReleaseManifest, Reuse
from updater.file_operations import CHUNK_BYTES
from updater.release.build_spec import BuildSpec, ReleaseError
from updater.release.runtime_layer import UNPACKER_FILES
from updater.trust import sha256_of

DEFAULT_LEVEL = 12
_INDEX_LEVEL = 15
_MTIME = 1735689600  # Any fixed time would do, except 0, which makes tar print a warning.


def pack(
    spec: BuildSpec,
    code: Path,
    dependencies: Path,
    out: Path,
    *,
    level: int = DEFAULT_LEVEL,
    min_supported: str | None = None,
    changelog: str | None = None,
) -> Path:
    """Write an unsigned release into `out`, and return its manifest's path."""
    version = spec.version
    check_unpublished(out, version)
    code_files = _files(code)
    dependency_files = _files(dependencies)
    if clash := code_files.keys() & dependency_files.keys():
        raise ReleaseError(f"a dependency also has {min(clash)}")
    files = dict(sorted((code_files | dependency_files).items()))
    index = [
        IndexEntry(
            path=name,
            sha256=sha256_of(path),
            size=path.stat().st_size,
            executable=_is_executable(path),
            in_code=name in code_files,
        )
        for name, path in files.items()
    ]

    out.mkdir(parents=True, exist_ok=True)
    lines = "".join(entry.model_dump_json(exclude_defaults=True) + "\n" for entry in index)
    index_path = out / f"{release.DAEMON}-{version}.index.zst"
    index_path.write_bytes(zstandard.compress(lines.encode(), _INDEX_LEVEL))
    whole = _write_archive(files, out / release.artifact_name(version), level)
    code_path = out / f"{release.DAEMON}-{version}.code.tar.zst"
    code_part = _write_archive(code_files, code_path, DEFAULT_LEVEL)
    unpacker = None
    if spec.debian_suite:
        # Debian 12's zstd does not use libxxhash, so its runtime has none.
        unpacker_files = {name: files[name] for name in UNPACKER_FILES if name in files}
        unpacker = _write_unpacker(unpacker_files, out / f"{release.DAEMON}-{version}.zstd.tar.gz")
    manifest = ReleaseManifest(
        channel=spec.version_file.channel,
        version=version,
        url=whole.url,
        sig_url=whole.url + release.SIGNATURE_SUFFIX,
        sha256=whole.sha256,
        size=whole.size,
        min_supported=min_supported,
        source_revision=spec.revision,
        changelog=changelog,
        unpacked_size=sum(entry.size for entry in index),
        python_abi=None if spec.debian_suite else spec.python_abi,
        platform=spec.version_file.platform,
        reuse=Reuse(index=_describe(index_path), code=code_part),
        unpacker=unpacker,
    )
    path = out / release.manifest_name(version)
    path.write_text(manifest.model_dump_json(indent=2) + "\n", "utf-8")
    return path


def check_unpublished(out: Path, version: str) -> None:
    if (out / (release.manifest_name(version) + release.SIGNATURE_SUFFIX)).exists():
        raise ReleaseError(f"{out} already holds a signed {version}: use another version or folder")


def _describe(path: Path) -> Part:
    return Part(url=path.name, sha256=sha256_of(path), size=path.stat().st_size)


def _files(layer: Path) -> dict[str, Path]:
    paths = (path for path in layer.rglob("*") if path.is_file())
    return dict(sorted((path.relative_to(layer).as_posix(), path) for path in paths))


def _is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100)


def _write_archive(files: Mapping[str, Path], path: Path, level: int) -> Part:
    # zstd's threaded mode gives the same bytes for any number of threads.
    compressor = zstandard.ZstdCompressor(level=level, threads=-1, write_checksum=True)
    with compressor.stream_writer(path.open("wb")) as stream:
        _write_tar(files, stream)
    return _describe(path)


def _write_unpacker(files: Mapping[str, Path], path: Path) -> Part:
    with gzip.GzipFile(path, "wb", compresslevel=6, mtime=_MTIME) as stream:
        _write_tar(files, stream)
    return _describe(path)


def _write_tar(files: Mapping[str, Path], stream: IO[bytes] | gzip.GzipFile) -> None:
    folders = {PurePosixPath()}
    with tarfile.TarFile(None, "w", stream, tarfile.GNU_FORMAT, copybufsize=CHUNK_BYTES) as archive:
        for name, source in files.items():
            for folder in reversed(PurePosixPath(name).parents):
                if folder not in folders:
                    folders.add(folder)
                    archive.addfile(_header(str(folder), tarfile.DIRTYPE, 0o755))
            header = _header(name, tarfile.REGTYPE, 0o755 if _is_executable(source) else 0o644)
            header.size = source.stat().st_size
            with source.open("rb") as content:
                archive.addfile(header, content)


def _header(name: str, kind: bytes, mode: int) -> tarfile.TarInfo:
    header = tarfile.TarInfo(name)
    header.type = kind
    header.mode = mode
    header.mtime = _MTIME
    return header
