"""tofd, on a sensor that casts rays into the world."""

from ducksim.services import Duck

FLOCK = False


def provision(duck: Duck) -> None:
    duck.configure("tofd.toml", {"sensor": {"backend": "ducksim.depth.SimulatedSensor"}})
