"""`robotctl sim` starts, restarts and stops the daemons, and stands fallen ducks up."""

import itertools
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from ducklib.files import replace_file
from ducksim import service_setup
from ducksim.board.host import power_request
from ducksim.launcher.auto_enable import RESCUE_AFTER_S
from ducksim.launcher.service_process import LONGEST_BACKOFF_S, ServiceProcess
from protocols.services import CONFIGD, SERVICES, Service
from tests.support.daemon import PROJECT, is_gone
from tests.support.simulation import Simulation
from tests.support.socket_client import ask
from tests.support.waiting import wait_for

ROBOTCTL_SIM = (sys.executable, "-m", "robotctl", "sim")


def refused(root, *flags):
    command = [*ROBOTCTL_SIM, "--root", root, *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stdout + done.stderr
    return done.returncode, done.stdout + done.stderr


def topple(sim, duck):
    sim.world("shove", duck=f"duck-{duck}", vx=2)
    wait_for(lambda: not sim.truth(duck)["upright"], "the fall")


@pytest.mark.parametrize(
    ("number", "daemons"),
    [
        pytest.param(signal.SIGINT, ["robotd"], marks=pytest.mark.slow),
        (signal.SIGTERM, []),
        (signal.SIGKILL, []),
    ],
)
def test_a_signal_leaves_no_process_behind(root, number, daemons):
    with Simulation(root, services=daemons) as sim:
        tree = sim.tree()
        sim.process.send_signal(number)
        assert sim.process.wait(60) == (-number if number == signal.SIGKILL else 0)
        wait_for(lambda: all(map(is_gone, tree)), "every process to end")


def test_a_second_simulator_on_the_same_root_is_refused(root):
    with Simulation(root, services=()) as sim:
        status, output = refused(root, "--ducks=3")
        assert (status, "already running" in output) == (4, True)
        assert list(sim.world("state")["ducks"]) == ["duck-1"]


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--ducks=11", "start poses for 10"),
        ("--services=robot", "robotd"),
        ("--scene=house", "arena, flat"),
    ],
)
def test_a_bad_flag_is_refused_with_the_valid_values(root, flag, cause):
    status, output = refused(root, flag)
    assert (status, cause in output) == (2, True)


def test_a_typo_in_a_duck_s_settings_ends_the_run_and_names_the_key(root):
    (config := root / "duck-1/etc/robot").mkdir(parents=True)
    (config / "robotd.toml").write_text("[safety]\ndeadman = 100\n")
    status, output = refused(root, "--services=robotd")
    assert (status, "safety.deadman_ms" in output) == (2, True)


def test_ducks_that_robotd_will_not_drive_are_ready_with_the_reason(root):
    halt = "var/lib/robot/robotd/halt.json"
    stored = PROJECT / "tests/compatibility/0.1.0/robot" / halt
    replace_file(root / "duck-1" / halt, stored.read_bytes())
    replace_file(root / "duck-2/etc/robot/robotd.toml", b'policy.folder = "/none"')
    with Simulation(root, ducks=2) as sim:
        sim.wait_for_output("duck-2 will not walk yet")
        assert "/none" in sim.output.partition("duck-2 will not walk yet")[2]
        assert "duck-1 will not walk yet: halted by" in sim.output
        assert ask(sim.socket(), "robot.resume")["accepted"]
        wait_for(lambda: not sim.truth()["held"], "the resumed duck to stand")


@pytest.mark.sweep
def test_a_duck_that_falls_is_stood_up_and_balances_again(root):
    with Simulation(root, rescue=True) as sim:
        topple(sim, 1)
        sim.wait_for_output("duck-1 has fallen: standing it up")
        sim.wait_until_released()
        assert sim.truth()["upright"]


@pytest.mark.sweep
def test_only_a_duck_that_fell_by_accident_is_rescued(root):
    with Simulation(root, ducks=3, rescue=True) as sim:
        assert not any(duck["held"] for duck in sim.world("state")["ducks"].values())
        assert ask(sim.socket(duck=2), "robot.halt")["accepted"]
        assert ask(sim.socket(duck=3), "robot.relax")["accepted"]
        for duck in (3, 2, 1):
            topple(sim, duck)
        sim.wait_for_output("duck-1 has fallen: standing it up")
        sim.wait_until_released()
        with sim.connect() as robotd:
            before = sim.truth()["position"]
            sim.drive(robotd, 1.5, vx=0.15)
        assert sim.truth()["position"] != pytest.approx(before, abs=0.04)
        assert [sim.truth(duck)["upright"] for duck in (1, 2, 3)] == [True, False, False]
        assert sim.output.count("standing it up") == 1


