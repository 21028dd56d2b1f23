"""Suggests a fix for common mistakes behind a TOML or JSON syntax error.

A hint never quotes the line, which may hold a secret.
"""

import json
import re
import unicodedata

# Unicode categories of characters that look like an ASCII space, quote, dash or operator.
_LOOKALIKES = ("Zs", "Zl", "Zp", "Cf", "Pi", "Pf", "Pd", "Sm")
_MAX_SEARCHED_LENGTH = 500

# Each table maps a pattern to a hint. The first pattern that matches the faulty line is used.
_COMMON = {
    r"^\s*```": "remove the ``` lines that were pasted with it",
    r"""[=:]\s*"[A-Za-z]:\\""": "write a Windows path with / in place of \\",
    r"[=:]\s*(True|False|TRUE|FALSE|yes|no)\s*([,}#]|$)": "write true or false, in lower case",
    r"[=:]\s*-?\d+,\d+\s*([,}#]|$)": "write a decimal point, not a comma",
    r"[=:,\[]\s*-?\.\d": "write a 0 before the decimal point",
}
_TOML = {
    r"^\s*(//|;)": "a comment starts with #",
    r"""^[^="'#]*[^\x00-\x7f]""": "put a name with accents in double quotes",
    r"^\s*[\w.-]+\s*:": "write key = value",
    r"=\s*#[0-9a-fA-F]{6}\b": "put a colour in double quotes",
    r"=\s*\(": "write a list in square brackets",
    r"^[^=]*=\s*(#|$)": "give it a value, or remove the line",
    r"^[^=]*=\s*-?[\d.]+ ?[a-zA-Z%]+\s*(#|$)": "write a number without its unit, or text in quotes",
    r"^[^=]*=\s*(?!true\b|false\b)[A-Za-z/~]": "put text in double quotes",
}
_JSON = {
    r"^\s*(//|/\*|#)|[,{\[]\s*(//|/\*)": "JSON has no comments",
    r"^\s*[{\[]?\s*'": "JSON takes double quotes",
}


def hint_for(text: str, error: ValueError) -> str | None:
    if isinstance(error, json.JSONDecodeError):
        row, column = error.lineno, error.colno
        hints = _COMMON | _JSON
        if not text.strip():
            return "the file is empty"
        if text[: error.pos].rstrip().endswith(",") and text.startswith(("}", "]"), error.pos):
            return "remove the comma before the closing bracket"
    elif place := re.search(r"\(at line (\d+), column (\d+)\)$", str(error)):
        row, column = int(place[1]), int(place[2])
        hints = _COMMON | _TOML
    else:
        return None
    line = text.split("\n")[row - 1]
    character = line[column - 1 : column]
    if not character.isascii() and unicodedata.category(character) in _LOOKALIKES:
        return f"that is a {unicodedata.name(character, 'symbol').lower()}: type it again, plainly"
    start = line[:_MAX_SEARCHED_LENGTH]
    return next((hint for pattern, hint in hints.items() if re.search(pattern, start)), None)
