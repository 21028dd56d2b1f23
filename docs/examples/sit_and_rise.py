"""Sit down and stand up, waiting for each skill to end. It also shows a plain `call`."""

import robotctl
from robotctl.api import robot

with robotctl.Robot() as duck:
    try:
        duck.do("sit_toggle")
        duck.wait_until(lambda state: state.policy == "sit")
        duck.wait_until(lambda _: duck.call(robot.SAFE_TO_RESTART).safe)
        print("seated")
        duck.do("sit_toggle")
        duck.wait_until(lambda state: state.policy in ("stand", "walk"))
        print("standing")
    except robotctl.RefusedError as refusal:
        raise SystemExit(f"the robot refused: {refusal}") from None
