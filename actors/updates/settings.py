"""Where updaterd's settings come from. It is the way back for all else, so it always starts."""

import logging
from dataclasses import dataclass

from ducklib.files import read_settings
from protocols.access import Access
from protocols.parsing import DocumentError
from protocols.services import Layout
from protocols.update_settings import UpdaterSettings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Loaded:
    file: UpdaterSettings
    error: str | None = None
    """Why the defaults stand in for the file. They have no source, and admit only root."""

    @property
    def access(self) -> Access:
        return self.file.access


def load(layout: Layout) -> Loaded:
    try:
        return Loaded(read_settings(UpdaterSettings, layout.config / "updater.toml"))
    except DocumentError as error:
        log.error("%s", error)
        log.error("until that is mended, only root can change releases, and none is fetched")
        return Loaded(UpdaterSettings(allow_users=()), str(error))
