"""Loads updaterd's settings. A bad file never stops updaterd, which is needed for rollbacks."""

import contextlib
import logging
from dataclasses import dataclass

from ducklib.files import read_settings
from ducklib.robotd_toml import read_robotd_toml
from protocols.access import Access
from protocols.boards import BoardFile
from protocols.file_parsing import DocumentError
from protocols.services import Layout
from protocols.update_settings import UpdaterSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedSettings:
    file: UpdaterSettings
    error: str | None = None
    """Why the file was ignored. Nothing is then downloaded, and only root may change releases."""

    @property
    def access(self) -> Access:
        return self.file.access


def load(layout: Layout) -> LoadedSettings:
    try:
        file = read_settings(UpdaterSettings, layout.config / "updater.toml")
    except DocumentError as error:
        log.error("%s", error)
        log.error("until that is fixed, only root can change releases, and none is downloaded")
        return LoadedSettings(UpdaterSettings(allow_users=()), str(error))
    if "hw_rev" not in file.model_fields_set:
        # A broken robotd.toml is robotd's to report. The lowest revision then stands.
        with contextlib.suppress(DocumentError):
            board = read_robotd_toml(BoardFile, layout).board.row
            file = file.model_copy(update={"hw_rev": board.hw_rev})
    return LoadedSettings(file)
