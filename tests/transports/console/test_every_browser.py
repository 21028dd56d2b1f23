"""What the console shows and sends, with a tab of Chromium, Firefox and WebKit open at once."""

import json
import os
import signal

import pytest

from actors.robot.bus import fault_text
from ducksim.board.host import power_request
from protocols.robot import Refusal, Remark
from protocols.services import CONFIGD
from tests.support.browser import (
    DESKTOP,
    LANDSCAPE,
    PORTRAIT,
)
from tests.support.console import (
    GAMEPAD,
    frozen,
    is_halted,
    motion_in,
    motion_sent_after_stop,
    repeat_until,
    silent_link,
    turn_by_key,
    until_ready,
)
from tests.support.socket_client import ask
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("console")
slow = pytest.mark.slow
sweep = pytest.mark.sweep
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


def all_show(tabs, selector, text):
    for tab in tabs:
        tab.until_text(selector, text)


@sweep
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


@sweep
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


@sweep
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


@sweep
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


@sweep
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


@sweep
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


@sweep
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
