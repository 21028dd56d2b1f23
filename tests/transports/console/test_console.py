"""The console in Chromium, Firefox and WebKit, by the link that the simulator prints.

A test with `tab` or `browser` runs in Chromium, and in the other two with --sweep. One that waits
for the robot takes `everywhere`, which has a tab of each browser open at once. Debian's Firefox has
no H.264 and its WebKit no WebRTC, so those two show still pictures, and the tests of live video and
sound run in Chromium alone.
"""

import contextlib
import json
import os
import signal

import pytest
from websockets.sync.client import connect

from actors.robot.bus import fault_text
from ducksim.board.host import power_request
from protocols.robot import Refusal, Remark
from protocols.services import CONFIGD
from tests.support.behaviours import TURNS_FOR_EVER, add_behaviour
from tests.support.browser import (
    BROWSERS,
    DESKTOP,
    LANDSCAPE,
    PORTRAIT,
    Screen,
    Tab,
    duck_and_browsers,
)
from tests.support.console import (
    STILL,
    OpenTabs,
    assert_it_stays_still,
    drive_until,
    frozen,
    motion_in,
    motion_sent_after_stop,
    repeat_until,
    requested_twist,
    silent_link,
    stand_up_if_down,
    turn_by_key,
    until_ready,
)
from tests.support.socket_client import ask
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("console")
slow = pytest.mark.slow
sweep = pytest.mark.sweep
own_pages = pytest.mark.usefixtures("no_pages")
with_camera = pytest.mark.usefixtures("no_pages", "camera")

SMALL_DESKTOP = Screen(900, 560)  # The browsers paint in software.
ROUND_TRIP_LIMIT_S = 2
TAKEN = "someone else has it"
GAMEPAD = """
window.pad = { mapping: "standard", axes: [0, -1, 0, 0], buttons: [{}, {}], reads: 0 };
navigator.getGamepads = () => (pad.reads++, [null, pad]);
"""
# After each command, sends one with a lower `seq` that turns the other way.
REORDER = """
const send = RTCDataChannel.prototype.send;
RTCDataChannel.prototype.send = function (text) {
  const command = JSON.parse(text);
  send.call(this, JSON.stringify({ ...command, seq: 2 * command.seq + 1 }));
  send.call(this, JSON.stringify({ ...command, seq: 2 * command.seq, move: { vyaw: -0.2 } }));
};
"""
# Loses each `robot.stop`. `spy.failStop()` answers the last with an error, and loses no more.
HOLD_STOP = """void (spy.intercept = ({ id, method }, socket) => {
  if (method !== "robot.stop") return false;
  spy.failStop = () => {
    spy.intercept = null;
    const data = JSON.stringify({ id, error: { code: -32603, message: "robotd is unavailable" } });
    socket.dispatchEvent(new MessageEvent("message", { data }));
  };
  return true;
})"""
PITCH = """{
  const context = new AudioContext(), analyser = new AnalyserNode(context, { fftSize: 8192 });
  context.createMediaStreamSource(sound.srcObject).connect(analyser);
  spy.pitch = () => {
    const levels = new Float32Array(analyser.frequencyBinCount);
    analyser.getFloatFrequencyData(levels);
    return (levels.indexOf(Math.max(...levels)) * context.sampleRate) / analyser.fftSize;
  };
}"""
# Lists the essential parts that are off the screen, cut short, or covered if they are controls.
HIDDEN_PARTS = """[...document.querySelectorAll(
  "#name, #link, #holder, #motion, #status li, #status button, #actions button, #speed-label,"
  + "#speed, #stop, #halt, .stick"
)].filter((part) => {
  const { left, top, right, bottom } = part.getBoundingClientRect();
  const points = [[left + 2, (top + bottom) / 2], [(left + right) / 2, bottom - 2]];
  const isCovered = points.some((point) => !part.contains(document.elementFromPoint(...point)));
  return right <= left || left < 0 || top < 0 || right > innerWidth || bottom > innerHeight
    || part.scrollWidth > part.clientWidth + 1 || (part.matches("button, .stick") && isCovered);
}).map((part) => part.id || part.textContent)"""


