"""The rules of a run, one at a time, in virtual time."""

from types import SimpleNamespace as Fake

import pytest

from actors.flock import timing
from actors.flock.auction import Auction
from actors.flock.estimator import PlanarPose
from actors.flock.node import Node
from protocols import flock_messages as m
from protocols.errors import RpcError
from protocols.flock import Outcome, ProgressParams, Say
from tests.support.virtual_flock import STANDING, STILL, WALKING_UP, Body, VirtualFlock


def three(**options):
    bodies = {"ada": Body(1.5), "bo": Body(0.5, **options), "cy": Body(0.9)}
    flock = VirtualFlock(bodies)
    flock.run(2)
    return flock


def walking(flock, name):
    return lambda: flock[name].act is WALKING_UP


def sent(flock, kind, **fields):
    found = (each for each in flock.published if isinstance(each, kind))
    return [each for each in found if all(getattr(each, k) == v for k, v in fields.items())]


def test_the_nearest_kicks_and_everyone_is_let_go():
    flock = three()
    run = flock.finish(flock.start("ada", members=()))
    assert (run.outcome, run.kicker, run.moved_m) == (Outcome.SUCCESS, "bo", 0.8)
    wedges = [
        (o.duck, o.wedge.start_deg, o.wedge.end_deg) for o in sent(flock, m.RoleAssignment)[:3]
    ]
    assert wedges == [("ada", 0, 120), ("bo", 120, 240), ("cy", 240, 360)]
    assert {order.duck for order in sent(flock, m.RoleAssignment, role="YIELD")} == {"ada", "cy"}
    flock.run(1)
    assert [(each.act, each.node.member) for each in flock.machines] == [(None, None)] * 3


def test_members_stamp_the_coordinator_s_time_whatever_their_clocks_say():
    flock = three()
    node = flock.start("ada")
    flock.until(walking(flock, "bo"))
    assert abs(flock["ada"].offset_s - flock["bo"].offset_s) > 60
    assert sent(flock, m.Heartbeat, src="bo")[-1].t == pytest.approx(node.coordinator.t, abs=1.3)


@pytest.mark.parametrize(
    ("bids", "incumbent", "winner"),
    [
        ({"b": 1.0, "a": 1.0}, None, "a"),
        ({"a": 0.81, "b": 1.0}, "b", "b"),
        ({"a": 0.79, "b": 1.0}, "b", "a"),
        ({"a": 0.9}, "b", "a"),
    ],
)
def test_ties_go_by_name_and_the_last_kicker_is_not_lightly_unseated(bids, incumbent, winner):
    auction = Auction()
    for name, distance_m in bids.items():
        auction.bid("kicker", name, distance_m, 0)
        auction.bid("kicker", name, distance_m + 1, 1)
    assert auction.award(["kicker"], incumbent, timing.WINDOW_S - 0.1) is None
    assert auction.award(["kicker"], incumbent, timing.WINDOW_S) == {"kicker": winner}


def test_the_scarcest_role_is_filled_first():
    auction = Auction()
    auction.bid("kicker", "a", 0.1, 0)
    auction.bid("spotter", "a", 0.1, 0)
    assert auction.award(["kicker", "spotter"], None, 9) is None
    auction.bid("kicker", "b", 2, 0)
    assert auction.award(["kicker", "spotter"], None, 9) == {"spotter": "a", "kicker": "b"}


def test_after_a_miss_another_has_a_go_and_a_replay_of_the_past_disturbs_nothing():
    flock = three(kicks=(0,))
    node = flock.start("ada")
    flock.until(walking(flock, "cy"))
    flock.inject(*flock.published)
    run = flock.finish(node)
    assert (run.outcome, flock.kickers) == (Outcome.SUCCESS, ["bo", "cy"])
    assert [step.kind for step in run.steps].count("miss") == 1


def test_a_kick_that_moved_the_ball_too_little_is_no_success():
    flock = VirtualFlock({"ada": Body(1, kicks=(0.2,))})
    run = flock.finish(flock.start("ada", timeout_s=20))
    assert run.outcome is Outcome.FAILURE
    assert "ada missed: the ball moved only 0.20 m" in [step.text for step in run.steps]


