"""`robotctl release`: makes signing keys, and builds, signs and verifies releases."""

import os
import platform
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import note, say

app = typer.Typer(help="Build, sign and check releases. None of this needs a robot.")

ManifestPath = Annotated[
    Path, typer.Argument(help="A release's VERSION.manifest.json.", exists=True, dir_okay=False)
]


@contextmanager
def _release_errors(status: Exit = Exit.FAILED) -> Iterator[None]:
    from updater.release.build_spec import ReleaseError

    try:
        yield
    except ReleaseError as error:
        raise CommandError(str(error), status) from None


@app.command()
def keygen(name: Annotated[Path, typer.Argument(help="Writes NAME.key and NAME.pub.")]) -> None:
    """Make a signing key, encrypted with $DUCK_KEY_PASSWORD if that is set."""
    from updater.release import signing

    password = os.environ.get(signing.PASSWORD_VARIABLE)
    with _release_errors():
        secret, public = signing.generate_key(name, password)
    say(
        f"{secret}: signs releases. Keep it secret{'' if password else ': it has no password'}.",
        f"{public}: goes on each robot.",
    )


@app.command()
def build(
    version: Annotated[str, typer.Option(help="Such as 1.2.3 or 1.2.3-rc.1.")],
    arch: Annotated[str, typer.Option(help="The board's: aarch64 or x86_64.")] = "aarch64",
    python: Annotated[str, typer.Option(help="The release's Python: 3.11 to 3.13.")] = "3.13",
    source: Annotated[Path, typer.Option(help="The checkout to build.")] = Path(),
    out: Annotated[Path, typer.Option(help="Where the release goes.")] = Path("dist"),
    min_supported: Annotated[
        str | None, typer.Option(help="Robots below this version update by themselves.")
    ] = None,
    changelog: Annotated[str | None, typer.Option(help="What is new, for owners.")] = None,
) -> None:
    """Build an unsigned release, stamped with $DUCK_REVISION and $SOURCE_DATE_EPOCH."""
    from protocols.release import is_older, is_version
    from updater.release import code_layer, dependency_layer, packing, runtime_layer
    from updater.release.build_spec import BuildSpec, ReleaseError, build_time

    with _release_errors(Exit.USAGE):
        revision = os.environ.get("DUCK_REVISION") or None
        built_at = build_time(os.environ.get("SOURCE_DATE_EPOCH"))
        spec = BuildSpec(source.absolute(), version, arch, python, revision, built_at)
        minimum = min_supported or version
        if not is_version(minimum) or is_older(version, than=minimum):
            raise ReleaseError(f"--min-supported must be a version no higher than {version}")
    with _release_errors(), tempfile.TemporaryDirectory() as scratch:
        packing.check_unpublished(out, version)
        code = Path(scratch, "code")
        dependencies = Path(scratch, "dependencies")
        note(f"staging {version} for {arch} and Python {python}")
        if spec.debian_suite:
            native = replace(spec, arch=platform.machine())
            compiler = runtime_layer.fetch_runtime(native, Path(scratch, "compiler"))
            spec = replace(spec, compiler=compiler)
        code_layer.stage_code(spec, code)
        runtime_layer.stage_runtime(spec, dependencies)
        dependency_layer.stage_dependencies(spec, dependencies)
        note("compressing")
        manifest = packing.pack(
            spec, code, dependencies, out, min_supported=min_supported or None, changelog=changelog
        )
    say(str(manifest))


@app.command()
def sign(
    manifest: ManifestPath,
    key: Annotated[Path, typer.Option(help="The secret key.", exists=True, dir_okay=False)],
) -> None:
    """Sign a release. An encrypted key needs $DUCK_KEY_PASSWORD."""
    from updater.release import signing

    with _release_errors():
        secret = signing.load_key(key, os.environ.get(signing.PASSWORD_VARIABLE))
        signed = signing.sign(manifest, secret)
    say(f"signed {signed.channel} {signed.version}")


@app.command()
def verify(
    manifest: ManifestPath,
    key: Annotated[Path, typer.Option(help="A public key, or a folder of them.", exists=True)],
) -> None:
    """Check a release's signatures, hashes and contents, as a robot would."""
    from updater.release import signing
    from updater.trust import sha256_of

    found, signer = signing.verify(manifest, key)
    board = ", ".join(filter(None, (found.platform, found.python_abi))) or "any board"
    say(
        f"{found.channel} {found.version} ({board}) is whole, and signed by {signer}",
        f"For install.sh on a board without minisign: --sha256 {sha256_of(manifest)}",
    )