@pytest.fixture(scope="module")
def running():
    """Small pictures and a long round trip, for a busy machine."""
    small = {"width": 320, "height": 240, "fps": 10}
    web = {"max_round_trip_ms": 1000 * ROUND_TRIP_LIMIT_S}
    with duck_and_browsers(also=("tofd",), camera=small, web=web, duck_timeout_s=30) as duck:
        yield duck
        assert "Traceback" not in duck.log("mediad")


@pytest.fixture(scope="module")
def open_tabs(running):
    with contextlib.closing(OpenTabs(running)) as tabs:
        yield tabs


@pytest.fixture
def duck(running):
    running.clear()
    running.call("robot.resume")
    stand_up_if_down(running)
    return running


@pytest.fixture
def no_pages(duck, open_tabs):
    """For a test that opens its own pages. The camera is off, as pictures cost the most CPU."""
    open_tabs.only((), camera=False)
    duck.call("consent.set", CONFIGD, granted=False)
    duck.wait_until_alone()


@pytest.fixture
def camera(duck, no_pages):
    duck.call("consent.set", CONFIGD, granted=True)


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=() if name == "chromium" else sweep) for name in BROWSERS],
)
def browser(request):
    return request.param


@pytest.fixture
def tab(duck, open_tabs, browser):
    """Only Chromium gets the camera, which makes it drive over WebRTC."""
    (tab,) = open_tabs.only((browser,), camera=browser == "chromium")
    yield tab
    print(tab.text("#status"), tab.text("#notice"))
    tab.run("actions.scrollIntoView()")  # So that the next test can press the skills.
    tab.assert_no_errors()


@pytest.fixture
def everywhere(duck, open_tabs):
    tabs = open_tabs.only(tuple(BROWSERS), camera=False)
    yield tabs
    for tab in tabs:
        tab.assert_no_errors()


@contextlib.contextmanager
def console(duck, browser="chromium", screen=SMALL_DESKTOP, script=""):
    with Tab(duck.browser(browser), duck.link, screen, script) as tab:
        until_ready(duck, tab)
        yield tab


@contextlib.contextmanager
def live_console(duck, script=""):
    with console(duck, script=script) as tab:
        tab.until_text("#source", "Live video")
        yield tab


def all_show(tabs, selector, text):
    for tab in tabs:
        tab.until_text(selector, text)


def is_halted(duck):
    return "halted_by" in duck.state()


def push_stick_left(duck, tab):
    """Leaves finger 0 on the stick, and returns where it is."""
    x, y = tab.middle("#walk")
    tab.page.touch(0, x, y)

    def push():
        tab.page.lift(0)
        tab.page.touch(0, x - 40, y)

    drive_until(duck, push, lambda: requested_twist(duck)[2] > 0, "the stick to turn the duck")
    return x - 40, y


@contextlib.contextmanager
def view_console(duck, browser):
    token = duck.create_token("view")
    link = f"http://127.0.0.1:{duck.port}/?token={token['token']}"
    with Tab(duck.browser(browser), "about:blank", SMALL_DESKTOP) as tab:
        wait_for(lambda: tab.go(link) or tab.text("#stop"), "the token to work")
        until_ready(duck, tab, "View only")
        yield tab, token["name"]


@with_camera
def test_the_link_shows_h264_the_keyboard_walks_and_closing_the_tab_stops(duck):
    with live_console(duck) as tab:
        video = wait_for(tab.video_stats, "decoded frames")
        assert (video["codec"], video["frameWidth"]) == ("video/H264", 320)
        fetched = tab.run("performance.getEntriesByType('resource').map(({ name }) => name)")
        assert all(url.startswith(f"http://127.0.0.1:{duck.port}/") for url in fetched)
        assert "token" not in tab.run("location.href")

        start = duck.truth()
        drive_until(
            duck, lambda: tab.key("KeyW"), lambda: duck.distance_from(start) > 0.1, "a walk"
        )
        tab.until_text("#holder", "You are driving")
        tab.until("document.getElementById('trail-line').points.length > 2")
    wait_for(lambda: not duck.is_walking())
    duck.wait(1)
    stopped = duck.truth()
    duck.wait(1)
    assert duck.distance_from(stopped) < 0.02
    assert stopped["upright"]


@sweep
@with_camera
def test_the_video_goes_on_through_steps_down_and_the_page_says_why(duck):
    with live_console(duck) as tab:
        with duck.cpu_at(85):
            tab.until_text("#video-step", "processor is hot")
            wait_for(lambda: tab.video_stats()["frameWidth"] < 320, "a smaller picture")
        decoded = tab.video_stats()["framesDecoded"]
        wait_for(lambda: tab.video_stats()["framesDecoded"] > decoded + 10, "more frames")
        tab.until_text("#source", "Live video")


