"""updaterd, with releases to practise on, and the simulator in place of systemd."""

import shlex
import shutil

from ducklib.files import replace_file
from ducksim.services import PYTHON, Duck
from ducksim.updates import boot
from protocols import build_info, release
from protocols.update_settings import ComponentSettings

FLOCK = False

_PUBLISHED = "/srv/releases"


def provision(duck: Duck) -> None:
    layout = duck.layout
    duck.configure(
        "updater.toml",
        {
            "service_manager": "ducksim.updates.service_manager.SimulatedUnits",
            "component": {release.DAEMON: {"source": {"type": "local_dir", "path": _PUBLISHED}}},
        },
    )
    # Outside the releases, which must go on working when this installation moves.
    program = f'#!/bin/sh\nexec {shlex.join([*PYTHON, boot.__name__])} "$@"\n'
    replace_file(layout.resolve("/usr/bin/practice"), program.encode(), 0o755)
    shutil.rmtree(boot.pid_folder(layout), ignore_errors=True)
    published = layout.resolve(_PUBLISHED)
    if not (
        published / (release.manifest_name(build_info.VERSION) + release.SIGNATURE_SUFFIX)
    ).exists():
        from ducksim.updates import sample_releases

        install_dir = layout.resolve(ComponentSettings().install_dir)
        sample_releases.publish(published, layout.config / "trusted_keys/practice.pub", install_dir)
