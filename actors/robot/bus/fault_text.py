"""Every fault of the bus, as its owner reads it. No text changes while its fault lasts."""

import errno
from collections.abc import Iterable
from typing import NamedTuple

from actors.body.joints import IMU_ID, JOINTS
from protocols.dynamixel import Register, Trip
from protocols.health import Fault

_PARTS = {IMU_ID: f"the IMU (device {IMU_ID})"} | {joint.servo_id: str(joint) for joint in JOINTS}
_REBOOT = 'run "robotctl robot reboot-motors"'
_RELAX = 'hold the robot and run "robotctl robot relax"'


class FaultText(NamedTuple):
    cause: str
    next_step: str
    disabling: bool = True

    def of(self, part: str) -> Fault:
        return Fault(part=part, **self._asdict())


BUS = "the servo bus"
SILENT = FaultText(
    "is silent", "waiting for servo power; check the battery, its switch and the bus cable"
)
NOISY = FaultText("is losing many replies", "check the bus cable and its connectors", False)

MISSING = FaultText("is not answering", "check its cable; it is picked up as soon as it answers")
INTERMITTENT = FaultText("answers only some of the time", "check its cable and connectors", False)
LOST_TORQUE = FaultText("has lost torque", f"check its cable, then {_REBOOT}")
RESTARTED = FaultText("restarted by itself", "check its cable and the battery", False)
WRONG_MODEL = FaultText("is not an XL330", "fit an XL330-M288 or an XL330-M077")
FROZEN = FaultText("is frozen, repeating one sample", "switch the robot off and on")
NO_ORIENTATION = FaultText("reports no orientation", "switch the robot off and on")

TRIPS = {
    Trip.OVERLOAD: FaultText("has latched an overload error", f"free the joint, then {_REBOOT}"),
    Trip.HEAT: FaultText("has latched an overheating error", f"let it cool, then {_REBOOT}"),
    Trip.SHOCK: FaultText(
        "has latched an electrical shock error", f"check its cable for a short, then {_REBOOT}"
    ),
    Trip.VOLTAGE: FaultText(
        "has latched an input voltage error", "nothing to do if the battery was full", False
    ),
}


def being_set_up(registers: Iterable[Register]) -> FaultText:
    return FaultText(f"is having its {_names(registers)} corrected", "wait a moment")


def locked(registers: Iterable[Register], disabling: bool) -> FaultText:
    cause = f"has the wrong {_names(registers)}, which cannot be corrected under torque"
    return FaultText(cause, _RELAX, disabling)


def stubborn(registers: Iterable[Register], disabling: bool) -> FaultText:
    return FaultText(f"will not keep the right {_names(registers)}", "replace the servo", disabling)


def unusable_port(code: int | None) -> FaultText:
    if code in (errno.EACCES, errno.EPERM):
        return FaultText("may not be opened", "add robotd's user to the group that owns it")
    if code in (errno.EWOULDBLOCK, errno.EBUSY):
        return FaultText("is held by another program", "waiting for it; stop that program")
    return FaultText(
        "is missing or is no serial port", "waiting for it; check [bus] port in robotd.toml"
    )


def name_parts(troubles: Iterable[tuple[int, FaultText]]) -> list[Fault]:
    """One fault for each device's trouble, or a single one if all the servos share it."""
    sufferers: dict[FaultText, list[int]] = {}
    for device_id, trouble in troubles:
        sufferers.setdefault(trouble, []).append(device_id)
    faults: list[Fault] = []
    for trouble, ids in sufferers.items():
        everyone = len(ids) == len(JOINTS) and IMU_ID not in ids
        parts = ["every servo"] if everyone else [_PARTS[each] for each in sorted(ids)]
        faults += map(trouble.of, parts)
    return faults


def _names(registers: Iterable[Register]) -> str:
    return ", ".join(register.name for register in registers)
