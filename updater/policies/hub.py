"""Reads public model repositories on the Hugging Face Hub, and checks each file's hash."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Iterable
from typing import Annotated, TypeVar
from urllib.parse import urlencode

from pydantic import Field, TypeAdapter, ValidationError

from ducklib.backoff import Backoff
from protocols.base_models import Result
from protocols.errors import Code, RpcError
from protocols.file_parsing import MAX_DOCUMENT_BYTES, DocumentError, parse_json
from protocols.policy_channel import NAME_PATTERN, REPO_PATTERN
from protocols.policy_manifest import MANIFEST_NAME, MAX_POLICY_BYTES, PolicyManifest
from updater.http import HttpClient, NotFoundError, TemporaryError, UnauthorizedError, read_body

ENDPOINT_VARIABLE = "HF_ENDPOINT"
DEFAULT_ENDPOINT = "https://huggingface.co"
DOWNLOAD_TIMEOUT_S = 600.0
QUERY_TIMEOUT_S = 20.0
MAX_ANSWER_BYTES = 4 * 1024 * 1024
MAX_SEARCH_HITS = 25
MAX_VERSIONS = 100
TRIES = 3

T = TypeVar("T")


class _LargeFile(Result):
    oid: str


class HubFile(Result):
    type: str
    path: str
    size: Annotated[int, Field(ge=0)] = 0
    oid: str
    """The id of the file's git blob. For a large file, that blob is only a pointer to it."""
    lfs: _LargeFile | None = None

    def matches(self, data: bytes) -> bool:
        if self.lfs:
            return hashlib.sha256(data).hexdigest() == self.lfs.oid
        blob_hash = hashlib.sha256 if len(self.oid) == 64 else hashlib.sha1
        return blob_hash(b"blob %d\0%b" % (len(data), data)).hexdigest() == self.oid


class HubModel(Result):
    id: str
    sha: Annotated[str, Field(max_length=64)] | None = None
    likes: int | None = None
    downloads: int | None = None


class _Tag(Result):
    name: str


class _Refs(Result):
    tags: tuple[_Tag, ...]


class Hub:
    """Every failure is an RpcError. All of one Hub's calls together may take `timeout_s`."""

    def __init__(self, timeout_s: float, sleep: Callable[[float], None] = time.sleep) -> None:
        self._endpoint = (os.environ.get(ENDPOINT_VARIABLE) or DEFAULT_ENDPOINT).rstrip("/")
        self._http = HttpClient()
        self._timeout_s = timeout_s
        self._deadline = time.monotonic() + timeout_s
        self._sleep = sleep

    @property
    def remaining_s(self) -> float:
        return self._deadline - time.monotonic()

    def versions(self, repo: str) -> list[str]:
        """The repository's tags: `v10` before `v9`, and then those that have no number."""
        tags = self._ask(_Refs, f"/{repo}/refs").tags
        names = {tag.name for tag in tags if re.fullmatch(NAME_PATTERN, tag.name)}
        return sorted(sorted(names), key=version_numbers, reverse=True)[:MAX_VERSIONS]

    def files(self, repo: str, revision: str) -> dict[str, HubFile]:
        """The top-level files by name, without any whose name is unsafe in a path."""
        try:
            listed = self._ask(list[HubFile], f"/{repo}/tree/{revision}")
        except (NotFoundError, UnauthorizedError):  # The Hub hides whether a private one exists.
            raise unusable(f"{repo} has no public revision {revision}: check both names") from None
        files = (each for each in listed if each.type == "file")
        return {each.path: each for each in files if re.fullmatch(NAME_PATTERN, each.path)}

    def commit(self, repo: str, revision: str) -> str | None:
        """Only for display, so a mirror that does not say is no error."""
        with contextlib.suppress(RpcError):
            return self._ask(HubModel, f"/{repo}/revision/{revision}").sha
        return None

    def search(self, query: str) -> list[HubModel]:
        """The repositories that `policy.fetch` could name."""
        found = self._ask(
            list[HubModel], "?" + urlencode({"search": query, "limit": MAX_SEARCH_HITS})
        )
        return [each for each in found[:MAX_SEARCH_HITS] if re.fullmatch(REPO_PATTERN, each.id)]

    def download(self, repo: str, revision: str, file: HubFile) -> bytes:
        limit_bytes = MAX_DOCUMENT_BYTES if file.path == MANIFEST_NAME else MAX_POLICY_BYTES
        if file.size > limit_bytes:
            raise unusable(f"{file.path} is larger than {limit_bytes // 2**20} MiB")
        url = self._file_url(repo, revision, file.path)
        data = bytearray()
        backoff = Backoff(first_s=1.0, longest_s=4.0)
        for tries_left in reversed(range(TRIES)):
            try:
                self._collect(self._http.chunks(url, len(data)), data, file.size, file.path)
                break
            except TemporaryError:
                if not tries_left:
                    raise
                self._sleep(backoff.next_delay_s())
        if not file.matches(bytes(data)):
            raise unusable(f"{file.path} does not have the hash that the Hub lists: try again")
        return bytes(data)

    def unchecked_manifest(self, repo: str) -> bytes:
        data = bytearray()
        chunks = self._http.chunks(self._file_url(repo, "main", MANIFEST_NAME))
        self._collect(chunks, data, MAX_DOCUMENT_BYTES, MANIFEST_NAME)
        return bytes(data)

    def _file_url(self, repo: str, revision: str, name: str) -> str:
        return f"{self._endpoint}/{repo}/resolve/{revision}/{name}"

    def _ask(self, answer: type[T], path: str) -> T:
        url = f"{self._endpoint}/api/models{path}"
        data = bytearray()
        with self._http.get(url, {"Accept": "application/json"}) as response:
            self._collect(read_body(response), data, MAX_ANSWER_BYTES, "the Hub's answer")
        try:
            return TypeAdapter(answer).validate_json(data)
        except ValidationError:
            advice = f"sign in to the network's captive portal, or check {ENDPOINT_VARIABLE}"
            raise unusable(f"{self._endpoint} does not answer as the Hub does: {advice}") from None

    def _collect(self, chunks: Iterable[bytes], data: bytearray, limit: int, what: str) -> None:
        for chunk in chunks:
            data += chunk
            if len(data) > limit:
                raise unusable(f"{what} is longer than {limit} bytes")
            if self.remaining_s < 0:
                raise unusable(f"the Hub has not finished within {self._timeout_s:g} s")


def version_numbers(tag: str) -> tuple[int, ...]:
    """(1, 2) for `v1.2`. Empty for a tag that is not a version."""
    is_version = re.fullmatch(r"v[0-9]+(\.[0-9]+)*", tag)
    return tuple(map(int, tag[1:].split("."))) if is_version else ()


def parse_manifest(data: bytes | None) -> PolicyManifest:
    try:
        return PolicyManifest() if data is None else parse_json(PolicyManifest, data, MANIFEST_NAME)
    except DocumentError as error:
        raise unusable(str(error)) from None


def unusable(message: str) -> RpcError:
    """Upstream's API has one code for a download that failed and for one that is refused."""
    return RpcError(Code.NETWORK, message)
