"""Starts the program that a launcher in bin/ is named for, using only this release's lib/."""

import importlib
import os
import sys

del sys.argv[0]  # argv[0] is now the launcher's path, which a daemon reports as its `exe`.
folder, _, name = sys.argv[0].rpartition("/bin/")
sys.path.insert(0, f"{folder}/lib")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if name == "robot-python":
    # An interpreter that takes every usual argument, and sees this release's packages.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [sys.path[0], os.getenv("PYTHONPATH")]))
    os.execv(sys.executable, [sys.executable, "-B", *sys.argv[1:]])

program = importlib.import_module("robotctl.__main__" if name == "robotctl" else "actors.__main__")
if name == "robotctl" and sys.argv[1:] == ["--self-test"]:
    sys.exit(0)
sys.exit(program.main())
