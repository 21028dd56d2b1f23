"""Removes secrets from a support bundle's text, in case one has leaked into a log or a reply."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

from protocols.file_parsing import MAX_DOCUMENT_BYTES
from protocols.services import Layout

MARK = "[removed]"
SHORTEST_SECRET = 4
"""A shorter secret is removed only where it follows its name, as in `pin=123`."""

_WORDS = "token|passw(?:or)?d|passphrase|secret|credential|psk|sha256|(?<![a-z])pin|[_-]key"
_NAME = rf"[\w.-]{{0,64}}(?:{_WORDS})"
_VALUE = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
# Stored files are searched with a regular expression, because a parser would reject a damaged one.
_STORED_SECRET = re.compile(rf"""(?i)(?<![\w.-]){_NAME}["']?\s*[=:]\s*({_VALUE}|[^\s"'\[{{].*)""")
# In each pattern, group 1 is the text before the secret, which is kept.
_SECRET_PATTERNS = (
    r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    r"(?i)(\b(?:bearer|basic) )[\w.~+/=-]{8,}",
    r"(://)[^/\s@]+(?=@)",
    r"()\b(?:gh[pousr]_|github_pat_)\w+",
    r"()\b(?:[0-9a-f]{48}|[0-9a-f]{64})\b",
    rf"""(?i)((?<![\w.-]){_NAME}(?:["']\s*:\s*|\s*=\s*))(?:{_VALUE}|[^\s&]+)""",
)
_FILES_WITH_SECRETS = (
    "var/lib/robot/config/*.json*",
    "var/lib/robot/flockd/*.json*",
    "var/lib/robot/*.toml",
    "etc/robot/*.toml",
    "etc/robot/*.env",
    "etc/NetworkManager/system-connections/*",
)


class Redactor:
    def __init__(self, known: Iterable[str]) -> None:
        spellings = {
            spelling
            for secret in known
            if len(secret) >= SHORTEST_SECRET
            for spelling in (secret, json.dumps(secret)[1:-1], quote(secret, "", errors="replace"))
        }
        exact = [_pattern_for(each) for each in sorted(spellings, key=len, reverse=True)]
        self._patterns = [re.compile(pattern) for pattern in (*exact, *_SECRET_PATTERNS)]

    def text(self, text: str) -> str:
        for pattern in self._patterns:
            text = pattern.sub(rf"\1{MARK}", text)
        return text

    def data(self, value: Any) -> Any:
        """A copy of a JSON value, with the secrets removed from every string."""
        match value:
            case str():
                return self.text(value)
            case list():
                return list(map(self.data, value))
            case dict():
                return {self.text(key): self.data(each) for key, each in value.items()}
        return value


def is_secret_name(name: str) -> bool:
    return bool(re.fullmatch(_NAME, name, re.IGNORECASE))


def known_secrets(layout: Layout) -> Iterator[str]:
    """The secrets in the environment, and in those stored files that this user may read."""
    yield from (value for name, value in os.environ.items() if is_secret_name(name))
    for pattern in _FILES_WITH_SECRETS:
        with contextlib.suppress(OSError):
            for path in layout.root.glob(pattern):
                yield from _secrets_in(path)


def _secrets_in(path: Path) -> Iterator[str]:
    with contextlib.suppress(OSError), path.open("rb") as file:
        for value in _STORED_SECRET.findall(file.read(MAX_DOCUMENT_BYTES).decode(errors="replace")):
            yield value.strip().strip("\"'")
            with contextlib.suppress(ValueError):
                yield str(json.loads(value))


def _pattern_for(secret: str) -> str:
    """A numeric secret, such as a PIN, does not match inside a longer number."""
    return rf"()(?<!\d){secret}(?!\d)" if secret.isdecimal() else f"(){re.escape(secret)}"
