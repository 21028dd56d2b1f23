"""Runs a practice release's program: this installation's code, under that release's name."""

import os
import sys
import tomllib
from pathlib import Path

from protocols import build_info
from protocols.release import VERSION_FILE
from protocols.services import Layout

BROKEN_MARK = "robotd-crashes"


def pid_folder(layout: Layout) -> Path:
    """Names each daemon that the simulator runs. Unlike an identity, an entry outlives a crash."""
    return layout.runtime("units")


def main() -> int:
    del sys.argv[0]
    program = Path(sys.argv[0]).resolve()
    release = program.parents[1]
    sys.argv[0] = str(program)
    build_info.VERSION = tomllib.loads((release / VERSION_FILE).read_text())["version"]
    entry = pid_folder(Layout(release.parents[4])) / program.name
    if "--self-test" in sys.argv and not entry.exists():
        return 0  # This run leaves it out, perhaps for want of an optional package.
    if "NOTIFY_SOCKET" in os.environ:  # The simulator started it, and not a person or a self-test.
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_text(str(os.getpid()))
        if program.name == "robotd" and (release / BROKEN_MARK).exists():
            sys.exit(f"robotd {build_info.VERSION} crashes on purpose, so that it is rolled back")

    from actors.__main__ import main as run_daemon

    return run_daemon()


if __name__ == "__main__":
    sys.exit(main())
