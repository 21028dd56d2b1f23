"""The `robotctl policy` commands that have updaterd look on the Hub, or download from it."""

from typing import Annotated

import typer

from protocols import policy_channel
from robotctl.cli.exit_codes import Exit, refuse
from robotctl.cli.output import Json, columns, note, show
from robotctl.cli.target import call

app = typer.Typer()


@app.command()
def check(as_json: Json = False) -> None:
    """Ask the Hub for a newer set of policies."""
    found = call(policy_channel.CHECK)
    installed = f"{found.installed or 'no set'} is installed"
    if found.unreachable:
        refuse(found, as_json, f"{installed}, and {found.unreachable}", Exit.FAILED)
    if found.repo is None:
        advice = '"robotctl policy install" switches to the official one'
        show(found, as_json, f"the installed set does not say where it came from: {advice}")
        return
    verdict = f"{installed}, and is the newest"
    if found.available is None:
        verdict = f"{installed}, and no version is published"
    elif found.available != found.installed:
        verdict = f'{installed}: "robotctl policy install" gets {found.available}'
    show(found, as_json, [verdict, f"{found.repo} has {', '.join(found.versions) or 'no tags'}"])


@app.command()
def install(
    version: Annotated[
        str | None, typer.Option(metavar="TAG", help="This one, even if older. Or a branch.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Install the newest set of policies. If robotd refuses it, the old one stays."""
    done = call(policy_channel.INSTALL, policy_channel.Install(version=version))
    after = f", after {done.previous}" if done.previous else ""
    state = done.reason or ("robotd has loaded it" if done.reloaded else "robotd has not loaded it")
    show(done, as_json, f"{done.installed} is installed{after}: {state}")


app.command("update", help="The same as install.")(install)


@app.command()
def search(
    words: Annotated[list[str] | None, typer.Argument(help="By default, microduck.")] = None,
    as_json: Json = False,
) -> None:
    """Search the Hub for policies."""
    query = " ".join(words or ["microduck"])
    found = call(policy_channel.SEARCH, policy_channel.Search(query=query))
    rows = [(m.id, m.origin, f"{m.likes or 0} likes", m.description or "") for m in found.models]
    show(found, as_json, columns(rows) or f"nothing on the Hub is named like {query!r}")


@app.command()
def fetch(
    source: Annotated[str, typer.Argument(help="ORG/NAME[@REVISION][:FILE] on the Hub.")],
    as_json: Json = False,
) -> None:
    """Download one policy without loading it, and print its path on the robot."""
    fetched = download(source)
    show(fetched, as_json, fetched.path)


def download(source: str) -> policy_channel.Fetched:
    place, _, file = source.partition(":")
    repo, _, revision = place.partition("@")
    asked = policy_channel.Fetch(repo=repo, revision=revision or None, file=file or None)
    fetched = call(policy_channel.FETCH, asked)
    if fetched.origin != "official":
        note(f"{repo} is not from the robot's maker: hold the robot when you first try it")
    return fetched