@slow
@with_camera
def test_a_reordered_teleop_command_is_dropped_and_telemetry_arrives_there(duck):
    with live_console(duck, REORDER) as tab:

        def turns_over_teleop():
            """Retried, as the page switches from `/agent` to `teleop` only at rest."""
            tab.until(f"spy.telemetry.length > {tab.run('spy.telemetry.length')}")
            with tab.holding("KeyA"):
                duck.wait(1)
            turns = "spy.telemetry.filter((t) => t.ack && t.state?.move.requested[2] > 0)"
            return tab.run(f"{turns}.length > 4")

        wait_for(turns_over_teleop, "a turn over teleop", every_s=3.5)
        telemetry = tab.run("spy.telemetry")
        assert {each["ack"] % 2 for each in telemetry if each["ack"] is not None} == {1}
        assert all(
            each["state"]["move"]["requested"][2] >= 0 for each in telemetry if each["state"]
        )


@pytest.mark.sweep
@with_camera
def test_a_tone_crosses_each_way(duck):
    with live_console(duck) as tab:
        tab.click("#listen")
        tab.run(PITCH)
        tab.until("Math.abs(spy.pitch() - 400) < 10")
        assert duck.media_status()["speaker"]["state"] == "idle"
        started = duck.time()
        tab.click("#talk")  # Chromium's fake microphone beeps.

        def beeps():
            sounds = duck.world("sounds")["sounds"]
            return [s for s in sounds if s["time"] > started and s["duration_s"] == 0.5]

        wait_for(lambda: duck.media_status()["speaker"]["state"] == "open", "the speaker")
        wait_for(lambda: any(each["peak"] > 0.05 for each in beeps()), "a beep")


@pytest.mark.sweep
@with_camera
def test_it_works_in_a_browser_that_does_not_report_each_video_frame(duck):
    """Such as Firefox before 132."""
    script = "delete HTMLVideoElement.prototype.requestVideoFrameCallback;"
    with console(duck, "firefox", script=script) as tab:
        assert not tab.run("'requestVideoFrameCallback' in video")
        turn_by_key(duck, tab)
        tab.key("KeyA", down=False)
    with live_console(duck, script) as tab, duck.network.losing("udp"):
        tab.until_text("#source", "Still pictures")


@slow
@own_pages
def test_a_page_past_the_limit_on_peers_is_told_so_and_gets_in_when_one_leaves(duck):
    address = duck.link.replace("http", "ws").replace("/?", "/agent?")
    with contextlib.ExitStack() as stack:
        for _ in range(8):
            peer = stack.enter_context(connect(address, sock=duck.network.connect(duck.port)))
        with Tab(duck.browser("chromium"), duck.link, PORTRAIT) as tab:
            tab.until_text("#status", "too many connections")
            peer.close()
            until_ready(duck, tab)


@pytest.mark.sweep
@with_camera
def test_the_live_video_goes_to_the_page_that_drives_whoever_came_first(duck):
    with view_console(duck, "chromium") as (viewer, _):
        viewer.until_text("#source", "Live video")
        with live_console(duck) as first, console(duck) as second:

            def idle_and_driver():
                """The second page gets the video if a busy machine makes the first reconnect."""
                for has, lacks in ((first, second), (second, first)):
                    if has.text("#source") == "Live video" and TAKEN in lacks.text("#video-note"):
                        return has, lacks
                return None

            viewer.until_text("#video-note", TAKEN)
            idle, driver = wait_for(idle_and_driver, "one page to have the video", every_s=0.1)
            driver.page.bring_to_front()
            drive_until(
                duck,
                lambda: driver.key("KeyA"),
                lambda: driver.text("#source") == "Live video",
                "the driver to get the video",
            )
            idle.until_text("#video-note", TAKEN)


