import json
import shutil

import pytest

from ducksim import policies


@pytest.fixture
def gait(tmp_path):
    """A copy of the simulator's gait, beside a copy of its manifest."""
    folder = tmp_path / "policies"
    folder.mkdir()
    manifest = shutil.copy(policies.FOLDER / "manifest.json", folder / "manifest.json")
    entries = json.loads(manifest.read_text())["policies"]
    name = next(entry["file"] for entry in entries if entry.get("slot") == "walk")
    return shutil.copy(policies.FOLDER / name, folder / name)
