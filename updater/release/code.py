"""The layer of a release that is this project: its packages, launchers, units and hooks."""

import json
import re
import shutil
import sys
from pathlib import Path

from protocols.release import VERSION_FILE
from updater.release.recipe import Recipe, compile_bytecode, run

_PACKAGES = ("actors", "protocols", "robotctl", "transports", "updater")
_SIMULATOR = ("actors/sim", "robotctl/commands/sim.py")
_LITTER = ("__pycache__", ".*", "*~", "*.orig", "*.rej")
_SETUP = ("config", "etc", "recovery")
# A row whose actors are not written is left out: it would fail every robot's self-test.
_LIST_DAEMONS = """
import os, sys
sys.path.insert(0, ".")
from actors.systems import SYSTEMS
for name, system in SYSTEMS.items():
    modules = [worker.actor.rpartition(".")[0] for worker in system.workers]
    if all(os.path.exists(module.replace(".", "/") + ".py") for module in modules):
        print(name)
"""


def stage_code(recipe: Recipe, layer: Path) -> None:
    for package in _PACKAGES:
        _copy(recipe.source, package, layer / "lib" / package)
    _stamp(recipe, layer / "lib/protocols/stamp.py")
    compile_bytecode(recipe, layer)

    deploy = recipe.source / "deploy"
    _copy(deploy, "hooks", layer / "hooks")
    for folder in _SETUP:
        _copy(deploy, folder, layer / "setup" / folder)
    shutil.copyfile(deploy / "launcher/boot.py", layer / "boot.py")
    launcher = (deploy / "launcher/launcher.sh").read_text().replace("@PYTHON@", recipe.python)
    daemons = daemons_in(recipe.source)
    for program in (*daemons, "robotctl"):
        _write(layer / "bin" / program, launcher, 0o755)
    defaults = (deploy / "units/defaults.conf").read_text()
    for unit in (deploy / "units" / f"{daemon}.service" for daemon in daemons):
        _write(layer / "systemd" / unit.name, f"{defaults}\n{unit.read_text()}")
    facts = recipe.version_file.model_dump().items()
    _write(layer / VERSION_FILE, "".join(f"{key} = {json.dumps(value)}\n" for key, value in facts))


def daemons_in(source: Path) -> list[str]:
    """Asked of the checkout, which need not be the version that is running this build."""
    return run(sys.executable, "-I", "-B", "-c", _LIST_DAEMONS, cwd=source).split()


def _copy(source: Path, folder: str, destination: Path) -> None:
    litter = shutil.ignore_patterns(*_LITTER)
    simulator = {source / path for path in _SIMULATOR}

    def left_out(parent: str, names: list[str]) -> set[str]:
        return litter(parent, names) | {name for name in names if Path(parent, name) in simulator}

    shutil.copytree(source / folder, destination, ignore=left_out)


def _stamp(recipe: Recipe, path: Path) -> None:
    values = {"VERSION": recipe.version, "REVISION": recipe.revision, "BUILT_AT": recipe.built_at}
    assignment = re.compile(rf"^(({'|'.join(values)})\b[^=]*= ).*$", re.MULTILINE)
    path.write_text(assignment.sub(lambda line: line[1] + repr(values[line[2]]), path.read_text()))


def _write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
