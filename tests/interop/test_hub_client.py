"""The tests' local Hub, as Hugging Face's own client reads it."""

import json
import subprocess

import pytest

from tests.support.hub import OFFICIAL, LocalHub
from tests.support.third_party import install

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

SCRIPT = """
import json, sys
from huggingface_hub import HfApi

api, repo = HfApi(), sys.argv[1]
folder = api.snapshot_download(repo, revision="v2", local_dir="set")
verified = api.verify_repo_checksums(repo, revision="v2", local_dir=folder)
print(json.dumps({
    "tags": [tag.name for tag in api.list_repo_refs(repo).tags],
    "found": [(model.id, model.likes) for model in api.list_models(search="duck", limit=25)],
    "checked": verified.checked_count,
    "mismatches": verified.mismatches,
}))
"""


def test_the_real_client_lists_downloads_and_verifies_what_the_local_hub_serves(tmp_path):
    python = install("hf", "huggingface_hub==2.9.0").with_name("python")
    files = {"manifest.json": b"{}", "velstand.onnx": bytes(range(256))}
    with LocalHub() as hub:
        hub.publish("v2", files)
        quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
        env = {**hub.env, **quiet, "HOME": tmp_path}
        output = subprocess.check_output([python, "-c", SCRIPT, OFFICIAL], env=env, cwd=tmp_path)
    expected = {"tags": ["v2"], "found": [[OFFICIAL, 3]], "checked": 2, "mismatches": []}
    assert json.loads(output) == expected
    assert {name: (tmp_path / "set" / name).read_bytes() for name in files} == files
