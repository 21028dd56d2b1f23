"""A halt on disk, so that it outlives robotd and a reboot."""

import logging
from pathlib import Path

from ducklib.files import read_record, replace_file
from protocols.callers import Priority
from protocols.parsing import DocumentError
from protocols.robot import HaltRecord
from protocols.services import Layout
from protocols.session import Peer

log = logging.getLogger(__name__)


def load(layout: Layout) -> Peer | None:
    try:
        record = read_record(HaltRecord, _path(layout))
    except DocumentError as error:
        log.error("staying halted, as the latch cannot be read: %s", error)
        return Peer(rank=Priority.LOCAL, name="an unreadable halt latch")
    return record.halted_by if record else None


def save(layout: Layout, halted_by: Peer | None) -> None:
    try:
        if halted_by is None:
            _path(layout).unlink(missing_ok=True)
        else:
            replace_file(_path(layout), HaltRecord(halted_by=halted_by).model_dump_json().encode())
    except OSError as error:
        log.error("the halt's state will not outlive a restart: %s", error)


def _path(layout: Layout) -> Path:
    return layout.state / "robotd/halt.json"
