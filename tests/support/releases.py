"""Small signed releases for tests, and a fake board with a scripted robotd to install them on."""

import hashlib
import io
import json
import tarfile
from pathlib import Path

import minisign
import zstandard

from protocols import robot
from protocols.errors import RpcError
from protocols.file_parsing import parse_toml
from protocols.health import Fault, Health
from protocols.services import Layout
from protocols.update import ApplyOptions, Phase
from protocols.update_settings import UpdaterSettings
from updater.component import InstalledComponent
from updater.engine import Engine
from updater.file_operations import Disk
from updater.injected_dependencies import Environment, UnitError, UnitSettingsError
from updater.status import status_of

UNIT = "[Service]\nExecStart=/opt/robot/daemon/current/bin/robot\n[Install]\n"
LOCAL_SOURCE = 'source = { type = "local_dir", path = "/published" }'
WORKING_ROBOTD = {
    "robot.mode": robot.Mode(mode="walk"),
    "robot.policies": robot.Policies(mode="walk", enabled=False, slots=()),
    "robot.safeToRestart": robot.RestartSafety(safe=True),
    "robot.move": robot.CommandResult(accepted=True),
    "robot.enable": robot.CommandResult(accepted=True),
    "robot.stop": robot.CommandResult(accepted=True),
}


def script(body):
    return f"#!/bin/sh\n{body}\n"


def member(name, data=b"", **attributes):
    data = data.encode() if isinstance(data, str) else data
    info = tarfile.TarInfo(name)
    info.size = len(data)
    info.mode = 0o755 if data.startswith(b"#!") else 0o644
    for attribute, value in attributes.items():
        setattr(info, attribute, value)
    return info, data


