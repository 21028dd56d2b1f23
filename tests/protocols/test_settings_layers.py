"""The owner's layer over the base robotd.toml, and which mistakes stop a daemon."""

import tomllib

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from actors.config import owner_settings
from actors.robot import settings as robotd
from actors.sensors.camera import settings_loader as mediad
from ducklib.files import read_settings
from protocols.errors import RpcError
from protocols.file_parsing import DocumentError
from protocols.robotd_toml import RobotdToml
from protocols.services import Layout
from protocols.settings_layers import Layer, parse_layers
from protocols.update_settings import UpdaterSettings
from tests.support.third_party import upstream_file
from transports.gamepad import settings as padd


def robot_with(root, base="", owner=None):
    layout = Layout(root)
    layout.config.mkdir(parents=True, exist_ok=True)
    layout.state.mkdir(parents=True, exist_ok=True)
    layout.base_settings.write_text(base)
    if owner is not None:
        layout.owner_settings.write_text(owner)
    return layout


def test_tables_merge_key_by_key_and_lists_are_replaced_whole(root):
    base = """
        safety = { max_vx = 0.3, max_vy = 0.2 }
        policy.skill = [{ name = "bow", duration = 1 }, { name = "hop", duration = 1 }]
        pad.x = "bow"
    """
    owner = """
        safety.max_vx = 0.1
        policy.skill = [{ name = "wave", duration = 2 }]
        pad.y = "wave"
        media.web.port = 81
    """
    layout = robot_with(root, base, owner)
    settings = robotd.load(layout)
    assert (settings.safety.max_vx, settings.safety.max_vy) == (0.1, 0.2)
    assert [skill.name for skill in settings.policy.skill] == ["wave"]
    assert (padd.load(layout).tables.pad.x, padd.load(layout).tables.pad.y) == ("bow", "wave")
    assert mediad.load(layout).web.port == 81
    assert not settings.warnings


@pytest.mark.parametrize("name", ["robotd.toml", "robotd-every-key.toml"])
@pytest.mark.parametrize("layer", ["base", "owner"])
def test_every_upstream_key_loads_in_either_layer(root, caplog, name, layer):
    layout = robot_with(root, **{layer: upstream_file(name).read_text()})
    assert robotd.load(layout).warnings == ()
    assert padd.load(layout).tables.pad.a == "sit_toggle"
    assert mediad.load(layout).web.port == 8080
    assert len(caplog.messages) == ("every" in name)
    assert all(message.count("theremin") == 1 for message in caplog.messages)


def test_upstreams_updater_settings_load():
    settings = read_settings(UpdaterSettings, upstream_file("updater.toml"))
    assert settings.component["daemon"].keep_previous == 1


@pytest.mark.parametrize("layer", ["base", "owner"])
@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("control.hertz = 50", "control.hertz"),
        ("[juggling]\nballs = 3", "juggling"),
        ("pad_axes.dead_zone = 0.2", "pad_axes.deadzone"),
        ("media.web.prot = 1", "media.web.port"),
        ('[[policy.skill]]\nname = "bow"\ncolour = 1', "policy.skill.0.colour"),
    ],
)
def test_an_unknown_key_is_a_named_warning(root, layer, text, named):
    layout = robot_with(root, **{layer: text})
    settings = robotd.load(layout)
    (warning,) = settings.warnings
    assert named in warning
    assert warning.startswith(str(getattr(layout, f"{layer}_settings")))
    assert not settings.ignored
    assert padd.load(layout).tables.pad_axes.deadzone == 0.1
    assert mediad.load(layout).web.port == 8080


@pytest.mark.parametrize("layer", ["base", "owner"])
@pytest.mark.parametrize(
    "text",
    [
        *("safety.max_xv = 0.1", "depth_guard.stop = 1", 'safety.max_vx = "slow"'),
        *("saftey.max_vx = 0.1", "Safety.max_vx = 0.1", "depthguard.stop_mm = 600"),
        *("depth.stop_mm = 600", "acess.allow_uids = [1]", "policy.safety.max_vx = 0.1"),
        *("safety_limits.max_vx = 0.1", "[safety]\nmax_vx = 0,1"),
    ],
)
def test_a_mistake_that_could_lose_a_limit_stops_robotd(root, layer, text):
    layout = robot_with(root, **{layer: text})
    with pytest.raises(DocumentError, match=str(getattr(layout, f"{layer}_settings"))):
        robotd.load(layout)