@slow
@with_camera
def test_without_live_video_it_shows_still_pictures_says_why_and_drives(duck, browser):
    reasons = {"chromium": "network", "firefox": "H.264", "webkit": "no WebRTC"}
    with duck.network.losing("udp"), console(duck, browser) as tab:
        tab.until_text("#source", "Still pictures")
        note = tab.text("#video-note")
        assert reasons[browser] in note or "network" in note  # Another build may lack nothing.
        assert tab.run("still.naturalWidth") == 320
        first = tab.run("still.src")
        start = duck.truth()
        drive_until(
            duck, lambda: tab.key("ArrowUp"), lambda: duck.distance_from(start) > 0.03, "a walk"
        )
        tab.key("ArrowUp", down=False)
        wait_for(lambda: tab.run("still.src") != first, "another picture")
        assert_it_stays_still(duck, tab)


@slow
@own_pages
def test_losing_the_focus_or_any_stop_ends_a_held_key_or_gamepad(duck, browser):
    duck.call("consent.set", CONFIGD, granted=browser == "chromium")  # To drive over WebRTC.
    with console(duck, browser, script=GAMEPAD) as tab:
        tab.until("pad.reads > 5")
        assert requested_twist(duck) == STILL  # The stick was already pushed.

        def push_the_stick():
            reads = tab.run("pad.axes = [0, 0, 0, 0], pad.reads")
            tab.until(f"pad.reads > {reads}")
            tab.run("pad.axes = [-1, 0, 0, 0]")

        def look_elsewhere():
            with Tab(duck.browser(browser), "about:blank", SMALL_DESKTOP) as other:
                other.click("html")
                wait_for(lambda: requested_twist(duck) == STILL, "a zero twist")
            tab.page.bring_to_front()
            tab.until("document.hasFocus()")

        def stop_from_a_script():
            duck.call("robot.stop")
            tab.pause(1.2)  # robotd would let a driver go on after a second.

        for push, end in (
            (lambda: tab.key("KeyA"), look_elsewhere),
            (lambda: tab.key("KeyA"), lambda: tab.key("Space")),
            (lambda: tab.key("KeyA"), stop_from_a_script),
            (push_the_stick, look_elsewhere),
            (push_the_stick, lambda: tab.click("#stop")),
            (push_the_stick, lambda: tab.run("pad.buttons[0].pressed = true")),
        ):
            drive_until(duck, push, lambda: requested_twist(duck)[2] > 0, "a turn to the left")
            end()
            tab.key("KeyA", repeat=True)
            assert_it_stays_still(duck, tab)
        tab.key("KeyA", down=False)


@slow
@with_camera
def test_a_kick_that_a_stalled_webrtc_link_holds_is_given_up(duck):
    """An open data channel would deliver it when the link came back."""
    with live_console(duck) as tab:

        def kick_is_held():
            """Retried, as a page on a busy machine may have gone back to `/agent`."""
            tab.until(f"spy.telemetry.length > {tab.run('spy.telemetry.length')} + 1")
            tab.run("void (spy.stalled = spy.connection, spy.sent = [])")
            with duck.network.losing("udp"):
                tab.click("[value=kick_left]")
                if tab.run("spy.sent.some(({ method }) => method === 'robot.do')"):
                    return False
                tab.until_text("#notice", "answer")
                return "not sent" not in tab.text("#notice")

        wait_for(kick_is_held, "a kick over WebRTC", every_s=3.5)
        assert tab.run("spy.stalled.connectionState") == "closed"


@slow
@own_pages
def test_a_view_link_cannot_drive_and_its_revocation_leaves_the_driver_s_page(duck, browser):
    with console(duck, browser) as driver:
        with view_console(duck, browser) as (viewer, name):
            assert viewer.run("[actions.disabled, halt.disabled]") == [True, True]
            with viewer.holding("KeyW"):
                viewer.pause(0.3)
                assert not duck.is_walking()
            duck.call("token.revoke", CONFIGD, name=name)
            viewer.until_text("#status", "Ask the robot's owner for a new link")
            assert viewer.run("document.getElementById('stop').disabled")
        driver.page.bring_to_front()
        driver.go(driver.run("location.href"))
        until_ready(duck, driver)


@slow
def test_a_key_held_through_a_silent_link_does_not_set_the_duck_off_again(duck, tab, browser):
    if browser == "chromium":
        tab.until_text("#source", "Live video")
    turn_by_key(duck, tab)
    with silent_link(duck):
        tab.until_text("#status", "stopped answering")
        tab.key("KeyW")  # Nor does one that is pressed meanwhile.
        duck.wait(ROUND_TRIP_LIMIT_S)
    until_ready(duck, tab)
    tab.key("KeyA", repeat=True)
    for _ in range(5):
        tab.pause(0.1)
        assert not duck.is_walking()
    tab.key("KeyW", down=False)
    turn_by_key(duck, tab)
    tab.key("KeyA", down=False)


