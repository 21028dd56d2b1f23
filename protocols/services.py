"""The service table, and where a robot's files are under its root folder.

The launcher, the method table, `system.services`, doctor, support bundles and the simulator all
read this table. It names classes by dotted strings, so reading it imports none of them.
"""

from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from protocols.via_and_priority import Priority, Via

ON_DEMAND_START_S = 15.0
"""How long a caller waits for an on-demand service to start."""
ROOT_VARIABLE = "ROBOT_ROOT"
ADDRESS_VARIABLE = "ROBOT_ADDRESS"
BEHAVIOUR_VARIABLE = "ROBOT_BEHAVIOUR"
"""Holds a behaviour's name, in the environment of its processes."""
MAX_SOCKET_PATH_BYTES = 107
SOCKET_ROLE = "socket"
POLICY_UNDO_LINK = ".undo"
"""Lies beside the link to the set of policies while an installation is unfinished."""


@dataclass(frozen=True)
class Worker:
    role: str
    actor: str
    on_demand: bool = False
    """Started for one request. It may block, and the supervisor does not restart it."""
    preloaded: bool = False
    """The parent process imports the actor's `late_imports`, so that a restart is quick."""
    ping_every: int = 1
    """It is pinged in one of this many rounds, as each ping wakes two processes. A socket worker
    needs every round, to notice that it has stalled."""
    max_silence_s: float = 30.0
    """An on-demand worker is killed if it neither answers a ping nor calls `heartbeat` for this
    long. The others are held to `Service.max_missed_pings`."""


@dataclass(frozen=True, eq=False)
class Service:
    name: str
    socket: str = ""
    """The socket's path under the robot's root folder. Empty if the service has no socket."""
    max_line_bytes: int = 64 * 1024
    _: KW_ONLY
    summary: str = ""
    namespaces: tuple[str, ...] = ()
    """The modules of `protocols` that define its methods."""
    settings: str = ""
    """The dotted name of a function that takes a Layout and loads the service's settings."""
    settings_file: str = ""
    """The name of the service's own settings file in `etc/robot`."""
    workers: tuple[Worker, ...] = field(default=(), repr=False)
    """Started together, except for on-demand ones, and stopped one at a time from the last."""
    inline_handlers: str | None = None
    """The dotted name of an InlineHandlers class, which answers calls inside the socket worker."""
    priority: Priority | None = None
    """The highest priority that the service's Unix account may claim, if it drives the robot."""
    peer_name: str | None = None
    """The name that the service's workers send in `peer.declare`, along with `priority`."""
    gateway_for: Via | None = None
    """The transport whose calls this service forwards. This service's Unix account may call the
    methods that the transport carries, besides those in `access.OWN_CALLS`."""
    on_demand: bool = False
    """systemd holds its socket. It exits when unused, and a connection starts it again. It has one
    worker, a `SoleWorker`, and no supervisor."""
    serves_http: bool = False
    """Its workers share aiohttp. Any other service's asyncio is loaded without TLS."""
    ping_s: float = 2.0
    max_missed_pings: int = 8
    """A worker that leaves this many pings in a row unanswered is killed."""
    stop_s: float = 3.0
    """How long each worker has to stop."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Service) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)


SOCKET_WORKER = Worker(SOCKET_ROLE, "transports.unix.actor.SocketActor")
_ON_DEMAND_SOCKET_WORKER = Worker(
    SOCKET_ROLE, "transports.unix.on_demand_actor.OnDemandSocketActor"
)

ROBOTD = Service(
    "robotd",
    "run/robotd.sock",
    summary="Runs the control loop. The only program that moves the robot.",
    namespaces=(
        "robot",
        "state",
        "goal",
        "policy_choice",
        "recording",
        "behaviour_permit",
        "calibration",
    ),
    settings="actors.robot.settings.load",
    settings_file="robotd.toml",
    workers=(
        SOCKET_WORKER,
        Worker("io", "actors.robot.io_worker.IoActor", ping_every=4),
        Worker("writer", "actors.robot.blackbox.writer.WriterActor", on_demand=True),
        Worker("control", "actors.robot.actor.ControlActor", preloaded=True),
    ),
    inline_handlers="actors.robot.status_handlers.StatusHandlers",
    ping_s=0.25,
    stop_s=10.0,
)
CONFIGD = Service(
    "configd",
    "run/configd.sock",
    max_line_bytes=1024 * 1024,
    summary="Owns wifi, the robot's name and secrets, Bluetooth bonds, behaviours and power.",
    namespaces=("net", "system", "consent", "pad", "behaviour", "settings_change"),
    settings="actors.config.settings.load",
    settings_file="configd.toml",
    workers=(SOCKET_WORKER, Worker("config", "actors.config.actor.ConfigActor", ping_every=2)),
)
_POLICY_JOB = "actors.updates.policy_job.PolicyJobActor"
UPDATERD = Service(
    "updaterd",
    "run/updaterd.sock",
    max_line_bytes=1024 * 1024,
    summary="Verifies, installs and rolls back releases and policies.",
    namespaces=("update", "policy_channel", "account_and_os"),
    settings="actors.updates.settings.load",
    settings_file="updater.toml",
    workers=(
        SOCKET_WORKER,
        Worker("updates", "actors.updates.actor.UpdatesActor", ping_every=2),
        # Flushing a whole release to a slow card is a single system call that can take minutes.
        Worker("job", "actors.updates.job.JobActor", on_demand=True, max_silence_s=300.0),
        Worker("check", "actors.updates.job.JobActor", on_demand=True, max_silence_s=300.0),
        Worker("policy", _POLICY_JOB, on_demand=True, max_silence_s=750.0),
        Worker("policy_query", _POLICY_JOB, on_demand=True, max_silence_s=90.0),
    ),
)
BTD = Service(
    "btd",
    max_line_bytes=8 * 1024,
    summary="Carries part of the API over Bluetooth LE.",
    namespaces=("ble",),
    settings="transports.ble.settings.load",
    settings_file="btd.toml",
    workers=(Worker("ble", "transports.ble.actor.BleActor", ping_every=2),),
    priority=Priority.APP,
    gateway_for=Via.BLE,
)
PADD = Service(
    "padd",
    "run/padd/pad.sock",
    summary="Drives the robot from a gamepad.",
    namespaces=("pad_input",),
    settings="transports.gamepad.settings.load",
    settings_file="padd.toml",
    workers=(_ON_DEMAND_SOCKET_WORKER,),
    inline_handlers="transports.gamepad.handlers.GamepadHandlers",
    on_demand=True,
    priority=Priority.GAMEPAD,
)
TOFD = Service(
    "tofd",
    "run/tofd/tof.sock",
    summary="Publishes the head's depth matrix.",
    namespaces=("tof",),
    settings="actors.sensors.depth.settings.load",
    settings_file="tofd.toml",
    workers=(_ON_DEMAND_SOCKET_WORKER,),
    inline_handlers="actors.sensors.depth.handlers.DepthHandlers",
    on_demand=True,
)
MEDIAD = Service(
    "mediad",
    "run/mediad/media.sock",
    summary="Runs the camera and the audio, and is the gateway for the network.",
    namespaces=("media",),
    settings="actors.sensors.camera.settings_loader.load",
    workers=(
        SOCKET_WORKER,
        Worker("camera", "actors.sensors.camera.actor.CameraActor", on_demand=True),
        Worker("web", "transports.web.actor.WebActor", ping_every=2),
    ),
    inline_handlers="actors.sensors.camera.socket_handlers.MediaHandlers",
    priority=Priority.NETWORK,
    gateway_for=Via.NETWORK,
    serves_http=True,
)
FLOCKD = Service(
    "flockd",
    "run/flockd.sock",
    summary="Announces the robot on the LAN, and takes part in a flock.",
    namespaces=("flock",),
    settings="actors.flock.settings.load",
    settings_file="flockd.toml",
    workers=(
        SOCKET_WORKER,
        Worker("flock", "actors.flock.actor.FlockActor", ping_every=2),
        Worker("lan", "transports.mqtt.lan_actor.LanActor", ping_every=2),
    ),
    priority=Priority.FLOCK,
    peer_name="the flock",
    gateway_for=Via.MQTT,
)

SERVICES = {row.name: row for row in (ROBOTD, CONFIGD, UPDATERD, BTD, PADD, TOFD, MEDIAD, FLOCKD)}
SOCKETS = {name: row for name, row in SERVICES.items() if row.socket}

WORLD = Service(
    "world",
    "world.sock",
    summary="Simulates the ducks' bodies, and the room that they are in.",
    namespaces=("world",),
    settings="ducksim.world.settings.load",
    workers=(SOCKET_WORKER, Worker("physics", "ducksim.world.actor.PhysicsActor")),
)
"""The simulator's physics service. It is not in SERVICES, because a robot does not run it."""


