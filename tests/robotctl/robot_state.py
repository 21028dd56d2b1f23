"""Reads robotd's state and the world's ground truth, without using the client under test."""

import math

from tests.support.waiting import wait_for


def state(sim):
    with sim.connect() as robotd:
        robotd.call("robot.subscribe")
        return robotd.event("robot.state")


def holder(sim):
    return state(sim).get("holder", {}).get("name", "")


def wait_until_walking(sim):
    wait_for(lambda: state(sim)["move"]["applied"][0] > 0.05, "a walk")


def wait_until_stopped(sim):
    """Waits for a zero twist to be requested. A stop by the deadman would not pass this."""
    wait_for(lambda: not any(state(sim)["move"]["requested"]), "a zero twist")


def distance(sim, start):
    return math.dist(sim.truth()["position"][:2], start["position"][:2])
