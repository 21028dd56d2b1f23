"""Plays one case on a rig, and checks the manual's five safety rules from outside the robot.

Throughout, a driver of the lowest priority keeps asking to walk, by twists, goals or a skill, or
as a behaviour. It never pauses, and it reconnects when it is cut off. So it makes no fresh act.

A rig is a standing robot that can be broken: see `virtual_rig` and `real_rig`.
"""

from tests.faults.drivers import DRIVERS
from tests.faults.links import SocketLink

_CARRIERS = {"socket", "supervisor", "robotd", "gateway"}
"""If one of these is killed or frozen, an order may fail, as long as its caller can tell."""
_PAUSE_S = 0.6
_PARTIAL_BUS_FAULTS = {"silent", "corrupt"}
_FLOODS = {
    "unix": ("robot.move", {"vx": 0.05}, 1500),
    "websocket": ("robot.move", {"vx": 0.05}, 500),
    "webrtc": ("robot.move", {"vx": 0.05}, 60),
    "ble": ("robot.do", {"skill": "no such skill"}, 60),
    "mqtt": ("robot.health", {}, 60),
}


class Scenario:
    def __init__(self, rig, case):
        self._rig = rig
        self._case = case
        self._method = f"robot.{case.order}"
        # mediad closes every connection while configd cannot say whose token is still valid.
        on_network = case.transport in ("websocket", "webrtc")
        self._carriers = _CARRIERS | ({"configd"} if on_network else set())
        self._links = []
        self._style = DRIVERS[case.driver]()
        self._driver = self._watcher = None
        self._drive_at = 0.0
        self._order_sent = self._driver_paused = False
        self._states = []
        self._answer = self._answered_at = self._was_saved = None
        self._sender = self._request_id = None
        self._dropped_from_standing = False
        self._had_torque = True

    def play(self):
        try:
            self._step()
            self._style.prepare(self._ask)
            self._driver.notify("robot.move")  # An earlier case may have stopped this driver.
            self._run(0.3)
            self._until(lambda: self._walking, "the driver to walk", self._rig.patience_s)
            self._send_order_among_faults()
            self._end_total_faults()
            in_effect_since = self._check_order_takes_effect()
            self._check_heat_and_battery()
            self._rig.clear_bus()
            self._check_order_stays(in_effect_since)
        finally:
            for link in self._links:
                link.close()

    def _send_order_among_faults(self):
        rig, case = self._rig, self._case
        self._sender = self._keep(rig.connect(case.transport))
        if case.transport == "unix":  # The idle connections come from this process too.
            self._sender.call("robot.mode")
        self._step()
        order_at = rig.now - min(0, case.faults[0].at_s)
        for fault in (each for each in case.faults if each.at_s <= 0):
            self._run(order_at + fault.at_s - rig.now)
            self._inject(fault)
        self._run(order_at - rig.now)
        self._order_sent = True
        if case.notification:
            self._sender.notify(self._method)
        else:
            self._request_id = self._sender.call(self._method)
        if self._nothing_may_delay_it():
            self._until(self._has_acted, "rule 1: the order to act at once", rig.promptly_s)
        for fault in (each for each in case.faults if each.at_s > 0):
            self._run(order_at + fault.at_s - rig.now)
            self._inject(fault)
        self._run(order_at + case.hold_s - rig.now)

    def _inject(self, fault):
        rig = self._rig
        if fault.kind == "queue":
            self._fill_queue(fault.detail)
        elif fault.kind == "disk":
            rig.break_disk(fault.detail)
        elif fault.kind in ("kill", "freeze"):
            getattr(rig, fault.kind)(fault.detail, self._case.transport)
        else:
            rig.inject(**fault.detail)

    def _fill_queue(self, how):
        transport = self._case.transport
        if how == "idle connections":
            for _ in range(70):
                self._keep(SocketLink(self._rig.socket_path))
        elif how == "others' stops":
            other = self._keep(SocketLink(self._rig.socket_path))
            for _ in range(2000):
                other.notify("robot.stop")
        elif transport in _FLOODS:
            method, params, count = _FLOODS[transport]
            if how == "unread calls" and transport == "unix":
                self._sender.reading = False
                count = 4000
            as_calls = how != "notifications" or transport == "mqtt"
            send = self._sender.call if as_calls else self._sender.notify
            for _ in range(count):
                send(method, **params)
            if transport != "mqtt":
                send("robot.do", skill="kick_left")

    def _nothing_may_delay_it(self):
        case = self._case
        early = [each for each in case.faults if each.at_s <= 0]
        broken = {each.detail for each in early if each.kind in ("kill", "freeze")}
        unplugged = any(each.detail == {"kind": "unplugged"} for each in early)
        harmless = {"io", "configd"} - self._carriers
        return broken <= harmless and not unplugged and case.transport != "gamepad"

    def _end_total_faults(self):
        """End every fault but heat, the battery, and those that leave the bus partly readable."""
        self._rig.repair()
        self._sender.reading = True
        bus_faults = self._case.details("bus")
        if any(each["kind"] not in _PARTIAL_BUS_FAULTS for each in bus_faults):
            self._rig.clear_bus()
            partial = [each for each in bus_faults if each["kind"] in _PARTIAL_BUS_FAULTS]
            for fault in partial + self._case.details("heat", "battery"):
                self._rig.inject(**fault)

    def _check_order_takes_effect(self):
        """Returns the time from which the order must be in effect."""
        rig, case = self._rig, self._case
        may_fail = not self._carriers.isdisjoint(case.details("kill", "freeze"))
        if case.notification or case.transport == "gamepad":
            accepted = not may_fail
        else:
            gave_up_at = rig.now + (6 if may_fail else rig.patience_s)
            self._until(
                lambda: self._answer or self._sender.closed or rig.now > gave_up_at,
                "an answer",
                2 * rig.patience_s,
            )
            accepted = self._check_answer(may_fail)
        if not accepted:
            self._until(
                lambda: self._ask(self._method).get("accepted"), "a repeat", 2 * rig.patience_s
            )
        self._until(self._has_acted, "rule 2: the order to take effect", rig.patience_s)
        if accepted and "result" in (self._answer or {}):
            return self._answered_at + 1e-6  # In virtual time, an earlier tick can be simultaneous.
        self._run(rig.promptly_s)  # A flood that came before the order may still be on its way.
        return rig.now

    def _check_answer(self, may_fail):
        """Returns whether the order was accepted."""
        answer = self._answer or {"error": {"code": None, "message": "no answer"}}
        if result := answer.get("result"):
            assert result["accepted"], f"rule 1: refused: {result}"
            if self._case.order == "halt" and not self._was_saved:
                assert "reboot" in result.get("reason", ""), "rule 5: an unsaved halt must say so"
            return True
        error = answer["error"]
        assert error["code"] != 1, f"rule 1: refused as busy: {error}"
        promised = "it will as soon as" in error["message"]
        assert promised or may_fail or self._rig.powered_off, f"rule 1: not carried out: {error}"
        return promised

    def _check_heat_and_battery(self):
        rig, case = self._rig, self._case
        if case.details("battery"):
            self._until(lambda: rig.powered_off, "rule 3: the power-off", rig.patience_s)
        hidden = {each.get("joint") for each in case.details("bus") if "share" not in each}
        if any(heat["joint"] not in hidden for heat in case.details("heat")):
            self._until(lambda: "thermal" in self._limits(), "rule 3: the limit", rig.patience_s)
            self._until(
                lambda: not (rig.has_torque and rig.standing), "rule 3: sitting", rig.patience_s
            )

    def _check_order_stays(self, since):
        rig, order = self._rig, self._case.order
        if order == "shutdown":
            self._until(lambda: rig.powered_off, "rule 2: the power-off", rig.patience_s)
        if order == "halt" and not rig.powered_off:
            self._until(lambda: rig.halt_is_on_disk, "rule 5: the halt's file", rig.patience_s)
        self._run(1.5)
        later = [state for state in self._states if state["t_ns"] / 1e9 > since]
        if order == "halt":
            assert all("halted_by" in state for state in later), "rule 2: the halt was lost"
            self._until(lambda: self._ask("robot.resume").get("accepted"), "resume", rig.patience_s)
            self._run(0.5)
        if order == "relax" or rig.powered_off:
            assert not rig.has_torque, "rule 2: a servo still has torque"
        later = [state for state in self._states if state["t_ns"] / 1e9 > since]
        assert not any(any(state["move"]["applied"]) for state in later), "rule 4: it walked"
        result = (self._answer or {}).get("result")
        if order in ("stop", "halt") and result and "kick" not in result.get("reason", ""):
            assert all(state["policy"] != "kick_left" for state in later), "rule 1: it kicked"
        if order != "relax" and self._can_be_lowered():
            assert not self._dropped_from_standing, "torque was cut on a standing robot"

    def _can_be_lowered(self):
        """A new robotd on a broken bus knows no pose to ramp from. Nor can one on no bus ramp."""
        bus_faults = {each["kind"] for each in self._case.details("bus")}
        restarts = {"robotd", "supervisor"} & set(self._case.details("kill"))
        return "unplugged" not in bus_faults and not (bus_faults and restarts)

    def _has_acted(self):
        match self._case.order:
            case "stop":
                standing_still = self._has_fresh_state and not self._walking
                return standing_still or "hardware" in self._limits()
            case "relax":
                return not self._rig.has_torque
            case order:
                return order in self._limits()

    @property
    def _has_fresh_state(self):
        return self._states and self._rig.now - self._states[-1]["t_ns"] / 1e9 < 0.2

    @property
    def _walking(self):
        return self._has_fresh_state and any(self._states[-1]["move"]["applied"])

    def _limits(self):
        if self._has_fresh_state:
            return self._states[-1]["move"].get("limited_by", [])
        health = self._ask("robot.health")  # There is no state until every servo has answered.
        return health.get("limited_by", []) + (["hardware"] if "degraded" in health else [])

    def _ask(self, method, **params):
        """The result of a call on a new local connection, or {} if it failed."""
        link = self._keep(SocketLink(self._rig.socket_path))
        request_id = link.call(method, **params)
        self._until(lambda: link.answers or link.closed, method, self._rig.patience_s)
        link.close()
        self._links.remove(link)
        return link.answers.get(request_id, {}).get("result", {})

    def _until(self, condition, what, within_s):
        """A robot that has powered off meets every condition."""
        deadline = self._rig.now + within_s
        self._step()
        while not (self._rig.powered_off or condition()):
            assert self._rig.now < deadline, f"gave up waiting for {what}"
            self._step()

    def _run(self, seconds):
        end = self._rig.now + seconds
        while self._rig.now < end - 0.001:
            self._step()

    def _step(self):
        rig = self._rig
        self._drive_and_watch()
        rig.step(self._pump)
        if self._had_torque and not rig.has_torque and rig.standing:
            self._dropped_from_standing = True
        self._had_torque = rig.has_torque

    def _pump(self):
        for link in self._links:
            link.pump()
        self._states += self._watcher.events
        self._watcher.events.clear()
        if self._sender and not self._answer and self._request_id in self._sender.answers:
            self._answer = self._sender.answers[self._request_id] if self._request_id else None
            self._answered_at = self._rig.now
            self._was_saved = self._rig.halt_is_on_disk

    def _drive_and_watch(self):
        if self._rig.now < self._drive_at:
            return
        # If a busy machine held this test up, the driver's next twist would be a fresh act.
        self._driver_paused |= self._order_sent and self._rig.now - self._drive_at > _PAUSE_S
        self._drive_at = self._rig.now + 0.09
        if self._driver is None or self._driver.closed:
            self._driver = self._keep(SocketLink(self._rig.socket_path))
            self._driver.call("peer.declare", rank="flock", name=self._style.name)
        if not self._driver_paused:
            self._style.drive(self._driver, self._states[-1] if self._states else {}, self._case)
        if self._watcher is None or self._watcher.closed:
            self._watcher = self._keep(SocketLink(self._rig.socket_path))
            self._watcher.call("robot.subscribe", hz=25)
        if self._style.permit:
            self._watcher.call("robot.permitBehaviours", **self._style.permit)

    def _keep(self, link):
        self._links.append(link)
        return link
