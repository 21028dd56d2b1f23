"""Resumable HTTP downloads with timeouts. An access token is sent only to its own host."""

import codecs
import contextlib
import http.client
import re
import time
import urllib.request
from collections.abc import Generator, Iterator, Mapping
from urllib.parse import urljoin, urlsplit

from protocols import build_info
from protocols.errors import Code, RpcError
from updater.file_operations import CHUNK_BYTES

STALL_S = 30.0
MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_PORTAL_ADVICE = "sign in to the network's captive portal, or check the source's address"
_FILE_STARTS = (b"{", b"untrusted comment:", b"\x28\xb5\x2f\xfd")
"""How a manifest, a signature and a zstd archive begin."""

Download = Generator[bytes, None, None]


class TemporaryError(RpcError):
    """A network failure that may go away on a retry."""


class NotFoundError(RpcError):
    """The source has no such file."""


class UnauthorizedError(RpcError):
    """The source wants a token, or refuses the one that it was sent."""


class RateLimitError(RpcError):
    """The source wants no more requests for a while."""


def redact(url: str) -> str:
    """The URL without its query, which may hold a credential after a redirect."""
    return url.partition("?")[0]


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc.lower()


class HttpClient:
    def __init__(self, token: str | None = None, token_url: str = "") -> None:
        self._token = token
        self._token_origin = _origin(token_url)
        # No redirect handler, as urllib's would forward the token to any host.
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        self._opener.add_handler(urllib.request.HTTPSHandler())

    def chunks(self, url: str, offset: int = 0) -> Download:
        """The file from `offset` on, whether or not the server honours `Range`."""
        headers = {"Range": f"bytes={offset}-"} if offset else {}
        with self.get(url, {"Accept": "application/octet-stream", **headers}) as response:
            if response.status == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return
            span = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
            position = int(span[1]) if span and response.status == 206 else 0
            if position > offset:
                raise RpcError(Code.NETWORK, f"{redact(url)} sent a part that was not asked for")
            for chunk in read_body(response):
                if position == 0 and _is_web_page(response, chunk):
                    message = f"{redact(url)} answered with a web page: {_PORTAL_ADVICE}"
                    raise TemporaryError(Code.NETWORK, message)
                yield chunk[max(0, offset - position) :]
                position += len(chunk)

    @contextlib.contextmanager
    def get(self, url: str, headers: Mapping[str, str]) -> Iterator[http.client.HTTPResponse]:
        try:
            with self._follow(url, headers) as response:
                _check_status(response, url)
                yield response
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise TemporaryError(Code.NETWORK, f"cannot fetch {redact(url)}: {cause}") from None

    def _follow(self, url: str, headers: Mapping[str, str]) -> http.client.HTTPResponse:
        schemes: tuple[str, ...] = ("http", "https")
        try:
            for _ in range(MAX_REDIRECTS + 1):
                if (scheme := urlsplit(url).scheme) not in schemes:
                    raise RpcError(Code.NETWORK, f"{redact(url)} is not {' or '.join(schemes)}")
                schemes = schemes if scheme == "http" else ("https",)
                request = urllib.request.Request(url, headers=dict(headers))
                request.add_header("User-Agent", f"ducktroupe/{build_info.VERSION}")
                if self._token and _origin(url) == self._token_origin:
                    request.add_header("Authorization", f"Bearer {self._token}")
                response: http.client.HTTPResponse = self._opener.open(request, timeout=STALL_S)
                if response.status not in _REDIRECTS:
                    return response
                response.close()
                url = urljoin(url, response.headers.get("Location", ""))
        except (ValueError, http.client.InvalidURL):  # The error's text could quote the token.
            suspect = "the address or GITHUB_TOKEN" if self._token else "the address"
            message = f"cannot ask for {redact(url)}: {suspect} is malformed"
            raise RpcError(Code.NETWORK, message) from None
        raise RpcError(Code.NETWORK, f"more than {MAX_REDIRECTS} redirects, at {redact(url)}")


def read_body(response: http.client.HTTPResponse) -> Iterator[bytes]:
    while chunk := response.read1(CHUNK_BYTES):
        yield chunk
    if response.length:
        raise ConnectionError(f"the connection closed {response.length} bytes early")


def _is_web_page(response: http.client.HTTPResponse, first_chunk: bytes) -> bool:
    """The content type alone cannot tell, as some servers label every unknown file as HTML."""
    start = first_chunk.removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith(b"<"):
        return True
    is_release_file = any(start[: len(each)] == each[: len(start)] for each in _FILE_STARTS)
    is_html = response.headers.get_content_type() == "text/html"
    return is_html and not (start and is_release_file)


def _check_status(response: http.client.HTTPResponse, url: str) -> None:
    status = response.status
    headers = response.headers
    if status in (200, 206, 416):
        return
    message = f"{redact(url)} answered {status} {response.reason[:60]}"
    exhausted = headers.get("x-ratelimit-remaining") == "0" or "retry-after" in headers
    if status == 429 or (status == 403 and exhausted):
        wait_s = 60.0
        if (retry_after := headers.get("retry-after", "")).isdecimal():
            wait_s = int(retry_after)
        elif (reset_at := headers.get("x-ratelimit-reset", "")).isdecimal():
            wait_s = int(reset_at) - time.time()
        minutes = max(1, round(wait_s / 60))
        raise RateLimitError(Code.NETWORK, f"{message}, a rate limit: try again in {minutes} min")
    if status == http.HTTPStatus.NETWORK_AUTHENTICATION_REQUIRED:
        message = f"{message}: {_PORTAL_ADVICE}"
    if status == http.HTTPStatus.UNAUTHORIZED:
        raise UnauthorizedError(Code.NETWORK, message)
    if status == 404:
        raise NotFoundError(Code.NETWORK, message)
    raise (TemporaryError if status >= 500 else RpcError)(Code.NETWORK, message)
