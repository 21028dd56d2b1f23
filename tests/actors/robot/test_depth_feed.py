"""robotd subscribes to tofd only around motion, and no guarded driver gains by that."""

from dataclasses import replace

from protocols import tof
from protocols.errors import Code, UnreachableError
from protocols.services import TOFD, Layout
from tests.support.sensing_robot import SensingRobot

NO_SENSOR = tof.Streaming(accepted=True, unavailable="no depth sensor")


class RobotWithSlowTofd(SensingRobot):
    """tofd's socket exists, and it sends nothing until `sensing` is set."""

    def __init__(self, root):
        Layout(root).socket(TOFD).parent.mkdir(parents=True)
        Layout(root).socket(TOFD).touch()
        super().__init__(root, 0.0)

    def stand(self):
        self.sensing = False
        return super().stand()

    def goes_forward(self):
        self.drive(0.3, self.remote, vx=0.12)
        return self.state["move"]["applied"][0] > 0

    def rest_until_standby(self):
        self.sensing = True
        self.socket.launch = self.socket.inline.launch = replace(self.socket.launch, idle_s=1)
        self.run(3)
        assert tof.STREAM.name not in self.socket.streams
        assert self.health["depth_guard"].startswith("standby")
        self.sensing = False


def test_a_remote_driver_waits_until_a_starting_tofd_says_that_there_is_no_sensor(root):
    duck = RobotWithSlowTofd(root)
    duck.send_depth(UnreachableError(Code.INTERNAL, "no answer within 5 s"))
    assert not duck.goes_forward()
    assert duck.health["depth_guard"].startswith("starting")
    duck.send_depth(NO_SENSOR)
    assert duck.goes_forward()


def test_a_goal_waits_for_a_sensor_that_is_slow_to_start(root):
    duck = RobotWithSlowTofd(root)
    duck.rest_until_standby()
    goal = duck.call("robot.goTo", duck.remote, x=0.15, y=0.0)["goal"]
    start = duck.body.position[0]
    asked_at = duck.system.now
    goal = duck.keep(goal, duck.remote, until=lambda: duck.system.now > asked_at + 4)
    assert "cause" not in goal
    assert abs(duck.body.position[0] - start) < 0.01
    duck.sensing = True
    assert duck.keep(goal, duck.remote)["cause"] == "reached"


def test_a_sensor_that_is_lost_during_standby_keeps_the_guard_armed_and_is_watched(root):
    duck = RobotWithSlowTofd(root)
    duck.rest_until_standby()
    assert not duck.goes_forward()
    duck.send_depth(NO_SENSOR)
    assert not duck.goes_forward()
    duck.run(3)
    assert duck.health["depth_guard"].startswith("stale: no depth sensor")
    assert tof.STREAM.name in duck.socket.streams


def test_a_remote_driver_still_waits_while_a_crashed_tofd_has_no_socket(root):
    duck = RobotWithSlowTofd(root)
    Layout(root).socket(TOFD).unlink()
    duck.send_depth(UnreachableError(Code.INTERNAL, "closed the connection"))
    assert not duck.goes_forward()


def test_a_sensor_that_tofd_found_for_another_caller_guards_the_next_driver(root):
    duck = RobotWithSlowTofd(root)
    duck.send_depth(NO_SENSOR)
    duck.socket.launch = duck.socket.inline.launch = replace(duck.socket.launch, idle_s=1)
    duck.run(3)
    assert tof.STREAM.name not in duck.socket.streams
    Layout(root).found_sensor.touch()
    assert not duck.goes_forward()
    duck.sensing = True
    duck.run(0.3)
    assert duck.goes_forward()


def test_a_sensor_that_tofd_finds_later_and_cannot_start_guards_the_present_driver(root):
    duck = RobotWithSlowTofd(root)
    duck.send_depth(NO_SENSOR)
    assert duck.goes_forward()
    Layout(root).found_sensor.touch()
    duck.run(1.5)
    assert not duck.goes_forward()


def test_a_sensor_s_first_start_is_reported_as_a_start(root):
    duck = RobotWithSlowTofd(root)
    duck.send_depth(tof.Streaming(accepted=True, sensor="VL53L8CX"))
    assert not duck.goes_forward()
    assert duck.health["depth_guard"].startswith("starting")


def test_health_blames_a_tofd_that_never_answers(root):
    duck = RobotWithSlowTofd(root)
    duck.run(tof.START_TIMEOUT_S + 1)
    assert not duck.goes_forward()
    assert duck.health["depth_guard"].startswith("stale: tofd is not answering")
