"""mediad, with a camera in the world, a tone for a microphone, and its ports on loopback."""

from actors.sensors.camera import settings
from ducksim.services import Duck
from ducksim.services.configd import console_token
from ducksim.tcp_ports import LOOPBACK, free
from protocols.media_settings import WebSettings
from protocols.services import CONFIGD

FLOCK = True

_console_tokens: dict[Duck, str] = {}


def provision(duck: Duck) -> None:
    port, usual = duck.base_port + duck.number - 1, WebSettings()
    media = {
        "camera": {"backend": "ducksim.camera.sensor.Camera", "device": duck.world_socket},
        "audio": {"backend": "ducksim.camera.audio.Audio", "speaker": duck.world_socket},
        "web": {
            "bind": LOOPBACK,
            "port": free(port),
            "signalling_port": free(port + usual.signalling_port - usual.port),
        },
    }
    duck.configure("robotd.toml", {"media": media})
    # Before configd starts, or the link would not work until it next looked at its file.
    _console_tokens[duck] = console_token(duck)


def hints(duck: Duck) -> list[str]:
    if not duck.layout.socket(CONFIGD).exists():  # Without configd, no token is good.
        return []
    port, token = settings.load(duck.layout).web.port, _console_tokens[duck]
    return [f"See and drive {duck.name} at http://{LOOPBACK}:{port}/?token={token}"]
