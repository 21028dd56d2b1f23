"""btd, on a radio that is a socket in the duck's folder."""

from ducksim.services import Duck

FLOCK = False


def provision(duck: Duck) -> None:
    duck.configure("btd.toml", {"radio": {"backend": "ducksim.ble_radio.SimulatedRadio"}})
