"""Manifests, their digests and the TXT record."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from zeroconf import ServiceInfo

from protocols.capability_manifest import Manifest, microduck
from protocols.discovery import SERVICE_TYPE, RecordError, instance_name, read_record, write_txt
from tests.support.daemon import PROJECT
from transports.mdns.browser import discover

VECTORS = PROJECT.parent / "shared/data/flock"
NAME = f"ada.{SERVICE_TYPE}"


def manifest(**changes):
    return Manifest.model_validate(microduck("ada").model_dump() | changes)


def read(txt):
    return read_record(NAME, "ada.local.", 0, txt, ())


@pytest.mark.skipif(not VECTORS.exists(), reason="no recordings of quackd here")
def test_digests_and_records_equal_those_recorded_from_quackd():
    for case in json.loads((VECTORS / "expected.json").read_bytes())["manifests"].values():
        robot = Manifest.model_validate_json((VECTORS / case["file"]).read_bytes())
        sparse = Manifest.model_validate(case.get("input_before_defaults", robot))
        assert robot.digest() == sparse.digest() == case["digest"]
        assert instance_name(robot.id, SERVICE_TYPE) == case["instance"]
        info = ServiceInfo(SERVICE_TYPE, NAME, properties=write_txt(robot, case["adapter"]))
        assert info.text.hex() == case["txt_rdata_hex"]


def test_the_digest_follows_abilities_and_not_the_id():
    digest = manifest().digest()
    assert manifest(id="bob", backend="other").digest() == digest
    assert manifest(sensors=["imu"]).digest() != digest
    assert manifest(limits={"max_vx": 1}).digest() == manifest(limits={"max_vx": 1.0}).digest()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"verbs": [{"name": "walk"}]}, "call it move"),
        ({"verbs": [{"name": "sit"}] * 2}, "twice"),
        ({"verbs": [{"name": "stop", "safety_class": "confirm"}]}, "stop must be safe"),
        ({"preconditions": {"fly": []}}, "'fly' has preconditions"),
        ({"frame": {"colour": "red"}}, "frame.colour"),
        ({"id": "a.b"}, "id"),
    ],
)
def test_a_manifest_that_quackd_would_refuse_is_refused(changes, cause):
    with pytest.raises(ValidationError, match=cause):
        manifest(**changes)


def test_a_pair_is_under_200_bytes_not_characters():
    assert write_txt(manifest(vendor="é" * 97), "microduck")["vend"] == "é" * 97
    with pytest.raises(RecordError, match="vend pair has 200 bytes"):
        write_txt(manifest(vendor="é" * 97 + "a"), "microduck")


@given(st.text("aZ9 ._-é鴨\0\n", max_size=200), st.integers(1, 999))
def test_any_name_makes_a_record_that_reads_back(name, number):
    robot = microduck(name)
    assert len(instance_name(robot.id, SERVICE_TYPE, number).partition(".")[0]) <= 63
    found = read(write_txt(robot, "microduck"))
    assert (found.manifest_id, found.n_verbs) == (robot.id, len(robot.verbs))
    assert found.matches(robot)


@pytest.mark.parametrize("damage", [{"v": "2"}, {"v": None}, {"mid": ""}, {"sha": None}])
def test_a_record_of_another_version_or_with_no_identity_is_ignored(damage):
    assert read(write_txt(manifest(), "microduck") | damage) is None


KEYS = st.sampled_from([b"v", b"mid", b"sha", b"nverbs", b"vend", b"", b"\xff"])
VALUES = st.binary(max_size=200) | st.sampled_from([b"1", b"-1", b"9" * 200, "²".encode()])
PAIRS = st.lists(st.tuples(KEYS, VALUES))
IDENTITY = [(b"v", b"1"), (b"mid", b"a"), (b"sha", b"b")]


def discover_txt(pairs, tail=b""):
    """Discover a record whose TXT data is these pairs, followed by the raw bytes of `tail`."""
    strings = [b"%s=%s" % pair for pair in pairs]
    rdata = b"".join(bytes([len(string)]) + string for string in strings) + tail
    return discover(browse=lambda *_: [ServiceInfo(SERVICE_TYPE, NAME, properties=rdata)])


@given(PAIRS, st.binary(max_size=40))
def test_a_valid_identity_is_read_whatever_bytes_follow_it(pairs, tail):
    (robot,) = discover_txt(IDENTITY + pairs, tail)  # Of two pairs with one key, the first counts.
    assert (robot.manifest_id, robot.digest) == ("a", "b")


@given(PAIRS, st.sampled_from([b"v", b"mid", b"sha"]))
def test_a_record_that_lacks_any_part_of_its_identity_is_ignored(pairs, missing):
    assert discover_txt([pair for pair in IDENTITY + pairs if pair[0] != missing]) == []


@pytest.mark.parametrize(
    ("text", "count"),
    [(b"13", 13), (b"-1", 0), (b"9" * 200, 0), ("²".encode(), 0), (b"\xff", 0), (b"", 0)],
    ids=["number", "negative", "huge", "superscript", "not UTF-8", "empty"],
)
def test_a_verb_count_that_is_not_a_small_number_reads_as_zero(text, count):
    (robot,) = discover_txt([*IDENTITY, (b"nverbs", text)])
    assert robot.n_verbs == count


@given(PAIRS, st.booleans(), st.binary(max_size=40))
def test_no_txt_bytes_crash_the_reader_or_yield_a_robot_without_an_identity(pairs, whole, tail):
    robots = discover_txt(pairs + IDENTITY if whole else pairs, tail)
    assert all(robot.manifest_id and robot.digest and robot.n_verbs >= 0 for robot in robots)
