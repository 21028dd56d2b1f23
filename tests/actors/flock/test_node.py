"""Each rule of a flock's run, tested in virtual time."""

from types import SimpleNamespace as Fake

import pytest

from actors.body.planar_geometry import PlanarPose, Point
from actors.flock import timing
from actors.flock.kick.auction import Auction
from actors.flock.node import Node
from actors.flock.tasks import MemberFactory
from protocols import flock_messages as m
from protocols.errors import RpcError
from protocols.flock import Outcome, Say
from tests.support.virtual_flock import APPROACHING, STANDING, STILL, ScriptedRobot, VirtualFlock


def three_robots(**options):
    robots = {
        "ada": ScriptedRobot(1.5),
        "bo": ScriptedRobot(0.5, **options),
        "cy": ScriptedRobot(0.9),
    }
    flock = VirtualFlock(robots)
    flock.run(2)
    return flock


def walking(flock, name):
    return lambda: flock[name].action is APPROACHING


def sent(flock, kind, **fields):
    """The published messages of this kind that have these field values."""
    found = (each for each in flock.published if isinstance(each, kind))
    return [each for each in found if all(getattr(each, k) == v for k, v in fields.items())]


def test_a_coordinator_that_has_just_reconnected_waits_for_a_kicker_that_it_could_not_hear():
    flock = three_robots(walk_s=60)
    cy = flock["cy"]
    cy.partition = 1
    cy.node.set_connected(False, flock.clock(cy))
    flock.start("ada", members=("ada", "bo"))
    flock.until(walking(flock, "bo"))
    flock.run(2)
    flock["ada"].node = None
    cy.partition = 0
    cy.node.set_connected(True, flock.clock(cy))
    flock.finish(flock.start("cy", members=("cy",)))
    assert flock.kickers == ["bo", "cy"]


def test_the_nearest_kicks_and_every_robot_is_released_afterwards():
    flock = three_robots()
    run = flock.finish(flock.start("ada", members=()))
    assert (run.outcome, run.kicker, run.moved_m) == (Outcome.SUCCESS, "bo", 0.8)
    wedges = [
        (o.duck, o.wedge.start_deg, o.wedge.end_deg) for o in sent(flock, m.RoleAssignment)[:3]
    ]
    assert wedges == [("ada", 0, 120), ("bo", 120, 240), ("cy", 240, 360)]
    assert {order.duck for order in sent(flock, m.RoleAssignment, role="YIELD")} == {"ada", "cy"}
    flock.run(1)
    assert [(each.action, each.node.member) for each in flock.machines] == [(None, None)] * 3


def test_members_timestamp_messages_with_the_run_time_whatever_their_own_clocks_read():
    flock = three_robots()
    node = flock.start("ada")
    flock.until(walking(flock, "bo"))
    assert abs(flock["ada"].offset_s - flock["bo"].offset_s) > 60
    assert sent(flock, m.Heartbeat, src="bo")[-1].t == pytest.approx(
        node.coordinator.run_time, abs=1.3
    )


@pytest.mark.parametrize(
    ("bids", "last_kicker", "winner"),
    [
        ({"b": 1.0, "a": 1.0}, None, "a"),
        ({"a": 0.81, "b": 1.0}, "b", "b"),
        ({"a": 0.79, "b": 1.0}, "b", "a"),
        ({"a": 0.9}, "b", "a"),
    ],
)
def test_ties_go_by_name_and_the_last_kicker_keeps_the_role_unless_clearly_outbid(
    bids, last_kicker, winner
):
    auction = Auction()
    for name, distance_m in bids.items():
        auction.bid("kicker", name, distance_m, 0)
        auction.bid("kicker", name, distance_m + 1, 1)
    assert auction.award(["kicker"], last_kicker, timing.AUCTION_WINDOW_S - 0.1) is None
    assert auction.award(["kicker"], last_kicker, timing.AUCTION_WINDOW_S) == {"kicker": winner}


def test_the_role_with_the_fewest_bids_is_filled_first():
    auction = Auction()
    auction.bid("kicker", "a", 0.1, 0)
    auction.bid("spotter", "a", 0.1, 0)
    assert auction.award(["kicker", "spotter"], None, 9) is None
    auction.bid("kicker", "b", 2, 0)
    assert auction.award(["kicker", "spotter"], None, 9) == {"spotter": "a", "kicker": "b"}


def test_after_a_miss_another_member_kicks_and_replayed_messages_change_nothing():
    flock = three_robots(kicks=(0,))
    node = flock.start("ada")
    flock.until(walking(flock, "cy"))
    flock.inject(*flock.published)
    run = flock.finish(node)
    assert (run.outcome, flock.kickers) == (Outcome.SUCCESS, ["bo", "cy"])
    assert [step.kind for step in run.steps].count("miss") == 1


