"""Starts the program that a launcher in bin/ is named for, using only this release's lib/."""

import importlib
import os
import sys

del sys.argv[0]  # argv[0] is now the launcher's path, which a daemon reports as its `exe`.
folder, _, name = sys.argv[0].rpartition("/bin/")
sys.path.insert(0, f"{folder}/lib")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

program = importlib.import_module("robotctl.__main__" if name == "robotctl" else "actors.__main__")
if name == "robotctl" and sys.argv[1:] == ["--self-test"]:
    sys.exit(0)
sys.exit(program.main())
