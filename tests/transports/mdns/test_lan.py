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


def sees(host, expected):
    def seen():
        robots = json.loads(run(host, "discover", "--json", "--timeout=1.5").stdout)
        return {robot["instance"].partition(".")[0]: robot["addresses"] for robot in robots}

    wait_for(lambda: expected(seen()), "the robots to be seen")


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


def test_flockd_waits_for_a_network_follows_its_address_and_serves_its_manifest(lan, root):
    desk, duck = lan.host(), lan.host()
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
        sees(desk, lambda seen: seen == {"ada": ["10.77.0.21"]})

        verify = ("--root", root, "discover", "--verify", "--timeout=1.5")
        wait_for(lambda: "ada announces the digest" in run(desk, *verify).stderr)
        impostor = read_record("ada", "", 0, {"v": "1", "mid": "ada", "sha": "0" * 16}, ())
        with robotctl.Robot(root) as robot, pytest.raises(robotctl.lan.MismatchError):
            robotctl.lan.fetch_manifest(robot, impostor)

        flockd.process.terminate()
        assert flockd.process.wait(60) == 0


def test_namesakes_sort_themselves_out_whether_they_meet_early_or_late(lan, tmp_path):
    hosts = first, _, third = [lan.host() for _ in range(3)]
    logs = [tmp_path / str(number) for number in range(3)]
    third.unplug()
    with contextlib.ExitStack() as stack:
        for host, log in zip(hosts, logs, strict=True):
            stack.enter_context(announcing(host, log, "--name=ada"))
        third.plug()
        everyone = [[host.address] for host in hosts]
        sees(first, lambda seen: sorted(seen.values()) == everyone)
    warned = ["another robot on this network is called ada" in log.read_text() for log in logs]
    assert sum(warned) >= 2


def test_a_manifest_file_is_announced_under_a_chosen_type_and_checked(lan, tmp_path):
    desk, duck, stock = lan.host(), lan.host(), robotctl.lan.microduck("ada")
    robot = stock.model_copy(update={"model": "\x1b[2Jduck"})
    (theirs := tmp_path / "theirs.json").write_text(robot.model_dump_json(indent=1), "utf-8-sig")
    (ours := tmp_path / "ours.json").write_text(stock.model_dump_json())
    kind = "--service-type=_roboglot._tcp.local."

    def refused():
        done = run(desk, "discover", kind, f"--manifest={ours}", "--timeout=1.5")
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
