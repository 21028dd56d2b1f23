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
# After each command, sends one with a lower `seq` that turns the other way.
REORDER = """
const send = RTCDataChannel.prototype.send;
RTCDataChannel.prototype.send = function (text) {
  const command = JSON.parse(text);
  send.call(this, JSON.stringify({ ...command, seq: 2 * command.seq + 1 }));
  send.call(this, JSON.stringify({ ...command, seq: 2 * command.seq, move: { vyaw: -0.2 } }));
};
"""
PITCH = """{
  const context = new AudioContext(), analyser = new AnalyserNode(context, { fftSize: 8192 });
  context.createMediaStreamSource(sound.srcObject).connect(analyser);
  spy.pitch = () => {
    const levels = new Float32Array(analyser.frequencyBinCount);
    analyser.getFloatFrequencyData(levels);
    return (levels.indexOf(Math.max(...levels)) * context.sampleRate) / analyser.fftSize;
  };
}"""


@pytest.fixture(scope="module")
def running():
    """Small pictures and a long round trip, for a busy machine."""
    camera = {"width": 320, "height": 240, "fps": 10}
    web = {"max_round_trip_ms": 10_000}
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


def requested_twist(duck):
    """The deadman does not change this, so a zero here was sent by the page."""
    return duck.state()["move"]["requested"]


def press_until(tab, code, condition):
    """Presses repeatedly, as the page releases all keys if a busy machine makes it reconnect."""
    wait_for(lambda: tab.key(code) or condition(), f"{code} to take effect", every_s=0.2)


def assert_it_stays_still(duck, tab):
    wait_for(lambda: requested_twist(duck) == STILL, "a zero twist")
    tab.run("new Promise((done) => setTimeout(done, 300))")
    assert requested_twist(duck) == STILL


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
        tab.page.close()
    wait_for(lambda: not duck.is_walking())
    duck.wait(1)
    stopped = duck.truth()
    duck.wait(1)
    assert duck.distance_from(stopped) < 0.02
    assert stopped["upright"]


@pytest.mark.slow
def test_a_reordered_teleop_command_is_dropped_and_telemetry_arrives_there(duck):
    with console(duck, script=REORDER) as tab:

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


@pytest.mark.slow
def test_a_tone_crosses_each_way(duck):
    with console(duck) as tab:
        tab.page.click("#listen")
        tab.run(PITCH)
        tab.until("Math.abs(spy.pitch() - 400) < 10")
        assert duck.media_status()["speaker"]["state"] == "idle"
        started = duck.time()
        tab.page.click("#talk")  # Chromium's fake microphone beeps.

        def beeps():
            sounds = duck.world("sounds")["sounds"]
            return [s for s in sounds if s["time"] > started and s["duration_s"] == 0.5]

        wait_for(lambda: duck.media_status()["speaker"]["state"] == "open", "the speaker")
        wait_for(lambda: any(each["peak"] > 0.05 for each in beeps()), "a beep")


@pytest.mark.slow
def test_where_udp_is_blocked_it_shows_jpegs_and_still_drives(duck):
    with duck.network.losing("udp"), console(duck, "JPEG fallback") as tab:
        assert tab.run("still.naturalWidth") == 320
        first = tab.run("still.src")
        start = duck.truth()
        press_until(tab, "ArrowUp", lambda: duck.distance_from(start) > 0.05)
        tab.key("ArrowUp", "keyUp")
        wait_for(lambda: tab.run("still.src") != first, "another picture")
        assert tab.video_stats() is None
        assert_it_stays_still(duck, tab)


