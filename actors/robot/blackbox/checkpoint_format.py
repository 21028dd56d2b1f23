"""Converts a ControllerState between its nested JSON and the flat JSON in a recording file."""

from functools import reduce
from operator import getitem
from typing import Any

Json = dict[str, Any]

MEMBERS = {
    "condition": "bus_status",
    "sample": "sample",
    "clearance": "clearance",
    "ending": "stop",
    "_ending_since": "stop_began_at",
    "_lost_reads": "lost_reads",
    "_last_step_at": "last_step_at",
    "_gauges_due_at": "monitors_due_at",
    "_inherited": "warm_start",
    "authority.halted_by": "orders.halted_by",
    "authority._leases": "arbiter.leases",
    "authority.pushes": "arbiter.requests",
    "steering._asked": "filter.setpoint",
    "steering._slewed_head": "filter.rate_limited_head",
    "steering.head": "filter.head",
    "steering.pose": "filter.pose",
    "steering.mouth": "filter.mouth",
    "steering.command": "filter.output",
    "thermostat.level": "thermal.level",
    "battery.volts": "battery.volts",
    "battery.empty": "battery.empty",
    "battery._low_readings": "battery.low_readings",
    "odometer.position": "odometer.position",
    "odometer.yaw": "odometer.yaw",
    "odometer._from_imu": "odometer.imu_to_world",
    "odometer._corners": "odometer.sole_corners",
    "posture.stage": "motion.current",
    "posture.enabled": "motion.enabled",
    "posture.homed": "motion.homed",
    "posture.targets": "motion.targets",
    "posture._gain": "motion.gain",
    "posture._ticks": "motion.ticks",
    "posture._start": "motion.ramp_start",
    "posture.falls.fallen._count": "motion.falls.fallen_ticks",
    "posture.falls.toppling._count": "motion.falls.toppling_ticks",
    "posture.falls.at_rest._count": "motion.falls.still_ticks",
    "posture.performer.mode": "runner.mode",
    "posture.performer.cues": "runner.queue",
    "posture.performer.memory": "runner.recurrent_state",
    "posture.performer._gait_activity": "runner.gait_activity",
    "posture.performer._underway": "runner.underway",
    "posture.performer._tick": "runner.phase_ticks",
    "posture.performer._in_seat": "runner.sat_down",
    "posture.performer._heed": "runner.command_blend",
    "posture.performer._still_ticks": "runner.still_ticks",
    "posture.performer._steady_ticks": "runner.steady_ticks",
    "posture.performer._pipeline._obs": "runner.inference.observation",
    "posture.performer._pipeline._targets": "runner.inference.targets",
}
"""Maps each key of the flat JSON to its path in the nested JSON. The keys are part of the recording
file's format, so they must not change."""
OPTIONAL_MEMBERS = {
    "orders.relax": "orders.relax",
    "orders.power_off": "orders.power_off",
    "orders.last_stop": "orders.last_stop",
    "authority.unknown_callers": "arbiter.unknown_callers",
    "inherited_sample": "inherited_sample",
    "battery.last_reading": "battery.last_reading",
    "goals.running": "goals.running",
    "goals.ended": "goals.ended",
} | {
    path: path
    for path in (
        *("filter.head_alpha", "filter.walking", "runner.seated_ticks", "runner.twist_ticks_left"),
        *("motion.from_seat", "motion.get_up_attempts", "motion.got_up", "motion.parked"),
        *("motion.falls.upright_ticks", "motion.falls.armed", "holds_still"),
    )
}
"""Like MEMBERS, but a recording from an older release lacks these."""
_ALL_MEMBERS = MEMBERS | OPTIONAL_MEMBERS


def flatten(nested: Json) -> Json:
    paths = _ALL_MEMBERS.items()
    flat: Json = {name: reduce(getitem, path.split("."), nested) for name, path in paths}
    if nested["warm_start"]:
        # Older releases read the position, yaw and mode from `_inherited`, so repeat them there.
        stance, deadline = nested["warm_start"]
        repeated = {name: nested["odometer"][name] for name in ("position", "yaw")}
        flat["_inherited"] = [{**stance, **repeated, "mode": nested["runner"]["mode"]}, deadline]
    return flat


def nest(flat: Json) -> Json:
    nested: Json = {}
    present = {name: path for name, path in OPTIONAL_MEMBERS.items() if name in flat}
    for name, path in (MEMBERS | present).items():
        *parents, leaf = path.split(".")
        reduce(lambda parent, key: parent.setdefault(key, {}), parents, nested)[leaf] = flat[name]
    return nested


def flatten_schema(schema: Json) -> Json:
    """The JSON schema of the flat form, given that of the nested form with no `$ref` in it."""
    properties = {
        name: reduce(lambda parent, key: parent["properties"][key], path.split("."), schema)
        for name, path in _ALL_MEMBERS.items()
    }
    return {"type": "object", "properties": properties, "required": list(MEMBERS)}
