"""padd, on pads that are connections to a socket. The host's own input devices stay closed."""

from ducksim.services import Duck

FLOCK = False


def provision(duck: Duck) -> None:
    duck.configure("padd.toml", {"input": {"backend": "ducksim.gamepad.SimulatedPads"}})
