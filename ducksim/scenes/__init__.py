"""The scene files that come with the simulator, and how `--scene` finds a file."""

import os
from pathlib import Path

from ducklib.files import read_settings
from protocols.file_parsing import DocumentError
from protocols.scene_file import SceneFile

DEFAULT = "arena"
BUNDLED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def load(scene: str | Path) -> SceneFile:
    """Read a scene, given a bundled one's name or a file's path. Raises DocumentError."""
    path = BUNDLED.get(str(scene)) or Path(os.path.expanduser(scene))  # noqa: PTH111
    if not os.path.exists(path):  # noqa: PTH110
        raise DocumentError(f"{scene}: no such file; the bundled scenes are {', '.join(BUNDLED)}")
    return read_settings(SceneFile, path)


ARENA = load(DEFAULT)
