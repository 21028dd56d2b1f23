"""The limits page against the code. The limits that need a daemon are tried in its own tests."""

import io
import json
import re
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

from protocols import consent, flock, net, rpc, services
from protocols.errors import RpcError
from protocols.file_parsing import DocumentError, parse_toml
from protocols.fleet_file import Fleet
from protocols.line_splitter import LineSplitter
from robotctl.cli.exit_codes import CommandError
from robotctl.cli.secret_input import read_secret

PAGE = (Path(__file__).parents[2] / "docs/reference/limits.md").read_text()
KIB, MIB = 2**10, 2**20

# The page's words, and for each `{}` in them a constant: in bytes or seconds, as the unit says.
STATED = {
    "Clients of one socket | {} ": "transports.unix.call_router:MAX_CLIENTS",
    "wait on one connection | {} KiB": "transports.rpc.limits:MAX_QUEUED_BYTES",
    "a client has not read | {} KiB": "transports.rpc.limits:UNIX_SOCKET.congested_bytes",
    "A socket's path | {} bytes": "protocols.services:MAX_SOCKET_PATH_BYTES",
    "to a port | {}, and {} from": "transports.web.listener:MAX_CONNECTIONS MAX_FROM_ONE_ADDRESS",
    "Time to send a request | {} s": "transports.web.listener:REQUEST_TIMEOUT_S",
    "besides those | {} ": "transports.remote.client_registry:MAX_ORDERS_ONLY",
    "pongs included | {} s": "transports.websocket.connection:SILENCE_S",
    "waiting for one service | {};": "transports.rpc.forwarder:MAX_WAITING",
    "read | {} KiB; {} MiB": (
        "transports.rpc.limits:WEBSOCKET.congested_bytes WEBSOCKET.max_unsent_bytes"
    ),
    "session to connect | {} s": "transports.webrtc.signalling:CONNECT_S",
    "messages in a session | {} ": "protocols.web_wire_formats:MAX_SIGNALS",
    "`/frame` at once | {} ": "transports.web.routes:MAX_STILLS",
    "A request | {} KiB": "protocols.ble:MAX_REQUEST_BYTES",
    "An answer | {} KiB": "protocols.ble:MAX_REPLY_BYTES",
    "output | {} KiB; {} KiB": "transports.rpc.limits:BLE.congested_bytes BLE.max_unsent_bytes",
    "PINs | {} | A lock of {} s": "transports.ble.pin_lockout:ATTEMPTS FIRST_LOCK_S",
    "up to {} minutes": "transports.ble.pin_lockout:LONGEST_LOCK_S",
    "is being checked | {} ": "transports.ble.session:MAX_HELD_LINES",
    "give the PIN | {} minutes": "transports.ble.session:LOGIN_S",
    "both directions | {} minutes": "transports.ble.session:IDLE_S",
    "A scan | {} networks": "protocols.net:MAX_NETWORKS",
    "bonding | {} s, then {} s": "protocols.pad:MAX_SEARCH_S BOND_TIMEOUT_S",
    "The robot's name | {} characters": "protocols.system:MAX_NAME_LENGTH",
    "Tokens | {},": "protocols.consent:MAX_TOKENS",
    "A log | {} lines, {} KiB": "protocols.system:MAX_LOG_LINES MAX_LOG_BYTES",
    "path | {} MiB": "protocols.release:MAX_ZSTD_WINDOW_BYTES",
    "; {} bytes | The same": "updater.trust:MAX_PATH_BYTES",
    "list | {} pages": "updater.sources:MAX_PAGES",
    "that list | {} MiB, in {} s": "updater.sources:MAX_PAGE_BYTES METADATA_DEADLINE_S",
    "{} redirects; {} s of silence": "updater.http:MAX_REDIRECTS STALL_S",
    "; {} tries in a row": "updater.staging:TRIES",
    "transcripts | {} entries; {} runs": "updater.history:MAX_ENTRIES MAX_RUNS",
    "A transcript | {} events": "updater.run_log:MAX_EVENTS",
    "A bus message | {} KiB": "protocols.flock_messages:MAX_MESSAGE_BYTES",
    "over MQTT | {} KiB": "transports.rpc.limits:MQTT.max_request_bytes",
    "TALKs remembered | {} ": "actors.flock.actor:TALKS_KEPT",
    "has not taken | {} ": "transports.mqtt.paho_connection:MAX_UNSENT",
    "one discovery | {} ": "transports.mdns.browser:MAX_ROBOTS",
    "`flock.jsonl` | {} MiB": "actors.flock.journal:MAX_BYTES",
    "{} files and {} MiB": "updater.policies.set_installer:MAX_SET_FILES MAX_SET_BYTES",
    "after a download | {} MiB": "updater.policies.folders:MIN_FREE_BYTES",
    "a fetch | {} s, and {} tries": "updater.policies.hub:DOWNLOAD_TIMEOUT_S TRIES",
    "A check or a search | {} s": "updater.policies.hub:QUERY_TIMEOUT_S",
    "of the Hub | {} MiB": "updater.policies.hub:MAX_ANSWER_BYTES",
    "{} versions; {} search": "updater.policies.hub:MAX_VERSIONS MAX_SEARCH_HITS",
    "searches that wait | {} ": "actors.updates.policy_handlers:MAX_QUERIES",
    "A policy | {} MiB": "protocols.policy_manifest:MAX_POLICY_BYTES",
    "{} MiB, packed or unpacked, and {} m": "protocols.recording:MAX_FILE_BYTES MAX_MESSAGES",
}
UNITS = {"KiB": KIB, "MiB": MIB, "minutes": 60}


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


@pytest.mark.parametrize("words", STATED)
def test_the_page_states_the_limit_that_the_code_has(words):
    module, constants = STATED[words].split(":")
    figures = [
        f"{resolve_name(f'{module}:{constant}') / UNITS.get(unit, 1):,g}"
        for constant, unit in zip(constants.split(), re.findall(r"{} ?(\w*)", words), strict=True)
    ]
    assert words.format(*figures) in PAGE


@pytest.mark.parametrize("words", TRIED)
def test_input_at_a_limit_passes_and_past_it_is_refused_with_the_number(words):
    limit, attempt = TRIED[words]
    assert words in PAGE
    attempt(limit)
    for size in (limit + 1, 10 * limit):
        with pytest.raises((RpcError, DocumentError, CommandError), match=str(limit)):
            attempt(size)