def test_a_kick_that_moved_the_ball_too_little_is_no_success():
    flock = VirtualFlock({"ada": ScriptedRobot(1, kicks=(0.2,))})
    run = flock.finish(flock.start("ada", timeout_s=20))
    assert run.outcome is Outcome.FAILURE
    assert "ada missed: the ball moved only 0.20 m" in [step.text for step in run.steps]


def test_a_cut_off_kicker_stops_by_itself_and_rejoins_later():
    flock = three_robots(walk_s=50)
    flock["cy"].robot.walk_s = 10
    node = flock.start("ada")
    flock.until(walking(flock, "bo"))
    flock["bo"].partition = 1
    flock.until(lambda: flock["bo"].action == STILL, timing.SILENCE_TIMEOUT_S + 1)
    flock.until(walking(flock, "cy"))
    flock["bo"].partition = 0
    run = flock.finish(node)
    assert {"bo is silent", "bo is back"} <= {step.text for step in run.steps}
    assert flock.kickers == ["bo", "cy"]


def test_a_kicker_that_hears_the_flock_but_is_not_heard_stops_when_its_lease_runs_out():
    flock = three_robots(walk_s=50)
    flock.start("ada")
    flock.until(walking(flock, "bo"))
    flock["bo"].partition = 1
    beat = sent(flock, m.CoordinatorHeartbeat)[-1]
    while flock["bo"].action is APPROACHING:
        flock["bo"].node.receive([beat], flock.clock(flock["bo"]))
        flock.step()
    assert sent(flock, m.Report, src="bo")[-1].detail == "its lease ran out"


def test_a_restarted_member_is_given_the_task_again():
    flock = three_robots(walk_s=8)
    node = flock.start("ada")
    flock.run(1)
    flock.boot(flock["bo"])
    flock["ada"].robot.distance_m = flock["cy"].robot.distance_m = None
    assert "bo restarted" in [step.text for step in flock.finish(node).steps]
    assert flock.kickers[-1] == "bo"


def test_a_fallen_kicker_loses_the_claim():
    flock = three_robots()
    node = flock.start("ada")
    flock.until(walking(flock, "bo"))
    flock["bo"].robot.state = Fake(**{**vars(STANDING), "safety": Fake(fallen=True)})
    assert flock.finish(node).kicker == "cy"
    assert sent(flock, m.Report, src="bo")[0].status == "fell"


def test_with_no_ball_the_wedges_turn_and_then_the_run_fails():
    flock = VirtualFlock({"ada": ScriptedRobot(None), "bo": ScriptedRobot(None)})
    run = flock.finish(flock.start("ada"))
    assert run.reason == "nobody found the ball in 3 rounds of searching"
    wedges = [order.wedge for order in sent(flock, m.RoleAssignment, duck="bo", role="SEARCH")]
    assert [wedge and wedge.start_deg for wedge in wedges] == [180, 270, None]


def test_only_the_spotter_s_verdict_counts_and_the_spotter_is_kept():
    flock = three_robots()
    flock["cy"].robot.__init__(0.9, kicks=(0, 0.6))
    flock.boot(flock["cy"], ago_s=60)
    run = flock.finish(flock.start("ada", spotter=True))
    assert (run.outcome, run.moved_m) == (Outcome.SUCCESS, 0.6)
    assert [verdict.verdict for verdict in sent(flock, m.Verdict)] == ["not_moved", "moved"]
    assert {claim.assignments["spotter"] for claim in sent(flock, m.Claim)} == {"cy"}


def test_a_hint_is_in_the_shared_frame():
    robot = ScriptedRobot(1.0)
    origin = PlanarPose(Point(2, 1), 1.5708)
    node = Node("bo", 0, members=MemberFactory(origin, robot.role_actions))
    node.set_connected(True, 0)
    task = m.Task(task_id="q", name="n", goal="g", frame_hints=True)
    header = {"t": 0, "src": "coordinator", "task_id": "q"}
    order = m.RoleAssignment(**header, duck="bo", role="SEARCH")
    node.receive([m.TaskAnnouncement(**header, task=task, members=["bo"]), order], 0)
    for now in (0.1, 0.2):
        robot.update_estimator(node.member.estimator, now)
        node.tick(now)
    (hint,) = [each.hint for each in node.take_outbox() if isinstance(each, m.Hint)]
    assert (hint.x_m, hint.y_m) == (2, 2)


