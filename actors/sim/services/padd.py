"""padd, on pads that are connections to a socket. The host's own input devices stay closed."""

from actors.sim.services import Duck

FLOCK = False


def provision(duck: Duck) -> None:
    duck.configure("padd.toml", {"input": {"backend": "actors.sim.gamepad.SimulatedPads"}})
