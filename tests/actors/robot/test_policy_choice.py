"""An owner's choices of policies, skills, buttons and volume, through robotd in virtual time."""

import shutil
import tomllib

import pytest

from ducklib.files import replace_file
from ducksim.policies import FOLDER, OFFICIAL_SHAPED
from protocols.errors import RpcError
from tests.ducksim.policies.trials import walks
from tests.support.black_box import differing, recorded_duck, replayed, saved
from tests.support.callers import caller
from tests.support.sensing_robot import WALL, SensingRobot

OTHER_GAIT = str(OFFICIAL_SHAPED / "velstand.onnx")
STROLL = {"name": "stroll", "path": str(FOLDER / "gait.onnx"), "duration": 3}


@pytest.fixture
def duck(duck):
    return duck.with_settings_file()


def ask(duck, method, **params):
    outcomes = duck.start_call(method, **params)
    duck.until(lambda: outcomes, within_s=1)
    return outcomes[0]


def owners_layer(duck):
    path = duck.layout.state / "robotd.toml"
    return tomllib.loads(path.read_text()) if path.exists() else {}


def slot(duck, name):
    return next(each for each in duck.call("robot.policies")["slots"] if each["slot"] == name)


def test_a_new_gait_takes_over_from_a_standstill_and_outlives_a_crash(duck):
    duck.drive(1, vx=0.3)
    assert ask(duck, "robot.loadPolicy", slot="walk", path=OTHER_GAIT)["accepted"]
    assert owners_layer(duck)["policy"] == {"walk": OTHER_GAIT}
    assert duck.call("robot.policies")["change_pending"]
    duck.drive(0.4, vx=0.3)
    assert duck.state["move"]["applied"] == [0, 0, 0]
    duck.run(0.4)
    assert (slot(duck, "walk")["path"], slot(duck, "walk")["origin"]) == (OTHER_GAIT, "local")
    assert duck.call("robot.move", vx=0.1)["cause"] == "too_slow"
    duck.kill_control(0.1)
    duck.run(1.5)
    assert slot(duck, "walk")["path"] == OTHER_GAIT
    assert walks(duck)
    assert "already" in ask(duck, "robot.loadPolicy", slot="walk", path=OTHER_GAIT)["reason"]
    assert ask(duck, "robot.loadPolicy")["accepted"]
    duck.run(1)
    assert slot(duck, "walk")["path"] == str(FOLDER / "gait.onnx")
    assert not owners_layer(duck).get("policy")


def test_a_choice_that_is_refused_changes_nothing(duck, root):
    (root / "text.onnx").write_text("not a network")
    before = duck.call("robot.policies")["slots"]
    for method, params, cause in [
        ("robot.loadPolicy", {"path": OTHER_GAIT}, "needs a slot"),
        ("robot.loadPolicy", {"slot": "dance"}, "there are walk, "),
        ("robot.loadPolicy", {"slot": "walk", "path": "gait.onnx"}, "absolute"),
        ("robot.loadPolicy", {"slot": "walk", "path": "NONE"}, "cannot be empty"),
        ("robot.loadPolicy", {"slot": "walk", "path": "/no/such.onnx"}, "such.onnx"),
        ("robot.loadPolicy", {"slot": "kick_left", "path": str(root / "text.onnx")}, "text.onnx"),
        ("robot.setSkill", {**STROLL, "name": "sit_toggle"}, "is taken"),
        ("robot.setSkill", {"name": "bow", "path": OTHER_GAIT}, "duration"),
        ("robot.setSkill", {**STROLL, "duration": 11, "command": [0.1, 0, 0]}, "within 10 s"),
        ("pad.bind", {"button": "z", "skill": "kick_left"}, "there are a, b"),
        ("pad.bind", {"button": "a", "skill": "bow"}, "no skill 'bow'"),
    ]:
        result = ask(duck, method, **params)
        assert not result["accepted"], params
        assert cause in result["reason"]
    assert duck.call("robot.policies")["slots"] == before
    assert owners_layer(duck) == {}
    assert walks(duck)


def test_a_reload_of_a_file_that_has_been_damaged_keeps_what_is_running(duck, root):
    kick = shutil.copy(FOLDER / "kick_left.onnx", root / "kick.onnx")
    assert ask(duck, "robot.loadPolicy", slot="kick_left", path=str(kick))["accepted"]
    kick.write_bytes(kick.read_bytes()[:100])
    assert not ask(duck, "robot.reloadPolicies")["accepted"]
    assert "kick.onnx" in duck.call("robot.policies")["change_error"]
    assert duck.call("robot.do", skill="kick_left")["accepted"]


def test_a_skill_is_added_changed_bound_and_removed(duck):
    def stroll():
        return [each for each in duck.call("robot.skills")["skills"] if each["name"] == "stroll"]

    def button_x():
        return ask(duck, "pad.bindings")["bindings"][2]

    default = button_x()
    assert ask(duck, "robot.setSkill", **STROLL)["accepted"]
    assert ask(duck, "robot.setSkill", name="stroll", gain_ratio=0.9)["accepted"]
    assert [(each["duration"], each["gain_ratio"]) for each in stroll()] == [(3, 0.9)]
    assert ask(duck, "pad.bind", button="x", skill="stroll")["accepted"]
    assert button_x() == {"button": "x", "skill": "stroll", "overridden": True}
    assert ask(duck, "robot.removeSkill", name="stroll")["accepted"]
    assert stroll() == []
    assert "no skill 'stroll'" in button_x()["error"]
    assert ask(duck, "pad.bind", button="x")["accepted"]
    assert button_x() == default