@pytest.mark.sweep
def test_a_killed_robotd_is_restarted_and_its_duck_left_lying_without_rescue(root):
    with Simulation(root, duck_timeout_s=None) as sim:
        os.kill(pid := sim.pid(), signal.SIGKILL)
        sim.wait_for_output("robotd: was killed by signal 9: restarting it")
        wait_for(lambda: not sim.truth()["upright"], "the fall")
        sim.wait(RESCUE_AFTER_S + 0.5)
        wait_for(lambda: ask(sim.socket(), "robot.health"), "the new robotd")
        assert sim.pid() != pid
        assert not sim.truth()["upright"]
        sim.reset()
        assert sim.truth()["upright"]


@pytest.mark.sweep
def test_a_duck_that_has_shut_down_is_off_until_it_is_switched_on_and_then_can_reboot(root):
    with Simulation(root, services=("robotd", "configd")) as sim:
        daemons = [psutil.Process(sim.pid(daemon=name)) for name in ("robotd", "configd")]
        assert ask(sim.socket(), "robot.shutdown")["accepted"]
        sim.wait_for_output("duck-1 is powering off")
        wait_for(lambda: all(map(is_gone, daemons)), "the daemons to stop")
        sim.wait(0.5)
        assert (sim.truth()["upright"], sim.truth()["torque"]) == (True, False)
        assert "is booting" not in sim.output

        power_request(sim.layout()).unlink()
        wait_for(lambda: ask(sim.socket(CONFIGD), "system.info"), "configd to be back")
        pid = sim.pid(daemon="configd")
        assert ask(sim.socket(CONFIGD), "system.reboot")
        wait_for(lambda: sim.output.count("is booting") == 2, "the reboot")
        last_boot = {"unit": "configd", "lines": 50, "boot": -1}
        log = wait_for(lambda: ask(sim.socket(CONFIGD), "system.logs", **last_boot))["lines"]
        assert f"pid={pid}" in log[0]


@pytest.mark.sweep
def test_a_boot_without_servo_power_says_so_and_is_ready_once_it_comes(root):
    with Simulation(root, servo_power=False) as sim:
        assert "\nready" not in sim.output
        sim.clear()
        sim.wait_until_ready()
        assert sim.truth()["upright"]


@pytest.mark.parametrize("program", ["true", "false", "/no/such/program"])
def test_a_daemon_that_keeps_ending_is_restarted_for_ever_and_reported_once(
    tmp_path, caplog, program
):
    starts = []
    now = 0.0
    process = ServiceProcess(Service("toyd"), tmp_path, lambda: starts.append(now) or [program])
    while now < 20:
        wait_for(lambda now=now: process.poll(now) or not process.running)
        now += 0.5
    assert starts[-1] - starts[-2] == LONGEST_BACKOFF_S
    assert len(caplog.messages) == 1


def test_a_service_that_the_simulator_does_not_know_needs_no_provisioning(root):
    duck = service_setup.Duck(1, root, 0)
    service_setup.provision(Service("newd", settings_file="newd.toml"), duck)
    assert duck.command("newd")[-4:] == ["actors", "newd", "--root", str(duck.layout.root)]
    assert not duck.layout.config.exists()


def test_only_a_service_whose_main_process_hangs_is_restarted(root, caplog):
    """The launcher's time is made up here, so minutes of silence take no real time."""
    duck = service_setup.Duck(1, root, 0)
    process = ServiceProcess(SERVICES["btd"], duck.layout.root, lambda: duck.command("btd"))
    service_setup.provision(SERVICES["btd"], duck)
    minutes = itertools.count(60, 60)

    def suspend(processes):
        for each in processes:
            each.suspend()
            wait_for(lambda each=each: each.status() == psutil.STATUS_STOPPED)

    try:
        wait_for(lambda: process.poll(0) or process.ready, "btd")
        main = psutil.Process(json.loads(duck.layout.identity("btd").read_text())["pid"])
        workers = main.children()
        process.poll(next(minutes))  # As after a pause of the whole machine.
        suspend([main, *workers])
        for _ in range(50):
            process.poll(next(minutes))
        assert process.ready

        for worker in workers:
            worker.resume()
        wait_for(lambda: process.poll(next(minutes)) or not process.running, "the watchdog")
        assert "btd: is hung: restarting it" in caplog.text
        now = next(minutes)
        wait_for(lambda: process.poll(now) or process.ready, "the new btd")
        assert all(map(is_gone, (main, *workers)))
    finally:
        process.kill()
