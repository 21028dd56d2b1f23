"""A small record under `/run`, which outlives its process but not a reboot."""

import logging
from pathlib import Path

from ducklib.fault_log import FaultLog
from ducklib.files import replace_file
from protocols.base_models import Model

log = logging.getLogger(__name__)


class RuntimeFile:
    """`/run` is in memory, so a write does not block, and works when the disk does not.

    Read `path` with `read_record`: what a damaged record means is for its owner to decide.
    """

    def __init__(self, path: Path, mode: int = 0o644) -> None:
        self.path = path
        self._mode = mode
        self._fault = FaultLog(log, "%s, so a restart will lose its record", logging.ERROR)

    @property
    def problem(self) -> str | None:
        """Why the last write failed, or None."""
        return self._fault.text

    def write(self, record: Model | None) -> None:
        """Replace the file, or delete it if `record` is None. A failure sets `problem`."""
        try:
            if record is None:
                self.path.unlink(missing_ok=True)
            else:
                data = record.model_dump_json().encode() + b"\n"
                replace_file(self.path, data, self._mode, durable=False)
            self._fault.clear()
        except OSError as error:
            self._fault.set(f"cannot write {self.path}: {error.strerror}")