@pytest.mark.slow
def test_losing_the_focus_or_pressing_stop_ends_a_held_key_or_gamepad(duck):
    with console(duck, script=GAMEPAD) as tab:
        tab.until("pad.reads > 5")
        assert requested_twist(duck) == STILL  # The stick was already pushed.

        def push_the_stick():
            reads = tab.run("pad.axes = [0, 0, 0, 0], pad.reads")
            tab.until(f"pad.reads > {reads}")
            tab.run("pad.axes = [-1, 0, 0, 0]")

        def look_elsewhere():
            with Tab(duck.browser, "about:blank"):
                wait_for(lambda: requested_twist(duck) == STILL, "a zero twist")
            tab.page.bring_to_front()
            tab.until("document.hasFocus()")

        for push, end in (
            (lambda: tab.key("KeyA"), look_elsewhere),
            (push_the_stick, look_elsewhere),
            (lambda: tab.key("KeyA"), lambda: tab.key("Space")),
            (push_the_stick, lambda: tab.page.click("#stop")),
            (push_the_stick, lambda: tab.run("pad.buttons[0].pressed = true")),
        ):
            push()
            wait_for(lambda: requested_twist(duck)[2] > 0, "a turn to the left")
            end()
            tab.key("KeyA", autoRepeat=True)
            assert_it_stays_still(duck, tab)


@pytest.mark.slow
def test_on_a_phone_two_thumbs_walk_and_look_with_the_stop_button_in_reach(duck):
    with console(duck, screen=PHONE) as tab:
        for size in ({"width": 740, "height": 340}, {"width": 320, "height": 560}, {}):
            tab.devtools("Emulation.setDeviceMetricsOverride", **(screen := PHONE | size))
            tab.until(f"document.documentElement.scrollWidth === {screen['width']}")
            for part in ("#stop", "#walk", "#look", "#view"):
                box = tab.box(part)
                assert 0 <= box["left"] < box["right"] - 60 <= screen["width"] - 60, part
                assert 0 <= box["top"] < box["bottom"] - 60 <= screen["height"] - 60, part
        walk, look = tab.middle("#walk"), tab.middle("#look")
        thumbs = [walk | {"id": 0, "y": walk["y"] - 50}, look | {"id": 1, "x": look["x"] - 30}]
        tab.touch("touchStart", *thumbs)
        wait_for(
            lambda: requested_twist(duck)[0] > 0.1 and duck.state()["head"][2] > 0.1, "both sticks"
        )
        tab.touch("touchStart", *thumbs, tab.middle("#stop") | {"id": 2})
        assert_it_stays_still(duck, tab)
        tab.touch("touchEnd")


@pytest.mark.slow
def test_the_panels_show_the_robot_and_text_is_never_parsed_as_html(duck):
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

            def shows_the_other_driver():
                robotd.notify("robot.move", vyaw=0.2)
                return tab.text("#holder") == f"{markup} [local] is driving"

            wait_for(shows_the_other_driver)
            tab.page.click("#stop")
            wait_for(lambda: requested_twist(duck) == STILL, "the stop")
        assert tab.run("[document.images.length, spy.ran]") == [2, None]

        tab.page.click("#halt")
        tab.until_text("#holder", "Halted by console")
        tab.page.click("#skills [value=kick_left]")
        tab.until_text("#notice", "halted by")
        tab.page.click("#resume")
        tab.until_text("#holder", "Nobody")
        with duck.connect() as robotd:
            robotd.call("robot.subscribe")
            tab.page.click("#skills [value=ground_pick]")
            wait_for(lambda: robotd.event("robot.state")["policy"] == "ground_pick")
    duck.clear()


@pytest.mark.slow
def test_it_comes_back_after_a_restart_a_reload_and_a_change_of_consent(duck):
    with console(duck) as tab:
        press_until(tab, "KeyA", lambda: requested_twist(duck)[2] > 0)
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


@pytest.mark.slow
def test_a_second_viewer_gets_jpegs_cannot_drive_and_is_told_of_its_revocation(duck):
    token = duck.create_token("view")
    link = f"http://127.0.0.1:{duck.port}/?token={token['token']}"
    with console(duck), Tab(duck.browser, "about:blank") as tab:
        wait_for(lambda: tab.go(link) or tab.run("document.title"), "the token to work")
        tab.until_text("#source", "JPEG fallback")
        wait_for(lambda: "one media session" in tab.run("source.title"))
        assert (tab.text("#access-level"), tab.run("actions.disabled")) == ("View only", True)
        with tab.holding("KeyW"):
            tab.run("new Promise((done) => setTimeout(done, 300))")
            assert not duck.is_walking()
        duck.call("token.revoke", CONFIGD, name=token["name"])
        tab.until_text("#link", "Not admitted")
        assert "revoked" in tab.text("#notice")