def test_two_robots_with_one_name_are_reported_and_neither_moves():
    flock = three_robots(walk_s=20)
    node = flock.start("ada")
    flock.until(walking(flock, "bo"))
    duplicate = flock.add("bo", ScriptedRobot(0.1))
    flock.run(3)
    assert (flock["bo"].action, duplicate.action) == (STILL, STILL)
    assert flock.finish(node).kicker == "cy"
    assert [(each.name, each.nodes) for each in node.presence.members()][1] == ("bo", 2)
    with pytest.raises(RpcError, match="several robots are called bo"):
        flock.start("ada")


def test_a_restart_is_not_mistaken_for_a_duplicate_name():
    flock = three_robots()
    flock.boot(flock["bo"])
    flock.run(2)
    assert flock["ada"].node.presence.duplicate_names() == set()


def test_messages_from_non_members_and_other_tasks_are_dropped_and_counted():
    flock = three_robots()
    node = flock.start("ada")
    task_id = node.coordinator.task.task_id
    flock.inject(
        m.Bid(t=9, src="eve", task_id=task_id, ball_dist_m=0),
        m.RoleAssignment(t=9, src="cy", task_id=task_id, duck="cy", role="KICK", seq=99),
        m.Report(t=9, src="bo", task_id="other", status="kicked", ball_moved_m=1),
    )
    assert node.dropped == {"non_member": 2, "foreign_task": 1}
    assert (flock.finish(node).moved_m, flock.kickers) == (0.8, ["bo"])


def test_one_run_at_a_time_and_the_next_waits_for_the_kicker_of_a_crashed_run():
    flock = three_robots(walk_s=50)
    flock.start("ada")
    flock.until(walking(flock, "bo"))
    with pytest.raises(RpcError, match="ada is coordinating"):
        flock.start("cy")
    flock["ada"].node = None
    flock["bo"].partition = 1
    flock.run(timing.SILENCE_TIMEOUT_S + 0.5)
    assert flock.finish(flock.start("cy")).kicker == "cy"


def test_of_two_runs_begun_at_once_one_gives_way():
    flock = three_robots()
    nodes = flock.start("ada"), flock.start("cy")
    outcomes = {flock.finish(node).outcome for node in nodes}
    assert outcomes == {Outcome.SUCCESS, Outcome.FAILURE}


def test_a_cancelled_run_stops_everyone():
    flock = three_robots(walk_s=50)
    node = flock.start("ada")
    flock.until(walking(flock, "bo"))
    node.cancel("was called off")
    flock.run(0.5)
    assert node.progress().outcome is Outcome.CANCELLED
    assert [machine.action for machine in flock.machines] == [None] * 3


def test_under_quackd_a_member_keeps_to_the_claim_and_stops_when_the_broker_goes():
    flock = VirtualFlock({"bo": ScriptedRobot(1, walk_s=50)})
    header = {"src": "coordinator", "task_id": "q"}
    task = m.Task(task_id="q", name="n", goal="g")
    flock.inject(m.TaskAnnouncement(t=0, **header, task=task, members=["bo"]))
    for t, ending in ((0, "its lease ran out"), (10, "it lost the flock")):
        flock.inject(
            m.Claim(t=t, **header, kicker="bo"),
            m.RoleAssignment(t=t, **header, duck="bo", role="KICK"),
        )
        flock.until(walking(flock, "bo"), 1)
        flock["bo"].node.set_connected(t == 0, 0)
        flock.until(lambda: not walking(flock, "bo")(), 6.5 if t == 0 else 0.5)
        assert sent(flock, m.Report)[-1].detail == ending


def test_a_repeated_miss_from_quackd_s_member_counts_once_and_its_short_kicks_add_up():
    flock = VirtualFlock({"ada": ScriptedRobot(None)})
    node = flock.start("ada", members=("quacker",))
    header = {"src": "quacker", "task_id": node.coordinator.task.task_id}
    miss = m.Report(t=1, **header, status="miss", ball_moved_m=0.2)
    for answers in ([miss], [miss, m.Report(t=2, **header, status="kicked", ball_moved_m=0.15)]):
        flock.run(timing.MISS_COOLDOWN_S + 0.5)
        flock.inject(m.Bid(t=0, **header, ball_dist_m=1))
        flock.run(timing.AUCTION_WINDOW_S + 0.5)
        flock.inject(*answers)
    assert node.progress().moved_m == pytest.approx(0.35)


def test_a_talk_reaches_only_its_addressees():
    heard = []
    node = Node("bo", 0, on_talk=heard.append)
    talks = [m.Talk(t=0, src="x", task_id="p", to=to, text="hi") for to in (None, "bo", "cy")]
    node.receive(talks, 0)
    assert heard == talks[:2]
    node.talk(Say(text="hello", to="all"), 1)
    assert node.take_outbox() == [m.Talk(t=1, src="bo", task_id="p", text="hello")]
