"""robotd, on the world's pty, with the stand-in policies and a speaker that the world hears."""

from ducksim import policies
from ducksim.services import PYTHON, Duck
from ducksim.world.settings import servo_port

FLOCK = True


def provision(duck: Duck) -> None:
    speaker = [*PYTHON, "ducksim.speaker", duck.world_socket, duck.name]
    duck.configure(
        "robotd.toml",
        {
            # A busy host, or a wait for the other ducks, is no fault of the bus or of the loop.
            "bus": {"port": servo_port(duck.layout), "timeout_ms": 500},
            "update_gate": {"min_achieved_hz": 5, "stall_periods": 75},
            "policy": {"folder": policies.FOLDER},
            "sound": {"player": speaker},
        },
    )
