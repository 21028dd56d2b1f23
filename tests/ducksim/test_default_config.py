"""The simulator's default settings are written around the user's edits."""

import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.sensors.camera import settings_loader
from ducklib.files import read_settings, replace_file
from ducksim.service_setup import Duck, provision
from ducksim.toml_defaults import to_toml, write_defaults
from protocols.file_parsing import DocumentError
from protocols.services import MEDIAD, UPDATERD
from protocols.update_settings import UpdaterSettings

DEFAULTS = {"bus": {"port": "/a", "timeout_ms": 500}}
MOVED = {"bus": {"port": "/b", "timeout_ms": 500}}

keys = st.text(max_size=4)
scalars = st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(max_size=8)
values = st.recursive(scalars, lambda v: st.lists(v) | st.dictionaries(keys, v), max_leaves=6)


@pytest.fixture
def file(tmp_path):
    write_defaults(tmp_path / "robotd.toml", DEFAULTS)
    return tmp_path / "robotd.toml"


def test_an_edited_file_is_left_byte_for_byte(file):
    edited = b"\xef\xbb\xbf# mine\r\n" + file.read_bytes().replace(b"500", b"90")
    file.write_bytes(edited)
    write_defaults(file, DEFAULTS)
    assert file.read_bytes() == edited


def test_a_new_default_is_written_beside_an_edit_and_the_comments_are_kept(file):
    edited = "# mine\n" + file.read_text().replace("500", "90") + "[safety]\nmax_vx = 0.1\n"
    file.write_text(edited)
    for _ in range(2):
        write_defaults(file, MOVED)
    assert tomllib.loads(file.read_text()) == {
        "bus": {"port": "/b", "timeout_ms": 90},
        "safety": {"max_vx": 0.1},
    }
    assert file.with_name("robotd.toml.before").read_text() == edited
    assert file.read_text() == edited.replace("/a", "/b")


@pytest.mark.parametrize(
    "text",
    [
        'bus.port = "/a"\nsafety.max_vx = 0.1\nbus.fast = true',
        'bus = {port = "/a", fast = true}\nsafety = {max_vx = 0.1}',
        "[bus]\nfast = true\n[safety]\nmax_vx = 0.1",
    ],
)
def test_any_way_to_write_a_table_can_be_updated(file, text):
    file.write_text(text)
    write_defaults(file, {"bus": {**MOVED["bus"], "imu": {"id": 1}}, "manager": "sim"})
    assert tomllib.loads(file.read_text()) == {
        "bus": {**MOVED["bus"], "fast": True, "imu": {"id": 1}},
        "manager": "sim",
        "safety": {"max_vx": 0.1},
    }


def test_a_default_that_has_been_withdrawn_is_removed(file):
    write_defaults(file, {"bus": {"port": "/a"}})
    assert tomllib.loads(file.read_text()) == {"bus": {"port": "/a"}}


def test_a_file_with_no_port_never_falls_back_to_the_host_s_own(file):
    file.write_text("[bus]\nfast_sync_read = false\n")
    write_defaults(file, DEFAULTS)
    assert tomllib.loads(file.read_text())["bus"] == {**DEFAULTS["bus"], "fast_sync_read": False}


def test_two_daemons_keep_each_other_s_tables(file):
    for defaults in ({"media": {"port": 1}}, MOVED, {"media": {"port": 2}}):
        write_defaults(file, defaults)
    assert tomllib.loads(file.read_text()) == {**MOVED, "media": {"port": 2}}


@pytest.mark.parametrize(
    "source",
    ['type = "http"\nurl = "https://example.org"', 'type = "github_releases"\nrepo = "a/b"'],
)
@pytest.mark.parametrize("leftover", ["", '\npath = "/srv/releases"'])
def test_an_owner_s_update_source_gets_no_key_of_the_simulator_s(root, source, leftover):
    duck = Duck(1, root, 0)
    provision(UPDATERD, duck)
    file = duck.layout.config / "updater.toml"
    file.write_text(f"[component.daemon.source]\n{source}{leftover}")
    for _ in range(2):
        provision(UPDATERD, duck)
        found = read_settings(UpdaterSettings, file).component["daemon"].source
        assert found.model_dump(exclude_unset=True) == tomllib.loads(source)


@pytest.mark.parametrize(
    ("backend", "is_simulated"), [("actors.sensors.camera.v4l2.Camera", False), ("my.Camera", True)]
)
def test_a_real_camera_gets_none_of_the_simulators_keys(root, backend, is_simulated):
    duck = Duck(1, root, 0)
    replace_file(duck.layout.config / "robotd.toml", f'media.camera.backend = "{backend}"'.encode())
    provision(MEDIAD, duck)
    camera = settings_loader.load(duck.layout).camera
    assert ("device" in camera.model_fields_set) == is_simulated


def test_a_broken_file_is_named_and_untouched(file):
    file.write_text("[bus")
    with pytest.raises(DocumentError, match=r"robotd\.toml"):
        write_defaults(file, MOVED)
    assert file.read_text() == "[bus"


@given(st.dictionaries(keys, values, max_size=4))
def test_what_is_written_reads_back(tables):
    assert tomllib.loads(to_toml(tables).decode()) == tables
