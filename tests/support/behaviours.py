"""Small behaviours, and calls that manage them on a simulated duck."""

import base64
import textwrap

from protocols.services import CONFIGD
from tests.support.waiting import wait_for

TURNS_FOR_EVER = """
import robotctl
with robotctl.Robot(name="claims to be local") as duck:
    while True:
        duck.turn(degrees=3600)
"""


def ask_configd(sim, method, duck=1, **params):
    with sim.connect(CONFIGD, duck) as configd:
        return configd.call(f"behaviour.{method}", **params)


def add_behaviour(sim, name, source, duck=1):
    data = base64.b64encode(textwrap.dedent(source).encode()).decode()
    return ask_configd(sim, "add", duck, name=name, files=[{"path": "main.py", "data": data}])


def status_of(sim, name, duck=1):
    return next(b for b in ask_configd(sim, "list", duck)["behaviours"] if b["name"] == name)


def wait_for_state(sim, name, *states):
    def reached():
        status = status_of(sim, name)
        return status if status["state"] in states else None

    return wait_for(reached, f"{name} to be {' or '.join(states)}", 120, every_s=0.1)


def log_of(sim, name):
    return "\n".join(ask_configd(sim, "logs", name=name)["lines"])
