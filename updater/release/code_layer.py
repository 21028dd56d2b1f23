"""Stages this project's part of a release: its packages, launchers, systemd units and hooks."""

import json
import re
import shutil
from pathlib import Path

from protocols.release import VERSION_FILE
from updater.release.build_spec import BuildSpec, compile_bytecode

_PACKAGES = ("actors", "ducklib", "protocols", "robotctl", "transports", "updater")
_IGNORED = shutil.ignore_patterns("__pycache__", ".*", "*~", "*.orig", "*.rej")
_ACCOUNTS = "setup/etc/sysusers.d/robot.conf"


def stage_code(spec: BuildSpec, layer: Path) -> None:
    for package in _PACKAGES:
        shutil.copytree(spec.source / package, layer / "lib" / package, ignore=_IGNORED)
    (layer / "lib/robotctl/commands/sim.py").unlink(missing_ok=True)  # It needs the simulator.
    _write_build_info(spec, layer / "lib/protocols/build_info.py")
    compile_bytecode(spec, layer)

    deploy = spec.source / "deploy"
    shutil.copytree(deploy / "hooks", layer / "hooks", ignore=_IGNORED)
    for folder in ("config", "etc", "installer", "recovery"):
        shutil.copytree(deploy / folder, layer / "setup" / folder, ignore=_IGNORED)
    shutil.copyfile(deploy / "launcher/boot.py", layer / "boot.py")
    launcher = (deploy / "launcher/launcher.sh").read_text()
    for program in (*daemons_in(spec.source), "robotctl", "robot-python"):
        _write(layer / "bin" / program, launcher, 0o755)
    _stage_units(spec.source, layer)
    _stage_behaviour_templates(deploy / "behaviour", layer)
    members = spec.version_file.model_dump()
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in members.items()]
    _write(layer / VERSION_FILE, "".join(lines))


def daemons_in(source: Path) -> list[str]:
    return sorted(unit.stem for unit in source.glob("deploy/units/*.service"))


def _stage_units(source: Path, layer: Path) -> None:
    """Prepend defaults.conf to each unit. Declare a user for each daemon that has no `User=`."""
    defaults = (source / "deploy/units/defaults.conf").read_text()
    accounts = (layer / _ACCOUNTS).read_text()
    for daemon in daemons_in(source):
        unit = (source / f"deploy/units/{daemon}.service").read_text()
        _write(layer / f"systemd/{daemon}.service", f"{defaults}\n{unit}")
        if not re.search(r"^User=", unit, re.MULTILINE):
            accounts += f"u {daemon} -:robot\n"
    _write(layer / _ACCOUNTS, accounts)


def _stage_behaviour_templates(source: Path, layer: Path) -> None:
    """They stay out of `systemd/`: an older release's hook would fail to remove a template."""
    template = (source / "robot-behaviour@.service").read_text()
    online = (source / "online.conf").read_text()
    folder = layer / "setup/etc/systemd/system"
    _write(folder / "robot-behaviour@.service", template)
    _write(folder / "robot-behaviour-online@.service", f"{template}\n{online}")


def _write_build_info(spec: BuildSpec, path: Path) -> None:
    values = {"VERSION": spec.version, "REVISION": spec.revision, "BUILT_AT": spec.built_at}
    assignment = re.compile(rf"^(({'|'.join(values)})\b[^=]*= ).*$", re.MULTILINE)
    path.write_text(assignment.sub(lambda line: line[1] + repr(values[line[2]]), path.read_text()))


def _write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
