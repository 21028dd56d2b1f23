"""`robotctl consent`: allows or forbids remote use of the camera and the microphone."""

import typer

from protocols import consent
from robotctl.cli.output import Json, show, warn
from robotctl.cli.target import call

app = typer.Typer(help="Open or close the camera and the microphone to remote peers.")


@app.command()
def on(as_json: Json = False) -> None:
    """Let remote peers use the camera and the microphone, until "consent off"."""
    _show(call(consent.SET_CONSENT, consent.SetConsent(granted=True)), as_json)


@app.command()
def off(as_json: Json = False) -> None:
    """Deny remote peers the camera and the microphone, even peers that are connected now."""
    _show(call(consent.SET_CONSENT, consent.SetConsent(granted=False)), as_json)


@app.command()
def status(as_json: Json = False) -> None:
    """Say whether consent is given."""
    _show(call(consent.CONSENT_STATUS), as_json)


def _show(choice: consent.Consent, as_json: bool) -> None:
    word, access = ("on", "open") if choice.granted else ("off", "closed")
    show(choice, as_json, f"{word}: the camera and the microphone are {access} to remote peers")
    warn(choice.warning)
