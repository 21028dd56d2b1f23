"""Sets up a daemon's logging to stderr, for the journal."""

import logging
import os
import sys
from typing import Any

from ducklib.safe_text import safe

LEVEL_VARIABLE = "DUCK_LOG"
_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "warning": logging.WARNING,
    "error": logging.ERROR,
}
_SYSLOG_PRIORITIES = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}


class _Formatter(logging.Formatter):
    role = "launcher"

    def formatMessage(self, record: logging.LogRecord) -> str:
        level = "WARN" if record.levelno == logging.WARNING else record.levelname
        # A name that a user chose must not be able to add a log line or a terminal escape.
        line = f"{level} {self.role}: {safe(record.message)}"
        if "JOURNAL_STREAM" in os.environ:
            return f"<{_SYSLOG_PRIORITIES.get(record.levelname, 6)}>{line}"
        return f"{self.formatTime(record)} {line}"

    def formatException(self, ei: Any) -> str:
        # An exception may quote a user's text. The indent keeps it from passing for a log line.
        return "\n".join(f"  {safe(line)}" for line in super().formatException(ei).split("\n"))


_formatter = _Formatter()


def configure() -> None:
    """Raises ValueError if the level variable names no level."""
    name = os.environ.get(LEVEL_VARIABLE, "").strip().lower() or "info"
    if name not in _LEVELS:
        raise ValueError(
            f"{LEVEL_VARIABLE}={name} is not a log level: use debug, info, warn or error"
        )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_formatter)
    # Libraries stay at warning: their debug lines quote whole messages, secrets included.
    logging.basicConfig(level=max(logging.WARNING, _LEVELS[name]), handlers=[handler], force=True)
    for package in ("actors", "ducklib", "ducksim", "transports", "updater"):
        logging.getLogger(package).setLevel(_LEVELS[name])


def name_process(role: str) -> None:
    _formatter.role = role
