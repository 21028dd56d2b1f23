"""Every service. A new one is a row here, plus its actors."""

from actors.runtime.system import SOCKET_ROLE, System, Worker
from protocols import services

SOCKET = Worker(SOCKET_ROLE, "transports.unix.actor.SocketActor")

_ROWS = (
    System(
        "robotd",
        "Runs the control loop. The only program that moves the robot.",
        settings="actors.robot.settings.load",
        workers=(SOCKET, Worker("control", "actors.robot.control.ControlActor")),
        service=services.ROBOTD,
        desk="actors.robot.desk.RobotDesk",
        ping_s=0.25,
        stop_s=10.0,
    ),
)

SYSTEMS = {system.name: system for system in _ROWS}
