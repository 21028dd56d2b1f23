"""The client on macOS and Windows: it installs from wheels, and no command ends in a traceback."""

import importlib.metadata
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from protocols.session import API_VERSION
from robotctl.cli.exit_codes import diagnose
from tests.robotctl.fake_websocket_server import fake_server
from tests.support.daemon import PROJECT

PLATFORMS = (
    "x86_64-apple-darwin",
    "aarch64-pc-windows-msvc",
    pytest.param("aarch64-apple-darwin", marks=pytest.mark.sweep),
    pytest.param("x86_64-pc-windows-msvc", marks=pytest.mark.sweep),
)
REQUIREMENTS = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"]
LINUX_ONLY = {re.match(r"[\w-]+", each)[0] for each in REQUIREMENTS if "'linux'" in each}


@pytest.mark.slow
@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize("python", ["3.13", pytest.param("3.11", marks=pytest.mark.sweep)])
def test_the_client_resolves_to_wheels_alone(platform, python):
    command = [
        *(Path(sys.executable).with_name("uv"), "pip", "compile", "-", "--system-certs"),
        *("--only-binary=:all:", "--no-header", "--no-annotate", "--no-python-downloads"),
        *(f"--python-platform={platform}", f"--python-version={python}"),
    ]
    env = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    done = subprocess.run(
        command, input="\n".join(REQUIREMENTS), env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    resolved = {line.partition("==")[0] for line in done.stdout.split()}
    assert "av" in resolved
    assert resolved.isdisjoint({"aiortc", "cryptography", "mujoco", "onnxruntime"})


async def refuse_all_but_a_sound(websocket):
    async for text in websocket:
        call = json.loads(text)
        answer = {"error": {"code": 14, "message": "not for you"}}
        if call["method"] in ("hello", "peer.declare", "robot.sound"):
            answer = {"result": {"accepted": True, "api_version": API_VERSION}}
        await websocket.send(json.dumps({"id": call.get("id"), **answer}))


def test_on_windows_every_command_works_or_says_why_not(tmp_path):
    missing = [
        module
        for module, packages in importlib.metadata.packages_distributions().items()
        if LINUX_ONLY & {name.lower().replace("_", "-") for name in packages}
    ]
    extras = ("mcp", "paho", "uv", "zeroconf")
    env = {"PYTHONPATH": str(PROJECT), "HOME": str(tmp_path), "APPDATA": str(tmp_path)}
    with fake_server(refuse_all_but_a_sound) as url:
        script = Path(__file__).with_name("every_command.py")
        command = [sys.executable, "-P", script, url, *missing, *extras]
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120
        )
    assert done.returncode == 0, done.stderr
    said = json.loads(done.stdout)
    assert {name: text for name, text in said.items() if "Traceback" in text} == {}
    assert [name for name, text in said.items() if "this system lacks" in text] == []
    assert "use the browser console" in said["drive, remote"]
    assert "needs the release extra" in said["release keygen"]
    assert "give a robot's ws:// address" in said["health"]
    assert "Linux only" in said["sim"]
    assert said["quack, remote"] == "quack\n"


def test_a_module_that_only_linux_has_is_named_elsewhere_and_is_a_bug_on_linux(monkeypatch):
    error = ModuleNotFoundError(name="onnxruntime")
    assert diagnose(error) is None
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "needs onnxruntime, which this system lacks" in diagnose(error)[0]
