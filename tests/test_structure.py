"""Rules about the structure of the source that no linter checks."""

import json
import pkgutil
import re
import subprocess
import sys

import pytest

from protocols import build_info, table
from protocols.services import SERVICES
from tests.support.daemon import PROJECT, Daemon

HEAVY = {"numpy", "onnxruntime", "av", "aiortc", "mujoco", "PIL"}


def test_thespian_s_private_api_is_used_in_one_file():
    files = [
        path
        for top in ("actors", "ducksim", "transports")
        for path in (PROJECT / top).rglob("*.py")
    ]
    users = [f.name for f in files if re.search(r"thespian\.system|_myRef", f.read_text())]
    assert users == ["thespian_transport.py"]


def test_every_pattern_is_declared_with_the_words_for_its_error():
    folders = ("actors", "protocols", "robotctl", "transports")
    files = [path for top in folders for path in (PROJECT / top).rglob("*.py")]
    assert [f.name for f in files if re.search(r"\bpattern=", f.read_text())] == ["base_models.py"]


def run(*arguments):
    return subprocess.check_output([sys.executable, *arguments], cwd=PROJECT, text=True)


@pytest.mark.parametrize(
    ("names", "heavy"),
    [(sorted(SERVICES.keys() - {"robotd"}), set()), (["robotd"], {"numpy", "onnxruntime"})],
)
def test_a_parent_imports_nothing_heavy_but_what_a_new_control_actor_needs(names, heavy):
    script = (
        "import json, sys; from actors.runtime import launcher\n"
        "from protocols.services import SERVICES\n"
        "for name in sys.argv[1:]: launcher.preload(SERVICES[name])\n"
        "print(json.dumps(list(sys.modules)))"
    )
    assert HEAVY.intersection(json.loads(run("-c", script, *names))) == heavy


def test_the_recovery_path_loads_no_unused_library_and_reads_no_file_to_build_a_validator():
    script = (
        "import json, sys; from actors.runtime import cli\n"
        "from protocols.services import CONFIGD, UPDATERD\n"
        "cli.import_libraries(CONFIGD)\n"
        "from actors.runtime import launcher; from protocols import table\n"
        "launcher.preload(UPDATERD); assert '_hashlib' not in sys.modules\n"
        "launcher.preload(CONFIGD); before = set(sys.modules)\n"
        "for method in list(table.METHODS.data.values()): method.prepare()\n"
        "print(json.dumps([list(before), list(sys.modules.keys() - before)]))"
    )
    at_start, later = json.loads(run("-c", script))
    assert not {"ssl", "zipfile", "importlib.metadata", "logging.config"}.intersection(at_start)
    assert later == []


def test_btd_reads_no_file_to_forward_a_first_stop():
    script = (
        "import sys; from actors.runtime import launcher; from protocols import services, table\n"
        "launcher.preload(services.BTD); before = set(sys.modules)\n"
        "table.find('robot.stop').prepare(); table.find('robot.halt').prepare()\n"
        "print(sorted(sys.modules.keys() - before))"
    )
    assert run("-c", script) == "[]\n"


def test_a_call_that_starts_an_on_demand_service_allows_for_a_boards_start():
    starting = [row for row in table.METHODS.values() if row.service and row.service.on_demand]
    assert min(row.timeout_s for row in starting) >= 15


def test_robotd_has_one_parent_and_it_holds_no_thread_for_a_fork_to_lose(root):
    with Daemon("robotd", root) as robotd:
        parents = [process for process in robotd.tree() if process.children()]
        assert [parent.num_threads() for parent in parents] == [1]


def test_the_lan_extra_is_imported_by_nothing_until_it_is_used():
    script = (
        "import json, pkgutil, sys, robotctl.commands, robotctl.fleet, robotctl.lan\n"
        "from actors.runtime import launcher; from protocols.services import SERVICES\n"
        "for service in SERVICES.values(): launcher.preload(service)\n"
        "for each in pkgutil.iter_modules(robotctl.commands.__path__, 'robotctl.commands.'):\n"
        "    __import__(each.name)\n"
        "print(json.dumps(list(sys.modules)))"
    )
    assert not {"paho", "zeroconf", "amqtt"}.intersection(json.loads(run("-c", script)))


@pytest.mark.parametrize("name", SERVICES)
def test_every_program_gives_its_version_and_passes_its_self_test(name):
    assert run("-m", "actors", name, "--version") == f"{name} {build_info.describe()}\n"
    assert run("-m", "actors", name, "--self-test") == ""


@pytest.mark.parametrize("name", [name for name, service in SERVICES.items() if service.socket])
def test_every_method_in_the_table_has_exactly_one_handler(name):
    service = SERVICES[name]
    classes = [worker.actor for worker in service.workers] + [service.inline_handlers]
    served = [
        method for cls in filter(None, classes) for method in pkgutil.resolve_name(cls).methods()
    ]
    rows = [row.name for row in table.METHODS.values() if row.service == service]
    relayed = [name for name in rows if table.METHODS[name].urgent]  # Taken by the socket actor.
    assert sorted(served) == sorted(rows + relayed)


def test_no_daemon_uses_a_name_that_conda_forges_python_lacks():
    files = [path for top in ("actors", "transports") for path in (PROJECT / top).rglob("*.py")]
    missing = re.compile(r"os\.memfd_create\(|socket\.TCP_NOTSENT_LOWAT")
    assert [path.name for path in files if missing.search(path.read_text())] == []
