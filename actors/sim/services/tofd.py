"""tofd, on a sensor that casts rays into the world."""

from actors.sim.services import Duck

FLOCK = False


def provision(duck: Duck) -> None:
    duck.configure("tofd.toml", {"sensor": {"backend": "actors.sim.depth.SimulatedSensor"}})
