"""An owner's programs on a simulated duck, managed as the owner would."""

import json
import math
import os
import signal
import subprocess
import sys

import pytest

from protocols.services import CONFIGD
from robotctl import Robot
from tests.support.behaviours import (
    TURNS_FOR_EVER,
    add_behaviour,
    ask_configd,
    log_of,
    status_of,
    wait_for_state,
)
from tests.support.command_line import environment, robotctl
from tests.support.daemon import PROJECT
from tests.support.first_release import unpack_first_release
from tests.support.remote import RemoteDuck, agent, in_a_loop
from tests.support.socket_client import ask
from tests.support.waiting import wait_for

EXAMPLES = PROJECT / "docs/examples/behaviours"
# It catches every refusal, and does all that lets an ordinary driver go on after a stop.
STUBBORN = """
import contextlib, time, robotctl
while True:
    with contextlib.suppress(robotctl.RpcError), robotctl.Robot() as duck:
        duck.move(vyaw=0.5, seconds=60)
    time.sleep(0.05)
"""
TRIES_EVERYTHING = """
import robotctl
from robotctl.api import behaviour, consent, robot, system, media
with robotctl.Robot(rank=robotctl.api.state.Rank.GAMEPAD) as duck:
    denied = []
    for method, params in [
        (robot.ENABLE, robot.Enable(on=True)), (robot.RESUME, None), (robot.RELAX, None),
        (system.SET_NAME, system.SetName(name="x")), (system.PAIRING_PIN, None),
        (consent.SET_CONSENT, consent.SetConsent(granted=True)), (media.FRAME, None),
        (behaviour.START, behaviour.Named(name="probe")),
    ]:
        try:
            duck.call(method, params)
        except robotctl.RpcError as error:
            denied.append(error.code)
    causes = []
    for verb in (duck.frame, duck.ball, duck.approach_ball):
        try:
            verb()
        except robotctl.RpcError as error:
            causes.append(error.cause)
robotctl.behaviour.set_result([denied, causes])
"""


@pytest.fixture(scope="module")
def running():
    with RemoteDuck.running(also=("tofd",), camera={"width": 320, "height": 240}) as duck:
        duck.driver = duck.token("drive")
        yield duck


@pytest.fixture
def duck(running):
    yield running
    for each in ask_configd(running, "list")["behaviours"]:
        ask_configd(running, "remove", name=each["name"], with_state=True)


def start(duck, name, source):
    add_behaviour(duck, name, source)
    ask_configd(duck, "start", name=name)


def wait_until_it_drives(duck, name):
    def drives():
        state = duck.state()
        return state.get("holder", {}).get("behaviour") == name and any(state["move"]["applied"])

    wait_for(drives, f"{name} to drive", 120, every_s=0.1)


@pytest.mark.sweep
def test_a_folder_is_added_run_and_removed_and_its_state_stays(duck, tmp_path):
    def cli(*arguments, **options):
        return robotctl(duck.root, "behavior", *arguments, **options)

    folder = tmp_path / "counter"
    (folder / ".git").mkdir(parents=True)
    (folder / "words.py").write_bytes("\ufeffHELLO = 'h\xe9llo \\x1b[2J'\r\n".encode())
    (folder / "main.py").write_text(
        "import robotctl, words\n"
        "print(words.HELLO, file=open('runs', 'a'))\n"
        "print(words.HELLO)\n"
        "robotctl.behaviour.set_result(len(open('runs').readlines()))\n"
    )
    for runs in (1, 2):
        cli("add", folder)
        ask_configd(duck, "start", name="counter")
        assert wait_for_state(duck, "counter", "finished", "failed")["result"] == runs
        if runs == 1:
            assert cli("logs", "counter").stdout == "h\xe9llo \\x1b[2J\n"
            cli("remove", "counter")
    on_a_laptop = [sys.executable, folder / "main.py"]
    printed = subprocess.check_output(on_a_laptop, cwd=tmp_path, env=environment(duck.root))
    assert printed.endswith(b"result: 1\n")

    (folder / "words.py").write_text("\nHELLO = (")
    assert "words.py, line 2" in cli("add", folder, status=2).stderr
    assert "finished" in cli("list").stdout


