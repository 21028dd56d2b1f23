"""Real mDNS, between network namespaces."""

import contextlib
import json
import subprocess

import pytest

import robotctl
from protocols.discovery import read_record
from protocols.services import FLOCKD, Layout
from tests.support.command_line import ROBOTCTL
from tests.support.daemon import PROJECT, Daemon
from tests.support.lan_hosts import Lan
from tests.support.socket_client import ask
from tests.support.waiting import wait_for


@pytest.fixture
def lan():
    with Lan() as lan:
        yield lan


def run(host, *arguments):
    command = host.command(*ROBOTCTL, *arguments)
    return subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, timeout=120)


def wait_until_discovered(host, expected):
    def found():
        robots = json.loads(run(host, "discover", "--json", "--timeout=1.5").stdout)
        return {robot["instance"].partition(".")[0]: robot["addresses"] for robot in robots}

    wait_for(lambda: expected(found()), "the robots to be found")


@contextlib.contextmanager
def announcing(host, log, *arguments):
    command = host.command(*ROBOTCTL, "announce", *arguments)
    with log.open("w") as out, subprocess.Popen(command, cwd=PROJECT, stdout=out, stderr=out) as it:
        try:
            wait_for(lambda: "announcing" in log.read_text(), "an announcement")
            yield
        finally:
            it.terminate()
    assert it.returncode == 0, log.read_text()


@pytest.mark.sweep
def test_flockd_waits_for_a_network_follows_its_address_and_serves_its_manifest(lan, root):
    laptop = lan.host()
    duck = lan.host()
    duck.move(None)
    with Daemon("flockd", root, prefix=duck.command()) as flockd:
        socket = Layout(root).socket(FLOCKD)
        wait_for(lambda: "waiting for a network" in flockd.log)
        assert "no network" in run(duck, "discover").stderr
        ask(socket, "flock.join", flock="pond", name="ada", broker={"url": "mqtt://127.0.0.1"})
        duck.move("10.77.0.20")
        wait_for(lambda: "announced as ada" in flockd.log)
        duck.move("10.77.0.21")
        wait_for(lambda: "10.77.0.21" in flockd.log)
        wait_until_discovered(laptop, lambda found: found == {"ada": ["10.77.0.21"]})

        verify = ("--root", root, "discover", "--verify", "--timeout=1.5")
        wait_for(lambda: "ada announces the digest" in run(laptop, *verify).stderr)
        impostor = read_record("ada", "", 0, {"v": "1", "mid": "ada", "sha": "0" * 16}, ())
        with robotctl.Robot(root) as robot, pytest.raises(robotctl.lan.MismatchError):
            robotctl.lan.fetch_manifest(robot, impostor)

        flockd.process.terminate()
        assert flockd.process.wait(60) == 0


@pytest.mark.slow
def test_a_renamed_robot_withdraws_its_old_record(lan, root):
    laptop, duck = lan.host(), lan.host()
    socket = Layout(root).socket(FLOCKD)
    with Daemon("flockd", root, prefix=duck.command()):
        ask(socket, "flock.join", flock="pond", name="ada", broker={"url": "mqtt://127.0.0.1"})
        wait_until_discovered(laptop, lambda found: found == {"ada": [duck.address]})
        ask(socket, "flock.join", flock="pond", name="bo", broker={"url": "mqtt://127.0.0.1"})
        wait_until_discovered(laptop, lambda found: found == {"bo": [duck.address]})


@pytest.mark.sweep
def test_robots_with_one_name_get_distinct_names_even_if_one_connects_later(lan, tmp_path):
    hosts = [lan.host() for _ in range(3)]
    first, _, third = hosts
    logs = [tmp_path / str(number) for number in range(3)]
    third.unplug()
    with contextlib.ExitStack() as stack:
        for host, log in zip(hosts, logs, strict=True):
            stack.enter_context(announcing(host, log, "--name=ada"))
        third.plug()
        everyone = [[host.address] for host in hosts]
        wait_until_discovered(first, lambda found: sorted(found.values()) == everyone)
    warned = ["another robot on this network is called ada" in log.read_text() for log in logs]
    assert sum(warned) >= 2


@pytest.mark.slow
def test_a_manifest_file_is_announced_under_a_chosen_type_and_checked(lan, tmp_path):
    laptop = lan.host()
    duck = lan.host()
    standard = robotctl.lan.microduck("ada")
    robot = standard.model_copy(update={"model": "\x1b[2Jduck"})
    (theirs := tmp_path / "theirs.json").write_text(robot.model_dump_json(indent=1), "utf-8-sig")
    (ours := tmp_path / "ours.json").write_text(standard.model_dump_json())
    kind = "--service-type=_roboglot._tcp.local."

    def refused():
        done = run(laptop, "discover", kind, f"--manifest={ours}", "--timeout=1.5")
        return done.returncode == 5 and done

    with announcing(duck, tmp_path / "log", f"--manifest={theirs}", kind):
        done = wait_for(refused)
    assert f"_roboglot._tcp.local. announces {robot.digest()}" in done.stderr
    assert "\\x1b[2Jduck" in done.stdout


def test_what_cannot_be_announced_is_refused_with_the_cause(lan):
    host = lan.host()
    for flag, cause in {"--name=Ada!": "id:", f"--adapter={'a' * 196}": "200 bytes"}.items():
        done = run(host, "announce", "--for=0", flag)
        assert (done.returncode, cause in done.stderr) == (2, True)
