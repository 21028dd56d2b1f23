"""Runs the simulator for tests. `robotctl.pytest_plugin` makes fixtures of it.

with Simulator(scene="flat") as world:
    world.robot().move(vx=0.3, seconds=2)
    assert world.duck().upright
"""

from robotctl.testing.simulator import Simulator

__all__ = ["Simulator"]