def test_it_yields_to_anyone_comes_back_and_a_person_s_stop_suspends_it(duck):
    start(duck, "spinner", TURNS_FOR_EVER)
    wait_until_it_drives(duck, "spinner")
    assert duck.state()["holder"]["rank"] == "flock"
    assert duck.call("robot.safeToRestart")["safe"]
    with duck.connect() as flock:
        flock.call("peer.declare", rank="flock", name="the flock")
        assert flock.call("robot.move", vyaw=-0.3)["accepted"]
        assert wait_for_state(duck, "spinner", "waiting")["cause"] == "interrupted"
        assert "Traceback" not in log_of(duck, "spinner")
    wait_until_it_drives(duck, "spinner")
    duck.call("robot.stop")
    assert "stopped by" in wait_for_state(duck, "spinner", "suspended")["reason"]
    ask_configd(duck, "start", name="spinner")
    wait_until_it_drives(duck, "spinner")
    duck.call("robot.stop")
    ask_configd(duck, "start", name="spinner")  # Before configd has heard of the stop.
    wait_for(lambda: not duck.is_walking(), "the stop")
    wait_until_it_drives(duck, "spinner")


@pytest.mark.slow
def test_the_first_release_s_client_reads_the_state_while_one_drives(duck, tmp_path):
    start(duck, "spinner", TURNS_FOR_EVER)
    unpack_first_release(tmp_path)
    wait_until_it_drives(duck, "spinner")
    script = (
        "import robotctl; assert not hasattr(robotctl.Robot, 'turn')\n"
        "print(robotctl.Robot().wait_until(lambda state: state.holder).holder.name)"
    )
    command = [sys.executable, "-c", script]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment(duck.root))
    assert printed == b"behaviour spinner\n"


def test_a_stop_holds_while_configd_is_frozen_and_when_it_is_killed(duck):
    start(duck, "stubborn", STUBBORN)
    wait_until_it_drives(duck, "stubborn")
    worker = duck.pid("config", "configd")
    os.kill(worker, signal.SIGSTOP)
    try:
        duck.call("robot.stop")
        for _ in range(5):
            duck.wait(0.3)
            assert not duck.is_walking()
    finally:
        os.kill(worker, signal.SIGKILL)
    wait_for(lambda: ask(duck.socket(CONFIGD), "behaviour.list"), "configd")
    wait_for_state(duck, "stubborn", "suspended")
    assert not duck.is_walking()


def test_it_can_claim_nothing_and_gets_the_camera_only_with_consent(duck):
    duck.set_consent(False, duck.driver)
    start(duck, "probe", TRIES_EVERYTHING)
    denied, causes = wait_for_state(duck, "probe", "finished", "failed")["result"]
    assert (denied, causes) == ([14] * 8, ["no_consent"] * 3)

    duck.set_consent(True, duck.driver)
    start(duck, "watcher", "import robotctl\nfrom robotctl.api import media\n"
          "for _ in robotctl.Robot().events(media.FEATURES, media.SEEN): pass")  # fmt: skip
    wait_for(lambda: duck.media_status()["watching"], "the behaviour to be counted")
    wait_for(lambda: (duck.camera_led / "brightness").read_text() == "255\n", "the camera's LED")
    duck.set_consent(False, duck.driver)
    assert "consent" in wait_for_state(duck, "watcher", "failed")["reason"]
    wait_for(lambda: not duck.media_status()["watching"], "the indicator to end")


