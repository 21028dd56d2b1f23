"""What differs for each service in simulation: its settings, and the state that it starts with.

A service of `protocols.services.SERVICES` that is not named here runs with its usual defaults.
"""

import socket
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from actors.config import tokens
from actors.config.store import ConfigStore
from actors.flock.membership_store import MembershipStore
from ducksim.board import kernel_files
from ducksim.policies import FOLDER
from ducksim.scenes import ARENA
from ducksim.toml_defaults import write_defaults
from ducksim.updates import sample_releases
from ducksim.world.settings import servo_port
from protocols.base_models import explain
from protocols.consent import Consent, TokenKind
from protocols.file_parsing import DocumentError
from protocols.flock_membership_record import Broker, Membership
from protocols.media_settings import HEAD, WebSettings
from protocols.release import DAEMON
from protocols.scene_file import SceneFile
from protocols.services import ROBOTD, WORLD, Layout, Service
from protocols.system import WELL_KNOWN_PIN

FLOCK_SERVICES = ("configd", "flockd", "mediad", "robotd")
"""What each duck runs by default when there are several ducks."""
FLOCK_NAME = "sim"
LOOPBACK = "127.0.0.1"
RUN_MODULE = (sys.executable, "-P", "-m")
"""The command prefix that runs a module. `-P` keeps the current folder out of `sys.path`."""

_CONSOLE_TOKEN_NAME = "console"


@dataclass(frozen=True)
class Duck:
    number: int
    """Counted from 1."""
    world_root: Path
    base_port: int
    broker: str | None = None
    """The flock's broker, as `mqtt://HOST:PORT`, if the simulation has one."""
    announce: bool = False
    """Whether the user asked for this duck to be announced on the LAN, by mDNS."""
    scene: SceneFile = ARENA
    policies: Path = FOLDER

    @property
    def name(self) -> str:
        return f"duck-{self.number}"

    @property
    def layout(self) -> Layout:
        return Layout(self.world_root / self.name)

    def command(self, daemon: str) -> list[str]:
        """The daemon's command line. It runs the duck's installed release, or else this code."""
        installed = self.layout.resolve("/opt/robot/daemon/current/bin") / daemon
        program = [str(installed)] if installed.exists() else [*RUN_MODULE, "actors", daemon]
        return [*program, "--root", str(self.layout.root)]


def _default_settings(duck: Duck) -> dict[str, dict[str, object]]:
    world_socket = Layout(duck.world_root).socket(WORLD)
    camera = world_socket if kernel_files.predates_boards(duck.layout) else HEAD
    web_port = duck.base_port + duck.number - 1
    signalling_port = web_port + WebSettings().signalling_port - WebSettings().port
    start = duck.scene.ducks[duck.number - 1]
    return {
        "robotd": {
            # The timing limits are loose, because the simulated bus and the control loop slow down
            # when the host is busy, or when the physics waits for another duck's controller.
            "bus": {"port": servo_port(duck.layout), "timeout_ms": 500},
            "update_gate": {"min_achieved_hz": 5, "stall_periods": 75},
            "policy": {"folder": duck.policies},
            "sound": {"player": [*RUN_MODULE, "ducksim.speaker", world_socket, duck.name]},
        },
        "configd": {
            "wifi": {"backend": "ducksim.board.wifi.Wifi"},
            "bluetooth": {"backend": "ducksim.board.bluetooth.Bluetooth"},
            "host": {"backend": "ducksim.board.host.Host"},
        },
        "updaterd": {
            "service_manager": "ducksim.updates.service_manager.SimulatedUnits",
            "component": {DAEMON: {"source": {"type": "local_dir", "path": sample_releases.FEED}}},
        },
        "btd": {"radio": {"backend": "ducksim.ble_radio.SimulatedRadio"}},
        "padd": {"input": {"backend": "ducksim.gamepad.SimulatedPads"}},
        "tofd": {"sensor": {"backend": "ducksim.depth.SimulatedSensor"}},
        "mediad": {
            "media": {
                "camera": {"backend": "ducksim.camera.sensor.Camera", "device": camera},
                "audio": {"backend": "ducksim.camera.audio.Audio", "speaker": world_socket},
                "web": {
                    "bind": LOOPBACK,
                    "port": free_port(web_port),
                    "signalling_port": free_port(signalling_port),
                },
            }
        },
        "flockd": {
            "member": {
                "clock": "ducksim.shared_clock.Clock",
                "start": [*start.position, start.yaw],
            },
            "discovery": {"announce": duck.announce},
        },
    }


def provision(service: Service, duck: Duck) -> None:
    """Write a service's settings and initial state, each time the simulator starts."""
    if defaults := _default_settings(duck).get(service.name):
        file = service.settings_file or ROBOTD.settings_file  # mediad's settings are in robotd's.
        write_defaults(duck.layout.config / file, defaults)
    if service.name in ("robotd", "mediad", "tofd"):
        _declare_board(duck)
    match service.name:
        case "configd" | "mediad":
            _config_store(duck)
        case "updaterd":
            sample_releases.provision(duck.layout)
        case "flockd":
            _join_flock(duck)


def console_token(duck: Duck) -> str:
    """Create a token with driving rights for the console's URL, and revoke the previous one."""
    store = _config_store(duck)
    tokens.revoke(store, _CONSOLE_TOKEN_NAME)
    return tokens.create(store, TokenKind.DRIVE, _CONSOLE_TOKEN_NAME, int(time.time())).token


def free_port(preferred: int) -> int:
    """The preferred TCP port or, if it is in use, any free one."""
    try:
        probe = socket.create_server((LOOPBACK, preferred))
    except (OSError, OverflowError):
        probe = socket.create_server((LOOPBACK, 0))
    with probe:
        return int(probe.getsockname()[1])


def _declare_board(duck: Duck) -> None:
    """Release 0.1.0 refuses a `[board]` table. Its roots are of the zero3, which needs none."""
    name = kernel_files.emulated(duck.layout).name
    table = {} if name == "zero3" else {"version": name}
    write_defaults(duck.layout.base_settings, {"board": table})


def _config_store(duck: Duck) -> ConfigStore:
    """Open configd's store. Defaults go only into a new store, to keep the user's changes."""
    store = ConfigStore(duck.layout)
    if not store.path.exists():
        consent = Consent(granted=True, changed_at=int(time.time()))
        store.set(name=duck.name, pairing_pin=WELL_KNOWN_PIN, consent=consent)
    return store


def _join_flock(duck: Duck) -> None:
    """Join the simulator's flock (robot group), unless the user has joined the duck to another."""
    store = MembershipStore(duck.layout)
    joined = store.load()
    if duck.broker and (joined is None or joined.flock == FLOCK_NAME):
        try:
            broker = Broker(url=duck.broker)
        except ValidationError as error:
            advice = 'for a broker with a login, run "robotctl flock join" on each duck'
            raise DocumentError(f"--broker: {explain(error)}; {advice}") from None
        store.save(Membership(flock=FLOCK_NAME, name=duck.name, broker=broker))
