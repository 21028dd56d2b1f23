"""How a caller reaches the robot, and its priority when two callers want to drive."""

from enum import Flag, StrEnum, auto


class Via(Flag):
    """The transports that may carry a method. The service's unix socket (LOCAL) always may."""

    LOCAL = 0
    BLE = auto()
    NETWORK = auto()
    MQTT = auto()


class Priority(StrEnum):
    """Highest first. On the wire it is called `rank`."""

    GAMEPAD = "gamepad"
    LOCAL = "local"
    APP = "app"
    NETWORK = "network"
    FLOCK = "flock"

    def outranks(self, other: "Priority") -> bool:
        return _ORDER[self] < _ORDER[other]


_ORDER = {priority: place for place, priority in enumerate(Priority)}
