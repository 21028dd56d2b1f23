"""Driving from the console, by keys, touch and gamepad.

A test with `tab` or `browser` runs in Chromium, and in Firefox and WebKit with --sweep.
"""

import contextlib

import pytest
from websockets.sync.client import connect

from protocols.services import CONFIGD
from tests.support.behaviours import TURNS_FOR_EVER, add_behaviour
from tests.support.browser import (
    LANDSCAPE,
    PORTRAIT,
    Tab,
)
from tests.support.console import (
    GAMEPAD,
    ROUND_TRIP_LIMIT_S,
    SMALL_DESKTOP,
    STILL,
    assert_it_stays_still,
    console,
    drive_until,
    is_halted,
    repeat_until,
    requested_twist,
    silent_link,
    turn_by_key,
    until_ready,
    view_console,
)
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("console")
slow = pytest.mark.slow
sweep = pytest.mark.sweep
own_pages = pytest.mark.usefixtures("no_pages")


def push_stick_left(duck, tab):
    """Leaves finger 0 on the stick, and returns where it is."""
    x, y = tab.middle("#walk")
    tab.page.touch(0, x, y)

    def push():
        tab.page.lift(0)
        tab.page.touch(0, x - 40, y)

    drive_until(duck, push, lambda: requested_twist(duck)[2] > 0, "the stick to turn the duck")
    return x - 40, y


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


@sweep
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
