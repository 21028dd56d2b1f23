"""The console's video, sound and WebRTC link.

Debian's Firefox has no H.264 and its WebKit no WebRTC, so those two show still pictures, and the
tests of live video and sound run in Chromium alone.
"""

import contextlib

import pytest

from tests.support.console import (
    assert_it_stays_still,
    console,
    drive_until,
    turn_by_key,
    view_console,
)
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("console")
slow = pytest.mark.slow
sweep = pytest.mark.sweep
with_camera = pytest.mark.usefixtures("no_pages", "camera")
TAKEN = "someone else has it"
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


@contextlib.contextmanager
def live_console(duck, script=""):
    with console(duck, script=script) as tab:
        tab.until_text("#source", "Live video")
        yield tab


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


@sweep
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


@sweep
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


@sweep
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
