"""Writes and reads a recording as an MCAP file of JSON messages. A file is untrusted input."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import zstandard
from mcap import records
from mcap.stream_reader import CRCValidationError, StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC, Writer
from pydantic import ConfigDict, TypeAdapter, ValidationError

from actors.body.joints import JOINTS
from actors.robot.blackbox import checkpoint_format, entries
from actors.robot.blackbox.entries import Entry, Tick
from actors.robot.blackbox.mcap_schema import schema_of
from actors.robot.controller_state import ControllerState
from protocols.base_models import explain
from protocols.file_parsing import DocumentError
from protocols.recording import FORMAT, FORMAT_VERSION, MAX_FILE_BYTES, MAX_MESSAGES, Setup

TOPICS: dict[str, tuple[str, Any]] = {
    "/setup": ("Setup", Setup),
    "/checkpoint": ("Checkpoint", ControllerState),
    "/tick": ("Tick", Tick),
    "/intent": ("Intent", entries.Command),
    "/condition": ("Sensed", entries.BusStatusChanged),
    "/clearance": ("Guarded", entries.ClearanceChanged),
    "/ball": ("BallSeen", entries.BallSeen),
    "/hangup": ("Left", entries.CallerLeft),
    "/stopping": ("Stopping", entries.StopRequested),
    "/held_still": ("HeldStill", entries.HeldStill),
}
"""For each topic, the name of its schema in the file and the type of its messages."""
_TOPIC_OF = {kind: topic for topic, (_, kind) in TOPICS.items()}


@dataclass(frozen=True)
class Recording:
    setup: Setup
    checkpoint: ControllerState
    entries: list[Entry]


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # JSON has no infinity or NaN, so they are written as strings. `| None` makes the type a union,
    # because TypeAdapter refuses a `config` for a bare dataclass.
    return TypeAdapter(kind | None, config=ConfigDict(ser_json_inf_nan="strings"))


def encode(recording: Recording) -> bytes:
    output = io.BytesIO()
    writer = Writer(output, enable_data_crcs=True)
    writer.start()
    writer.add_metadata(FORMAT, {"format_version": str(FORMAT_VERSION)})
    channels = {}
    for topic, (name, kind) in TOPICS.items():
        schema_id = writer.register_schema(f"ducktroupe.{name}", "jsonschema", _schema(kind))
        channels[topic] = writer.register_channel(topic, "json", schema_id)
    messages: list[Any] = [recording.setup, recording.checkpoint, *recording.entries]
    for sequence, value in enumerate(messages):
        topic = _TOPIC_OF[type(value)]
        at = value.at if isinstance(value, Entry) else recording.entries[0].at
        at_ns = max(0, round((at + recording.setup.unix_offset_s) * 1e9))
        data = _adapter(TOPICS[topic][1]).dump_json(value)
        if isinstance(value, ControllerState):
            flat = checkpoint_format.flatten(json.loads(data))
            data = json.dumps(flat, separators=(",", ":")).encode()
        writer.add_message(channels[topic], at_ns, data, at_ns, sequence)
    writer.finish()  # type: ignore[no-untyped-call]
    return output.getvalue()


@cache
def _schema(kind: Any) -> bytes:
    return json.dumps(schema_of(kind)).encode()


def read(path: Path) -> Recording:
    """Raises DocumentError with the reason, or OSError."""
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    try:
        found = _parse_records(data)
        _check_version(found)
        return _assemble(list(_decode_messages(found)))
    except DocumentError as error:
        raise DocumentError(f"{path}: {error}") from None


def _parse_records(data: bytes) -> list[records.McapRecord]:
    if not data.startswith(MCAP0_MAGIC):
        raise DocumentError("not an MCAP file")
    if len(data) > MAX_FILE_BYTES:
        raise DocumentError(f"larger than {MAX_FILE_BYTES >> 20} MB, which no recording is")
    if not data[len(MCAP0_MAGIC) :].endswith(MCAP0_MAGIC):
        raise DocumentError("cut short: copy it again")
    try:
        return _unpack(StreamReader(io.BytesIO(data), emit_chunks=True, validate_crcs=True))
    except DocumentError:
        raise
    except CRCValidationError:
        raise DocumentError("damaged: a checksum is wrong") from None
    except Exception as error:  # The mcap library raises many exception types on bad bytes.
        raise DocumentError(f"damaged: {str(error) or type(error).__name__}") from None


def _unpack(reader: StreamReader) -> list[records.McapRecord]:
    found: list[records.McapRecord] = []
    unpacked_bytes = 0
    for record in reader.records:
        if isinstance(record, records.Chunk):
            unpacked_bytes += _unpacked_size(record)
            if unpacked_bytes > MAX_FILE_BYTES:
                raise DocumentError(f"unpacks to over {MAX_FILE_BYTES >> 20} MB")
            found += breakup_chunk(record, validate_crc=True)
        else:
            found.append(record)
        if len(found) > MAX_MESSAGES:
            raise DocumentError(f"has over {MAX_MESSAGES} records, which no recording has")
    return found


def _unpacked_size(chunk: records.Chunk) -> int:
    """The chunk's size after decompression: the larger of what its MCAP and zstd headers declare.

    Both are checked because the decompressor allocates the size that is in the zstd header.
    """
    if chunk.compression not in ("", "zstd"):
        raise DocumentError(f"compressed with {chunk.compression[:16]!r}: only zstd is read")
    claimed = zstandard.frame_content_size(chunk.data) if chunk.compression else len(chunk.data)
    return max(claimed, chunk.uncompressed_size)


def _check_version(found: list[records.McapRecord]) -> None:
    ours = [each for each in found if isinstance(each, records.Metadata) and each.name == FORMAT]
    if not ours:
        raise DocumentError("an MCAP file, but not one from a robot's black box")
    if (version := ours[0].metadata.get("format_version", "")) != str(FORMAT_VERSION):
        raise DocumentError(
            f"in format {version[:16]!r}, but this robotctl reads {FORMAT_VERSION}: "
            "replay it with the release that made it"
        )


def _decode_messages(found: list[records.McapRecord]) -> Iterator[Any]:
    topics = {each.id: each.topic for each in found if isinstance(each, records.Channel)}
    messages = [each for each in found if isinstance(each, records.Message)]
    for index, message in enumerate(messages):
        topic = topics.get(message.channel_id, "")
        if message.sequence != index or topic not in TOPICS:
            raise DocumentError(f"message {index} is missing or out of place: was the file edited?")
        _, kind = TOPICS[topic]
        data = message.data
        misfit = f"message {index}, on {topic}, does not fit this build"
        try:
            if kind is ControllerState:
                flat = _adapter(checkpoint_format.Json).validate_json(data)
                data = json.dumps(checkpoint_format.nest(flat or {})).encode()
            yield _adapter(kind).validate_json(data)
        except KeyError as missing:
            raise DocumentError(f"{misfit}: {missing.args[0]}: Field required") from None
        except ValidationError as error:
            raise DocumentError(f"{misfit}: {explain(error)}") from None


def _assemble(messages: list[Any]) -> Recording:
    match messages:
        case [Setup() as setup, ControllerState() as checkpoint, *rest]:
            ticks = [each for each in rest if isinstance(each, Tick)]
            if ticks and all(isinstance(each, Entry) for each in rest):
                if bad := next(filter(_is_impossible, ticks), None):
                    raise DocumentError(f"tick {bad.number} is not one that a robot could have had")
                return Recording(setup, checkpoint, rest)
    raise DocumentError("incomplete: a recording is a set-up, a checkpoint, and then ticks")


def _is_impossible(tick: Tick) -> bool:
    """Whether its time is out of range, or an array does not have one value for each joint."""
    arrays = [tick.decision.drive.targets] if tick.decision and tick.decision.drive else []
    if tick.sample:
        arrays += [tick.sample.positions, tick.sample.velocities, tick.sample.currents_ma]
    return not 0 <= tick.at < 1e10 or any(len(each) != len(JOINTS) for each in arrays)
