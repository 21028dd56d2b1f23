"""The layer of a release that is this project: its packages, launchers, units and hooks."""

import json
import re
import shutil
from pathlib import Path

from protocols.release import VERSION_FILE
from updater.release.build_spec import BuildSpec, compile_bytecode

_PACKAGES = ("actors", "ducklib", "protocols", "robotctl", "transports", "updater")
_SIMULATOR = ("robotctl/commands/sim.py",)
_LITTER = ("__pycache__", ".*", "*~", "*.orig", "*.rej")
_SETUP = ("config", "etc", "recovery")
_ACCOUNTS = "setup/etc/sysusers.d/robot.conf"


def stage_code(recipe: BuildSpec, layer: Path) -> None:
    for package in _PACKAGES:
        _copy(recipe.source, package, layer / "lib" / package)
    _stamp(recipe, layer / "lib/protocols/build_info.py")
    compile_bytecode(recipe, layer)

    deploy = recipe.source / "deploy"
    _copy(deploy, "hooks", layer / "hooks")
    for folder in _SETUP:
        _copy(deploy, folder, layer / "setup" / folder)
    shutil.copyfile(deploy / "launcher/boot.py", layer / "boot.py")
    launcher = (deploy / "launcher/launcher.sh").read_text().replace("@PYTHON@", recipe.python)
    for program in (*daemons_in(recipe.source), "robotctl"):
        _write(layer / "bin" / program, launcher, 0o755)
    _stage_units(recipe.source, layer)
    facts = recipe.version_file.model_dump().items()
    _write(layer / VERSION_FILE, "".join(f"{key} = {json.dumps(value)}\n" for key, value in facts))


def daemons_in(source: Path) -> list[str]:
    return sorted(unit.stem for unit in source.glob("deploy/units/*.service"))


def _stage_units(source: Path, layer: Path) -> None:
    """A unit file is all that a service needs to ship: its account follows from it."""
    defaults = (source / "deploy/units/defaults.conf").read_text()
    accounts = (layer / _ACCOUNTS).read_text()
    for daemon in daemons_in(source):
        unit = (source / f"deploy/units/{daemon}.service").read_text()
        _write(layer / f"systemd/{daemon}.service", f"{defaults}\n{unit}")
        if not re.search(r"^User=", unit, re.MULTILINE):
            accounts += f"u {daemon} -:robot\n"
    _write(layer / _ACCOUNTS, accounts)


def _copy(source: Path, folder: str, destination: Path) -> None:
    litter = shutil.ignore_patterns(*_LITTER)
    simulator = {source / path for path in _SIMULATOR}

    def left_out(parent: str, names: list[str]) -> set[str]:
        return litter(parent, names) | {name for name in names if Path(parent, name) in simulator}

    shutil.copytree(source / folder, destination, ignore=left_out)


def _stamp(recipe: BuildSpec, path: Path) -> None:
    values = {"VERSION": recipe.version, "REVISION": recipe.revision, "BUILT_AT": recipe.built_at}
    assignment = re.compile(rf"^(({'|'.join(values)})\b[^=]*= ).*$", re.MULTILINE)
    path.write_text(assignment.sub(lambda line: line[1] + repr(values[line[2]]), path.read_text()))


def _write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
