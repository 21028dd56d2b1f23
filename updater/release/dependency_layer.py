"""Stages the third-party part of a release: the locked wheels for the board's platform."""

import importlib.metadata
import re
import shutil
import tomllib
from pathlib import Path

from updater.release.build_spec import (
    LOCK_FILE,
    BuildSpec,
    ReleaseError,
    compile_bytecode,
    run_tool,
)

_EXTRAS = ("lan",)
_NOT_ON_A_ROBOT = ("matplotlib", "mujoco", "trimesh", "viser")
_PURE_PYTHON_WITHOUT_A_WHEEL = "thespian"
_OLDEST_GLIBC = "manylinux_2_28"
# These describe the build machine or its package index, so they would make builds differ.
_HOST_SPECIFIC_FILES = ("INSTALLER", "RECORD", "REQUESTED", "WHEEL", "direct_url.json", "uv_*.json")


def stage_dependencies(spec: BuildSpec, layer: Path) -> None:
    try:
        from uv import find_uv_bin
    except ModuleNotFoundError:
        advice = "pip install 'ducktroupe[release]'"
        raise ReleaseError(f"building needs the release extra: {advice}") from None

    lib = layer / "lib"
    run_tool(
        *(find_uv_bin(), "pip", "install", "--quiet", "--system-certs", "--link-mode=copy"),
        *("--target", lib, "--python", spec.interpreter(), "--no-python-downloads"),
        f"--python-platform={spec.arch}-{_OLDEST_GLIBC}",
        *("--only-binary=:all:", f"--no-binary={_PURE_PYTHON_WITHOUT_A_WHEEL}"),
        *("--constraints", (spec.source / LOCK_FILE).absolute().as_uri()),
        *requirements(spec.source),
    )
    _check_locked(spec.source, lib)
    shutil.rmtree(lib / "bin", ignore_errors=True)
    (lib / ".lock").unlink(missing_ok=True)
    for pattern in _HOST_SPECIFIC_FILES:
        for path in lib.glob(f"*.dist-info/{pattern}"):
            path.unlink()
    compile_bytecode(spec, layer)


def requirements(source: Path) -> list[str]:
    """The project's dependencies, except those for simulating and plotting on a computer."""
    project = tomllib.loads((source / "pyproject.toml").read_text("utf-8-sig"))["project"]
    extras = [line for extra in _EXTRAS for line in project["optional-dependencies"][extra]]
    return [line for line in project["dependencies"] + extras if _name(line) not in _NOT_ON_A_ROBOT]


def _check_locked(source: Path, lib: Path) -> None:
    locked = {_name(line) for line in (source / LOCK_FILE).read_text("utf-8-sig").splitlines()}
    installed = {_name(each.name) for each in importlib.metadata.distributions(path=[str(lib)])}
    if unpinned := sorted(installed - locked):
        raise ReleaseError(f"{LOCK_FILE} does not pin {', '.join(unpinned)}: run ./dev lock")


def _name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement, maxsplit=1)[0]).lower()
