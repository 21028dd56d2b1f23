"""`flock run kick` with simulated ducks, checked against the simulator's ground truth."""

import contextlib
import json
import math
import os
import re
import signal
from functools import partial
from random import Random
from statistics import median

import pytest
from PIL import Image

from ducksim.service_setup import Duck, provision
from protocols.services import FLOCKD
from tests.support.command_line import robotctl, start
from tests.support.daemon import Daemon
from tests.support.flockd import ask
from tests.support.lan_hosts import Lan
from tests.support.mosquitto import Mosquitto
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for

NAMES = ["duck-1", "duck-2", "duck-3"]

pytestmark = pytest.mark.timeout(900)


@contextlib.contextmanager
def on_one_machine(root, seed, policies="bundled"):
    """Like each set-up below, yields the simulation and a function to call during the run."""
    with Simulation(root, services=None, ducks=3, seed=seed, policies=policies) as sim:
        yield sim, lambda: None


@contextlib.contextmanager
def on_a_lan(root, seed, inject_fault=lambda sim, broker: None):
    """Each flockd has a network namespace and a clock of its own. The broker is in a fourth."""
    with contextlib.ExitStack() as stack:
        lan = stack.enter_context(Lan())
        broker = stack.enter_context(Mosquitto(lan.host(), users={"duck": "s3cret"}))
        sim = Simulation(root, services=("robotd", "mediad"), ducks=3, seed=seed)
        stack.enter_context(sim)
        for number, ahead_s in enumerate((300, 0, 720), 1):
            duck = Duck(number, root, 0)
            host = lan.host(clock_ahead_s=ahead_s)
            provision(FLOCKD, duck)
            # Linux divides CPU time by session, so give flockd its own as the simulator would.
            stack.enter_context(Daemon("flockd", duck.layout.root, prefix=host.command("setsid")))
        server = {"url": broker.url, "username": "duck", "password": "s3cret"}
        for name in NAMES:
            ask(root / name, "join", flock="pond", name=name, broker=server)
        yield sim, lambda: inject_fault(sim, broker)


def with_a_broker_restart(root, seed):
    return on_a_lan(root, seed, restart_broker_mid_auction)


def restart_broker_mid_auction(sim, broker):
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


def kick(set_up, root, seed, *flags, check=lambda sim: None):
    """Returns the run, how far the ball really moved, and whether it succeeded in time.

    The seed chooses the sensor noise and, unless it is 0, where the ball lies.
    """

    def gathered():
        status = ask(root / "duck-1", "status")
        return status["settled"] and len(status["members"]) == len(NAMES)

    with set_up(root, seed) as (sim, during_run):
        if seed:
            random = Random(seed)
            sim.world("placeBall", x=random.uniform(-0.7, 1), y=random.uniform(-1.4, 1.4))
        wait_for(gathered, "the flock to gather", 120, 0.1)
        before = ball(sim)
        began = sim.time()
        with start(root, "flock", "run", "kick", "--json", *flags) as command:
            during_run()
            out, progress = command.communicate()
        moved_m = math.dist(before, ball(sim))
        took_s = sim.time() - began
        print(progress)
        check(sim)
        upright = all(sim.truth(duck)["upright"] for duck in (1, 2, 3))
    run = json.loads(out)
    print(f"seed {seed}: {run['reason']}; really {moved_m:.2f} m in {took_s:.0f} s", flush=True)
    assert (command.returncode == 0) == (run["outcome"] == "success")
    assert moved_m >= 0.3 or run["outcome"] != "success"
    return run, moved_m, run["outcome"] == "success" and took_s <= 90 and upright


def journal_messages(root, name):
    journal = (root / name / "var/lib/robot/flockd/flock.jsonl").read_text().splitlines()
    return [line["msg"] for line in map(json.loads, journal) if line["kind"] == "bus"]


@pytest.mark.sweep  # CI runs the tutorial, which ends with this kick.
@pytest.mark.parametrize("policies", ["bundled", "official-shaped"])
def test_three_ducks_find_the_ball_and_the_nearest_kicks_it(root, policies):
    def check(sim):
        assert len(set(re.findall(r"See and drive duck-\d at (\S+)", sim.output))) == 3
        assert "tofd was left out" in robotctl(root, "--duck=3", "doctor", "--timeout=30").stdout

    picture = ("--picture", root / "run.png")
    set_up = partial(on_one_machine, policies=policies)
    run, moved_m, succeeded = kick(set_up, root, 1, *picture, check=check)
    assert succeeded
    assert run["members"] == NAMES
    assert run["moved_m"] == pytest.approx(moved_m, abs=0.35)
    assert {"bid", "auction_decision", "approach"} <= {step["kind"] for step in run["steps"]}
    colours = {colour for _, colour in Image.open(root / "run.png").getcolors(1 << 20)}
    assert (255, 106, 0) in colours
    kinds = {message["kind"] for message in journal_messages(root, "duck-2")}
    assert kinds >= {"TASK", "ROLE", "BID", "CLAIM", "HB", "GRANT"}


@pytest.mark.sweep
def test_the_kick_succeeds_across_machines_even_if_the_broker_restarts_mid_auction(root):
    _, _, succeeded = kick(with_a_broker_restart, root, 1)
    assert succeeded
    stamps = {
        each["src"]: each["stamp"] for each in journal_messages(root, "duck-1") if "pose" in each
    }
    assert stamps["duck-3"] - stamps["duck-1"] > 120
    assert stamps["duck-1"] - stamps["duck-2"] > 120


def with_the_official_shaped_set(root, seed):
    return on_one_machine(root, seed, "official-shaped")


@pytest.mark.sweep
@pytest.mark.timeout(7200)
@pytest.mark.parametrize(
    "set_up", [on_one_machine, with_the_official_shaped_set, with_a_broker_restart, on_a_lan]
)
def test_ten_seeds_succeed(root, set_up):
    runs = [kick(set_up, root / str(seed), seed) for seed in range(10)]
    successes = [succeeded for _, _, succeeded in runs].count(True)
    median_s = median(run["steps"][-1]["t"] for run, _, _ in runs)
    print(f"{set_up.__name__}: {successes} of 10, in a median of {median_s:.1f} s")
    assert successes == 10
    assert median_s < 20 or set_up in (with_a_broker_restart, with_the_official_shaped_set)


@pytest.mark.sweep
def test_the_kick_succeeds_though_its_coordinator_is_killed_after_the_auction(root):
    @contextlib.contextmanager
    def killing_the_coordinator(root, seed):
        with on_one_machine(root, seed) as (sim, _):

            def kill():
                wait_for(lambda: "duty" in ask(root / "duck-1", "status"), "the run", 120, 0.1)
                wait_for(lambda: "kicker" in ask(root / "duck-1", "progress"), "a kicker", 120, 0.1)
                os.kill(sim.pid("flock", "flockd"), signal.SIGKILL)

            yield sim, kill

    run, _, succeeded = kick(killing_the_coordinator, root, 2)
    assert (succeeded, run["coordinator"] in NAMES[1:]) == (True, True)


@pytest.mark.sweep
def test_a_spotter_judges_the_kick(root):
    run, moved_m, succeeded = kick(on_one_machine, root, 0, "--spotter")
    assert succeeded
    assert run["moved_m"] == pytest.approx(moved_m, abs=0.35)