@slow
def test_a_key_held_while_another_driver_takes_over_does_not_drive_after_it(duck, tab):
    turn_by_key(duck, tab)
    with duck.connect() as robotd:
        duck.drive(robotd, 0.5, vyaw=-0.2)
        robotd.call("robot.move")
    tab.pause(0.3)
    assert_it_stays_still(duck, tab)
    tab.key("KeyA", down=False)


@slow
def test_a_goal_button_turns_the_duck_and_a_switch_runs_a_behaviour_that_yields(duck, tab):
    def goal():
        return duck.state().get("goal", {})

    def switch_on():
        tab.run("behaviours.scrollIntoView()")
        if tab.text("[value=spinner]") == "Off":
            tab.click("[value=spinner]")

    def is_spinner_driving():
        return "The behaviour spinner is driving" in tab.text("#holder")

    drive_until(duck, lambda: tab.click("#turn-left"), lambda: goal().get("kind"), "a goal")
    assert wait_for(lambda: goal().get("cause"), "its end") in ("reached", "deadman", "cancelled")
    drive_until(duck, lambda: tab.click("#turn-right"), lambda: not goal().get("cause"), "a goal")
    tab.click("#stop")
    assert_it_stays_still(duck, tab)

    add_behaviour(duck, "spinner", TURNS_FOR_EVER)
    tab.until_text("#behaviours", "Stopped")
    drive_until(duck, switch_on, is_spinner_driving, "the behaviour to drive")
    with tab.holding("KeyD"):
        tab.until_text("#holder", "You are driving")
        tab.until_text("#behaviours", "Waiting")
    tab.click("#stop")
    tab.until_text("#behaviours", "Suspended: stopped by")
    duck.call("behaviour.remove", CONFIGD, name="spinner")
    tab.until("behaviours.hidden")


@slow
def test_a_double_click_on_halt_stays_halted_and_resume_is_another_button(duck, tab):
    halt_at = tab.middle("#halt")
    tab.click("#halt")
    tab.until_text("#status", "Halted by you")
    tab.middle("[value=resume]")
    tab.page.click(*halt_at, 2)
    repeat_until(
        lambda: tab.click("[value=kick_left]"),
        lambda: tab.text("#notice") == "The robot is halted. Press Resume first.",
        "the refusal",
    )
    assert is_halted(duck)
    repeat_until(lambda: tab.click("[value=resume]"), lambda: not is_halted(duck), "a resume")


@slow
def test_with_a_thumb_on_the_stick_another_finger_looks_and_presses_any_button(duck, tab):
    push_stick_left(duck, tab)
    x, y = tab.middle("#look")
    tab.page.touch(1, x - 30, y)
    wait_for(lambda: duck.state()["head"][2] > 0.1 or tab.text("#notice"), "the head to turn")
    tab.tap("#stop", finger=2)
    assert_it_stays_still(duck, tab)
    tab.page.lift(1)

    def kicks():
        return duck.log().count("robot.do by console")

    before = kicks()
    repeat_until(lambda: tab.tap("[value=kick_left]", 1), lambda: kicks() > before, "a kick")
    tab.tap("#halt", finger=1)
    wait_for(lambda: is_halted(duck), "the halt")
    tab.page.lift(0)
    wait_for(lambda: duck.state()["policy"] in ("walk", "stand"), "the kick to end")


@pytest.mark.sweep
def test_stop_after_a_kick_cancels_it_or_says_that_it_goes_on(duck, tab):
    def is_kicking():
        return duck.state()["policy"] == "kick_left"

    tab.click("[value=kick_left]")
    tab.click("#stop")
    tab.until_text("#notice", "Stopped")
    tab.pause(0.3)
    if "will finish" not in tab.text("#notice"):
        duck.wait(1)
        assert not is_kicking()

    def stopped_during_a_kick():
        drive_until(duck, lambda: tab.click("[value=kick_left]"), is_kicking, "a kick")
        tab.click("#stop")
        tab.until_text("#notice", "Stopped")
        return "will finish" in tab.text("#notice")

    wait_for(stopped_during_a_kick)
    wait_for(lambda: not is_kicking(), "the kick to end")


