"""The wording of each servo bus fault, for the robot's owner.

A fault is logged again when its text changes, so no text may contain a count or a time.
"""

import errno
from collections.abc import Iterable
from typing import NamedTuple

from actors.body.joints import IMU_ID, JOINTS
from protocols.dynamixel import ErrorBit, Register
from protocols.health import Fault

_DEVICE_NAMES = {joint.servo_id: str(joint) for joint in JOINTS}
_DEVICE_NAMES[IMU_ID] = f"the IMU (device {IMU_ID})"
_REBOOT = 'run "robotctl robot reboot-motors"'
_RELAX = 'hold the robot and run "robotctl robot relax"'


class FaultText(NamedTuple):
    cause: str
    next_step: str
    disabling: bool = True

    def about(self, part: str) -> Fault:
        return Fault(part=part, **self._asdict())


BUS = "the servo bus"
SILENT = FaultText(
    "is silent", "waiting for servo power; check the battery, its switch and the bus cable"
)
NOISY = FaultText("is losing many replies", "check the bus cable and its connectors", False)

MISSING = FaultText("is not answering", "check its cable; it is picked up as soon as it answers")
INTERMITTENT = FaultText("answers only some of the time", "check its cable and connectors", False)
UNREAD = FaultText("does not report its temperature", "check its cable and connectors")
LOST_TORQUE = FaultText("has lost torque", f"check its cable, then {_REBOOT}")
RESTARTED = FaultText("restarted by itself", "check its cable and the battery", False)
REPLACED = FaultText("is new, but has the old servo's offset", 'run "robotctl calibrate"', False)
FAR_HOMING_OFFSET = FaultText(
    "has an unusual homing offset, which is kept", "if nobody chose it, set it to 0", False
)
WRONG_MODEL = FaultText("is not an XL330", "fit an XL330-M288 or an XL330-M077")
FROZEN = FaultText("is frozen, repeating one sample", "switch the robot off and on")
NO_ORIENTATION = FaultText("reports no orientation", "switch the robot off and on")

HARDWARE_ERRORS = {
    ErrorBit.OVERLOAD: FaultText(
        "has latched an overload error", f"free the joint, then {_REBOOT}"
    ),
    ErrorBit.HEAT: FaultText("has latched an overheating error", f"let it cool, then {_REBOOT}"),
    ErrorBit.SHOCK: FaultText(
        "has latched an electrical shock error", f"check its cable for a short, then {_REBOOT}"
    ),
    ErrorBit.VOLTAGE: FaultText(
        "has latched an input voltage error", "nothing to do if the battery was full", False
    ),
}


def being_corrected(registers: Iterable[Register]) -> FaultText:
    return FaultText(f"is having its {_names(registers)} corrected", "wait a moment")


def locked_by_torque(registers: Iterable[Register], disabling: bool) -> FaultText:
    cause = f"has the wrong {_names(registers)}, which cannot be corrected under torque"
    return FaultText(cause, _RELAX, disabling)


def correction_failed(registers: Iterable[Register], disabling: bool) -> FaultText:
    return FaultText(f"will not keep the right {_names(registers)}", "replace the servo", disabling)


def unusable_port(code: int | None) -> FaultText:
    if code in (errno.EACCES, errno.EPERM):
        return FaultText("may not be opened", "add robotd's user to the group that owns it")
    if code in (errno.EWOULDBLOCK, errno.EBUSY):
        return FaultText("is held by another program", "waiting for it; stop that program")
    return FaultText(
        "is missing or is no serial port", "waiting for it; check [bus] port in robotd.toml"
    )


def to_faults(texts: Iterable[tuple[int, FaultText]]) -> list[Fault]:
    """One fault for each device and text, or a single fault if every servo has the same text."""
    devices_by_text: dict[FaultText, list[int]] = {}
    for device_id, text in texts:
        devices_by_text.setdefault(text, []).append(device_id)
    faults: list[Fault] = []
    for text, ids in devices_by_text.items():
        all_servos = len(ids) == len(JOINTS) and IMU_ID not in ids
        parts = ["every servo"] if all_servos else [_DEVICE_NAMES[each] for each in sorted(ids)]
        faults += map(text.about, parts)
    return faults


def _names(registers: Iterable[Register]) -> str:
    return ", ".join(register.name for register in registers)
