"""Damages valid input, by changing its bytes or its JSON values. A seed repeats the damage."""

import contextlib
import json

ODD_BYTES = [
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
            return json.dumps(_mutate_json(random, json.loads(sample))).encode()
    data = bytearray(sample)
    for _ in range(random.choice((1, 1, 2, 5))):
        at = random.randint(0, len(data))
        span = slice(at, at + random.choice((0, 1, 1, 4, 40)))
        data[span] = random.choice(
            (b"", random.randbytes(1), random.choice(ODD_BYTES), data[span] * 2)
        )
    return bytes(data)


def _mutate_json(random, value):
    """Replace, remove or add one member of a JSON value, at any depth."""
    if not value or not isinstance(value, dict | list) or random.random() < 0.1:
        return random.choice(ODD_VALUES)
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    chance = random.random()
    if chance < 0.1:
        del value[key]
    elif chance < 0.2 and isinstance(value, dict):
        value[str(random.choice(ODD_VALUES))] = value[key]
    else:
        value[key] = _mutate_json(random, value[key])
    return value