@slow
def test_a_halt_during_a_kick_on_a_bad_disk_says_both_what_goes_on_and_what_is_not_saved(duck, tab):
    def is_kicking():
        return duck.state()["policy"] == "kick_left"

    def halted_during_a_kick():
        duck.call("robot.resume")
        drive_until(duck, lambda: tab.click("[value=kick_left]"), is_kicking, "a kick")
        tab.click("#halt")
        wait_for(lambda: is_halted(duck), "the halt")
        tab.until_text("#notice", "could not be saved")
        return "will finish" in tab.text("#notice")

    obstacle = duck.layout().state / "robotd/.halt.json.new"
    obstacle.mkdir(parents=True)
    try:
        wait_for(halted_during_a_kick)
    finally:
        obstacle.rmdir()
    wait_for(lambda: not is_kicking(), "the kick to end")


@slow
def test_rotating_the_phone_lets_go_of_the_stick(duck, tab):
    x, _ = push_stick_left(duck, tab)
    tab.resize(LANDSCAPE)
    tab.page.touch(0, x + 100, 300)
    assert_it_stays_still(duck, tab)
    tab.page.lift(0)


@slow
def test_the_speed_slider_shows_its_value_and_spans_what_the_gait_can_do(duck, tab):
    _, _, (_, top_vyaw) = limits = duck.call("robot.policies")["twist_limits"]
    for share in (1, 0.5):
        tab.run(f"speed.value = {100 * share}, speed.dispatchEvent(new Event('input'))")
        assert tab.text("#speed-value") == f"{100 * share * limits[0][1]:.0f} cm/s"
        wanted = pytest.approx([0, 0, share * top_vyaw], rel=0.01)
        drive_until(
            duck, lambda: tab.key("KeyA"), lambda w=wanted: requested_twist(duck) == w, "that speed"
        )
        assert "speed" not in duck.state()["move"].get("limited_by", ())
    tab.key("KeyA", down=False)


@pytest.mark.sweep
def test_stop_and_halt_with_no_link_say_so_at_once_and_are_sent_when_it_returns(duck, everywhere):
    def stops():
        return duck.log().count("robot.stop by console")

    before = stops()
    with silent_link(duck):
        for tab in everywhere:
            tab.click("#stop")
            assert "STOP is not confirmed" in tab.text("#notice")
        os.kill(duck.pid("web", "mediad"), signal.SIGKILL)  # The first attempts never arrive.
        everywhere[-1].click("#halt")
        assert "Halt is not confirmed" in everywhere[-1].text("#notice")
        assert not is_halted(duck)
    all_show(everywhere, "#status", "Halted by")
    for tab in everywhere:
        tab.until("!notice.textContent.includes('not confirmed')")
    assert stops() >= before + len(everywhere)


@slow
def test_every_refusal_and_fault_is_worded_without_a_shell_command(everywhere):
    texts = [*vars(fault_text).values(), *fault_text.HARDWARE_ERRORS.values()]
    texts.append(fault_text.locked_by_torque((), disabling=True))
    faults = [t.about("a servo").model_dump() for t in texts if isinstance(t, fault_text.FaultText)]
    state = {"move": {}, "safety": {}}
    health = {"healthy": True, "faults": faults}
    facts = {"link": "up", "state": state, "shutdownNs": None, "health": health}
    reason = 'the beak is stuck: run "robotctl robot relax"'
    outcomes = [{"cause": cause, "reason": reason} for cause in ("new", *Refusal, *Remark)]
    tab = everywhere[0]
    conditions = tab.run(
        f"import('./conditions.js').then((m) => m.listConditions({json.dumps(facts)}))"
    )
    unknown, *known = tab.run(
        f"import('./messages.js').then((m) => {json.dumps(outcomes)}.map((o) => m.explain(o)))"
    )
    assert unknown == "The beak is stuck."
    assert not [text for text in known if "beak" in text]
    assert len(conditions) == len(faults)
    assert not [each for each in conditions if "robotctl" in each["text"]]
    assert conditions[0].get("action"), "a phone has room for only the first one's button"
    assert {each.get("action") for each in conditions} == {None, "restart", "relax"}


