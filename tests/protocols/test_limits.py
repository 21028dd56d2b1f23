"""docs/limits.md against the code. The limits that need a daemon are tried in its own tests."""

import io
import json
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

from protocols import consent, flock, net, rpc, services
from protocols.documents import DocumentError, parse_toml
from protocols.errors import RpcError
from protocols.fleet import Fleet
from protocols.lines import LineSplitter
from robotctl.cli.exits import CommandError
from robotctl.cli.secret import read_secret

PAGE = (Path(__file__).parents[2] / "docs/limits.md").read_text()
KIB, MIB = 2**10, 2**20

STATED = [
    ("transports.unix.actor:MAX_CLIENTS", 1, "Clients of one socket | {}"),
    ("transports.unix.connection:MAX_UNSENT_BYTES", KIB, "a client has not read | {} KiB"),
    ("protocols.services:MAX_SOCKET_PATH_BYTES", 1, "A socket's path | {} bytes"),
    ("transports.web.port:MAX_CONNECTIONS", 1, "Connections to a port | {},"),
    ("transports.web.port:MAX_FROM_ONE_ADDRESS", 1, "and {} from one address"),
    ("transports.unix.relay:MAX_WAITING", 1, "one lane of a service | {} "),
    ("transports.websocket.channel:MAX_UNSENT_BYTES", MIB, "a peer has not read | {} MiB"),
    ("transports.webrtc.signalling:MAX_SIGNALS", 1, "messages in a session | {} "),
    ("protocols.ble:MAX_REQUEST_BYTES", KIB, "A request | {} KiB"),
    ("protocols.ble:MAX_REPLY_BYTES", KIB, "An answer | {} KiB"),
    ("protocols.net:MAX_NETWORKS", 1, "A scan | {} networks"),
    ("protocols.system:MAX_NAME_LENGTH", 1, "The robot's name | {} characters"),
    ("protocols.consent:MAX_TOKENS", 1, "Tokens | {},"),
    ("protocols.release:MAX_ZSTD_WINDOW_BYTES", MIB, "path | {} MiB"),
    ("updater.history:MAX_ENTRIES", 1, "transcripts | {} entries"),
    ("protocols.flock_messages:MAX_MESSAGE_BYTES", KIB, "A bus message | {} KiB"),
    ("transports.mqtt.rpc:MAX_REQUEST_BYTES", KIB, "over MQTT | {} KiB"),
    ("actors.robot.policy.network:MAX_FILE_BYTES", MIB, "A policy | {} MiB"),
    ("protocols.recording:MAX_FILE_BYTES", MIB, "A recording to replay | {} MiB"),
]


def request(line, service=services.ROBOTD):
    (whole,) = LineSplitter(service.max_line_bytes).feed(line + b"\n")
    if isinstance(parsed := rpc.parse_request(whole), rpc.Malformed):
        raise parsed.error


def long_line(size, service=services.ROBOTD):
    request(b'{"jsonrpc":"2.0","method":"hello"}'.ljust(size), service)


def nested_line(levels):
    params = json.loads("[" * (levels - 1) + "]" * (levels - 1))
    request(json.dumps({"jsonrpc": "2.0", "method": "hello", "params": params}).encode())


def fleet(names):
    text = "".join(f'[robots.{name}]\naddress = "duck"\n' for name in names)
    parse_toml(Fleet, text.encode(), "fleet.toml")


def secret(size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x" * size)))
        read_secret("password")


def names(count):
    return [f"d{number}" for number in range(count)]


TRIED = {
    "A request line | 64 KiB": (64 * KIB, long_line),
    "updaterd, 1 MiB": (MIB, lambda size: long_line(size, services.UPDATERD)),
    "every transport | 32 levels": (32, nested_line),
    "An SSID | 32 bytes": (32, lambda size: net.FORGET.decode_params({"ssid": "x" * size})),
    "64, with names of 40": (40, lambda n: consent.REVOKE_TOKEN.decode_params({"name": "x" * n})),
    "A TALK | 400": (400, lambda size: flock.TALK.decode_params({"text": "é" * size})),
    "Members of a run | 256": (256, lambda n: flock.RUN.decode_params({"members": names(n)})),
    "Robots in a fleet | 128": (128, lambda count: fleet(names(count))),
    "128, with names of 40": (40, lambda size: fleet(["x" * size])),
    "or a store | 1 MiB": (MIB, lambda size: parse_toml(Fleet, b"#" * size, "fleet.toml")),
    "on stdin | 4 KiB": (4 * KIB, secret),
}


@pytest.mark.parametrize(("constant", "unit", "words"), STATED)
def test_the_page_states_the_limit_that_the_code_has(constant, unit, words):
    assert words.format(resolve_name(constant) // unit) in PAGE


@pytest.mark.parametrize("words", TRIED)
def test_input_at_a_limit_passes_and_past_it_is_refused_with_the_number(words):
    limit, attempt = TRIED[words]
    assert words in PAGE
    attempt(limit)
    for size in (limit + 1, 10 * limit):
        with pytest.raises((RpcError, DocumentError, CommandError), match=str(limit)):
            attempt(size)
