"""Simulated ducks play `flock run kick`. The world says what really happened."""

import contextlib
import json
import math
from random import Random

import pytest
from PIL import Image

from actors.sim.services import Duck, flockd
from protocols.services import FLOCKD
from tests.support.command_line import start
from tests.support.daemon import Daemon
from tests.support.hosts import Lan
from tests.support.mosquitto import Mosquitto
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for

NAMES = ["duck-1", "duck-2", "duck-3"]


def ball(sim):
    return sim.world("state")["ball"]["position"][:2]


def ask(sim, method, duck=1, **params):
    with sim.connect(FLOCKD, duck) as wire:
        return wire.call(f"flock.{method}", **params)


def gather(sim, count):
    def present():
        status = ask(sim, "status")
        return status["settled"] and len(status["members"]) == count

    wait_for(present, "the flock to gather", 120)


@contextlib.contextmanager
def seeded(root, seed):
    """A seed picks the sensors' noise and, but for seed 0, where the ball lies."""
    with Simulation(root, services=None, ducks=3, seed=seed) as sim:
        if seed:
            random = Random(seed)
            sim.world("placeBall", x=random.uniform(-0.7, 1), y=random.uniform(-1.4, 1.4))
        yield sim


def kick(sim, *flags, meanwhile=lambda: None):
    """The run, how far the ball really went, and how long that took in the world's time."""
    gather(sim, 3)
    before, began = ball(sim), sim.time()
    with start(sim.root, "flock", "run", "kick", "--json", *flags) as command:
        meanwhile()
        out, progress = command.communicate()
    run = json.loads(out)
    moved_m = math.dist(before, ball(sim))
    print(progress, run["reason"], f"(truly {moved_m:.2f} m in {sim.time() - began:.0f} s)")
    assert (command.returncode == 0) == (run["outcome"] == "success")
    assert moved_m >= 0.3 or run["outcome"] != "success"
    return run, moved_m, sim.time() - began


@pytest.mark.timeout(900)
def test_three_ducks_find_the_ball_and_the_nearest_kicks_it(root):
    with seeded(root, 1) as sim:
        run, moved_m, took_s = kick(sim, "--picture", root / "run.png")
        assert took_s <= 90
        assert (run["outcome"], run["members"]) == ("success", NAMES)
        assert run["moved_m"] == pytest.approx(moved_m, abs=0.35)
        assert {"bid", "auction_decision", "approach"} <= {step["kind"] for step in run["steps"]}
        assert all(sim.truth(duck)["upright"] for duck in (1, 2, 3))
        colours = {colour for _, colour in Image.open(root / "run.png").getcolors(1 << 20)}
        assert (255, 106, 0) in colours
        journal = (sim.layout(2).state / "flockd/flock.jsonl").read_text().splitlines()
        kinds = {json.loads(line).get("msg", {}).get("kind") for line in journal}
        assert kinds >= {"TASK", "ROLE", "BID", "CLAIM", "HB", "GRANT"}


@pytest.mark.sweep
@pytest.mark.timeout(7200)
def test_eight_of_ten_seeds_succeed(root):
    wins = 0
    for seed in range(10):
        with seeded(root / str(seed), seed) as sim:
            run, _, took_s = kick(sim)
            wins += run["outcome"] == "success" and took_s <= 90
        print(f"seed {seed}: {run['outcome']} in {took_s:.0f} s", flush=True)
    assert wins >= 8


@pytest.mark.sweep
@pytest.mark.timeout(1800)
def test_a_spotter_judges_the_kick(root):
    with seeded(root, 0) as sim:
        run, moved_m, _ = kick(sim, "--spotter")
        assert run["outcome"] == "success"
        assert run["moved_m"] == pytest.approx(moved_m, abs=0.35)


@contextlib.contextmanager
def ducks_on_a_lan(root):
    """Each flockd has a network namespace and a clock of its own, and the broker has a fourth."""
    with contextlib.ExitStack() as stack:
        lan = stack.enter_context(Lan())
        broker = stack.enter_context(Mosquitto(lan.host(), users={"duck": "s3cret"}))
        sim = stack.enter_context(Simulation(root, services=("robotd", "mediad"), ducks=3))
        for number, ahead_s in enumerate((300, 0, 720), 1):
            duck, host = Duck(number, 3, root, 0, 0), lan.host(clock_ahead_s=ahead_s)
            flockd.provision(duck)
            stack.enter_context(Daemon("flockd", duck.layout.root, prefix=host.command()))
            server = {"url": broker.url, "username": "duck", "password": "s3cret"}
            ask(sim, "join", number, flock="pond", name=duck.name, broker=server)
        yield sim, broker


@pytest.mark.parametrize("restart", [True, pytest.param(False, marks=pytest.mark.sweep)])
@pytest.mark.timeout(900)
def test_they_do_it_across_machines_even_if_the_broker_restarts_mid_auction(root, restart):
    with ducks_on_a_lan(root) as (sim, broker):

        def steps():
            in_run = "duty" in ask(sim, "status")
            return [step["kind"] for step in ask(sim, "progress")["steps"]] if in_run else []

        def cut_the_power():
            wait_for(lambda: "bid" in steps(), "the first bid", 300)
            broker.stop()
            print("the broker died after", steps())
            sim.wait(2)
            broker.start()

        sim.world("placeBall", x=-0.5, y=0.6)
        run, _, _ = kick(sim, meanwhile=cut_the_power if restart else lambda: None)
        assert run["outcome"] == "success"
        journal = (sim.layout().state / "flockd/flock.jsonl").read_text().splitlines()
        heard = [json.loads(line).get("msg", {}) for line in journal]
        stamps = {each["src"]: each["stamp"] for each in heard if each.get("kind") == "PRESENCE"}
        assert stamps["duck-3"] - stamps["duck-1"] > 120 < stamps["duck-1"] - stamps["duck-2"]
