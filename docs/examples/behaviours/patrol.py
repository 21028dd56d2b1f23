"""Walks a square and greets at each corner. The count of laps survives restarts and updates."""

from pathlib import Path

import robotctl

SIDE_M = 0.5
LAPS = Path("laps.txt")  # A behaviour runs in its own state folder.

with robotctl.Robot() as duck:
    duck.stand()
    while True:
        for _ in range(4):
            try:
                duck.walk_to(SIDE_M, 0)
            except robotctl.GoalError as error:
                if error.cause != "blocked":
                    raise  # Someone has taken over. On the robot, this restarts when they leave.
                print("the way is blocked, so turning early")
            duck.sound("greet")
            duck.turn(degrees=90)
            print("at a corner")
        laps = int(LAPS.read_text() or 0) + 1 if LAPS.exists() else 1
        LAPS.write_text(str(laps))
        print(f"lap {laps}")