@pytest.mark.sweep
def test_one_that_crashes_spins_or_eats_memory_is_stopped_and_doctor_says_why(duck):
    start(
        duck,
        "crasher",
        "def walk():\n    return 1 / 0\nimport threading as t\nt.Thread(target=walk).start()",
    )
    start(duck, "spinner", "while True:\n    try: pass\n    except Exception: pass")
    start(duck, "glutton", "kept = []\nwhile True: kept.append(bytearray(10**7))")
    for name in ("crasher", "spinner", "glutton"):
        wait_for_state(duck, name, "failed")
    assert status_of(duck, "crasher")["crashes"] == 3
    assert "runpy" not in log_of(duck, "crasher")
    findings = json.loads(robotctl(duck.root, "doctor", "--json", status=5).stdout)
    said = {each["part"]: each["says"] for each in findings["findings"]}
    assert "ZeroDivisionError: division by zero (main.py, line 2)" in said["behaviour crasher"]
    assert "without waiting for anything (main.py, line" in said["behaviour spinner"]
    assert "MemoryError (main.py, line 2)" in said["behaviour glutton"]
    assert {said[name] for name in ("btd", "updaterd")} == {"was left out of this simulation"}


@in_a_loop
async def test_a_drive_token_may_start_and_stop_but_not_add_or_enable(duck):
    add_behaviour(duck, "sleeper", "import time; time.sleep(600)")
    async with agent(duck.port, duck.driver) as driver:
        assert (await driver.call("behaviour.start", name="sleeper"))["state"] == "starting"
        assert (await driver.call("behaviour.stop", name="sleeper"))["state"] == "stopped"
        for method in ("add", "remove", "setEnabled", "setPermission", "runInFlock", "begin"):
            assert await driver.code(f"behaviour.{method}", name="sleeper") == -32601
    async with agent(duck.port, duck.token("view")) as viewer:
        assert await viewer.code("behaviour.start", name="sleeper") == 14


def test_each_example_is_under_sixty_lines():
    lengths = {path.stem: len(path.read_text().splitlines()) for path in EXAMPLES.glob("*.py")}
    assert lengths.keys() >= {"patrol", "follow_ball", "idle_life"}
    assert max(lengths.values()) < 60


@pytest.mark.slow
def test_the_examples_patrol_follow_the_ball_and_sit_when_left_alone(duck):
    duck.reset()
    run_the_examples(duck)


@pytest.mark.sweep
def test_the_examples_run_on_the_official_shaped_set_too():
    with RemoteDuck.running(also=("tofd",), policies="official-shaped") as duck:
        duck.driver = duck.token("drive")
        run_the_examples(duck)


def run_the_examples(duck):
    duck.set_consent(True, duck.driver)
    before = duck.truth()
    start(duck, "patrol", (EXAMPLES / "patrol.py").read_text())
    wait_for(lambda: "at a corner" in log_of(duck, "patrol"), "the first corner", 180, 0.2)
    ask_configd(duck, "stop", name="patrol")
    assert duck.distance_from(before) == pytest.approx(0.5, abs=0.15)

    x, y, _ = duck.truth()["position"]
    duck.world("placeBall", x=x, y=y + 0.4)
    start(duck, "follow_ball", (EXAMPLES / "follow_ball.py").read_text())
    wait_for(lambda: "at the ball" in log_of(duck, "follow_ball"), "the ball", 180, 0.2)
    ask_configd(duck, "stop", name="follow_ball")
    ball = duck.world("state")["ball"]["position"]
    assert math.dist(ball[:2], duck.truth()["position"][:2]) < 0.15

    duck.world("placeBall", x=1.5, y=-1)
    impatient = (EXAMPLES / "idle_life.py").read_text().replace("AFTER_S = 60", "AFTER_S = 1")
    start(duck, "idle_life", impatient)
    with Robot(duck.root) as watcher:
        watcher.wait_until(lambda state: state.policy == "sit", 120)
        ask_configd(duck, "stop", name="idle_life")
        watcher.stand()
    assert "robot.sound by behaviour idle_life" in duck.log()
