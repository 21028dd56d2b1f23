"""Runs a release's install hooks and self-tests, and checks that it has the files it needs."""

from pathlib import Path

from protocols.errors import Code, RpcError
from protocols.update import Phase
from updater import unit_file_reader
from updater.component import InstalledComponent
from updater.release_store import read_manifest
from updater.run_log import RunLog
from updater.subprocesses import run_program

HOOKS = {  # Each hook's phase, and its timeout in seconds.
    "preinstall": (Phase.RUNNING_PRE_HOOK, 600.0),
    "postinstall": (Phase.RUNNING_POST_HOOK, 120.0),
}
SELF_TEST_TIMEOUT_S = 120.0


def run_hook(run: RunLog, hook: str, tree: Path, old: str | None, new: str) -> str | None:
    """Run a hook of the release in `tree`, if it has one. Returns the reason if the hook fails."""
    if not (tree / "hooks" / hook).exists():
        return None
    phase, timeout_s = HOOKS[hook]
    if not run.rolling_back:
        run.enter(phase)
    old_manifest = old and read_manifest(run.component.store.path(old))
    new_manifest = read_manifest(tree)
    values = {
        "COMPONENT": run.component.name,
        "CHANNEL": run.component.name,
        "NEW_VERSION": new,
        "OLD_VERSION": old,
        "RELEASE_DIR": tree,
        "INSTALL_DIR": run.component.store.folder,
        "NEW_SCHEMA_VERSION": new_manifest.schema_version if new_manifest else None,
        "OLD_SCHEMA_VERSION": old_manifest.schema_version if old_manifest else None,
    }
    variables = {f"UPDATE_{key}": str(value) for key, value in values.items() if value is not None}
    variables |= run.component.root_variable()
    with run.waiting():
        result = run_program([tree / "hooks" / hook], timeout_s, variables, tree)
    run.event("hook", hook=hook, exit_code=result.exit_code, output=result.output)
    return result.failure and f"hooks/{hook} {result.failure}"


def self_test(run: RunLog, tree: Path) -> str | None:
    """Check that each of the release's programs loads. Returns the reason if one does not."""
    variables = run.component.root_variable()
    for program in sorted([*tree.glob("bin/*d"), *tree.glob("bin/robotctl")]):
        run.report_progress()
        with run.waiting():
            result = run_program([program, "--self-test"], SELF_TEST_TIMEOUT_S, variables, tree)
        if result.failure:
            run.note(result.output)
            return f"bin/{program.name} --self-test {result.failure}"
    return None


def check_complete(component: InstalledComponent, tree: Path) -> None:
    """Refuse a release that lacks a required file, or a program that a systemd unit starts."""
    config = component.config
    needed = dict.fromkeys(config.required_files, "required_files")
    # Units that the owner added stay installed after the update, so their programs are needed too.
    overriding = component.layout.resolve(unit_file_reader.OVERRIDING_UNIT_FOLDER)
    replaced = (component.store.folder / "current/systemd", tree / "systemd", overriding)
    installed = component.layout.resolve(unit_file_reader.UNIT_FOLDER).glob("*.service")
    staying = [unit for unit in installed if not any((f / unit.name).exists() for f in replaced)]
    for unit in filter(Path.is_file, (*staying, *tree.glob("systemd/*.service"))):
        needed |= dict.fromkeys(unit_file_reader.programs_of(unit, config.install_dir), unit.name)
    for path, wanted_by in needed.items():
        if not (tree / path.lstrip("/")).exists():
            raise RpcError(Code.INCOMPATIBLE, f"the release lacks {path}, which {wanted_by} names")
