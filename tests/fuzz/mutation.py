"""Damages good input, by its bytes or by its JSON values, the same way for the same seed."""

import contextlib
import json

SPLINTERS = [
    *(b"\0", b"\xff", b"\xc3", b"\xef\xbb\xbf", b"\xff\xff\xfd", b"\n", b"\r", b"\\", b"\\ud800"),
    *(b'"', b"'", b"[" * 40, b"{", b"}", b"]", b",", b".", b"=", b":", b"#", b"-", b"@", b"%"),
    *(b"1e999", b"NaN", b"9" * 5000, "\u2028".encode(), "²".encode()),
]
ODD_VALUES = [
    *(None, True, 0, -1, 2**31, 2**63 - 1, 2**64, 10**400, 0.5, 1e308, -1e308, 5e-324),
    *(
        "",
        " ",
        "\0",
        "\ud800",
        "🦆",
        "../..",
        "[",
        "x" * 3000,
        [],
        [[]],
        [None] * 300,
        {},
        {"": {}},
    ),
]


def mutate(random, sample):
    if random.random() < 0.5:
        with contextlib.suppress(ValueError):
            return json.dumps(_swap(random, json.loads(sample))).encode()
    data = bytearray(sample)
    for _ in range(random.choice((1, 1, 2, 5))):
        at = random.randint(0, len(data))
        span = slice(at, at + random.choice((0, 1, 1, 4, 40)))
        data[span] = random.choice(
            (b"", random.randbytes(1), random.choice(SPLINTERS), data[span] * 2)
        )
    return bytes(data)


def _swap(random, value):
    """With one member, at any depth, replaced, removed or added."""
    if not value or not isinstance(value, dict | list) or random.random() < 0.1:
        return random.choice(ODD_VALUES)
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    chance = random.random()
    if chance < 0.1:
        del value[key]
    elif chance < 0.2 and isinstance(value, dict):
        value[str(random.choice(ODD_VALUES))] = value[key]
    else:
        value[key] = _swap(random, value[key])
    return value
