"""The depth guard, inside robotd's real actors on the simulated physics, in virtual time."""

import math
import random

import pytest

from actors.body.joints import HEAD, HOME
from actors.body.kinematics import Transform, sensor_poses
from actors.body.rotations import IDENTITY
from actors.robot.bus_data import BusSample
from actors.robot.depth_guard import DepthGuard
from ducksim import depth
from protocols import tof
from protocols.errors import Code, UnreachableError
from protocols.robot_settings import GuardSettings
from tests.support.callers import caller
from tests.support.daemon import PROJECT
from tests.support.sensing_robot import ARENA, WALL, SensingRobot, frame_of
from tests.support.virtual_robot import VirtualRobot

TOP_VX = 0.35
NO_SENSOR = tof.Streaming(accepted=True, unavailable="no depth sensor")


class RobotWithDepth(SensingRobot):
    def turn_head(self, **angles):
        assert self.call("robot.head", self.remote, **angles)["accepted"]
        self.run(1.5)

    def limits_while_driving(self, seconds, by=None):
        seen = set()
        for _ in range(round(seconds * 10)):
            self.drive(0.1, by or self.remote, vx=0.12)
            seen.update(self.limits)
        return seen

    @property
    def gap(self):
        return WALL - self.body.position[0]


@pytest.mark.parametrize(
    ("yaw", "head", "least_gap"),
    [
        (0.0, {}, 0.25),
        pytest.param(0.8, {}, 0.2, marks=pytest.mark.slow),
        pytest.param(0.0, {"head_yaw": 0.5}, 0.15, marks=pytest.mark.slow),
        pytest.param(0.0, {"head_pitch": 1.0}, 0.1, marks=pytest.mark.slow),
    ],
    ids=["straight", "at a slant", "head turned", "head down"],
)
def test_a_remote_driver_stops_short_of_a_wall_from_top_speed(root, yaw, head, least_gap):
    duck = RobotWithDepth(root, WALL - 0.9, yaw)
    duck.turn_head(**head)
    duck.drive(8 if "head_pitch" in head else 4, duck.remote, vx=TOP_VX)
    assert duck.drive(1, duck.remote, vx=TOP_VX) < 0.03
    assert duck.limits == ["depth"]
    assert not duck.touched_a_wall
    assert least_gap < duck.gap < 0.47
    assert duck.standing


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(40))
def test_it_stops_short_at_any_approach_angle_and_head_pose(root, seed):
    pick = random.Random(seed).uniform
    duck = RobotWithDepth(root, WALL - 0.9, pick(-0.7, 0.7), seed)
    duck.turn_head(head_pitch=pick(-0.3, 1), head_yaw=pick(-0.5, 0.5), head_roll=pick(-0.3, 0.3))
    duck.drive(10, duck.remote, vx=TOP_VX)
    print(f"{duck.gap:.2f}", end=" ")
    assert not duck.touched_a_wall
    assert duck.standing


@pytest.mark.parametrize(
    "head_pitch",
    [pytest.param(0.0, marks=pytest.mark.slow), pytest.param(0.5, marks=pytest.mark.slow), 1.0],
)
def test_a_flock_member_walks_up_to_the_ball_unhindered(root, head_pitch):
    duck = RobotWithDepth(root, 0.0)
    duck.physics.ball.place(0.35, 0.0)
    duck.turn_head(head_pitch=head_pitch)
    assert duck.limits_while_driving(4, caller("flock")) == set()
    assert duck.body.position[0] > 0.2


def test_only_network_and_flock_drivers_are_guarded_and_only_going_forward(root):
    duck = RobotWithDepth(root, WALL - 0.35)
    for priority in ("flock", "network", "app", "local", "gamepad"):
        duck.drive(0.2, who := caller(priority), vx=0.05, vy=0.02, vyaw=0.1)
        vx, vy, vyaw = duck.state["move"]["applied"]
        guarded = priority in ("flock", "network")
        assert (vx == 0, duck.limits) == (guarded, ["depth"] if guarded else [])
        assert min(vy, vyaw) > 0
        duck.disconnect(who)
    assert duck.drive(2, duck.remote, vx=-0.06) > 0.03
    assert duck.limits == []


def test_a_local_driver_does_reach_the_wall(root):
    duck = RobotWithDepth(root, WALL - 0.2)
    duck.drive(3, vx=0.12)
    assert duck.touched_a_wall


def test_with_no_sensor_it_is_off_unless_it_is_required(root):
    for mode, status, limits in (("auto", "off: no depth", []), ("required", "stale", ["depth"])):
        duck = VirtualRobot(root, depth_guard={"mode": mode}).stand()
        duck.socket.streams[tof.STREAM.name](NO_SENSOR)
        duck.drive(0.3, caller("network"), vx=0.1)
        assert duck.limits == limits
        assert duck.health["depth_guard"].startswith(status)
        assert duck.health["healthy"]


def test_a_guard_that_is_switched_off_limits_nothing(root):
    duck = RobotWithDepth(root, WALL - 0.3, depth_guard={"mode": "off"})
    assert duck.limits_while_driving(0.3) == set()
    assert duck.health["depth_guard"] == "off: switched off in robotd.toml"


