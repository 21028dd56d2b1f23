"""Rules of the house that no linter knows."""

import ast
import json
import pkgutil
import re
import subprocess
import sys

import psutil
import pytest

from protocols import build_info, table
from protocols.services import SERVICES
from tests.support.daemon import PROJECT, Daemon

HEAVY = {"numpy", "onnxruntime", "av", "aiortc", "mujoco", "PIL"}
WAITS = {"ask", "sleep", "listen", "run_until_complete"}
MAY_WAIT = {
    ("transports/mdns/browser.py", "sleep"): "only robotctl and scripts browse",
    ("actors/runtime/launcher.py", "sleep"): "a service's main process is no actor",
    ("actors/runtime/mailbox.py", "listen"): "a socket's listen() does not wait",
    ("transports/unix/actor.py", "listen"): "a socket's listen() does not wait",
    ("ducksim/speaker.py", "sleep"): "a program of its own, standing in for aplay",
    ("ducksim/updates/service_manager.py", "sleep"): "stands in for systemctl, in an update's job",
}


def waits_in(source):
    tree = ast.parse(source)
    awaited = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Await)}
    calls = [n for n in ast.walk(tree) if isinstance(n, ast.Call) and id(n) not in awaited]
    return {getattr(call.func, "attr", getattr(call.func, "id", "")) for call in calls} & WAITS


def test_the_check_for_waiting_sees_ask_and_sleep_but_not_an_await():
    source = "async def f():\n system.ask(a, 1)\n sleep(1)\n await link.listen()"
    assert waits_in(source) == {"ask", "sleep"}


def test_no_actor_asks_or_sleeps():
    files = [path for top in ("actors", "transports") for path in (PROJECT / top).rglob("*.py")]
    found = {(str(f.relative_to(PROJECT)), w) for f in files for w in waits_in(f.read_text())}
    assert found <= MAY_WAIT.keys()


def test_thespian_s_private_api_is_used_in_one_file():
    files = [path for top in ("actors", "transports") for path in (PROJECT / top).rglob("*.py")]
    users = [f.name for f in files if re.search(r"thespian\.system|_myRef", f.read_text())]
    assert users == ["thespian_transport.py"]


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


def test_robotd_s_parents_hold_no_thread_for_a_fork_to_lose(root):
    with Daemon("robotd", root) as robotd:
        launcher = psutil.Process(robotd.process.pid)
        parents = [each for each in (launcher, *launcher.children(True)) if each.children()]
        assert [each.num_threads() for each in parents] == [1]


def test_the_lan_extra_is_imported_by_nothing_until_it_is_used():
    script = (
        "import json, pkgutil, sys, robotctl.commands, robotctl.fleet, robotctl.lan\n"
        "from actors.runtime import launcher; from protocols.services import SERVICES\n"
        "for system in SERVICES.values(): launcher.preload(system)\n"
        "for each in pkgutil.iter_modules(robotctl.commands.__path__, 'robotctl.commands.'):\n"
        "    __import__(each.name)\n"
        "print(json.dumps(list(sys.modules)))"
    )
    assert not {"paho", "zeroconf", "amqtt"}.intersection(json.loads(run("-c", script)))


@pytest.mark.parametrize("name", SERVICES)
def test_every_program_gives_its_version_and_passes_its_self_test(name):
    assert run("-m", "actors", name, "--version") == f"{name} {build_info.describe()}\n"
    assert run("-m", "actors", name, "--self-test") == ""


@pytest.mark.parametrize("name", [name for name, system in SERVICES.items() if system.socket])
def test_every_method_in_the_table_has_exactly_one_handler(name):
    system = SERVICES[name]
    classes = [worker.actor for worker in system.workers] + [system.inline_handlers]
    served = [
        method for cls in filter(None, classes) for method in pkgutil.resolve_name(cls).methods()
    ]
    rows = [row.name for row in table.METHODS.values() if row.service == system]
    assert sorted(served) == sorted(rows)
