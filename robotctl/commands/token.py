"""`robotctl token`: creates, lists and revokes the tokens of network peers."""

from datetime import datetime
from typing import Annotated

import typer

from protocols import consent
from robotctl.cli import console_link
from robotctl.cli.exit_codes import Exit, refuse
from robotctl.cli.output import Json, columns, note, show, warn
from robotctl.cli.target import call

app = typer.Typer(help="Make and revoke the tokens that let network peers view or drive.")


@app.command()
def create(
    kind: Annotated[consent.TokenKind, typer.Argument(help="A drive token can also view.")],
    name: Annotated[str | None, typer.Option(help="Whom it is for.")] = None,
    as_json: Json = False,
) -> None:
    """Make a token, and print it with a link and a QR code. It cannot be shown again."""
    made = call(consent.CREATE_TOKEN, consent.CreateToken(kind=kind, name=name))
    note(f"made the {made.kind} token {made.name!r}: copy it now, as only its hash is kept")
    link = console_link.link_for(made.token)
    show(made.model_dump() | {"link": link}, as_json, made.token)
    if link and not as_json:
        console_link.show(link)


@app.command("list")
def list_tokens(as_json: Json = False) -> None:
    """List the tokens, by name."""
    found = call(consent.LIST_TOKENS)
    rows = [(t.name, t.kind, datetime.fromtimestamp(t.created_at)) for t in found.tokens]
    nothing = 'there are no tokens: run "robotctl token create view"'
    show(found, as_json, columns([("NAME", "KIND", "MADE"), *rows]) if rows else nothing)


@app.command()
def revoke(name: str, as_json: Json = False) -> None:
    """Delete a token, which ends its sessions."""
    result = call(consent.REVOKE_TOKEN, consent.RevokeToken(name=name))
    if not result.removed:  # Otherwise a mistyped name would look as if the token were revoked.
        refuse(result, as_json, 'no token has that name: see "robotctl token list"', Exit.FAILED)
    show(result, as_json, f"revoked {name}")
    warn(result.warning)
