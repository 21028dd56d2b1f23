"""Finds published releases in a local folder, on a web site or on GitHub.

A source only supplies bytes. Nothing from it is trusted until `updater.trust` has verified it.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urljoin, urlsplit

from pydantic import TypeAdapter, ValidationError

from protocols import release
from protocols.base_models import Result, T
from protocols.errors import Code, RpcError
from protocols.file_parsing import MAX_DOCUMENT_BYTES
from protocols.services import Layout
from protocols.update import Exact, Ref, StagingExact, Target
from protocols.update_settings import GitHubSource, HttpSource, LocalSource, SourceSettings
from updater.file_operations import CHUNK_BYTES
from updater.http import (
    Download,
    HttpClient,
    NotFoundError,
    RateLimitError,
    UnauthorizedError,
    read_body,
    redact,
)

MAX_PAGES = 5
MAX_PAGE_BYTES = 4 * 1024 * 1024
METADATA_DEADLINE_S = 60.0


@dataclass(frozen=True)
class PublishedRelease:
    manifest_name: str
    version: str | None
    """The version that its tag or file name claims, if any."""
    chunks: Callable[[str, int], Download]
    """Downloads a file of this release, given the file's name or URL and a starting byte offset."""

    def read(self, name: str) -> bytes:
        return _read_all(self.chunks(name, 0), MAX_DOCUMENT_BYTES, redact(name))

    def signature(self, name: str) -> bytes:
        try:
            return self.read(name)
        except NotFoundError as error:
            raise RpcError(Code.VERIFICATION_FAILED, f"unsigned: {error.message}") from None


def _read_all(chunks: Iterable[bytes], limit: int, what: str) -> bytes:
    data = bytearray()
    deadline = time.monotonic() + METADATA_DEADLINE_S
    for chunk in chunks:
        data += chunk
        if len(data) > limit:
            raise RpcError(Code.NETWORK, f"{what} is larger than {limit} bytes")
        if time.monotonic() > deadline:
            raise RpcError(Code.NETWORK, f"{what} took more than {METADATA_DEADLINE_S:g} s")
    return bytes(data)


def _file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def _subfolder_and_version(target: Target) -> tuple[str, str | None]:
    match target:
        case Exact(exact=version):
            return "", version
        case StagingExact(staging_exact=version):
            return "staging/", version
        case Ref(ref=ref):
            return f"ref/{ref}/", None
    return "staging/" if target == "staging" else "", None


def _newest(versions: Iterable[str], target: Target) -> str | None:
    """The highest version. The target "latest" ignores prereleases."""
    eligible = (v for v in versions if target != "latest" or not release.precedence(v).prerelease)
    return max(eligible, key=release.precedence, default=None)


@dataclass(frozen=True)
class LocalFolder:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def find(self, target: Target) -> PublishedRelease:
        subfolder, version = _subfolder_and_version(target)
        folder = self.path / subfolder
        suffix = release.manifest_name("")
        if version is None:
            names = (path.name.removesuffix(suffix) for path in folder.glob(f"*{suffix}"))
            versions = list(filter(release.is_version, names))
            version = _newest(versions, target) or _newest(versions, "staging")
        if version is None:
            raise NotFoundError(Code.NETWORK, f"{folder} holds no <version>{suffix}")

        def chunks(name: str, offset: int) -> Download:
            path = folder / _file_name(name)
            try:
                if not path.is_file():  # Reading a pipe would never end.
                    raise NotFoundError(Code.NETWORK, f"there is no file {path}")
                with path.open("rb") as file:
                    file.seek(offset)
                    while chunk := file.read(CHUNK_BYTES):
                        yield chunk
            except OSError as error:
                raise RpcError(Code.NETWORK, f"cannot read {path}: {error.strerror}") from None

        return PublishedRelease(release.manifest_name(version), version, chunks)


@dataclass(frozen=True)
class WebFolder:
    url: str

    def __str__(self) -> str:
        return self.url

    def find(self, target: Target) -> PublishedRelease:
        subfolder, version = _subfolder_and_version(target)
        base = self.url + quote(subfolder)
        name = release.manifest_name(version) if version else release.LATEST_MANIFEST
        http = HttpClient()
        return PublishedRelease(name, version, lambda url, at: http.chunks(urljoin(base, url), at))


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
        self._config = config
        self._has_token = bool(token)
        self._http = HttpClient(token, config.api_url)
        self._releases = f"{config.api_url.rstrip('/')}/repos/{config.repo}/releases"

    def __str__(self) -> str:
        return f"GitHub {self._config.repo}"

    def find(self, target: Target) -> PublishedRelease:
        subfolder, version = _subfolder_and_version(target)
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
                # The browser URL uses no API quota, but works only for a public repository.
                name = asset.url if self._has_token else asset.browser_download_url
            elif "://" not in name:
                raise NotFoundError(Code.NETWORK, f"{found.tag_name} has no asset {name!r}")
            return self._http.chunks(name, offset)

        return PublishedRelease(self._config.manifest_asset, version, chunks)

    def _tagged(self, tag: str) -> _Release:
        return self._call(f"{self._releases}/tags/{quote(tag, safe='')}", _Release)[0]

    def _highest(self, prefix: str, target: Target) -> tuple[str, _Release]:
        best: dict[str, _Release] = {}
        for page in range(1, MAX_PAGES + 1):
            listed, more = self._call(f"{self._releases}?per_page=100&page={page}", list[_Release])
            for each in listed:
                hidden = each.draft or (each.prerelease and target == "latest")
                tagged = each.tag_name.removeprefix(prefix)
                if not hidden and each.tag_name.startswith(prefix) and release.is_version(tagged):
                    best[tagged] = each
            version = _newest(best, target)
            best = {version: best[version]} if version else {}  # Drop the rest, to save memory.
            if not more:
                break
        if version is None:
            raise NotFoundError(Code.NETWORK, f"{self} has no release tagged {prefix}<version>")
        return version, best[version]

    def _call(self, url: str, model: type[T]) -> tuple[T, bool]:
        """Call the GitHub API. Returns the answer, and whether another page follows."""
        try:
            with self._http.get(url, {"Accept": "application/vnd.github+json"}) as response:
                data = _read_all(read_body(response), MAX_PAGE_BYTES, redact(url))
                more = 'rel="next"' in response.headers.get("Link", "")
            return TypeAdapter(model).validate_json(data), more
        except NotFoundError as error:
            advice = "check the name; a private repository needs GITHUB_TOKEN"
            raise NotFoundError(Code.NETWORK, f"{error.message}: {advice}") from None
        except UnauthorizedError as error:
            cause = "is wrong, expired or revoked" if self._has_token else "is not set"
            advice = "put a valid one in /etc/robot/updater.env, and restart updaterd"
            message = f"{error.message}: GITHUB_TOKEN {cause}: {advice}"
            raise UnauthorizedError(Code.NETWORK, message) from None
        except RateLimitError as error:
            message = f"{error.message}, or set GITHUB_TOKEN for a higher one"
            raise RateLimitError(Code.NETWORK, message) from None
        except ValidationError:
            message = f"{redact(url)} did not answer as GitHub does: is there a captive portal?"
            raise RpcError(Code.NETWORK, message) from None


Source = LocalFolder | WebFolder | GitHub


def open_source(config: SourceSettings | None, layout: Layout, token: str | None) -> Source | None:
    match config:
        case GitHubSource():
            return GitHub(config, token)
        case HttpSource():
            return WebFolder(config.url.rstrip("/") + "/")
        case LocalSource():
            return LocalFolder(layout.resolve(config.path))
    return None
