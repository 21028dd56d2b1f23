"""updaterd, with releases to practise on, and the simulator in place of systemd."""

import shlex
import shutil

from actors.runtime.storage import replace_file
from actors.sim.services import PYTHON, Duck
from actors.sim.updates import boot
from protocols import release, stamp
from protocols.update_settings import ComponentSettings

FLOCK = False

_PUBLISHED = "/srv/releases"


def provision(duck: Duck) -> None:
    layout = duck.layout
    duck.configure(
        "updater.toml",
        {
            "service_manager": "actors.sim.updates.units.SimulatedUnits",
            "component": {release.DAEMON: {"source": {"type": "local_dir", "path": _PUBLISHED}}},
        },
    )
    # Outside the releases, which must go on working when this installation moves.
    program = f'#!/bin/sh\nexec {shlex.join([*PYTHON, boot.__name__])} "$@"\n'
    replace_file(layout.resolve("/usr/bin/practice"), program.encode(), 0o755)
    shutil.rmtree(boot.pid_folder(layout), ignore_errors=True)
    published = layout.resolve(_PUBLISHED)
    if not (published / (release.manifest_name(stamp.VERSION) + release.SIGNATURE_SUFFIX)).exists():
        from actors.sim.updates import practice  # Loading it would slow every later start.

        install_dir = layout.resolve(ComponentSettings().install_dir)
        practice.publish(published, layout.config / "trusted_keys/practice.pub", install_dir)
