"""Escapes the characters with which a user's text could forge or reorder a log or a terminal."""

import unicodedata

_UNSAFE_CATEGORIES = ("Cc", "Cf", "Cs", "Zl", "Zp")
_JOINERS = "\u200c\u200d"


def safe(text: object) -> str:
    """The text on one line, with control, direction and other format characters escaped."""
    line = str(text)
    if line.isprintable():
        return line
    return "".join(ascii(c)[1:-1] if _is_unsafe(line, at) else c for at, c in enumerate(line))


def _is_unsafe(line: str, at: int) -> bool:
    if line[at] in _JOINERS and 0 < at < len(line) - 1:
        # Emoji and some scripts need a zero-width joiner between two of their characters.
        return any(c.isascii() or not c.isprintable() for c in (line[at - 1], line[at + 1]))
    return unicodedata.category(line[at]) in _UNSAFE_CATEGORIES
