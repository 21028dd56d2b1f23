"""Runs a daemon of a sample release, which is a release made for trying updates in the simulator.

The daemon runs this installation's code, but reports the sample release's version. The first
command-line argument is the path of the daemon's script in the release.
"""

import os
import sys
import tomllib
from pathlib import Path

from protocols import build_info
from protocols.release import VERSION_FILE
from protocols.services import Layout

BROKEN_MARK = "robotd-crashes"
"""If a release contains a file with this name, its robotd exits at start."""


def pid_folder(layout: Layout) -> Path:
    """The folder of the simulated daemons' pid files. A file stays after its daemon exits."""
    return layout.runtime("units")


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    sys.argv[:2] = [str(program)]
    release = program.parents[1]
    build_info.VERSION = tomllib.loads((release / VERSION_FILE).read_text())["version"]
    pid_file = pid_folder(Layout(release.parents[4])) / program.name
    if "--self-test" in sys.argv and not pid_file.exists():
        # No pid file means that the simulator has not started this daemon. Skip its self-test,
        # because the Python packages that it imports may not be installed.
        return
    if "NOTIFY_SOCKET" in os.environ:  # True only if the simulator started this process.
        pid_file.parent.mkdir(parents=True, exist_ok=True)
        pid_file.write_text(str(os.getpid()))
        if program.name == "robotd" and (release / BROKEN_MARK).exists():
            sys.exit(f"robotd {build_info.VERSION} crashes on purpose, so that it is rolled back")

    from actors.__main__ import main as run_daemon  # Imported after the version is set.

    run_daemon()


if __name__ == "__main__":
    main()
