"""Looks for the ball, walks up to it, and follows when it rolls away. It needs consent."""

import math
import time

import robotctl

NEAR_M = 0.25
STRAIGHT_AHEAD_DEG = 25

with robotctl.Robot() as duck:
    duck.stand()
    duck.head(pitch=0.45)
    while True:
        ball = duck.ball()
        if ball is None:
            duck.head(pitch=0.45)
            ball = duck.ball()
        if ball is None:
            duck.turn(degrees=40)
        elif ball.distance < NEAR_M:
            time.sleep(0.5)
        elif abs(math.degrees(ball.bearing)) > STRAIGHT_AHEAD_DEG:
            duck.turn(degrees=math.degrees(ball.bearing))
        else:
            try:
                duck.approach_ball()
            except robotctl.GoalError as error:
                if error.cause not in ("lost_target", "blocked", "timed_out"):
                    raise
                print(error)
                continue
            print("at the ball")
            duck.sound("chirp")
            duck.head(pitch=1.0)
