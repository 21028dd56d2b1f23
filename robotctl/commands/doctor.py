"""`robotctl doctor`: checks every part of the robot."""

from typing import Annotated

import typer

from protocols.services import ROBOTD, Layout
from robotctl import local_root
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.on_robot import run_on_robot
from robotctl.cli.output import Json, show
from robotctl.cli.target import address, layout
from robotctl.ssh.address import SshAddress

Timeout = Annotated[
    float,
    typer.Option(metavar="S", min=0.1, max=120, help="How long a running service has to answer."),
]
TIMEOUT_S = 5.0


def command(timeout: Timeout = TIMEOUT_S, as_json: Json = False) -> None:
    """Check every part, and say what to do about each fault. Exits 5 if any part fails."""
    if isinstance(remote := address(), SshAddress):
        run_on_robot(remote, "doctor", f"--timeout={timeout}", as_json=as_json)

    from robotctl.diagnosis import doctor, snapshot
    from robotctl.diagnosis.finding import DENIED, Level

    robot = installed_robot()
    findings = doctor.examine(snapshot.take(address(), timeout), robot)
    failed = any(finding.level is Level.FAIL for finding in findings)
    denied = any(finding.says == DENIED for finding in findings)
    status = Exit.REFUSED if failed else Exit.DENIED if denied else Exit.OK
    show({"passed": status is Exit.OK, "findings": findings}, as_json, doctor.report(findings))
    raise typer.Exit(status)


def installed_robot() -> Layout:
    """The robot's paths. If there is no robot, raises one error instead of failing every check."""
    robot = layout()
    if not local_root.is_installed(robot):
        advice = local_root.how_to_start(ROBOTD, robot)
        raise CommandError(f"there is no robot in {robot.root}: {advice}", Exit.UNREACHABLE)
    return robot