@slow
def test_each_press_of_a_gamepad_s_stop_is_sent_and_no_motion_follows_it(duck, everywhere):
    tab = everywhere[0]
    tab.run(GAMEPAD)
    turn_by_key(duck, tab)
    tab.run("pad.buttons[0].pressed = true")
    assert motion_sent_after_stop(tab) == []
    tab.run("document.hasFocus = () => false, pad.buttons[1].pressed = true")
    assert motion_sent_after_stop(tab) == []
    tab.run("delete document.hasFocus, delete navigator.getGamepads")
    tab.key("KeyA", down=False)


@slow
def test_a_press_that_began_before_a_stop_does_nothing_after_it(duck, everywhere):
    duck.call("robot.halt")  # Only what the page sends matters, so the duck need not kick.
    for tab in everywhere:
        tab.until_text("#status", "Halted")
        tab.page.touch(0, *tab.middle("[value=kick_left]"))
        tab.tap("#stop", finger=1)
        tab.page.lift(0)
        assert motion_sent_after_stop(tab) == []

        tab.run("document.querySelector('[value=kick_left]').focus()")
        with tab.holding("Enter"):
            tab.key("Space")
            tab.key("Space", down=False)
            tab.key("Enter", repeat=True)
        assert motion_sent_after_stop(tab) == []


@slow
def test_a_stop_that_is_sent_again_ends_what_was_pressed_meanwhile(duck, everywhere):
    tab = everywhere[0]
    tab.run(HOLD_STOP)
    tab.click("#stop")
    turn_by_key(duck, tab)
    tab.run("spy.failStop()")
    tab.until("!notice.textContent.includes('not confirmed')")
    assert motion_sent_after_stop(tab) == []
    tab.key("KeyA", down=False)


@slow
def test_opposite_keys_held_through_a_stop_do_not_drive_when_one_is_let_go(duck, everywhere):
    tab = everywhere[0]
    with tab.holding("KeyA"):
        with tab.holding("KeyD"):
            duck.call("robot.halt")
            tab.until_text("#status", "Halted")
            duck.call("robot.resume")
            until_ready(duck, tab)
            tab.run("void (spy.sent = [])")
        assert motion_in(tab.run("spy.sent")) == []


@slow
def test_a_halt_that_this_page_cannot_resume_says_where_it_can_be(duck, everywhere):
    tab = everywhere[0]
    with duck.connect() as robotd:
        robotd.call("peer.declare", rank="local", name="a\u202escript")
        robotd.call("robot.halt")
    tab.until_text("#status", "Halted by")
    repeat_until(
        lambda: tab.click("[value=resume]"),
        lambda: "cannot undo that halt" in tab.text("#notice"),
        "the refusal",
    )
    assert "Halted by ascript on the robot." in tab.text("#status")


@pytest.mark.sweep
def test_nothing_that_matters_is_hidden_or_cut_at_any_size(duck, everywhere):
    name = "Quackleberry Finn Junior"
    duck.call("system.setName", CONFIGD, name=name)
    duck.call("robot.halt")
    for tab in everywhere:
        tab.until_text("#name", name)
        tab.run("listen.hidden = talk.hidden = false")  # As with live video.
        tab.middle("[value=resume]")
        for screen in (LANDSCAPE, DESKTOP, PORTRAIT):
            tab.resize(screen)
            wait_for(lambda tab=tab: tab.run(HIDDEN_PARTS) == [], str(tab.run(HIDDEN_PARTS)))


@slow
def test_the_panels_show_the_robot_and_text_is_never_parsed_as_html(duck, everywhere):
    markup = "<img onerror=f() src=x>"
    duck.call("system.setName", CONFIGD, name=markup)
    duck.inject("heat", joint="left_knee", celsius=55)
    all_show(everywhere, "#name", markup)
    all_show(everywhere, "#joints", "L knee55")
    all_show(everywhere, "#battery", "%")
    with duck.connect() as robotd:
        robotd.call("peer.declare", rank="local", name=markup)
        for tab in everywhere:

            def shows_the_other_driver(tab=tab):
                robotd.notify("robot.move", vyaw=0.2)
                return tab.text("#holder") == f"{markup} on the robot is driving"

            wait_for(shows_the_other_driver)
            tab.until("document.querySelectorAll('#depth .ranged').length >= 8")
            assert tab.run("document.images.length") == 2


