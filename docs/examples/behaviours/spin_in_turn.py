"""For "flock run behaviour": each duck turns round in its turn, like a wave."""

import time

import robotctl
from robotctl import behaviour

with robotctl.Robot() as duck:
    time.sleep(0.5 * behaviour.index)
    duck.sound("wheee")
    duck.turn(degrees=360)
    behaviour.set_result(f"{behaviour.index + 1} of {behaviour.count}")
