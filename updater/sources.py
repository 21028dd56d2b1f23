"""Where releases are published. A source only finds bytes: nothing that it says is trusted."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from urllib.parse import quote, unquote, urljoin, urlsplit

from pydantic import TypeAdapter, ValidationError

from protocols import release
from protocols.errors import Code, RpcError
from protocols.models import Result, T
from protocols.parsing import MAX_DOCUMENT_BYTES
from protocols.services import Layout
from protocols.update import Exact, Ref, StagingExact, Target
from protocols.update_settings import GitHubSource, HttpSource, LocalSource
from updater.disk import CHUNK_BYTES
from updater.http import Download, HttpClient, MissingError, body, shown

MAX_PAGES = 5
MAX_PAGE_BYTES = 4 * 1024 * 1024
METADATA_DEADLINE_S = 60.0


@dataclass(frozen=True)
class Offer:
    """One published release."""

    manifest_name: str
    version: str | None
    """What its tag or file name promises."""
    chunks: Callable[[str, int], Download]
    """A file, named as its manifest names it, from an offset on."""

    def read(self, name: str) -> bytes:
        return _gather(self.chunks(name, 0), MAX_DOCUMENT_BYTES, shown(name))

    def signature(self, name: str) -> bytes:
        try:
            return self.read(name)
        except MissingError as error:
            raise RpcError(Code.VERIFICATION_FAILED, f"unsigned: {error.message}") from None


class Source(Protocol):
    def find(self, target: Target) -> Offer: ...


def open_source(
    config: GitHubSource | HttpSource | LocalSource, layout: Layout, token: str | None
) -> Source:
    match config:
        case GitHubSource():
            return GitHub(config, token)
        case HttpSource():
            return WebFolder(config.url)
        case LocalSource():
            return LocalFolder(layout.resolve(config.path))


def _gather(chunks: Iterable[bytes], limit: int, what: str) -> bytes:
    data, deadline = bytearray(), time.monotonic() + METADATA_DEADLINE_S
    for chunk in chunks:
        data += chunk
        if len(data) > limit:
            raise RpcError(Code.NETWORK, f"{what} is larger than {limit} bytes")
        if time.monotonic() > deadline:
            raise RpcError(Code.NETWORK, f"{what} took more than {METADATA_DEADLINE_S:g} s")
    return bytes(data)


def _file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def _place(target: Target) -> tuple[str, str | None]:
    """The subfolder that holds a target, and its version if it names one."""
    match target:
        case Exact(exact=version):
            return "", version
        case StagingExact(staging_exact=version):
            return "staging/", version
        case Ref(ref=ref):
            return f"ref/{ref}/", None
    return "staging/" if target == "staging" else "", None


def _newest(versions: Iterable[str], target: Target) -> str | None:
    """`latest` passes over prereleases."""
    eligible = (v for v in versions if target != "latest" or release.precedence(v)[3])
    return max(eligible, key=release.precedence, default=None)


class LocalFolder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def __str__(self) -> str:
        return str(self._path)

    def find(self, target: Target) -> Offer:
        subfolder, version = _place(target)
        folder, suffix = self._path / subfolder, release.manifest_name("")
        if version is None:
            names = (path.name.removesuffix(suffix) for path in folder.glob(f"*{suffix}"))
            versions = list(filter(release.is_version, names))
            version = _newest(versions, target) or _newest(versions, "staging")
        if version is None:
            raise MissingError(Code.NETWORK, f"{folder} holds no <version>{suffix}")

        def chunks(name: str, offset: int) -> Download:
            path = folder / _file_name(name)
            try:
                if not path.is_file():  # Reading a pipe would never end.
                    raise MissingError(Code.NETWORK, f"there is no file {path}")
                with path.open("rb") as file:
                    file.seek(offset)
                    while chunk := file.read(CHUNK_BYTES):
                        yield chunk
            except OSError as error:
                raise RpcError(Code.NETWORK, f"cannot read {path}: {error.strerror}") from None

        return Offer(release.manifest_name(version), version, chunks)


class WebFolder:
    def __init__(self, url: str) -> None:
        self._url, self._web = url.rstrip("/") + "/", HttpClient()

    def __str__(self) -> str:
        return self._url

    def find(self, target: Target) -> Offer:
        subfolder, version = _place(target)
        base = self._url + quote(subfolder)
        name = release.manifest_name(version) if version else release.LATEST_MANIFEST
        return Offer(name, version, lambda url, at: self._web.chunks(urljoin(base, url), at))


class _Asset(Result):
    name: str
    url: str
    browser_download_url: str


class _Release(Result):
    tag_name: str
    draft: bool = False
    prerelease: bool = False
    assets: tuple[_Asset, ...] = ()


class GitHub:
    def __init__(self, config: GitHubSource, token: str | None) -> None:
        self._config, self._has_token = config, bool(token)
        self._web = HttpClient(token, config.api_url)
        self._releases = f"{config.api_url.rstrip('/')}/repos/{config.repo}/releases"

    def __str__(self) -> str:
        return f"GitHub {self._config.repo}"

    def find(self, target: Target) -> Offer:
        subfolder, version = _place(target)
        prefix = self._config.staging_tag_prefix if subfolder else self._config.tag_prefix
        if isinstance(target, Ref):
            found = self._tagged(self._config.ref_tag_prefix + target.ref)
        elif version:
            found = self._tagged(prefix + version)
        else:
            version, found = self._highest(prefix, target)
        assets = {asset.name: asset for asset in found.assets}

        def chunks(name: str, offset: int) -> Download:
            if asset := assets.get(_file_name(name)):
                # The browser's address spends no quota, but a private repository has none.
                name = asset.url if self._has_token else asset.browser_download_url
            elif "://" not in name:
                raise MissingError(Code.NETWORK, f"{found.tag_name} has no asset {name!r}")
            return self._web.chunks(name, offset)

        return Offer(self._config.manifest_asset, version, chunks)

    def _tagged(self, tag: str) -> _Release:
        return self._call(f"{self._releases}/tags/{quote(tag, safe='')}", _Release)[0]

    def _highest(self, prefix: str, target: Target) -> tuple[str, _Release]:
        best: dict[str, _Release] = {}
        for page in range(1, MAX_PAGES + 1):
            listed, more = self._call(f"{self._releases}?per_page=100&page={page}", list[_Release])
            for each in listed:
                hidden = each.draft or (each.prerelease and target == "latest")
                tag = each.tag_name
                if not hidden and tag.startswith(prefix) and release.is_version(tag[len(prefix) :]):
                    best[tag[len(prefix) :]] = each
            version = _newest(best, target)
            best = {version: best[version]} if version else {}  # Five pages would weigh megabytes.
            if not more:
                break
        if version is None:
            raise MissingError(Code.NETWORK, f"{self} has no release tagged {prefix}<version>")
        return version, best[version]

    def _call(self, url: str, shape: type[T]) -> tuple[T, bool]:
        """The answer, and whether another page follows."""
        try:
            with self._web.get(url, {"Accept": "application/vnd.github+json"}) as response:
                data = _gather(body(response), MAX_PAGE_BYTES, shown(url))
                more = 'rel="next"' in response.headers.get("Link", "")
            return TypeAdapter(shape).validate_json(data), more
        except MissingError as error:
            advice = "check the name; a private repository needs GITHUB_TOKEN"
            raise MissingError(Code.NETWORK, f"{error.message}: {advice}") from None
        except ValidationError:
            message = f"{shown(url)} did not answer as GitHub does: is there a captive portal?"
            raise RpcError(Code.NETWORK, message) from None
