"""Describes a release to build (checkout, version and board), and runs the build's tools."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from protocols.release import CALIBRATION, OWNER_SETTINGS, VersionFile, is_version

ARCHITECTURES = {"aarch64": "arm64", "x86_64": "amd64"}
"""Each with its name in Debian."""
PYTHONS = {"3.11": "bookworm", "3.12": None, "3.13": "trixie"}
"""Each with the Debian suite that a release takes it from. With none, the board must have it."""
LOCK_FILE = "requirements.lock"


class ReleaseError(Exception):
    """A release cannot be made. The message says why, and what to do."""


@dataclass(frozen=True)
class BuildSpec:
    source: Path
    version: str
    arch: str
    python: str
    revision: str | None = None
    built_at: str | None = None
    compiler: Path | None = None
    """A Python of this minor version that runs on the build machine."""

    def __post_init__(self) -> None:
        if not is_version(self.version):
            raise ReleaseError(f"{self.version!r} is not a version such as 1.2.3 or 1.2.3-rc.1")
        if self.arch not in ARCHITECTURES:
            raise ReleaseError(f"cannot build for {self.arch}: use {' or '.join(ARCHITECTURES)}")
        if self.python not in PYTHONS:
            raise ReleaseError(f"cannot build for Python {self.python}: use {', '.join(PYTHONS)}")
        if self.revision and not re.fullmatch(r"[A-Za-z0-9_.+/-]{1,100}", self.revision):
            raise ReleaseError(f"the revision {self.revision!r} does not look like a commit's name")
        if not (self.source / LOCK_FILE).is_file() or not (self.source / "deploy").is_dir():
            message = f"{self.source} is not a ducktroupe checkout: name one with --source"
            raise ReleaseError(message)

    @property
    def debian_suite(self) -> str | None:
        return PYTHONS[self.python]

    @property
    def python_abi(self) -> str:
        return f"cpython-{self.python.replace('.', '')}"

    @property
    def version_file(self) -> VersionFile:
        return VersionFile(
            version=self.version,
            revision=self.revision,
            built_at=self.built_at,
            python_abi=self.python_abi,
            platform=f"linux-{self.arch}",
            reads=(OWNER_SETTINGS, CALIBRATION),
        )

    def interpreter(self) -> str:
        """A Python of the release's minor version. Bytecode differs between minor versions."""
        if self.compiler:
            return str(self.compiler)
        if self.python_abi == sys.implementation.cache_tag:
            return sys.executable
        program = shutil.which(f"python{self.python}")
        if program is None:
            raise ReleaseError(f"python{self.python} is not on PATH, and the bytecode needs it")
        # `program` may be a wrapper, such as a pyenv shim, that depends on environment variables.
        # Ask it for the path of the real interpreter.
        return run_tool(program, "-c", "import sys; print(sys.executable)").strip()


def build_time(epoch: str | None) -> str | None:
    """Format SOURCE_DATE_EPOCH. The real time is never used, so that builds are reproducible."""
    if not epoch:
        return None
    if not re.fullmatch(r"[0-9]{1,10}", epoch):
        raise ReleaseError(f"SOURCE_DATE_EPOCH={epoch} is not a number of seconds")
    return datetime.fromtimestamp(int(epoch), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def run_tool(
    *command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None
) -> str:
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode:
        output = (done.stdout + done.stderr).strip()[-2000:]
        raise ReleaseError(f"{Path(command[0]).name} failed:\n{output}")
    return done.stdout


def compile_bytecode(spec: BuildSpec, layer: Path, folder: str = "lib") -> None:
    """Compile ahead of time, because a board never writes bytecode.

    Python is told not to check the bytecode against its source. The usual check compares
    modification times, which a release does not preserve.
    """
    run_tool(
        *(spec.interpreter(), "-B", "-P", "-S", "-W", "ignore", "-m", "compileall", "-q", "-f"),
        *("--invalidation-mode", "unchecked-hash", folder),
        cwd=layer,
        env={k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}
        | {"PYTHONHASHSEED": "0"},
    )
