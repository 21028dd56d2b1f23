"""What is asked of a release's own files and programs: its hooks, and its checks of itself."""

from pathlib import Path

from protocols.errors import Code, RpcError
from protocols.services import ROOT_VARIABLE
from protocols.update import Phase
from updater import unit_files
from updater.component import InstalledComponent
from updater.run_log import RunLog
from updater.subprocesses import run_program

HOOKS = {
    "preinstall": (Phase.RUNNING_PRE_HOOK, 600.0),
    "postinstall": (Phase.RUNNING_POST_HOOK, 120.0),
}
SELF_TEST_S = 120.0


def root_variable(ledger: InstalledComponent) -> dict[str, str]:
    root = ledger.layout.root
    return {} if root == Path("/") else {ROOT_VARIABLE: str(root)}


def run_hook(run: RunLog, hook: str, tree: Path, old: str | None, new: str) -> str | None:
    """Why it failed, if it did."""
    if not (tree / "hooks" / hook).exists():
        return None
    phase, timeout_s = HOOKS[hook]
    if not run.reverting:
        run.enter(phase)
    store = run.ledger.store
    before, after = old and store.manifest(old), store.manifest_in(tree)
    values = {
        "COMPONENT": run.ledger.name,
        "CHANNEL": run.ledger.name,
        "NEW_VERSION": new,
        "OLD_VERSION": old,
        "RELEASE_DIR": tree,
        "INSTALL_DIR": store.folder,
        "NEW_SCHEMA_VERSION": after.schema_version if after else None,
        "OLD_SCHEMA_VERSION": before.schema_version if before else None,
    }
    variables = {f"UPDATE_{key}": str(value) for key, value in values.items() if value is not None}
    variables |= root_variable(run.ledger)
    finished = run_program([tree / "hooks" / hook], timeout_s, variables, tree)
    run.event("hook", hook=hook, exit_code=finished.exit_code, output=finished.output)
    return finished.failure and f"hooks/{hook} {finished.failure}"


def self_test(run: RunLog, tree: Path) -> str | None:
    """Why the release cannot even be loaded, if it cannot."""
    variables = root_variable(run.ledger)
    for program in sorted([*tree.glob("bin/*d"), *tree.glob("bin/robotctl")]):
        run.advance(0, None)
        finished = run_program([program, "--self-test"], SELF_TEST_S, variables, tree)
        if finished.failure:
            run.note(finished.output)
            return f"bin/{program.name} --self-test {finished.failure}"
    return None


def check_complete(run: RunLog, tree: Path) -> None:
    ledger = run.ledger
    needed = dict.fromkeys(ledger.config.required_files, "required_files")
    # The units that came with the live release leave with it. Any other stays, and must still run.
    live = ledger.store.folder / "current/systemd"
    installed = ledger.layout.resolve(unit_files.UNIT_FOLDER).glob("*.service")
    staying = [
        u for u in installed if not any((f / u.name).exists() for f in (live, tree / "systemd"))
    ]
    for unit in filter(Path.is_file, (*staying, *tree.glob("systemd/*.service"))):
        needed |= dict.fromkeys(unit_files.programs_of(unit, ledger.config.install_dir), unit.name)
    for path, wanted_by in needed.items():
        if not (tree / path.lstrip("/")).exists():
            raise RpcError(Code.INCOMPATIBLE, f"the release lacks {path}, which {wanted_by} names")
