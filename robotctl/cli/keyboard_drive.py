"""Turns keys into a twist. A terminal reports no release, so a key counts while it repeats."""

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


class Keys:
    """Splits input into keys. An arrow reads as its letter, and other sequences as nothing."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, typed: bytes) -> list[str]:
        """Feed it nothing after a quiet spell, which tells a lone Escape from a cut sequence."""
        data, self._unfinished = self._unfinished + typed, b""
        if typed and (cut := _UNFINISHED.search(data)):
            data, self._unfinished = data[: cut.start()], cut[0]
        keys = [
            key["plain"].lower().decode("latin-1") if key["plain"] else _ARROWS.get(key["arrow"])
            for key in _KEY.finditer(data)
        ]
        return [key for key in keys if key]


class KeyboardDrive:
    def __init__(self, speed: float, turn: float) -> None:
        self._full = Twist(vx=speed, vy=speed, vyaw=turn)
        self._twist: Twist | None = None
        self._until = 0.0

    def press(self, key: str, now: float) -> None:
        """Any key that does not steer lets go."""
        self._twist, self._until = None, now + HOLD_S
        if key in DIRECTIONS:
            (x, y, yaw), full = DIRECTIONS[key], self._full
            self._twist = Twist(vx=x * full.vx, vy=y * full.vy, vyaw=yaw * full.vyaw)

    def twist(self, now: float) -> Twist | None:
        return self._twist if now < self._until else None
