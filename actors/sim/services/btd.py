"""btd, on a radio that is a socket in the duck's folder."""

from actors.sim.services import Duck

FLOCK = False


def provision(duck: Duck) -> None:
    duck.configure("btd.toml", {"radio": {"backend": "actors.sim.radio.SimulatedRadio"}})
