"""Keeps the robot's calibration in a file outside the release, and hands it to the servo driver."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

from actors.body.joints import JOINTS
from actors.robot.bus.driver import ServoBus
from actors.robot.halt_latch import IO_ROLE
from actors.runtime.actor import Actor
from actors.runtime.rpc_messages import Call
from ducklib.files import read_record, replace_file
from protocols import calibration
from protocols.actor_messages import WorkerRequest
from protocols.calibration import Calibration, CalibrationRecord, CalibrationStatus
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError
from protocols.health import Fault
from protocols.release import CALIBRATION
from protocols.services import Layout

log = logging.getLogger(__name__)


class SaveCalibration(WorkerRequest):
    """The reply is None, or the reason why the file could not be written."""

    record: CalibrationRecord


class CalibrationKeeper:
    """Runs in the control actor. A change is applied only once the I/O worker has stored it."""

    def __init__(self, control: Actor[Any], bus: ServoBus) -> None:
        self._control = control
        self._bus = bus
        self._record = CalibrationRecord()
        self._unreadable: Fault | None = None
        self._saving = False
        try:
            self._record = _read(control.launch.layout) or self._record
        except DocumentError as error:
            self._unreadable = Fault(
                part="the calibration",
                cause=f"cannot be read, and is not applied ({error})",
                next_step='run "robotctl calibrate"',
                disabling=False,
            )
            bus.setup_faults.append(self._unreadable)
        bus.calibrate(self._record.current)

    def serve(self, call: Call[Any]) -> None:
        if call.method == calibration.GET.name:
            self._control.answer(call, self._status())
        elif call.method == calibration.SET.name:
            self._change(call, call.params)
        elif self._record.previous is not None:
            self._change(call, self._record.previous)
        else:
            raise RpcError(Code.PREFLIGHT_FAILED, "there is no earlier calibration to go back to")

    def _status(self) -> CalibrationStatus:
        return CalibrationStatus(
            current=self._record.current,
            previous=self._record.previous,
            torque_off=self._bus.status.all_limp,
            problem=str(self._unreadable) if self._unreadable else None,
        )

    def _change(self, call: Call[Any], wanted: Calibration) -> None:
        names = [joint.name for joint in JOINTS]
        if unknown := wanted.joint_offsets.keys() - names:
            message = f"no joint is called {min(unknown)!r}: choose from {', '.join(names)}"
            raise RpcError(Code.INVALID_PARAMS, message)
        if not self._bus.status.all_limp:
            message = 'the torque must be off: hold the robot, and run "robotctl robot relax"'
            raise RpcError(Code.PREFLIGHT_FAILED, message)
        if self._saving:
            raise RpcError(Code.BUSY, "another calibration is being stored: try again")
        self._saving = True
        record = CalibrationRecord(current=wanted, previous=self._record.current)
        on_reply = partial(self._on_saved, call, record)
        self._control.request_worker(
            IO_ROLE, SaveCalibration(record), on_reply, calibration.SAVE_TIMEOUT_S
        )

    def _on_saved(
        self, call: Call[Any], record: CalibrationRecord, problem: str | RpcError | None
    ) -> None:
        self._saving = False
        if isinstance(problem, RpcError):
            problem = "the disk has not answered: restart robotd, and see which calibration it has"
        if problem:
            self._control.answer(call, RpcError(Code.INTERNAL, f"not applied: {problem}"))
            return
        if self._unreadable:
            self._bus.setup_faults.remove(self._unreadable)
        self._unreadable = None
        self._record = record
        self._bus.calibrate(record.current)
        self._control.answer(call, self._status())


def write(layout: Layout, record: CalibrationRecord) -> str | None:
    """Returns None, or the reason why the file could not be written."""
    path = _path(layout)
    try:
        _set_aside_if_unreadable(layout)
        replace_file(path, record.model_dump_json().encode())
    except OSError as error:
        return f"cannot write {path}: {error.strerror}"
    return None


def _set_aside_if_unreadable(layout: Layout) -> None:
    """An unreadable file may be from a later release, so it is renamed and not overwritten."""
    try:
        _read(layout)
    except DocumentError:
        kept = _path(layout).replace(_path(layout).with_suffix(".json.damaged"))
        log.warning("kept the unreadable calibration as %s", kept)


def _read(layout: Layout) -> CalibrationRecord | None:
    return read_record(CalibrationRecord, _path(layout))


def _path(layout: Layout) -> Path:
    return layout.state / CALIBRATION
