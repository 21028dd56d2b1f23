"""`robotctl tls`: switches TLS on or off, and prints the certificate that devices must trust."""

import typer

from protocols import media, settings_change
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import Json, show
from robotctl.cli.target import call

app = typer.Typer(help="Encrypt the console and the network API, with the robot's own certificate.")

_RESTART = 'run "sudo systemctl restart mediad", or restart the robot or the simulator'


@app.command()
def on(as_json: Json = False) -> None:
    """Serve https:// and wss:// only, from mediad's next start."""
    trust = 'then save "robotctl tls certificate > duck.crt", and have each device trust that file'
    show(_set(True), as_json, [f"TLS is on from mediad's next start: {_RESTART}", trust])


@app.command()
def off(as_json: Json = False) -> None:
    """Stop using the robot's own certificate, from mediad's next start. It is kept for later."""
    said = f"the robot's certificate is off from mediad's next start: {_RESTART}"
    show(_set(False), as_json, said)


@app.command()
def certificate(as_json: Json = False) -> None:
    """Print the certificate of the robot's authority. It is no secret, and survives a rename."""
    authority = call(media.TLS_AUTHORITY)
    if authority.pem is None:
        advice = f'run "robotctl tls on", then {_RESTART}. If you have, see mediad\'s log'
        raise CommandError(f"mediad has no certificate of its own: {advice}", Exit.REFUSED)
    show(authority, as_json, authority.pem.splitlines())


def _set(is_on: bool) -> settings_change.Changed:
    return call(settings_change.CHANGE, settings_change.Change(values={"media.web.tls": is_on}))
