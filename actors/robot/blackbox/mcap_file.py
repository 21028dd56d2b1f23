"""A recording as MCAP: JSON messages with JSON schemas. A file may be a stranger's."""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import zstandard
from mcap import records
from mcap.stream_reader import CRCValidationError, StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC, Writer
from pydantic import ConfigDict, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from actors.body.joints import JOINTS
from actors.robot.blackbox.checkpoint_format import STATE, Checkpoint
from actors.robot.blackbox.entries import Entry, Guarded, Intent, Left, Sensed, Stopping, Tick
from protocols.models import explain
from protocols.parsing import DocumentError
from protocols.recording import FORMAT, FORMAT_VERSION, MAX_FILE_BYTES, MAX_MESSAGES, Setup

_Start: Any = TypedDict("Checkpoint", STATE)  # type: ignore[misc]
TOPICS: dict[str, Any] = {
    "/setup": Setup,
    "/checkpoint": _Start,
    "/tick": Tick,
    "/intent": Intent,
    "/condition": Sensed,
    "/clearance": Guarded,
    "/hangup": Left,
    "/stopping": Stopping,
}
_TOPIC_OF = {kind: topic for topic, kind in TOPICS.items()}


@dataclass(frozen=True)
class Recording:
    setup: Setup
    start: Checkpoint
    entries: list[Entry]


class _RefusedError(Exception):
    pass


@cache
def _adapter(topic: str) -> TypeAdapter[Any]:
    # JSON has no infinity. pydantic takes a config for a union, but not for a bare dataclass.
    config = ConfigDict(ser_json_inf_nan="strings")
    return TypeAdapter(TOPICS[topic] | None, config=config)


def encode(recording: Recording) -> bytes:
    output = io.BytesIO()
    writer = Writer(output, enable_data_crcs=True)
    writer.start()
    writer.add_metadata(FORMAT, {"format_version": str(FORMAT_VERSION)})
    channels = {}
    for topic, kind in TOPICS.items():
        schema = _schema(topic)
        schema_id = writer.register_schema(f"ducktroupe.{kind.__name__}", "jsonschema", schema)
        channels[topic] = writer.register_channel(topic, "json", schema_id)
    began_at = recording.entries[0].at
    messages = [("/setup", began_at, recording.setup), ("/checkpoint", began_at, recording.start)]
    messages += [(_TOPIC_OF[type(entry)], entry.at, entry) for entry in recording.entries]
    for sequence, (topic, at, value) in enumerate(messages):
        at_ns = max(0, round((at + recording.setup.unix_offset_s) * 1e9))
        data = _adapter(topic).dump_json(value)
        writer.add_message(channels[topic], at_ns, data, at_ns, sequence)
    writer.finish()  # type: ignore[no-untyped-call]
    return output.getvalue()


@cache
def _schema(topic: str) -> bytes:
    """With each `$ref` spelt out and tuples as plain arrays, for viewers that know neither."""
    schema = TypeAdapter(TOPICS[topic]).json_schema()
    definitions = schema.pop("$defs", {})

    def plain(node: Any) -> Any:
        match node:
            case {"$ref": str(reference)}:
                return plain(definitions[reference.rpartition("/")[2]])
            case {"prefixItems": [first, *others]} if all(each == first for each in others):
                return {"type": "array", "items": plain(first)}
            case {"pattern": str(), **rest}:  # In pydantic's own dialect.
                return plain(rest)
            case dict():
                return {key: plain(value) for key, value in node.items()}
            case list():
                return list(map(plain, node))
        return node

    return json.dumps(plain(schema)).encode()


def read(path: Path) -> Recording:
    """Raises DocumentError with the reason, or OSError."""
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    try:
        _check_outside(data)
        return _assemble(list(_messages(_records(data))))
    except _RefusedError as refusal:
        raise DocumentError(f"{path}: {refusal}") from None


def _check_outside(data: bytes) -> None:
    if not data.startswith(MCAP0_MAGIC):
        raise _RefusedError("not an MCAP file")
    if len(data) > MAX_FILE_BYTES:
        raise _RefusedError(f"larger than {MAX_FILE_BYTES >> 20} MB, which no recording is")
    if not data[len(MCAP0_MAGIC) :].endswith(MCAP0_MAGIC):
        raise _RefusedError("cut short: copy it again")


def _records(data: bytes) -> list[records.McapRecord]:
    found: list[records.McapRecord] = []
    unpacked = 0
    try:
        for record in StreamReader(io.BytesIO(data), emit_chunks=True, validate_crcs=True).records:
            if isinstance(record, records.Chunk):
                unpacked += _unpacked_size(record)
                if unpacked > MAX_FILE_BYTES:
                    raise _RefusedError(f"unpacks to over {MAX_FILE_BYTES >> 20} MB")
                found += breakup_chunk(record, validate_crc=True)
            else:
                found.append(record)
            if len(found) > MAX_MESSAGES:
                raise _RefusedError(f"has over {MAX_MESSAGES} records, which no recording has")
    except _RefusedError:
        raise
    except CRCValidationError:
        raise _RefusedError("damaged: a checksum is wrong") from None
    except Exception as error:  # mcap lets out whatever its parsing of bad bytes raises.
        raise _RefusedError(f"damaged: {str(error) or type(error).__name__}") from None
    return found


def _unpacked_size(chunk: records.Chunk) -> int:
    """mcap would trust the size that the compressed frame itself claims."""
    if chunk.compression not in ("", "zstd"):
        raise _RefusedError(f"compressed with {chunk.compression[:16]!r}: only zstd is read")
    claimed = zstandard.frame_content_size(chunk.data) if chunk.compression else len(chunk.data)
    return max(claimed, chunk.uncompressed_size)


def _messages(found: list[records.McapRecord]) -> Iterator[tuple[str, Any]]:
    _check_version(each for each in found if isinstance(each, records.Metadata))
    topics = {each.id: each.topic for each in found if isinstance(each, records.Channel)}
    messages = [each for each in found if isinstance(each, records.Message)]
    for place, message in enumerate(messages):
        topic = topics.get(message.channel_id, "")
        if message.sequence != place or topic not in TOPICS:
            raise _RefusedError(f"message {place} is missing or out of place: was the file edited?")
        try:
            yield topic, _adapter(topic).validate_json(message.data)
        except ValidationError as error:
            cause = f"message {place}, on {topic}, does not fit this build: {explain(error)}"
            raise _RefusedError(cause) from None


def _check_version(metadata: Iterable[records.Metadata]) -> None:
    ours = next((each.metadata for each in metadata if each.name == FORMAT), None)
    if ours is None:
        raise _RefusedError("an MCAP file, but not one from a robot's black box")
    if (version := ours.get("format_version", "")) != str(FORMAT_VERSION):
        raise _RefusedError(
            f"in format {version[:16]!r}, but this robotctl reads {FORMAT_VERSION}: "
            "replay it with the release that made it"
        )


def _assemble(messages: list[tuple[str, Any]]) -> Recording:
    match messages:
        case [("/setup", Setup() as setup), ("/checkpoint", dict() as start), *rest]:
            entries = [value for _, value in rest]
            ticks = [each for each in entries if isinstance(each, Tick)]
            if ticks and all(isinstance(each, Entry) for each in entries):
                if odd := next(filter(_is_impossible, ticks), None):
                    raise _RefusedError(f"tick {odd.number} is not one that a robot could have had")
                return Recording(setup, start, entries)
    raise _RefusedError("incomplete: a recording is a set-up, a checkpoint, and then ticks")


def _is_impossible(tick: Tick) -> bool:
    sample, drive = tick.sample, tick.decision and tick.decision.drive
    by_joint = [drive.targets] if drive else []
    by_joint += [sample.positions, sample.velocities, sample.currents_ma] if sample else []
    return not 0 <= tick.at < 1e10 or any(len(each) != len(JOINTS) for each in by_joint)