def test_a_silent_sensor_stops_the_driver_through_every_restart(root):
    duck = RobotWithDepth(root, 0.0)
    assert duck.limits_while_driving(1) == set()
    duck.sensing = False
    duck.send_depth(UnreachableError(Code.INTERNAL, "gone"))
    duck.drive(0.6, duck.remote, vx=0.12)
    assert (duck.limits, duck.state["move"]["applied"][0]) == (["depth"], 0)
    assert duck.health["depth_guard"].startswith("stale: tofd is not answering")
    assert duck.health["healthy"]

    duck.send_depth(NO_SENSOR)
    duck.kill_control(0.1)
    duck.run(1.5)
    assert "depth" in duck.limits_while_driving(0.3)

    duck.system.kill(duck.socket.pid)
    duck.run(1.5)
    duck.connect()
    assert "depth" in duck.limits_while_driving(0.3)
    assert duck.health["depth_guard"].startswith("stale")

    duck.sensing = True
    duck.run(0.2)
    assert duck.limits_while_driving(0.3) == set()


class GuardBench:
    """The guard alone, on a robot that stands still at the middle of the arena."""

    def __init__(self):
        self.guard = DepthGuard(GuardSettings())
        self.now = 0.0

    def speed(self, *spheres, x=0.0, head=(0, 0, 0, 0), corrupt=lambda seen: seen, frames=1):
        angles = list(HOME)
        angles[HEAD] = map(sum, zip(HOME[HEAD], head, strict=True))
        sample = BusSample(tuple(angles), (), (), (0, 0, 0), (0, 0, -1), IDENTITY, imu_ready=True)
        seen = depth.measure(
            ARENA, sensor_poses(angles, Transform((x, 0, 0.117), IDENTITY))[1], spheres
        )
        for _ in range(frames):
            self.now += 1 / tof.HZ
            self.guard.add_pose(sample, 0.117, self.now)
            self.guard.on_event(frame_of(corrupt(seen), self.now))
        return self.guard.clearance.at(self.now)


def test_a_blocked_path_clears_only_at_a_greater_distance_and_after_a_delay():
    bench = GuardBench()
    assert bench.speed(x=WALL - 0.42) > 0.4
    assert bench.speed(x=WALL - 0.39) == 0
    assert bench.speed(x=WALL - 0.42, frames=30) == 0
    assert bench.speed(x=WALL - 0.47) == 0
    assert bench.speed(x=WALL - 0.47, frames=8) > 0.4


@pytest.mark.parametrize(
    ("centre", "blocks"),
    [((0.35, 0, 0.2), True), ((0.35, 0.19, 0.2), False), ((0.35, 0, 0.39), False)],
    ids=["in the path", "beside it", "above it"],
)
def test_only_what_is_in_the_path_counts(centre, blocks):
    assert (GuardBench().speed((centre, 0.05)) == 0) == blocks


@pytest.mark.parametrize("head", [(0, 0, 1.2, 0), (0, 0, math.pi - 0.3, 0), (0, -1.3, 0, 0)])
def test_a_head_that_looks_away_from_the_path_stops_the_driver(head):
    bench = GuardBench()
    assert bench.speed(head=head) == 0
    assert bench.guard.status(bench.now) == "blocked: the sensor cannot see the path"


def test_a_head_that_sees_a_little_of_the_path_slows_the_driver():
    assert 0.12 < GuardBench().speed(head=(0, 1.0, 0, 0)) < 0.3


@pytest.mark.parametrize("head_yaw", [-0.4, 0.4])
def test_a_head_that_sees_a_little_of_only_one_half_of_the_path_stops_the_driver(head_yaw):
    assert GuardBench().speed(head=(0, 0.93, head_yaw, 0)) == 0
    assert GuardBench().speed(head=(0, 0, head_yaw, 0)) > TOP_VX


def test_one_false_reading_is_not_a_wall_and_failed_zones_are_not_open_floor():
    def false_reading(seen):
        return seen._replace(distance_mm=(*seen.distance_mm[:35], 30, *seen.distance_mm[36:]))

    assert GuardBench().speed(corrupt=false_reading) > 0.4
    assert GuardBench().speed(corrupt=lambda seen: seen._replace(status=(2,) * 64)) == 0


@pytest.mark.parametrize("status", range(15))
def test_a_status_is_either_trusted_or_unknown_and_never_clear(status):
    def with_status(seen):
        return seen._replace(distance_mm=(200,) * 64, status=(status,) * 64)

    bench = GuardBench()
    assert bench.speed(corrupt=with_status) == 0
    trusted = status in (4, 5, 6, 9, 10, 12, 13)
    assert ("something is" if trusted else "cannot see") in bench.guard.status(bench.now)


@pytest.mark.parametrize(
    ("zones", "blocks"),
    [((27, 36, 46), False), (range(3, 64, 8), True), (range(24, 48), True), (range(8), False)],
    ids=["scattered", "a post", "a box", "a quarter or less"],
)
def test_unknown_zones_that_could_be_an_obstacle_stop_the_driver(zones, blocks):
    def fail(seen):
        return seen._replace(status=[2 if n in zones else s for n, s in enumerate(seen.status)])

    assert (GuardBench().speed(corrupt=fail) == 0) == blocks


def test_the_console_trusts_the_same_statuses():
    script = (PROJECT / "transports/console/depth_panel.js").read_text()
    assert f"VALID_STATUSES = {sorted(tof.VALID_STATUSES)};" in script
