"""Turns key presses into a twist (a velocity command).

A terminal does not report key releases, so a key counts as held for as long as it repeats.
"""

import re

from protocols.robot import Twist

# Longer than the pause before a keyboard starts to repeat, which X11 sets to 660 ms.
HOLD_S = 0.7

DIRECTIONS = {
    "w": (1, 0, 0),
    "s": (-1, 0, 0),
    "a": (0, 0, 1),
    "d": (0, 0, -1),
    "q": (1, 0, 1),
    "e": (1, 0, -1),
    "z": (0, 1, 0),
    "c": (0, -1, 0),
}
_ARROWS = {b"A": "w", b"B": "s", b"D": "a", b"C": "d"}
_KEY = re.compile(
    rb"""\x1b(?:\[[0-9;]*|O)(?P<arrow>[A-D])
       | \x1b(?:\[+[0-?]*[ -/]*|O)[@-~]    # A function key.
       | \x1b[!-~]                         # A key with Alt.
       | (?P<plain>.)""",
    re.DOTALL | re.VERBOSE,
)
_UNFINISHED = re.compile(rb"\x1b(?:\[{1,2}[0-?]{0,16}|O)?\Z")


class KeyDecoder:
    """Splits terminal input into keys. Arrows become w, a, s or d; other escapes are dropped."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, typed: bytes) -> list[str]:
        """Return the keys in `typed`, and buffer any unfinished escape sequence at its end.

        The caller must pass b"" when input pauses, so that a buffered Escape is returned as a key.
        """
        data = self._unfinished + typed
        self._unfinished = b""
        if typed and (cut := _UNFINISHED.search(data)):
            self._unfinished = cut[0]
            data = data[: cut.start()]
        keys = [
            key["plain"].lower().decode("latin-1") if key["plain"] else _ARROWS.get(key["arrow"])
            for key in _KEY.finditer(data)
        ]
        return [key for key in keys if key]


class KeyboardDrive:
    def __init__(self, speeds: Twist) -> None:
        self._max = speeds
        self._twist: Twist | None = None
        self._held_until = 0.0

    def press(self, key: str, now: float) -> None:
        """A key that does not steer ends the current twist."""
        self._twist = None
        self._held_until = now + HOLD_S
        if key in DIRECTIONS:
            x, y, yaw = DIRECTIONS[key]
            self._twist = Twist(vx=x * self._max.vx, vy=y * self._max.vy, vyaw=yaw * self._max.vyaw)

    def twist(self, now: float) -> Twist | None:
        return self._twist if now < self._held_until else None