@pytest.mark.parametrize("order", ["robot.stop", "robot.halt"])
def test_a_skills_twist_obeys_the_speed_limit_and_ends_at_a_stop(duck, order):
    ask(duck, "robot.setSkill", **STROLL, command=[5, 0, 0])
    duck.call("robot.do", skill="stroll")
    duck.run(1)
    top_vx = duck.call("robot.policies")["twist_limits"][0][1]
    assert (duck.state["move"]["applied"], duck.limits) == ([top_vx, 0, 0], ["speed"])
    duck.call(order)
    duck.run(0.02)
    assert (duck.state["policy"], duck.state["move"]["applied"]) == ("stroll", [0, 0, 0])


def test_a_behaviours_stop_zeroes_its_skills_twist_after_its_lease_has_lapsed(duck):
    behaviour = caller("flock", "behaviour patrol")
    ask(duck, "robot.setSkill", **STROLL, command=[0.2, 0, 0])
    duck.call("robot.permitBehaviours", names=["patrol"], stop_ns=None)
    assert duck.call("robot.do", behaviour, skill="stroll")["accepted"]
    duck.run(1.5)
    assert duck.state["move"]["applied"] == [0.2, 0, 0]
    duck.call("robot.stop", behaviour)
    duck.run(0.02)
    assert duck.state["move"]["applied"] == [0, 0, 0]


@pytest.mark.parametrize(
    ("command", "halted", "within_s"), [(0.3, False, 0.6), (0, True, 1), (0, False, 3)]
)
def test_a_fall_ends_a_skill_and_the_robot_stays_down(duck, command, halted, within_s):
    ask(duck, "robot.setSkill", **STROLL | {"duration": 10}, command=[command, 0, 0])
    duck.call("robot.do", skill="stroll")
    duck.run(1.5)
    if halted:
        duck.call("robot.halt")
    duck.body.shove(1.5, 0)
    duck.until(lambda: duck.state["policy"] != "stroll", within_s=within_s)
    duck.until(lambda: duck.state["policy"] == "held")
    assert duck.state["safety"]["fallen"]


def test_a_long_skill_gives_way_to_a_stop_and_to_a_hot_servo(duck):
    ask(duck, "robot.setSkill", **STROLL | {"duration": 600})
    duck.call("robot.do", skill="stroll")
    duck.run(1.5)
    duck.call("robot.stop")
    duck.until(lambda: duck.state["policy"] == "walk", within_s=4.1)
    assert duck.call("robot.do", skill="stroll")["accepted"]
    duck.run(1.5)
    duck.inject("heat", celsius=70)
    duck.until(lambda: duck.seated, within_s=12)


@pytest.mark.parametrize("mistake", ['duration = "3"', "duration = 3\ncolour = 1"])
def test_a_list_of_skills_that_has_a_mistake_is_not_rewritten(duck, mistake):
    text = f'[[policy.skill]]\nname = "bow"\n{mistake}\n'.encode()
    replace_file(duck.layout.owner_settings, text)
    assert "correct this first" in ask(duck, "robot.setSkill", **STROLL)["reason"]
    assert not ask(duck, "robot.removeSkill", name="other")["accepted"]
    assert duck.layout.owner_settings.read_bytes() == text


def test_a_choice_that_is_saved_but_not_running_is_loaded_despite_other_tables_mistakes(duck):
    text = f'pad.a = 1\nsound.player = ["x"]\npolicy.walk = "{OTHER_GAIT}"\n'
    replace_file(duck.layout.owner_settings, text.encode())
    assert ask(duck, "robot.loadPolicy", slot="walk", path=OTHER_GAIT)["accepted"]
    duck.run(1)
    assert slot(duck, "walk")["path"] == OTHER_GAIT
    assert ask(duck, "robot.reloadPolicies")["accepted"]


def test_a_stop_is_accepted_after_a_reload_has_dropped_the_rest_of_a_skill(duck):
    duck.call("robot.do", skill="kick_left")
    duck.until(lambda: duck.controller.state.runner.underway)
    duck.call("robot.relax")
    assert ask(duck, "robot.reloadPolicies")["accepted"]
    assert duck.call("robot.stop")["accepted"]


def test_a_network_peer_cannot_keep_the_control_loop_loading(duck):
    peer = caller("network")
    answers = [ask(duck, "robot.reloadPolicies", by=peer)["accepted"] for _ in range(4)]
    assert answers == [True, True, True, False]
    assert ask(duck, "robot.reloadPolicies")["accepted"]


def test_the_depth_guard_stops_a_skills_twist_even_for_a_local_caller(root):
    duck = SensingRobot(root, WALL - 0.8).with_settings_file()
    ask(duck, "robot.setSkill", **STROLL | {"duration": 4}, command=[0.3, 0, 0])
    duck.call("robot.do", skill="stroll")
    duck.run(3.8)
    assert duck.limits == ["depth"]
    assert 0.2 < WALL - duck.body.position[0] < 0.5


def test_a_recording_that_is_saved_after_a_change_of_gait_replays(root):
    duck = recorded_duck(root).stand().with_settings_file()
    ask(duck, "robot.loadPolicy", slot="walk", path=OTHER_GAIT)
    duck.run(1)
    duck.drive(2, vx=0.3)
    ask(duck, "robot.record")
    steps = replayed(saved(duck)[-1].path)
    assert len(steps) >= 100
    assert differing(steps) == []


def test_the_volume_is_saved_and_outlives_its_worker(duck):
    assert ask(duck, "robot.setVolume", volume=40)["volume"] == 40
    assert owners_layer(duck)["audio"] == {"volume": 40}
    duck.system.kill(duck.system.actor("io").pid)
    duck.run(1)
    assert ask(duck, "robot.volume")["volume"] == 40
    refusal = ask(duck, "robot.setVolume", volume=101)
    assert isinstance(refusal, RpcError)
    assert "100" in refusal.message
