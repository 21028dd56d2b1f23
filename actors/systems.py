"""Every service. A new one is a row here, plus its actors."""

from actors.runtime.system import SOCKET_ROLE, System, Worker
from protocols import services
from protocols.session import Peer, Priority

SOCKET = Worker(SOCKET_ROLE, "transports.unix.actor.SocketActor")

_ROWS = (
    System(
        "robotd",
        "Runs the control loop. The only program that moves the robot.",
        settings="actors.robot.settings.load",
        workers=(
            SOCKET,
            Worker("scribe", "actors.robot.blackbox.writer.WriterActor", on_demand=True),
            Worker("control", "actors.robot.actor.ControlActor", warm=True),
        ),
        service=services.ROBOTD,
        desk="actors.robot.status.StatusHandlers",
        ping_s=0.25,
        stop_s=10.0,
    ),
    System(
        "configd",
        "Owns wifi, the robot's name and secrets, Bluetooth bonds and power.",
        settings="actors.config.settings.load",
        workers=(SOCKET, Worker("config", "actors.config.actor.ConfigActor")),
        service=services.CONFIGD,
    ),
    System(
        "updaterd",
        "Verifies, installs and rolls back releases.",
        settings="actors.updates.settings.load",
        workers=(
            SOCKET,
            Worker("updates", "actors.updates.actor.UpdatesActor"),
            Worker("job", "actors.updates.job.JobActor", on_demand=True),
        ),
        service=services.UPDATERD,
    ),
    System(
        "btd",
        "Carries part of the API over Bluetooth LE.",
        settings="transports.ble.settings.load",
        workers=(Worker("ble", "transports.ble.actor.BleActor"),),
    ),
    System(
        "padd",
        "Drives the robot from a gamepad.",
        settings="transports.gamepad.settings.load",
        workers=(SOCKET, Worker("gamepad", "transports.gamepad.actor.GamepadActor")),
        service=services.PADD,
    ),
    System(
        "tofd",
        "Publishes the head's depth matrix.",
        settings="actors.sensors.depth.settings.load",
        workers=(SOCKET, Worker("depth", "actors.sensors.depth.actor.DepthActor")),
        service=services.TOFD,
    ),
    System(
        "mediad",
        "Runs the camera and the audio, and is the gateway for the network.",
        settings="actors.sensors.camera.settings.load",
        workers=(
            SOCKET,
            Worker("camera", "actors.sensors.camera.actor.CameraActor"),
            Worker("web", "transports.web.actor.WebActor"),
        ),
        service=services.MEDIAD,
        desk="actors.sensors.camera.handlers.MediaHandlers",
    ),
    System(
        "flockd",
        "Announces the robot on the LAN, and takes part in a flock.",
        settings="actors.flock.settings.load",
        workers=(
            SOCKET,
            Worker("flock", "actors.flock.actor.FlockActor"),
            Worker("lan", "transports.mqtt.actor.LanActor"),
        ),
        service=services.FLOCKD,
        peer=Peer(rank=Priority.FLOCK, name="the flock"),
    ),
)

SYSTEMS = {system.name: system for system in _ROWS}