def test_a_cut_off_kicker_stops_by_itself_and_rejoins_later():
    flock = three(walk_s=50)
    flock["cy"].body.walk_s = 10
    node = flock.start("ada")
    flock.until(walking(flock, "bo"))
    flock["bo"].side = 1
    flock.until(lambda: flock["bo"].act == STILL, timing.SILENCE_S + 1)
    flock.until(walking(flock, "cy"))
    flock["bo"].side = 0
    run = flock.finish(node)
    assert {"bo is silent", "bo is back"} <= {step.text for step in run.steps}
    assert flock.kickers == ["bo", "cy"]


def test_a_kicker_that_hears_the_flock_but_is_not_heard_stops_when_its_lease_runs_out():
    flock = three(walk_s=50)
    flock.start("ada")
    flock.until(walking(flock, "bo"))
    flock["bo"].side = 1
    beat = sent(flock, m.CoordinatorHeartbeat)[-1]
    while flock["bo"].act is WALKING_UP:
        flock["bo"].node.hear([beat], flock.clock(flock["bo"]))
        flock.step()
    assert sent(flock, m.Report, src="bo")[-1].detail == "its lease ran out"


def test_a_restarted_member_is_given_the_task_again():
    flock = three(walk_s=8)
    node = flock.start("ada")
    flock.run(1)
    flock.boot(flock["bo"])
    flock["ada"].body.distance_m = flock["cy"].body.distance_m = None
    flock["cy"].node = None
    assert "bo restarted" in [step.text for step in flock.finish(node).steps]
    assert flock.kickers[-1] == "bo"


def test_a_fallen_kicker_loses_the_claim():
    flock = three()
    node = flock.start("ada")
    flock.until(walking(flock, "bo"))
    flock["bo"].body.state = Fake(**{**vars(STANDING), "safety": Fake(fallen=True)})
    assert flock.finish(node).kicker == "cy"
    assert sent(flock, m.Report, src="bo")[0].status == "fell"


def test_with_no_ball_the_wedges_turn_and_then_the_run_fails():
    flock = VirtualFlock({"ada": Body(None), "bo": Body(None)})
    run = flock.finish(flock.start("ada"))
    assert run.reason == "nobody found the ball in 3 rounds of searching"
    wedges = [order.wedge for order in sent(flock, m.RoleAssignment, duck="bo", role="SEARCH")]
    assert [wedge and wedge.start_deg for wedge in wedges] == [180, 270, None]


def test_only_the_spotter_s_verdict_counts_and_the_spotter_is_kept():
    flock = three()
    flock["cy"].body.__init__(0.9, kicks=(0, 0.6))
    flock.boot(flock["cy"], ago_s=60)
    run = flock.finish(flock.start("ada", spotter=True))
    assert (run.outcome, run.moved_m) == (Outcome.SUCCESS, 0.6)
    assert [verdict.verdict for verdict in sent(flock, m.Verdict)] == ["not_moved", "moved"]
    assert {claim.assignments["spotter"] for claim in sent(flock, m.Claim)} == {"cy"}


def test_a_hint_is_on_the_shared_axes():
    body = Body(1.0)
    node = Node("bo", 0, arena=PlanarPose(2 + 1j, 1.5708), manoeuvres=body.manoeuvres)
    node.link(True, 0)
    task = m.Task(task_id="q", name="n", goal="g", frame_hints=True)
    of = {"t": 0, "src": "coordinator", "task_id": "q"}
    order = m.RoleAssignment(**of, duck="bo", role="SEARCH")
    node.hear([m.TaskAnnouncement(**of, task=task, members=["bo"]), order], 0)
    for now in (0.1, 0.2):
        body.sense(node.member.senses, now)
        node.tick(now)
    (hint,) = [each.hint for each in node.take() if isinstance(each, m.Hint)]
    assert (hint.x_m, hint.y_m) == (2, 2)


def test_two_robots_with_one_name_are_reported_and_neither_moves():
    flock = three(walk_s=20)
    node = flock.start("ada")
    flock.until(walking(flock, "bo"))
    twin = flock.add("bo", Body(0.1))
    flock.run(3)
    assert (flock["bo"].act, twin.act) == (STILL, STILL)
    assert flock.finish(node).kicker == "cy"
    assert [(each.name, each.nodes) for each in node.fellows.present()][1] == ("bo", 2)
    with pytest.raises(RpcError, match="several robots are called bo"):
        flock.start("ada")


