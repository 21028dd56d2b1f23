"""Loads updaterd's settings. A bad file never stops updaterd, which is needed for rollbacks."""

import logging
from dataclasses import dataclass

from ducklib.files import read_settings
from protocols.access import Access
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
        return LoadedSettings(read_settings(UpdaterSettings, layout.config / "updater.toml"))
    except DocumentError as error:
        log.error("%s", error)
        log.error("until that is fixed, only root can change releases, and none is downloaded")
        return LoadedSettings(UpdaterSettings(allow_users=()), str(error))
