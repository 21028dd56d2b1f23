"""The layer of a release that other people wrote: the locked wheels, for the board's platform."""

import importlib.metadata
import re
import shutil
import tomllib
from pathlib import Path

from updater.release.build_spec import LOCK_FILE, BuildSpec, ReleaseError, compile_bytecode, run

_EXTRAS = ("lan",)
_NOT_ON_A_ROBOT = ("matplotlib", "mujoco")
_PURE_PYTHON_WITHOUT_A_WHEEL = "thespian"
_OLDEST_GLIBC = "manylinux_2_28"
# These tell of the machine that installed the wheels, or of where it got them.
_HOST_TRACES = ("INSTALLER", "RECORD", "REQUESTED", "WHEEL", "direct_url.json", "uv_*.json")


def stage_dependencies(recipe: BuildSpec, layer: Path) -> None:
    try:
        from uv import find_uv_bin
    except ModuleNotFoundError:
        raise ReleaseError('building needs the release extra: pip install ".[release]"') from None

    lib = layer / "lib"
    run(
        *(find_uv_bin(), "pip", "install", "--quiet", "--system-certs", "--link-mode=copy"),
        *("--target", lib, "--python", recipe.interpreter(), "--no-python-downloads"),
        f"--python-platform={recipe.arch}-{_OLDEST_GLIBC}",
        *("--only-binary=:all:", f"--no-binary={_PURE_PYTHON_WITHOUT_A_WHEEL}"),
        *("--constraints", (recipe.source / LOCK_FILE).absolute().as_uri()),
        *requirements(recipe.source),
    )
    _check_locked(recipe.source, lib)
    shutil.rmtree(lib / "bin", ignore_errors=True)
    (lib / ".lock").unlink(missing_ok=True)
    for pattern in _HOST_TRACES:
        for trace in lib.glob(f"*.dist-info/{pattern}"):
            trace.unlink()
    compile_bytecode(recipe, layer)


def requirements(source: Path) -> list[str]:
    """What a robot needs: the project's dependencies, less the simulator's."""
    project = tomllib.loads((source / "pyproject.toml").read_text("utf-8-sig"))["project"]
    extras = [line for extra in _EXTRAS for line in project["optional-dependencies"][extra]]
    return [line for line in project["dependencies"] + extras if _name(line) not in _NOT_ON_A_ROBOT]


def _check_locked(source: Path, lib: Path) -> None:
    locked = {_name(line) for line in (source / LOCK_FILE).read_text("utf-8-sig").splitlines()}
    installed = {_name(each.name) for each in importlib.metadata.distributions(path=[str(lib)])}
    if loose := sorted(installed - locked):
        raise ReleaseError(f"{LOCK_FILE} does not pin {', '.join(loose)}: run ./dev lock")


def _name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement, maxsplit=1)[0]).lower()