def test_a_restart_is_not_taken_for_a_twin():
    flock = three()
    flock.boot(flock["bo"])
    flock.run(2)
    assert flock["ada"].node.fellows.twins() == set()


def test_strangers_and_other_tasks_are_dropped_and_counted():
    flock = three()
    node = flock.start("ada")
    task_id = node.coordinator.task.task_id
    flock.inject(
        m.Bid(t=9, src="eve", task_id=task_id, ball_dist_m=0),
        m.RoleAssignment(t=9, src="cy", task_id=task_id, duck="cy", role="KICK", seq=99),
        m.Report(t=9, src="bo", task_id="other", status="kicked", ball_moved_m=1),
    )
    assert node.dropped == {"non_member": 2, "foreign_task": 1}
    assert (flock.finish(node).moved_m, flock.kickers) == (0.8, ["bo"])


def test_one_run_at_a_time_and_the_next_waits_for_a_dead_one_s_kicker():
    flock = three(walk_s=50)
    flock.start("ada")
    flock.until(walking(flock, "bo"))
    with pytest.raises(RpcError, match="ada is coordinating"):
        flock.start("cy")
    flock["ada"].node, flock["bo"].side = None, 1
    flock.run(timing.SILENCE_S + 0.5)
    assert flock.finish(flock.start("cy")).kicker == "cy"


def test_of_two_runs_begun_at_once_one_gives_way():
    flock = three()
    nodes = flock.start("ada"), flock.start("cy")
    outcomes = {flock.finish(node).outcome for node in nodes}
    assert outcomes == {Outcome.SUCCESS, Outcome.FAILURE}


def test_a_cancelled_run_stops_everyone():
    flock = three(walk_s=50)
    node = flock.start("ada")
    flock.until(walking(flock, "bo"))
    node.cancel("was called off")
    flock.run(0.5)
    assert node.progress(ProgressParams()).outcome is Outcome.CANCELLED
    assert [machine.act for machine in flock.machines] == [None] * 3


def test_under_quackd_a_member_keeps_to_the_claim_and_stops_when_the_broker_goes():
    flock = VirtualFlock({"bo": Body(1, walk_s=50)})
    of = {"src": "coordinator", "task_id": "q"}
    task = m.Task(task_id="q", name="n", goal="g")
    flock.inject(m.TaskAnnouncement(t=0, **of, task=task, members=["bo"]))
    for t, ending in ((0, "its lease ran out"), (10, "it lost the flock")):
        flock.inject(
            m.Claim(t=t, **of, kicker="bo"), m.RoleAssignment(t=t, **of, duck="bo", role="KICK")
        )
        flock.until(walking(flock, "bo"), 1)
        flock["bo"].node.link(t == 0, 0)
        flock.until(lambda: not walking(flock, "bo")(), 6.5 if t == 0 else 0.5)
        assert sent(flock, m.Report)[-1].detail == ending


def test_a_repeated_miss_from_quackd_s_member_counts_once_and_its_short_kicks_add_up():
    flock = VirtualFlock({"ada": Body(None)})
    node = flock.start("ada", members=("quacker",))
    of = {"src": "quacker", "task_id": node.coordinator.task.task_id}
    miss = m.Report(t=1, **of, status="miss", ball_moved_m=0.2)
    for answers in ([miss], [miss, m.Report(t=2, **of, status="kicked", ball_moved_m=0.15)]):
        flock.run(timing.COOLDOWN_S + 0.5)
        flock.inject(m.Bid(t=0, **of, ball_dist_m=1))
        flock.run(timing.WINDOW_S + 0.5)
        flock.inject(*answers)
    assert node.progress(ProgressParams()).moved_m == pytest.approx(0.35)


def test_talk_reaches_whom_it_names():
    heard = []
    node = Node("bo", 0, on_talk=heard.append)
    talks = [m.Talk(t=0, src="x", task_id="p", to=to, text="hi") for to in (None, "bo", "cy")]
    node.hear(talks, 0)
    assert heard == talks[:2]
    node.talk(Say(text="hello", to="all"), 1)
    assert node.take() == [m.Talk(t=1, src="bo", task_id="p", text="hello")]
