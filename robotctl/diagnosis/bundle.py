"""Builds the support archive. Only the items named here go in: no folder is copied whole."""

import contextlib
import io
import json
import platform
import subprocess
import tarfile
import time
import tomllib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from actors.robot.blackbox.retention import list_recordings
from ducklib.files import open_unless_link, read_last_lines, read_text
from ducklib.safe_text import safe
from protocols import build_info, recording, system, update
from protocols.errors import RpcError
from protocols.services import SERVICES, Layout
from robotctl.address import Address
from robotctl.diagnosis import doctor, snapshot
from robotctl.diagnosis.redaction import MARK, Redactor, is_secret_name, known_secrets

FORMAT_VERSION = 1
LOG_LINES = 2000
MAX_LINE_LENGTH = 2000
RECORDINGS = 5
FOLDER = "ducktroupe-bundle"

PUBLIC_STRING_KEYS = frozenset(
    """
    port mode folder walk roller stand sitstand ground_pick kick_left kick_right roulade get_up
    backend device buses adapter interface microphone speaker bind indicator_led ball_rgb
    version quality sensor link
    service_manager clock topic_prefix service_type allow_users allow_groups
    type repo auto_apply check_interval first_check golden pinned action
    """.split()  # noqa: SIM905
)
"""The settings whose string values are kept. Every other string could be a secret."""


def collect(address: Address, layout: Layout, timeout_s: float) -> dict[str, bytes]:
    """The contents of each file of the archive, by file name."""
    ask = partial(snapshot.call, address, timeout_s)
    queries: dict[str, Callable[[], Any]] = {
        "snapshot": partial(snapshot.take, address, timeout_s),
        "history": partial(ask, update.LOG, update.Log(limit=50)),
        "last_run": partial(ask, update.SHOW, update.Show()),
        **{name: partial(_log, layout, name, ask, timeout_s) for name in SERVICES},
    }
    answers = snapshot.run_in_parallel(queries)
    findings = doctor.examine(answers["snapshot"], layout)
    left_out: list[str] = []
    recordings = dict(_recordings(layout, left_out))
    texts = {f"logs/{name}.log": answers[name] for name in SERVICES}
    texts["doctor.txt"] = doctor.report(findings)
    settings = [layout.config / row.settings_file for row in SERVICES.values() if row.settings_file]
    documents = {
        "bundle.json": _metadata(left_out),
        "doctor.json": findings,
        "answers.json": answers["snapshot"],
        "updates.json": {name: answers[name] for name in ("history", "last_run")},
        "settings.json": {path.stem: _settings(path) for path in settings}
        | {"robotd (owner)": _settings(layout.owner_settings)},
    }
    redactor = Redactor(known_secrets(layout))
    files = {}
    for name, document in documents.items():
        plain = to_jsonable_python(document, fallback=lambda error: {"error": str(error)})
        files[name] = json.dumps(redactor.data(plain), indent=2).encode() + b"\n"
    for name, lines in texts.items():
        cleaned = redactor.text("\n".join(lines)).split("\n")
        files[name] = "".join(f"{safe(line[:MAX_LINE_LENGTH])}\n" for line in cleaned).encode()
    return files | recordings


def archive(files: dict[str, bytes]) -> bytes:
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w:gz", compresslevel=6) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(f"{FOLDER}/{name}")
            member.size = len(data)
            member.mtime = int(time.time())
            tar.addfile(member, io.BytesIO(data))
    return output.getvalue()


def _metadata(left_out: list[str]) -> dict[str, object]:
    return {
        "format_version": FORMAT_VERSION,
        "made_at_unix": int(time.time()),
        "robotctl": build_info.describe(),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        "left_out": left_out,
    }


def _log(layout: Layout, name: str, ask: Callable[..., Any], timeout_s: float) -> list[str]:
    """Reads the log directly, because configd may be down. If that fails, asks configd."""
    try:
        if layout.root == Path("/"):
            lines = _journal(name, timeout_s)
        else:
            lines = read_last_lines(layout.log(name), LOG_LINES)
        if lines:
            return lines
    except subprocess.TimeoutExpired:
        return [f"(no log: journalctl took over {timeout_s:g} s)"]
    except OSError:
        pass
    try:
        return list(ask(system.LOGS, system.LogQuery(unit=name, lines=LOG_LINES)).lines)
    except RpcError as error:
        return [f"(no log: try sudo; {error.message})"]


def _journal(name: str, timeout_s: float) -> list[str]:
    command = ["journalctl", f"--unit={name}.service", f"--lines={LOG_LINES}"]
    command += ["--output=short-iso", "--no-hostname", "--no-pager", "--quiet"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout_s)
    return done.stdout.decode(errors="replace").splitlines()


def _recordings(layout: Layout, left_out: list[str]) -> Iterator[tuple[str, bytes]]:
    try:
        found = list_recordings(recording.folder(layout))
    except FileNotFoundError:
        found = []
    except OSError as error:
        found = []
        left_out.append(f"the recordings ({error.strerror}): try sudo")
    for each in sorted(found, key=lambda each: (each.repeat, -each.number))[:RECORDINGS]:
        data = b""
        with contextlib.suppress(OSError), open_unless_link(each.path) as file:
            data = file.read(recording.MAX_BUFFER_BYTES + 1) or b""
        if data.startswith(b"\x89MCAP") and len(data) <= recording.MAX_BUFFER_BYTES:
            yield f"recordings/{each.path.name}", data
        else:
            left_out.append(f"{each.path.name}: not a recording that can be read")


def _settings(path: Path) -> object:
    """The file is parsed, not copied, because a comment in it could contain a secret."""
    try:
        return _without_secrets("", tomllib.loads(read_text(path)))
    except OSError as error:
        return f"not read: {error.strerror}"
    except (ValueError, RecursionError):
        return "not read: it is not TOML in UTF-8"


def _without_secrets(key: str, value: object) -> object:
    match value:
        case dict():
            return {name: _without_secrets(name, each) for name, each in value.items()}
        case list():
            return [_without_secrets(key, each) for each in value]
        case bool() | int() | float() if not is_secret_name(key):
            return value
        case str() if key in PUBLIC_STRING_KEYS:
            return value
    return MARK
