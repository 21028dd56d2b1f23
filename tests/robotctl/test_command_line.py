"""The `robotctl` program as a whole: imports, exit codes, help and output."""

import json
import re
import subprocess
import sys

import pytest
import typer

from ducklib.safe_text import safe
from protocols.errors import RpcError
from robotctl.cli import command_tree
from robotctl.cli.exit_codes import exit_for
from robotctl.cli.output import columns
from tests.robotctl.fake_websocket_server import fake_server
from tests.robotctl.scripted_service import error, scripted_service, welcome
from tests.support.command_line import environment, robotctl
from tests.support.daemon import PROJECT

HEAVY = {"thespian", "numpy", "mujoco", "onnxruntime", "av", "aiortc"}
LINUX_ONLY = {"termios", "fcntl", "pwd", "grp", "dbus_fast"}


def modules_after(root, code):
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    command = [sys.executable, "-c", f"{report}\n{code}"]
    done = subprocess.run(
        command, cwd=PROJECT, env=environment(root), capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return set(done.stderr.split())


def program(*arguments):
    return f"sys.argv[1:] = {arguments}; from robotctl.__main__ import main; main()"


def test_listing_every_command_loads_nothing_heavy(root):
    loaded = modules_after(root, program("--help"))
    assert "robotctl.commands.monitor" in loaded
    assert not loaded & HEAVY


def test_health_loads_only_what_it_needs(root):
    with scripted_service(
        root / "run/robotd.sock", {"robot.health": [{"result": {"healthy": True}}]}
    ):
        loaded = modules_after(root, program("health"))
    assert "robotctl.commands.health" in loaded
    slow = {"rich", "asyncio", "importlib.metadata", "protocols.table", "robotctl.commands.robot"}
    assert not loaded & (HEAVY | slow)


@pytest.mark.parametrize("order", ["stop", "halt"])
def test_a_local_stop_or_halt_needs_neither_typer_nor_pydantic(root, order):
    script = {f"robot.{order}": [{"result": {"accepted": True}}]}
    with scripted_service(root / "duck-2/run/robotd.sock", script) as received:
        loaded = modules_after(root, program("--duck", "2", "robot", order, f"--root={root}"))
    assert received == [f"robot.{order}"]
    assert not loaded & {"typer", "pydantic"}


def test_a_stop_whose_output_cannot_be_written_is_sent_and_gives_no_traceback(root):
    script = {"robot.stop": [{"result": {"accepted": True}}]}
    with scripted_service(root / "run/robotd.sock", script) as received:
        modules_after(root, "sys.stdout = open('/dev/full', 'w'); " + program("robot", "stop"))
    assert "robot.stop" in received


def test_the_quick_halt_prints_what_the_full_command_prints(root):
    result = {"accepted": True, "reason": "not saved: \x1b[2J", "cause": "not_saved"}
    path = root / "run/robotd.sock"
    with scripted_service(path, {"robot.halt": [{"result": result}]}):
        for flags in ((), ("--json",)):
            full = robotctl(root, "robot", "halt", "--robot-socket", path, *flags)
            assert robotctl(root, "robot", "halt", *flags).stdout == full.stdout


def test_a_stop_for_another_robot_never_goes_to_this_one(root):
    script = {"robot.stop": [{"result": {"accepted": True}}]}
    with scripted_service(root / "run/robotd.sock", script) as received, fake_server() as url:
        modules_after(root, program("robot", "stop", "--address", url))
        modules_after(root, program("robot", "stop", "--robot", "kitchen"))
        variable = f"import os; os.environ['ROBOT_ADDRESS'] = {url!r}"
        modules_after(root, f"{variable}\n{program('robot', 'stop')}")
    assert received == []


def test_a_command_runs_with_garbage_collection_on(root):
    hook = "import gc; atexit.register(lambda: print(f'gc={gc.isenabled()}', file=sys.stderr))"
    assert "gc=True" in modules_after(root, f"{hook}\n{program('quack')}")


def test_the_package_loads_nothing_until_used_and_the_client_runs_off_linux(root):
    assert "pydantic" not in modules_after(root, "import robotctl")
    absent = f"sys.modules.update(dict.fromkeys({LINUX_ONLY}))"
    loaded = modules_after(root, f"{absent}\nfrom robotctl import Robot, AsyncRobot")
    assert not loaded & {*HEAVY, "typer", "rich", "actors"}


def test_a_remote_command_imports_nothing_that_is_linux_only(root):
    absent = f"sys.modules.update(dict.fromkeys({LINUX_ONLY}))"
    with fake_server() as url:
        loaded = modules_after(root, f"{absent}\n{program('--address', url, 'robot', 'stop')}")
    assert "robotctl.websocket.blocking_stream" in loaded
    assert not loaded & {*HEAVY, "actors", "transports"}


def test_an_unreachable_service_is_one_line_that_says_what_to_do(root):
    (line,) = robotctl(root, "robot", "stop", status=3).stderr.splitlines()
    assert str(root / "run/robotd.sock") in line
    assert '"robotctl sim"' in line


def test_exit_codes_are_upstreams():
    exits = [exit_for(RpcError(code, "")) for code in range(1, 16)]
    assert exits == [4, 1, 2, 5, 1, 5, 5, 1, 1, 1, 5, 5, 5, 6, 1]


def test_hello_comes_first_and_another_api_version_only_warns(root):
    script = {"hello": welcome(api=44), "robot.sound": [{"result": {"accepted": True}}]}
    with scripted_service(root / "elsewhere.sock", script) as received:
        done = robotctl(root, "quack", "--robot-socket", root / "elsewhere.sock")
    assert received == ["hello", "robot.sound"]
    assert (done.stdout, "API 44" in done.stderr) == ("quack\n", True)


def test_a_refusal_exits_5_and_its_control_characters_are_escaped(root):
    refusal = {"accepted": False, "reason": "\x1b]0;title\x07 \x9b2J has the legs"}
    script = {"robot.init": [{"result": refusal}], "robot.stop": [error(14, "not you")]}
    with scripted_service(root / "run/robotd.sock", script):
        done = robotctl(root, "robot", "init", "--json", status=5)
        assert "not you" in robotctl(root, "robot", "stop", status=6).stderr
    assert json.loads(done.stdout) == refusal
    assert (done.stdout + done.stderr).replace("\n", "").isprintable()


def test_a_refused_look_exits_5_like_any_refusal(root):
    with scripted_service(
        root / "run/robotd.sock", {"robot.look": [error(1, "Ente has the head")]}
    ):
        done = robotctl(root, "robot", "look", 1, 0, 0, "--json", status=5)
    assert json.loads(done.stdout) == {"accepted": False, "reason": "Ente has the head"}


def every_command(group, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if hasattr(command, "list_commands"):
            yield from every_command(command, (*path, name))
        else:
            yield " ".join((*path, name))


def test_the_manual_lists_every_command_and_no_other():
    page = (PROJECT / "docs/reference/robotctl.md").read_text().partition("## Exit codes")[0]
    listed = re.findall(r"(?m)^\| `([a-z][a-z-]*(?: [a-z][a-z-]*)?)", page)
    commands = every_command(typer.main.get_command(command_tree.app))
    commands = [name for name in commands if not name.startswith("behavior ")]  # An alias.
    assert sorted(listed) == sorted(commands), "give each command one row in the robotctl page"


def test_help_is_plain_text_with_whole_summaries(root):
    shown = robotctl(root, "robot", "--help").stdout
    assert shown.isascii()
    assert "even across a restart." in " ".join(shown.split())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("robot relax", "--yes"),
        ("robot shutdown", "--yes"),
        ("robot move --vx nan", "vx"),
        ("robot move --for -1", "--for"),
        ("robot move", "--vx"),
        ("robot mouth -1", "greater than or equal to 0"),
        ("system set-pin 12", "robotctl: pin: a PIN is six digits"),
        ("drive", "terminal"),
        ("helth", "health"),
    ],
)
def test_bad_usage_exits_2_before_anything_is_sent(root, arguments, cause):
    with scripted_service(root / "run/robotd.sock", {}) as received:
        assert cause in robotctl(root, *arguments.split(), status=2).stderr
    assert received == []


def test_safe_text_keeps_every_language_and_escapes_control_characters():
    assert safe("Ente 鴨 🧑‍🔬") == "Ente 鴨 🧑‍🔬"
    assert safe("a\nb\u202e\x1b\udc80") == r"a\nb\u202e\x1b\udc80"
    assert columns([("a\t", None), ("long", 1)]) == [r"a\t   -", "long  1"]


def test_bash_completes_a_subcommand(root):
    script = f"""
        robotctl() {{ "{sys.executable}" -m robotctl "$@"; }}
        eval "$(robotctl completions bash)"
        COMP_WORDS=(robotctl robot reb) COMP_CWORD=2
        _robotctl_completion "{sys.executable.rpartition("/")[0]}/robotctl"
        echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(
        ["bash", "-c", script], cwd=PROJECT, env=environment(root), capture_output=True, text=True
    )
    assert done.stdout == "reboot-motors\n", done.stderr