@pytest.mark.sweep
def test_only_the_page_that_drives_says_so_and_the_others_are_told_who_does(duck, everywhere):
    for driver, other in zip(everywhere, [*everywhere[1:], everywhere[0]], strict=True):

        def both_press(driver=driver, other=other):
            turn_by_key(duck, driver)
            other.key("KeyD")

        def each_knows(driver=driver, other=other):
            shown = (driver.text("#holder"), other.text("#holder"), other.text("#notice"))
            another = "Another page (console) is driving"
            return shown == ("You are driving", another, f"{another}. Wait, or press STOP.")

        repeat_until(both_press, each_knows, "each page to name the driver")
        other.key("KeyD", down=False)
        driver.key("KeyA", down=False)
        all_show(everywhere, "#holder", "Nobody")


@pytest.mark.sweep
def test_a_frozen_service_is_shown_before_any_call_times_out(duck, everywhere):
    for daemon, text in (("tofd", "depth sensor"), ("mediad", "The robot has stopped answering")):
        with frozen(duck, daemon):
            all_show(everywhere, "#status", text)
            assert "Healthy" not in [tab.text("#verdict") for tab in everywhere]
        all_show(everywhere, "#verdict", "Healthy")
    with frozen(duck, "tofd"):
        everywhere[0].go(everywhere[0].run("location.href"))
        everywhere[0].until_text("#status", "depth sensor")
    with frozen(duck, "robotd"):
        all_show(everywhere, "#status", "motion control is not answering")
        assert all(tab.run("actions.disabled") for tab in everywhere)


@pytest.mark.sweep
def test_heat_and_faults_come_with_advice_once_each_and_the_button_that_helps(duck, everywhere):
    duck.inject("heat", joint="left_knee", celsius=62)
    all_show(everywhere, "#status", "left knee servo is at 62 °C, so the robot is slowed")
    all_show(everywhere, "#verdict", "Hot")
    duck.clear()
    for joint in ("head_yaw", "head_roll"):
        duck.inject("hardware_error", joint=joint)
    all_show(everywhere, "#faults", "press Restart servos")
    for tab in everywhere:
        assert tab.text("main").count("latched an overload") == 2
    tab.click("#status [value=restart]")
    all_show(everywhere, "#status", "Stand up")

    duck.inject("unplugged")
    os.kill(duck.pid(), signal.SIGKILL)  # A robotd that has never read the servos sends no state.
    wait_for(lambda: (ask(duck.socket(), "robot.health") or {}).get("degraded"), "a new robotd")
    for tab in everywhere:
        tab.until("document.body.matches('.no-state')")
        tab.until_text("#status", "The serial device")


@pytest.mark.sweep
def test_it_comes_back_after_a_restart_a_reload_and_a_change_of_consent(duck, everywhere):
    duck.call("consent.set", CONFIGD, granted=True)
    for tab in everywhere:
        tab.until("document.body.dataset.showing !== 'nothing'")
    everywhere[0].until_text("#source", "Live video")
    turn_by_key(duck, everywhere[0])
    everywhere[0].run("void (spy.lost = spy.connection)")
    os.kill(duck.pid("web", "mediad"), signal.SIGKILL)
    everywhere[0].until("spy.connection !== spy.lost && spy.connection.connectionState !== 'new'")
    all_show(everywhere, "#status", "Ready")
    everywhere[0].until_text("#source", "Live video")
    assert not duck.is_walking()
    everywhere[0].key("KeyA", down=False)

    duck.call("consent.set", CONFIGD, granted=False)
    for tab in everywhere:
        tab.go(tab.run("location.href"))
    all_show(everywhere, "#no-picture", "until the robot's owner gives consent")


@pytest.mark.sweep
def test_a_low_battery_and_the_power_off_that_follows_are_announced(duck, everywhere):
    """This is the last test, as it leaves the duck switched off."""
    duck.inject("volts", volts=6.0)  # The reading is smoothed, so this only hastens its fall.
    wait_for(
        lambda: duck.call("robot.health")["battery"]["percent"] < 20, "a low battery", every_s=0.1
    )
    duck.inject("volts", volts=6.7)
    all_show(everywhere, "#status", "Charge it soon")
    all_show(everywhere, "#verdict", "Battery low")
    duck.inject("volts", volts=6.0)
    all_show(everywhere, "#verdict", "Off")
    all_show(everywhere, "#status", "Charge it, then switch it on")
    assert power_request(duck.layout()).exists()