def tar_of(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for info, data in members:
            tar.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def files_of(version):
    return {
        "version.toml": f'version = "{version}"\n',
        "bin/robot": script(f"echo {version}"),
        "systemd/robotd.service": UNIT,
        "lib/dependency.so": "the same in every release",
    }


class Publisher:
    """Writes the published format by itself, sharing no code with the release builder."""

    def __init__(self, folder):
        self.folder = folder
        self.keys = minisign.KeyPair.generate()
        folder.mkdir(parents=True, exist_ok=True)

    def sign(self, name, prehash=True):
        signature = self.keys.secret_key.sign((self.folder / name).read_bytes(), prehash=prehash)
        (self.folder / f"{name}.minisig").write_bytes(bytes(signature))

    def publish(self, version, files=(), *, extra=(), artifact=None, reuse=False, **manifest):
        """Files under lib/ count as dependencies. A file given as None is left out."""
        files = {**files_of(version), **dict(files)}
        members = [member(name, data) for name, data in files.items() if data is not None]
        name = f"daemon-{version}.tar.zst"
        whole = self._write(name, artifact or zstandard.compress(tar_of([*members, *extra])))
        self.sign(name)
        if reuse:
            code = [each for each in members if not each[0].name.startswith("lib/")]
            index = "".join(_index_line(*each, each in code) for each in members).encode()
            manifest["reuse"] = {
                "index": self._write(f"daemon-{version}.index.zst", zstandard.compress(index)),
                "code": self._write(
                    f"daemon-{version}.code.tar.zst", zstandard.compress(tar_of(code))
                ),
            }
        head = {"channel": "daemon", "version": version, "sig_url": f"{name}.minisig"}
        for name in (f"{version}.manifest.json", "manifest.json"):
            self._write(name, json.dumps({**head, **whole, **manifest}).encode())
            self.sign(name)
        return self.folder / whole["url"]

    def _write(self, name, data):
        (self.folder / name).write_bytes(data)
        return {"url": name, "sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}


def _index_line(info, data, in_code):
    entry = {"path": info.name, "sha256": hashlib.sha256(data).hexdigest(), "size": info.size}
    return json.dumps({**entry, "executable": info.mode == 0o755, "in_code": in_code}) + "\n"


class NoFlushDisk(Disk):
    """Reports flushes without doing them, as they would wait for every other test's files."""

    def flush(self, path):
        self.step("flush", path)

    def flush_all(self, path):
        self.step("flush_all", path)


class Board:
    """Stands in for robotd and the service manager, in virtual time.

    A release's `behaviour` file says how its robotd behaves once it has been restarted.
    """

    def __init__(self, root, top="", component=LOCAL_SOURCE):
        self.root = root
        self.layout = Layout(root)
        self.install_dir = root / "opt/robot/daemon"
        self.publisher = Publisher(root / "published")
        self.publish = self.publisher.publish
        self.keys = root / "etc/robot/trusted_keys"
        self.keys.mkdir(parents=True, exist_ok=True)
        (self.keys / "release.pub").write_bytes(bytes(self.publisher.keys.public_key))
        self.configure(top, component)
        self.now = 1_800_000_000.0
        self.restarted_at = 0.0
        self.behaviour = ""
        self.dead_parts = []
        """The hardware that is broken, whichever release is live."""
        self.mistyped_units = set()
        self.token = None
        self.answers = {}
        self.calls = []
        self.progress = []

    def configure(self, top="", component=LOCAL_SOURCE):
        text = f"{top}\n[component.daemon]\n{component}\n"
        (self.layout.config / "updater.toml").write_text(text)
        self.settings = parse_toml(UpdaterSettings, text.encode(), "updater.toml")
        self.component = InstalledComponent("daemon", self.settings, self.layout, NoFlushDisk())

    def engine(self, disk=None, component="daemon"):
        clocks = dict.fromkeys(("clock", "wall_clock"), lambda: self.now)
        env = Environment(self, self, self.progress.append, self.token, sleep=self.sleep, **clocks)
        disk = disk or NoFlushDisk()
        return Engine(InstalledComponent(component, self.settings, self.layout, disk), env)

    def apply(self, target="latest", disk=None, **options):
        return self.engine(disk).apply(target, ApplyOptions(**options), "a test")

    def install(self, version, files=(), **manifest):
        self.publish(version, files, **manifest)
        return self.apply()

    @property
    def live(self):
        return self.component.store.current

    def log(self):
        return [(e.from_, e.to, e.outcome.kind) for e in self.component.history.entries()]

    def runs_from(self, daemon, version):
        exe = self.install_dir.resolve() / "releases" / version / "bin" / daemon
        self.layout.runtime(daemon).mkdir(parents=True, exist_ok=True)
        identity = {"service": daemon, "version": version, "exe": str(exe), "pid": 1}
        self.layout.identity(daemon).write_text(json.dumps(identity))

    def sleep(self, seconds):
        self.now += seconds

    def restart(self, unit):
        self.calls.append(("restart", unit))
        if unit in self.mistyped_units or (self.install_dir / f"current/{unit}.refuses").exists():
            raise UnitSettingsError("it refuses its settings: unknown key 'rnage'")
        if unit == "robotd.service":
            behaviour = self.install_dir / "current/behaviour"
            self.behaviour = behaviour.read_text() if behaviour.exists() else ""
            self.restarted_at = self.now
            if self.behaviour == "crashes":
                raise UnitError("the control process exited with an error")
        return True

    def signal(self, unit, signal):
        self.calls.append((signal, unit))
        return True

    def restart_later(self, units):
        self.calls.append(("later", *units))

    def cancel_later(self):
        self.calls.append(("cancel",))

    def status(self):
        return status_of(self.component, Phase.IDLE, self.now)

    def ask(self, method, params=None):
        if isinstance(answer := self.answers.get(method.name), RpcError):
            raise answer
        if method.name in self.answers:
            return answer
        starting = "slow" in self.behaviour and self.now < self.restarted_at + 25
        if self.behaviour in ("crashes", "silent") or starting:
            return None
        if method is robot.HEALTH:
            return self._health()
        if "hangs" in self.behaviour or f"deaf to {method.name}" in self.behaviour:
            return None
        return WORKING_ROBOTD.get(method.name)

    def _health(self):
        if self.behaviour == "unhealthy":
            return Health(healthy=False, reason="the loop is stalled")
        parts = ["the servo bus"] if "degraded" in self.behaviour else self.dead_parts
        faults = [Fault(part=part, cause="is silent", next_step="check it") for part in parts]
        if faults:
            return Health(healthy=False, degraded=True, reason=str(faults[0]), faults=faults)
        return Health(healthy=True)


def contents(folder: Path):
    """Every file and link below a folder, by its relative path."""
    return {
        str(path.relative_to(folder)): str(path.readlink())
        if path.is_symlink()
        else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }
