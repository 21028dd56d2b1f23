"""The recording's file format, and how a damaged or foreign file is refused."""

import io
import json
import pickle
import struct
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer

from actors.robot.blackbox import mcap_file, plot, ring_buffer
from protocols import recording
from protocols.file_parsing import DocumentError
from tests.support.black_box import recorded_duck, replayed
from tests.support.command_line import robotctl

pytestmark = pytest.mark.xdist_group("black_box")


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    """The first few entries after a mid-walk checkpoint."""
    duck = recorded_duck(tmp_path_factory.mktemp("duck")).stand()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ring_buffer, "WINDOW_S", 0.5)
        duck.drive(1.5, vx=0.1)
    whole = mcap_file.read(Path(duck.call("robot.record")["path"]))
    return replace(whole, entries=whole.entries[:12])


def mcap(messages, version="1", compression=CompressionType.ZSTD):
    output = io.BytesIO()
    writer = Writer(output, compression=compression, chunk_size=1 << 30)
    writer.start()
    if version:
        writer.add_metadata(recording.FORMAT, {"format_version": version})
    for place, (topic, data) in enumerate(messages):
        writer.add_message(writer.register_channel(topic, "json", 0), 0, data, 0, place)
    writer.finish()
    return output.getvalue()


def messages_of(made):
    reader = make_reader(io.BytesIO(mcap_file.encode(made)))
    return [(c.topic, m.data) for _, c, m in reader.iter_messages(log_time_order=False)]


@pytest.mark.slow
def test_an_ordinary_reader_finds_indexed_json_that_fits_its_schemas(fall):
    def strict(constant):
        raise AssertionError(f"{constant} is not JSON")

    with fall.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_summary().statistics.message_count > 1500
        latest = {
            channel.topic: (schema, json.loads(as_numbers(message.data), parse_constant=strict))
            for schema, channel, message in reader.iter_messages()
        }
    assert {"/setup", "/checkpoint", "/tick", "/intent"} <= set(latest)
    for schema, value in latest.values():
        jsonschema.validate(value, json.loads(schema.data, object_hook=with_null_as_a_type))


def as_numbers(data):
    """JSON has no infinity, so a recording spells it as a string."""
    return data.replace(b'"Infinity"', b"1e999").replace(b'"-Infinity"', b"-1e999")


def with_null_as_a_type(node):
    return {"anyOf": [node, {"type": "null"}]} if node.pop("nullable", None) else node


def plottable_paths(schema, path):
    """Fails on whatever makes Lichtblick's `parseJsonSchema` throw."""
    assert not schema.keys() & {"oneOf", "contentEncoding"}, path
    if schema["type"] == "array":
        assert schema["items"]["type"] != "array", path
        yield from plottable_paths(schema["items"], f"{path}[]")
    elif schema["type"] == "object":
        for name, member in schema["properties"].items():
            yield from plottable_paths(member, f"{path}.{name}")
    else:
        assert schema["type"] in ("boolean", "string", "number", "integer"), path
        yield path


def test_every_schema_is_in_the_subset_that_lichtblick_reads(short):
    summary = make_reader(io.BytesIO(mcap_file.encode(short))).get_summary()
    paths = set()
    for channel in summary.channels.values():
        schema = json.loads(summary.schemas[channel.schema_id].data)
        paths.update(plottable_paths(schema, channel.topic))
    assert {path.partition(".")[0] for path in paths} == set(mcap_file.TOPICS)
    assert {"/tick.sample.positions[]", "/tick.decision.drive.targets[]"} <= paths


class Trap:
    """Creates a file if it is ever unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_foreign_or_damaged_file_is_refused_with_the_reason(root, short):
    good = mcap_file.encode(short)
    messages = messages_of(short)
    middle = len(good) // 8
    bomb = mcap([("/tick", bytes(recording.MAX_FILE_BYTES + 1))])
    size = struct.pack("<Q", zstandard.frame_content_size(bomb[bomb.index(b"\x28\xb5\x2f\xfd") :]))
    cases = [
        (b"", "not an MCAP file"),
        (pickle.dumps(Trap(root / "sprung")), "not an MCAP file"),
        (mcap([messages[0], ("/checkpoint", pickle.dumps(Trap(root / "sprung")))]), "Invalid JSON"),
        (mcap([messages[0], ("/checkpoint", b"{}"), *messages[2:]]), "condition: Field required"),
        (good[:-100], "cut short"),
        (good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :], "damaged"),
        (good + bytes(recording.MAX_FILE_BYTES), "larger than 32 MB"),
        (bomb, "unpacks to over 32 MB"),
        (bomb.replace(size, struct.pack("<Q", 10)), "unpacks to over 32 MB"),
        (mcap([("/camera", b"{}")], version=None), "not one from a robot's black box"),
        (mcap(messages, version="2"), "in format '2'"),
        (mcap(messages, compression=CompressionType.LZ4), "only zstd"),
        (mcap(messages[:2]), "incomplete"),
        (mcap([*messages, ("/tick", b"null")]), "incomplete"),
        (mcap([*messages, ("/tick", b'{"at": 1}')]), "number: Field required"),
        (mcap([*messages, ("/tick", b"[" * 100_000)]), "Invalid JSON"),
    ]
    for data, reason in cases:
        (root / "file").write_bytes(data)
        with pytest.raises(DocumentError, match=reason):
            mcap_file.read(root / "file")
    assert not (root / "sprung").exists()
    assert robotctl(root, "replay", root / "file", status=1).stderr.count("\n") == 1


@settings(max_examples=40)
@given(place=st.floats(0, 1, exclude_max=True), junk=st.binary(min_size=1, max_size=9))
def test_damage_anywhere_is_refused_or_harmless(short, tmp_path_factory, place, junk):
    data = bytearray(mcap_file.encode(short))
    path = tmp_path_factory.getbasetemp() / "damaged"
    at = int(place * len(data))
    data[at : at + len(junk)] = junk
    path.write_bytes(data)
    try:
        found = mcap_file.read(path)
    except DocumentError:
        return
    assert len(found.entries) == len(short.entries)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"positions":[', b'"positions":[],"was":['),
        (b'"currents_ma":[', b'"currents_ma":[],"was":['),
        (b'"gravity":[', b'"gravity":["NaN",0,"NaN"],"was":['),
        (b'"at":', b'"at":"Infinity","was":'),
        (b'"robot.move"', b'"system.reboot"'),
        (b'cues":[', b'cues":[["somersault",9]'),
    ],
)
def test_well_formed_nonsense_is_refused_or_differs(root, short, old, new):
    (root / "file").write_bytes(mcap((t, data.replace(old, new)) for t, data in messages_of(short)))
    try:
        steps = replayed(root / "file")
    except DocumentError:
        return
    assert any(step.differences for step in steps)
    plot.draw(steps, "$nonsense^$").savefig(root / "plot.png", dpi=20)
    assert (root / "plot.png").read_bytes().startswith(b"\x89PNG")
