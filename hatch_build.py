"""Writes DUCK_REVISION and the build time into the wheel: a robot has no repository to ask."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

STAMP = "protocols/build_info.py"


class StampHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        revision = os.environ.get("DUCK_REVISION")
        if version == "editable" or not revision:
            return
        seconds = int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))
        built_at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
        text = Path(self.root, STAMP).read_text()
        for name, value in (("REVISION", revision), ("BUILT_AT", built_at)):
            text = text.replace(f"{name}: str | None = None", f"{name}: str | None = {value!r}")
        self._scratch = tempfile.TemporaryDirectory()
        stamped = Path(self._scratch.name, "build_info.py")
        stamped.write_text(text)
        build_data["force_include"][str(stamped)] = STAMP
