"""The console in headless Chromium, by the link that the simulator prints."""

import contextlib
import os
import signal

import pytest

from protocols.services import CONFIGD
from tests.support.browser import DESKTOP, PHONE, Tab, duck_and_browser
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("console")

STILL = [0, 0, 0]
SMALL_DESKTOP = DESKTOP | {"width": 900, "height": 560}  # Chromium paints in software.
GAMEPAD = """
window.pad = { mapping: "standard", axes: [0, -1, 0, 0], buttons: [{ pressed: false }], reads: 0 };
navigator.getGamepads = () => (pad.reads++, [null, pad]);
"""
# Each command is followed by the one before it, which turns the other way.
REORDER = """
const send = RTCDataChannel.prototype.send;
RTCDataChannel.prototype.send = function (text) {
  const command = JSON.parse(text);
  send.call(this, JSON.stringify({ ...command, seq: 2 * command.seq + 1 }));
  send.call(this, JSON.stringify({ ...command, seq: 2 * command.seq, move: { vyaw: -0.2 } }));
};
"""
PITCH = """{
  const context = new AudioContext(), ear = new AnalyserNode(context, { fftSize: 8192 });
  context.createMediaStreamSource(sound.srcObject).connect(ear);
  spy.pitch = () => {
    const levels = new Float32Array(ear.frequencyBinCount);
    ear.getFloatFrequencyData(levels);
    return (levels.indexOf(Math.max(...levels)) * context.sampleRate) / ear.fftSize;
  };
}"""


@pytest.fixture(scope="module")
def running():
    """Small pictures and a long round trip, for a busy machine."""
    camera, web = {"width": 320, "height": 240, "fps": 10}, {"max_round_trip_ms": 10_000}
    with duck_and_browser(also=("tofd",), camera=camera, web=web) as (duck, browser):
        duck.browser = browser
        yield duck
        assert "Traceback" not in duck.log("mediad")


@pytest.fixture
def duck(running):
    running.call("consent.set", CONFIGD, granted=True)
    running.wait_until_alone()
    return running


@contextlib.contextmanager
def console(duck, source="Live video", screen=SMALL_DESKTOP, script=""):
    with Tab(duck.browser, duck.link, screen, script) as tab:
        tab.until_text("#source", source)
        yield tab


def asked(duck):
    """The deadman leaves this as it was, so a zero here was sent."""
    return duck.state()["move"]["requested"]


def press_until(tab, code, condition):
    """The page lets go of every key if it has to reconnect, as it may on a starved machine."""
    wait_for(lambda: tab.key(code) or condition(), f"{code} to take effect", every_s=0.2)


def assert_it_stays_still(duck, tab):
    wait_for(lambda: asked(duck) == STILL, "a zero twist")
    tab.run("new Promise((done) => setTimeout(done, 300))")
    assert asked(duck) == STILL


def test_the_link_shows_h264_the_keyboard_walks_and_closing_the_tab_stops(duck):
    with console(duck) as tab:
        video = wait_for(tab.video_stats, "decoded frames")
        assert (video["codec"], video["frameWidth"]) == ("video/H264", 320)
        fetched = tab.run("performance.getEntriesByType('resource').map(({ name }) => name)")
        assert all(url.startswith(f"http://127.0.0.1:{duck.port}/") for url in fetched)
        assert "token" not in tab.run("location.href")

        start = duck.truth()
        press_until(tab, "KeyW", lambda: duck.distance_from(start) > 0.1)
        tab.until_text("#holder", "You are driving")
        tab.until("document.getElementById('trail-line').points.length > 2")
        tab.close()
    wait_for(lambda: not duck.is_walking())
    duck.wait(1)
    stopped = duck.truth()
    duck.wait(1)
    assert duck.distance_from(stopped) < 0.02
    assert stopped["upright"]


