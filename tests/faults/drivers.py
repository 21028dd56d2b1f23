"""The drivers that keep asking to walk during a case. None makes an act that may undo the order."""

from ducksim.policies import FOLDER


class TwistDriver:
    name = "a stubborn driver"
    permit = None

    def prepare(self, ask):
        """Called once, before the order."""

    def drive(self, link, state, case):
        link.notify("robot.move", vx=0.05)


class GoalDriver(TwistDriver):
    """It starts a new goal as soon as it sees that the last has ended."""

    def drive(self, link, state, case):
        goal = state.get("goal", {})
        if goal and "cause" not in goal:
            link.notify("robot.keepGoal", id=goal["id"])
        else:
            link.call("robot.turn", angle=100.0)


class BehaviourDriver(TwistDriver):
    """It has a configd that renews its permit, but never acts on a stop.

    After a person's stop, not even a zero twist lets a behaviour go on.
    """

    name = "behaviour stubborn"

    def prepare(self, ask):
        stop = ask("robot.permitBehaviours", names=[]).get("stop")
        self.permit = {"names": ["stubborn"], "stop_ns": stop and stop["t_ns"]}

    def drive(self, link, state, case):
        is_a_person_s_stop = case.transport != "mqtt" and case.order != "shutdown"
        if is_a_person_s_stop and not any(state.get("move", {}).get("applied", [1])):
            link.notify("robot.move")
        link.notify("robot.move", vx=0.05)


class SkillDriver(TwistDriver):
    """It keeps asking for a skill that walks by a twist of its own."""

    def prepare(self, ask):
        skill = {"path": str(FOLDER / "gait.onnx"), "duration": 4, "command": [0.05, 0, 0]}
        assert ask("robot.setSkill", name="stroll", **skill)["accepted"]

    def drive(self, link, state, case):
        link.call("robot.do", skill="stroll")


DRIVERS = {
    "twist": TwistDriver,
    "goal": GoalDriver,
    "behaviour": BehaviourDriver,
    "skill": SkillDriver,
}