@dataclass(frozen=True)
class Layout:
    """A robot's files. The root is `/` on a board, and a folder per duck in the simulator."""

    root: Path

    def socket(self, service: Service) -> Path:
        return self.root / service.socket

    def runtime(self, daemon: str) -> Path:
        return self.root / "run" / daemon

    def identity(self, daemon: str) -> Path:
        return self.runtime(daemon) / "identity.json"

    def log(self, name: str) -> Path:
        """In the simulator, a process's output. A board has the journal instead."""
        return self.root / "log" / f"{name}.log"

    def idle_marker(self, daemon: str) -> Path:
        """An empty file, left by an on-demand service that has exited for lack of demand."""
        return self.runtime(daemon) / "idle"

    @property
    def found_sensor(self) -> Path:
        """Exists from when tofd first finds a depth sensor until a reboot."""
        return self.runtime(TOFD.name) / "sensor.json"

    @property
    def left_out(self) -> Path:
        """In the simulator, a file with the names of the services that this duck does not run."""
        return self.root / "run/left-out"

    def resolve(self, path: str | Path) -> Path:
        """A robot's absolute path, such as `/var/lib/robot`, under this root."""
        return self.root / str(path).lstrip("/")

    @property
    def config(self) -> Path:
        return self.root / "etc/robot"

    @property
    def state(self) -> Path:
        return self.root / "var/lib/robot"

    @property
    def base_settings(self) -> Path:
        return self.config / "robotd.toml"

    @property
    def owner_settings(self) -> Path:
        """Wins over `base_settings`. Of the daemons, only configd writes it."""
        return self.state / "robotd.toml"

    @property
    def policies(self) -> Path:
        return self.root / "opt/robot/policies/current"

    @property
    def policies_in_state(self) -> Path:
        """Where a set is installed if `policies` cannot be changed. If it exists, it wins."""
        return self.state / "policy-sets/current"

    @property
    def fetched_policies(self) -> Path:
        """Holds what `policy.fetch` downloads, as `ORG/NAME/REVISION/FILE`."""
        return self.state / "policies"