def test_a_reordered_teleop_command_is_dropped_and_telemetry_arrives_there(duck):
    with console(duck, script=REORDER) as tab:

        def turns_over_teleop():
            """The page steers over `/agent` unless it was at rest when `teleop` began to speak."""
            tab.until(f"spy.telemetry.length > {tab.run('spy.telemetry.length')}")
            with tab.holding("KeyA"):
                duck.wait(1)
            turns = "spy.telemetry.filter((t) => t.ack && t.state?.move.requested[2] > 0)"
            return tab.run(f"{turns}.length > 4")

        wait_for(turns_over_teleop, "a turn over teleop", every_s=3.5)
        heard = tab.run("spy.telemetry")
        assert {each["ack"] % 2 for each in heard if each["ack"] is not None} == {1}
        assert all(each["state"]["move"]["requested"][2] >= 0 for each in heard if each["state"])


def test_a_tone_crosses_each_way(duck):
    with console(duck) as tab:
        tab.click("#listen")
        tab.run(PITCH)
        tab.until("Math.abs(spy.pitch() - 400) < 10")
        assert duck.media_status()["speaker"]["state"] == "idle"
        started = duck.time()
        tab.click("#talk")  # Chromium's pretend microphone beeps.

        def beeps():
            sounds = duck.world("sounds")["sounds"]
            return [s for s in sounds if s["time"] > started and s["duration_s"] == 0.5]

        wait_for(lambda: duck.media_status()["speaker"]["state"] == "open", "the speaker")
        wait_for(lambda: any(each["peak"] > 0.05 for each in beeps()), "a beep")


def test_where_udp_is_blocked_it_shows_jpegs_and_still_drives(duck):
    with duck.island.losing("udp"), console(duck, "JPEG fallback") as tab:
        assert tab.run("still.naturalWidth") == 320
        first, start = tab.run("still.src"), duck.truth()
        press_until(tab, "ArrowUp", lambda: duck.distance_from(start) > 0.05)
        tab.key("ArrowUp", "keyUp")
        wait_for(lambda: tab.run("still.src") != first, "another picture")
        assert tab.video_stats() is None
        assert_it_stays_still(duck, tab)


def test_losing_the_focus_or_pressing_stop_ends_a_held_key_or_gamepad(duck):
    with console(duck, script=GAMEPAD) as tab:
        tab.until("pad.reads > 5")
        assert asked(duck) == STILL  # The stick was already pushed.

        def push_the_stick():
            reads = tab.run("pad.axes = [0, 0, 0, 0], pad.reads")
            tab.until(f"pad.reads > {reads}")
            tab.run("pad.axes = [-1, 0, 0, 0]")

        def look_elsewhere():
            with Tab(duck.browser, "about:blank"):
                wait_for(lambda: asked(duck) == STILL, "a zero twist")
            tab.call("Page.bringToFront")
            tab.until("document.hasFocus()")

        for push, end in (
            (lambda: tab.key("KeyA"), look_elsewhere),
            (push_the_stick, look_elsewhere),
            (lambda: tab.key("KeyA"), lambda: tab.key("Space")),
            (push_the_stick, lambda: tab.click("#stop")),
            (push_the_stick, lambda: tab.run("pad.buttons[0].pressed = true")),
        ):
            push()
            wait_for(lambda: asked(duck)[2] > 0, "a turn to the left")
            end()
            tab.key("KeyA", autoRepeat=True)
            assert_it_stays_still(duck, tab)


