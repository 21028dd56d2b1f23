"""Sit down and stand up. It also shows a plain `call`, and a refusal's cause."""

import robotctl
from robotctl.api import robot

with robotctl.Robot() as duck:
    try:
        duck.sit()
        print("seated" if duck.call(robot.POLICIES).sitting else "still up")
        duck.stand()
        print("standing")
    except robotctl.RefusedError as refusal:
        raise SystemExit(f"the robot refused ({refusal.cause}): {refusal}") from None
