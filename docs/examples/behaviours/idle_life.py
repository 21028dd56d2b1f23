"""Looks about and chirps. Left alone it sits down, and it rises when something comes near."""

import random
import time

import robotctl
from robotctl.api import tof

SIT_AFTER_S = 60
NEAR_MM = 300


def something_is_near(duck):
    try:
        frame = duck.depth()
    except robotctl.RpcError:  # Not every duck has a depth sensor.
        return False
    upper_half = list(zip(frame.distance_mm, frame.status, strict=True))[: tof.ZONES // 2]
    return any(mm < NEAR_MM and status in tof.VALID_STATUSES for mm, status in upper_half)


def live(duck, sit_after_s=SIT_AFTER_S):
    noticed_at = time.monotonic()
    while True:
        state = duck.state()
        driver = state.holder or state.head_holder
        if driver and not driver.behaviour:
            noticed_at = time.monotonic()  # Someone is playing with it, so it keeps out of the way.
        elif state.head[1] < 0.2 and something_is_near(duck):  # A lowered head sees the floor.
            noticed_at = time.monotonic()
            duck.stand()
            duck.sound("greet")
        elif time.monotonic() - noticed_at > sit_after_s:
            duck.sit()
        elif state.policy != "sit":
            duck.sound(random.choice(["chirp", "coo", "inquire"]))
            duck.head(pitch=random.uniform(-0.2, 0.1), yaw=random.uniform(-0.7, 0.7))
        time.sleep(random.uniform(1, 4))


if __name__ == "__main__":
    with robotctl.Robot() as robot:
        live(robot)