def test_on_a_phone_two_thumbs_walk_and_look_with_the_stop_button_in_reach(duck):
    with console(duck, screen=PHONE) as tab:
        for size in ({"width": 740, "height": 340}, {"width": 320, "height": 560}, {}):
            tab.call("Emulation.setDeviceMetricsOverride", **(screen := PHONE | size))
            tab.until(f"document.documentElement.scrollWidth === {screen['width']}")
            for part in ("#stop", "#walk", "#look", "#view"):
                box = tab.box(part)
                assert 0 <= box["left"] < box["right"] - 60 <= screen["width"] - 60, part
                assert 0 <= box["top"] < box["bottom"] - 60 <= screen["height"] - 60, part
        walk, look = tab.middle("#walk"), tab.middle("#look")
        thumbs = [walk | {"id": 0, "y": walk["y"] - 50}, look | {"id": 1, "x": look["x"] - 30}]
        tab.touch("touchStart", *thumbs)
        wait_for(lambda: asked(duck)[0] > 0.1 and duck.state()["head"][2] > 0.1, "both sticks")
        tab.touch("touchStart", *thumbs, tab.middle("#stop") | {"id": 2})
        assert_it_stays_still(duck, tab)
        tab.touch("touchEnd")


def test_the_panels_show_the_robot_and_its_words_stay_text(duck):
    markup = "<img onerror=f() src=x>"
    duck.call("system.setName", CONFIGD, name=markup)
    duck.inject("heat", joint="left_knee", celsius=55)
    with console(duck, script="window.f = () => (spy.ran = true)") as tab:
        tab.until_text("#name", markup)
        tab.until_text("#joints", "L knee55")
        tab.until_text("#battery", "%")
        tab.until("document.querySelectorAll('#depth .ranged').length >= 8")
        with duck.connect() as robotd:
            robotd.call("peer.declare", rank="local", name=markup)

            def shows_the_rival():
                robotd.notify("robot.move", vyaw=0.2)
                return tab.text("#holder") == f"{markup} [local] is driving"

            wait_for(shows_the_rival)
            tab.click("#stop")
            wait_for(lambda: asked(duck) == STILL, "the stop")
        assert tab.run("[document.images.length, spy.ran]") == [2, None]

        tab.click("#halt")
        tab.until_text("#holder", "Halted by console")
        tab.click("#skills [value=kick_left]")
        tab.until_text("#notice", "halted by")
        tab.click("#resume")
        tab.until_text("#holder", "Nobody")
        with duck.connect() as robotd:
            robotd.call("robot.subscribe")
            tab.click("#skills [value=ground_pick]")
            wait_for(lambda: robotd.event("robot.state")["policy"] == "ground_pick")
    duck.clear()


def test_it_comes_back_after_a_restart_a_reload_and_a_change_of_consent(duck):
    with console(duck) as tab:
        press_until(tab, "KeyA", lambda: asked(duck)[2] > 0)
        tab.run("void (spy.lost = spy.connection)")
        os.kill(duck.pid("web", "mediad"), signal.SIGKILL)
        tab.until("spy.connection !== spy.lost && spy.connection.connectionState === 'connected'")
        tab.until_text("#source", "Live video")
        assert not duck.is_walking()

        duck.call("consent.set", CONFIGD, granted=False)
        tab.until_text("#no-picture", "robotctl consent on")
        tab.until("view.dataset.showing === 'nothing'")
        tab.go(tab.run("location.href"))
        tab.until_text("#no-picture", "robotctl consent on")
        duck.call("consent.set", CONFIGD, granted=True)
        tab.until_text("#source", "Live video")


def test_a_second_viewer_gets_jpegs_cannot_drive_and_is_told_of_its_revocation(duck):
    token = duck.create_token("view")
    link = f"http://127.0.0.1:{duck.port}/?token={token['token']}"
    with console(duck), Tab(duck.browser, "about:blank") as tab:
        wait_for(lambda: tab.go(link) or tab.run("document.title"), "the token to work")
        tab.until_text("#source", "JPEG fallback")
        wait_for(lambda: "one media session" in tab.run("source.title"))
        assert (tab.text("#standing"), tab.run("actions.disabled")) == ("View only", True)
        with tab.holding("KeyW"):
            tab.run("new Promise((done) => setTimeout(done, 300))")
            assert not duck.is_walking()
        duck.call("token.revoke", CONFIGD, name=token["name"])
        tab.until_text("#link", "Not admitted")
        assert "revoked" in tab.text("#notice")