@pytest.mark.parametrize(
    "text", ["access.allow_uids = [7]", 'sound.player = ["sh"]', "policy.gain = -1"]
)
def test_what_the_owners_layer_may_not_say_is_left_out_and_its_limits_still_hold(root, text):
    layout = robot_with(root, "policy.gain = 150", f"{text}\nsafety.max_vx = 0.1")
    settings = robotd.load(layout)
    assert (settings.access.allow_uids, settings.sound.player[0]) == ((), "aplay")
    assert (settings.policy.gain, settings.safety.max_vx) == (150, 0.1)
    (ignored,) = settings.ignored
    assert text.partition(".")[0] in ignored


def test_an_owners_layer_with_bad_syntax_and_no_limits_leaves_the_base_in_force(root):
    settings = robotd.load(robot_with(root, "policy.gain = 150", "[policy\ngain = 100"))
    assert settings.policy.gain == 150
    assert "line 1" in settings.ignored[0]


def test_a_bad_tls_setting_does_not_turn_tls_off(root):
    with pytest.raises(DocumentError, match="both tls_certificate and tls_key"):
        mediad.load(robot_with(root, owner='media.web.tls_key = "key.pem"'))


def test_a_flood_of_mistakes_is_refused():
    text = "".join(f"key{n} = 1\n" for n in range(5000))
    with pytest.raises(DocumentError, match="over 100 mistakes"):
        parse_layers(RobotdToml, Layer("base", text.encode()))


NAMES = st.sampled_from(
    ["policy", "skill", "name", "safety", "max_vx", "media", "web", "gain", "x"]
)
VALUES = st.recursive(
    st.sampled_from([0.1, 1, -1, "bow", True]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
TABLES = st.dictionaries(NAMES, VALUES, max_size=3)


@given(TABLES, TABLES)
def test_whatever_else_the_layers_hold_an_owners_limit_applies_or_robotd_stops(base, owner):
    owner["depth_guard"] = {"stop_mm": 900}
    layers = [Layer("file", tomlkit.dumps(tables).encode()) for tables in (base, owner)]
    try:
        reading = parse_layers(RobotdToml, *layers)
    except DocumentError:
        return
    assert reading.settings.depth_guard.stop_mm == 900


def test_a_change_keeps_the_owners_comments_and_leaves_the_base_alone(root):
    layout = robot_with(
        root, "# base\n", "# slow for the cat\n[safety]\nmax_vx = 0.3\nmax_vy = 0.1\n"
    )
    skills = [{"name": "bow", "duration": 1.5, "params": {"action_scale": 0.8}}]
    assert owner_settings.change(layout, {"safety.max_vy": None, "policy.skill": skills})
    text = layout.owner_settings.read_text()
    assert "# slow for the cat" in text
    expected = {"format_version": 1, "safety": {"max_vx": 0.3}, "policy": {"skill": skills}}
    assert tomllib.loads(text) == expected
    assert layout.base_settings.read_text() == "# base\n"
    assert not owner_settings.change(layout, {"safety.max_vx": 0.3, "pad.x": None})


@pytest.mark.parametrize(
    "values",
    [
        *({"access.allow_uids": [7]}, {"sound.player": ["sh"]}, {"sound": {"player": ["sh"]}}),
        *({"safety.max_vx": -1}, {"control.hertz": 1}, {"policy.skill": [None]}),
    ],
)
def test_a_change_that_adds_a_mistake_writes_nothing(root, values):
    layout = robot_with(root, owner="juggling = 1\n")
    with pytest.raises(RpcError):
        owner_settings.change(layout, values)
    assert layout.owner_settings.read_text() == "juggling = 1\n"
    assert owner_settings.change(layout, {"pad.x": "bow"})


def test_a_layer_with_bad_syntax_is_not_overwritten(root):
    layout = robot_with(root, owner="[safety\n")
    with pytest.raises(RpcError, match="first correct"):
        owner_settings.change(layout, {"pad.x": "bow"})
    assert layout.owner_settings.read_text() == "[safety\n"
