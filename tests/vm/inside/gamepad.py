"""An Xbox-like gamepad made with uinput, which the guest's programs see as a real event device."""

import fcntl
import os
import struct

AXES = {"left_x": 0, "left_y": 1, "left_trigger": 2, "right_x": 3, "right_y": 4, "right_trigger": 5}
BUTTONS = range(0x130, 0x13F)

_SYNC = 0
_KEY = 1
_ABSOLUTE = 3
# The ioctl requests from linux/uinput.h.
_SET_EVENT = 0x40045564
_SET_KEY = 0x40045565
_SET_AXIS = 0x40045567
_SET_UP = 0x405C5503
_SET_UP_AXIS = 0x401C5504
_CREATE = 0x5501
_USB = 3


class Gamepad:
    def __init__(self):
        self._fd = os.open("/dev/uinput", os.O_WRONLY)
        for kind in (_KEY, _ABSOLUTE):
            fcntl.ioctl(self._fd, _SET_EVENT, kind)
        for button in BUTTONS:
            fcntl.ioctl(self._fd, _SET_KEY, button)
        for name, axis in AXES.items():
            limits = (0, 1023) if name.endswith("trigger") else (-32768, 32767)
            fcntl.ioctl(self._fd, _SET_AXIS, axis)
            fcntl.ioctl(self._fd, _SET_UP_AXIS, struct.pack("H6i", axis, 0, *limits, 0, 0, 0))
        fcntl.ioctl(self._fd, _SET_UP, struct.pack("4H80sI", _USB, 1, 1, 1, b"Test pad", 0))
        fcntl.ioctl(self._fd, _CREATE)

    def tilt(self, axis, value):
        for event in ((_ABSOLUTE, AXES[axis], value), (_SYNC, 0, 0)):
            os.write(self._fd, struct.pack("llHHi", 0, 0, *event))

    def close(self):
        os.close(self._fd)
