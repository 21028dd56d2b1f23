"""Build hooks: they give each service a program, and record the revision in the wheel."""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

BUILD_INFO = "protocols/build_info.py"


class ScriptsHook(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        sys.path.insert(0, self.root)
        from protocols.services import SERVICES

        daemons = dict.fromkeys(SERVICES, "actors.__main__:main")
        metadata["scripts"] = {"robotctl": "robotctl.__main__:main", **daemons}


class BuildInfoHook(BuildHookInterface):
    """Writes DUCK_REVISION and the build time into the wheel, as a robot has no git checkout."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        revision = os.environ.get("DUCK_REVISION")
        if version == "editable" or not revision:
            return
        seconds = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
        built_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
        text = Path(self.root, BUILD_INFO).read_text()
        for name, value in (("REVISION", revision), ("BUILT_AT", built_at)):
            text = text.replace(f"{name}: str | None = None", f"{name}: str | None = {value!r}")
        self._scratch = tempfile.TemporaryDirectory()
        stamped = Path(self._scratch.name, "build_info.py")
        stamped.write_text(text)
        build_data["force_include"][str(stamped)] = BUILD_INFO
