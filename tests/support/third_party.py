"""Installs third-party clients, unmodified, each in its own virtual environment in `.cache/`."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import require

CACHE = Path(__file__).parents[2] / ".cache" / "outside"


def upstream_file(name):
    """A settings file of the original daemons, if a copy lies beside the checkout."""
    path = Path(__file__).parents[3] / "shared/data/upstream" / name
    if not path.exists():
        pytest.skip("there is no copy of the original daemons' settings files")
    return path


def install(program, *requirements, python=None):
    """The path of `program`, from pinned `requirements`. `python` is a version such as "3.12"."""
    key = hashlib.sha256(repr((requirements, python, sys.version, CACHE)).encode()).hexdigest()
    venv = CACHE / f"{program}-{key[:8]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{program}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (venv / "ready").exists() or not (venv / "bin/python").exists():
            _uv("venv", "--clear", "--python", interpreter(python), venv)
            _uv("pip", "install", "--python", venv, *requirements)
            (venv / "ready").touch()
    return venv / "bin" / program


def install_quackd():
    """One environment serves every test, as installing it takes longer than most of them.

    Before Python 3.12, asyncio.wait_for can swallow the cancellation that ends its heartbeat.
    """
    wanted = ("quackd[lan]==0.27.0", "quackd-microduck[camera]==0.27.0")
    return install("quackd", *wanted, python="3.12")


def _uv(*arguments):
    uv = Path(sys.executable).with_name("uv")
    _run(uv, "--quiet", "--system-certs", "--no-python-downloads", *arguments)


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True, cwd=CACHE)
    require(done.returncode == 0, f"could not install an outside client: {done.stderr}")


def interpreter(version):
    """The path of a Python such as "3.13", which is installed if this machine has none."""
    if version is None or sys.version.startswith(f"{version}."):
        return sys.executable
    CACHE.mkdir(parents=True, exist_ok=True)
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    conda = CACHE / f"python-{version}"
    for candidate in (
        shutil.which(f"python{version}"),
        *pyenv.glob(f"versions/{version}.*/bin/python"),
        conda / "bin/python",
    ):
        if _runs(candidate):
            return candidate
    require(shutil.which("micromamba"), f"neither Python {version} nor micromamba is installed")
    _run("micromamba", "create", "-y", "-p", conda, "-c", "conda-forge", f"python={version}")
    return conda / "bin/python"


def _runs(python):
    """A pyenv shim is on the PATH even when its version is not selected."""
    if not python or not os.access(python, os.X_OK):
        return False
    return subprocess.run([python, "--version"], capture_output=True).returncode == 0
