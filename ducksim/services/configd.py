"""configd, on pretend networks, a pretend radio and a power switch that is a file."""

import time

from actors.config import tokens
from actors.config.store import ConfigStore
from ducksim.services import Duck
from protocols.consent import Consent, TokenKind
from protocols.system import WELL_KNOWN_PIN

FLOCK = False

_CONSOLE = "console"


def provision(duck: Duck) -> None:
    duck.configure(
        "configd.toml",
        {
            "wifi": {"backend": "ducksim.board.wifi.Wifi"},
            "bluetooth": {"backend": "ducksim.board.bluetooth.Bluetooth"},
            "host": {"backend": "ducksim.board.host.Host"},
        },
    )
    _store(duck)


def console_token(duck: Duck) -> str:
    """A new drive token for the console's link. The one from the run before stops working."""
    store = _store(duck)
    tokens.revoke(store, _CONSOLE)
    return tokens.create(store, TokenKind.DRIVE, _CONSOLE, int(time.time())).token


def _store(duck: Duck) -> ConfigStore:
    """Filled in for a new duck only, so that what the user changes stays changed."""
    store = ConfigStore(duck.layout)
    if not store.path.exists():
        consent = Consent(granted=True, changed_at=int(time.time()))
        store.set(name=duck.name, pairing_pin=WELL_KNOWN_PIN, consent=consent)
    return store
