"""Simulated ducks play `flock run kick`. The world says what really happened."""

import contextlib
import json
import math
from random import Random

import pytest
from PIL import Image

from ducksim.services import Duck, flockd
from protocols.services import FLOCKD
from tests.support.command_line import start
from tests.support.daemon import Daemon
from tests.support.flockd import ask
from tests.support.lan_hosts import Lan
from tests.support.mosquitto import Mosquitto
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for

NAMES = ["duck-1", "duck-2", "duck-3"]

pytestmark = pytest.mark.timeout(900)


@contextlib.contextmanager
def on_one_machine(root, seed):
    """Each setting yields the simulation, and what to do to it once the run has begun."""
    with Simulation(root, services=None, ducks=3, seed=seed) as sim:
        yield sim, lambda: None


@contextlib.contextmanager
def on_a_lan(root, seed, upset=lambda sim, broker: None):
    """Each flockd has a network namespace and a clock of its own, and the broker has a fourth."""
    with contextlib.ExitStack() as stack:
        lan = stack.enter_context(Lan())
        broker = stack.enter_context(Mosquitto(lan.host(), users={"duck": "s3cret"}))
        sim = Simulation(root, services=("robotd", "mediad"), ducks=3, seed=seed)
        stack.enter_context(sim)
        for number, ahead_s in enumerate((300, 0, 720), 1):
            duck, host = Duck(number, root, 0, 0), lan.host(clock_ahead_s=ahead_s)
            flockd.provision(duck)
            # Linux shares the CPU out by session, and each of the simulator's daemons has its own.
            stack.enter_context(Daemon("flockd", duck.layout.root, prefix=host.command("setsid")))
        server = {"url": broker.url, "username": "duck", "password": "s3cret"}
        for name in NAMES:
            ask(root / name, "join", flock="pond", name=name, broker=server)
        yield sim, lambda: upset(sim, broker)


def with_a_broker_restart(root, seed):
    return on_a_lan(root, seed, cut_the_power_mid_auction)


def cut_the_power_mid_auction(sim, broker):
    with sim.connect(FLOCKD) as coordinator:

        def steps():
            return {step["kind"] for step in coordinator.call("flock.progress")["steps"]}

        wait_for(lambda: "duty" in coordinator.call("flock.status"), "the run", 120, 0.1)
        wait_for(lambda: steps() & {"bid", "flock_end"}, "the first bid", 600, 0.1)
        broker.stop()
        print("the broker died after", sorted(steps()))
    sim.wait(2)
    broker.start()


def ball(sim):
    return sim.world("state")["ball"]["position"][:2]


def kick(setting, root, seed, *flags):
    """The run, how far the ball really went, and how long that took in the world's time.

    A seed picks the sensors' noise and, but for seed 0, where the ball lies.
    """

    def gathered():
        status = ask(root / "duck-1", "status")
        return status["settled"] and len(status["members"]) == len(NAMES)

    with setting(root, seed) as (sim, meanwhile):
        if seed:
            random = Random(seed)
            sim.world("placeBall", x=random.uniform(-0.7, 1), y=random.uniform(-1.4, 1.4))
        wait_for(gathered, "the flock to gather", 120, 0.1)
        before, began = ball(sim), sim.time()
        with start(root, "flock", "run", "kick", "--json", *flags) as command:
            meanwhile()
            out, progress = command.communicate()
        moved_m, took_s = math.dist(before, ball(sim)), sim.time() - began
        print(progress)
        upright = all(sim.truth(duck)["upright"] for duck in (1, 2, 3))
    run = json.loads(out)
    print(f"seed {seed}: {run['reason']}; truly {moved_m:.2f} m in {took_s:.0f} s", flush=True)
    assert (command.returncode == 0) == (run["outcome"] == "success")
    assert moved_m >= 0.3 or run["outcome"] != "success"
    return run, moved_m, run["outcome"] == "success" and took_s <= 90 and upright


def heard_by(root, name):
    journal = (root / name / "var/lib/robot/flockd/flock.jsonl").read_text().splitlines()
    return [line["msg"] for line in map(json.loads, journal) if line["kind"] == "bus"]


def test_three_ducks_find_the_ball_and_the_nearest_kicks_it(root):
    run, moved_m, won = kick(on_one_machine, root, 1, "--picture", root / "run.png")
    assert won
    assert run["members"] == NAMES
    assert run["moved_m"] == pytest.approx(moved_m, abs=0.35)
    assert {"bid", "auction_decision", "approach"} <= {step["kind"] for step in run["steps"]}
    colours = {colour for _, colour in Image.open(root / "run.png").getcolors(1 << 20)}
    assert (255, 106, 0) in colours
    kinds = {message["kind"] for message in heard_by(root, "duck-2")}
    assert kinds >= {"TASK", "ROLE", "BID", "CLAIM", "HB", "GRANT"}


def test_they_do_it_across_machines_even_if_the_broker_restarts_mid_auction(root):
    _, _, won = kick(with_a_broker_restart, root, 1)
    assert won
    stamps = {each["src"]: each["stamp"] for each in heard_by(root, "duck-1") if "pose" in each}
    assert stamps["duck-3"] - stamps["duck-1"] > 120 < stamps["duck-1"] - stamps["duck-2"]


@pytest.mark.sweep
@pytest.mark.timeout(7200)
@pytest.mark.parametrize("setting", [on_one_machine, with_a_broker_restart, on_a_lan])
def test_eight_of_ten_seeds_succeed(root, setting):
    wins = sum(kick(setting, root / str(seed), seed)[2] for seed in range(10))
    print(f"{setting.__name__}: {wins} of 10")
    assert wins >= 8


@pytest.mark.sweep
def test_a_spotter_judges_the_kick(root):
    run, moved_m, won = kick(on_one_machine, root, 0, "--spotter")
    assert won
    assert run["moved_m"] == pytest.approx(moved_m, abs=0.35)
