"""Logs a lasting fault when it begins or changes, and not at every retry."""

import logging


class FaultLog:
    """`template` is the log line, with `%s` where the fault's text goes."""

    def __init__(
        self, log: logging.Logger, template: str = "%s", level: int = logging.WARNING
    ) -> None:
        self.text: str | None = None
        """The current fault, or None if there is none."""
        self.level = level
        self._log = log
        self._template = template

    def set(self, text: str) -> bool:
        """Make `text` the current fault. If it has changed, log it and return True."""
        if text == self.text:
            return False
        self.text = text
        self._log.log(self.level, self._template, text)
        return True

    def clear(self) -> None:
        self.text = None
