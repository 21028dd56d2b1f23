"""Connects each duck's emulated servo bus to its body in the physics. It does no I/O."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from actors.body.calibration_poses import POSES
from actors.body.dimensions import LEFT_FOOT, LEFT_LEG_LINKS
from actors.body.joints import Angles
from actors.body.kinematics import Transform, chain_poses, sensor_poses
from ducksim.bus.emulator import EmulatedBus
from ducksim.physics import TICK_S, DuckBody, Physics
from ducksim.servo import STEP_S, STEPS_PER_TICK
from ducksim.world.free_spot import nearest_free_spot
from ducksim.world.lockstep_scheduler import LockstepScheduler
from ducksim.world.settings import WorldSettings
from protocols import bus_faults, dynamixel, world
from protocols.boards import BOARDS
from protocols.errors import Code, RpcError
from protocols.scene_file import MAX_DUCKS, obstruction
from protocols.state import Frame

MAX_SOUNDS = 100
MAX_UNREAD_BYTES = 64 * 1024
MAX_CATCH_UP_S = 1.0
"""A world that keeps real time skips the rest of a longer pause of its own process."""


@dataclass
class SimulatedRobot:
    """One duck's hardware."""

    body: DuckBody
    bus: EmulatedBus
    unread: bytes = b""
    baud: int = dynamixel.BAUD
    held_pose: tuple[float, float, float, Angles] | None = None
    """The x, y, yaw and joint angles at which its owner's hands keep it, for a calibration."""

    def stand(self, x: float, y: float, yaw: float) -> None:
        self.held_pose = None
        self.body.place(x, y, yaw)
        self.body.hold()
        self.sense()

    def actuate(self) -> None:
        # A held duck ignores its servo goals, so that it stays in the standing pose.
        self.body.drive(self.bus.goals, self.bus.gains, not self.body.held and self.bus.torques)
        self.body.servos.resting_volts[:] = self.bus.resting_volts

    def finish_tick(self, seconds: float = TICK_S) -> None:
        """Call it each time that the physics has advanced."""
        if self.held_pose:
            self._keep_pose(*self.held_pose)
        self.sense()
        self.bus.draw_power(self.body.servos.battery_a.item(), seconds)

    def _keep_pose(self, x: float, y: float, yaw: float, angles: Angles) -> None:
        if any(self.bus.torques):
            self.stand(x, y, yaw)
        else:
            sole = chain_poses(LEFT_LEG_LINKS, angles)[-1].outward(LEFT_FOOT)
            self.body.place(x, y, yaw, angles, z=-sole[2])

    def sense(self) -> None:
        body = self.body
        self.bus.sense(body.positions, body.velocities, body.currents_ma, body.gyro, body.quat)

    def take_packet(self) -> bytes:
        """Remove and return the first unread packet, which ends where the next HEADER begins."""
        end = self.unread.find(dynamixel.HEADER, 1)
        end = len(self.unread) if end < 0 else end
        packet = self.unread[:end]
        self.unread = self.unread[end:]
        return packet


class World:
    """Every duck begins standing, with its trunk fixed in place ("held") and its torque off."""

    def __init__(self, settings: WorldSettings) -> None:
        self.physics = Physics(settings.names, settings.scene, settings.seed)
        self.geometry = settings.scene.geometry()
        self.scheduler = LockstepScheduler()
        self._stepped_until: float | None = None
        """In real time, the host's time that the physics has reached. None in lockstep."""
        self.sounds = deque[world.PlayedSound](maxlen=MAX_SOUNDS)
        first_seed = settings.seed * MAX_DUCKS
        board = BOARDS[settings.board]
        self.robots = {
            name: SimulatedRobot(
                body, EmulatedBus(first_seed + index, settings.scene.battery, board)
            )
            for index, (name, body) in enumerate(self.physics.ducks.items())
        }
        self.reset()
        if not settings.servo_power:
            for robot in self.robots.values():
                robot.bus.inject(bus_faults.NoPower())

    def robot(self, name: str) -> SimulatedRobot:
        if name not in self.robots:
            message = f"no duck is called {name!r}: there is {', '.join(self.robots)}"
            raise RpcError(Code.INVALID_PARAMS, message)
        return self.robots[name]

    def reset(self) -> None:
        self.physics.reset()
        self.sounds.clear()
        for robot in self.robots.values():
            robot.bus.clear()
            robot.bus.recharge_and_cool()
            robot.held_pose = None
            robot.body.hold()
            robot.sense()

    def stand_up(self, name: str) -> None:
        robot = self.robot(name)
        x, y = nearest_free_spot(self.geometry, *robot.body.position[:2])
        robot.stand(x, y, robot.body.yaw)

    def hold_pose(self, asked: world.HeldPose) -> None:
        robot = self.robot(asked.duck)
        if any(robot.bus.torques):
            message = f'{asked.duck} has its torque on: run "robotctl robot relax" first'
            raise RpcError(Code.PREFLIGHT_FAILED, message)
        x, y = nearest_free_spot(self.geometry, *robot.body.position[:2])
        robot.body.release()
        robot.held_pose = (x, y, 0.0, POSES[asked.pose].all_angles)

    def place_duck(self, place: world.Placement) -> None:
        robot = self.robot(place.duck)
        if cause := obstruction(self.geometry, place.x, place.y):
            raise RpcError(Code.INVALID_PARAMS, f"{place.duck} cannot go there: {cause}")
        robot.stand(place.x, place.y, place.yaw)

    def place_ball(self, place: world.BallPlacement) -> None:
        if place.ball > len(self.physics.balls):
            message = f"there is no ball {place.ball}: the scene has {len(self.physics.balls)}"
            raise RpcError(Code.INVALID_PARAMS, message)
        ball = self.physics.balls[place.ball - 1]
        if cause := obstruction(self.geometry, place.x, place.y, ball.radius, 2 * ball.radius):
            raise RpcError(Code.INVALID_PARAMS, f"the ball cannot go there: {cause}")
        ball.place(place.x, place.y)

    def receive(self, name: str, data: bytes, baud: int = dynamixel.BAUD) -> None:
        """Buffer bytes from a duck's serial line. They are processed when `replies` is iterated."""
        robot = self.robots[name]
        robot.unread = (robot.unread + data)[-MAX_UNREAD_BYTES:]
        robot.baud = baud

    @property
    def keeps_real_time(self) -> bool:
        return self._stepped_until is not None

    def keep_real_time(self, now: float) -> None:
        """Leave lockstep: from now on the physics follows the clock, and waits for no duck."""
        self._stepped_until = now
        self.scheduler.written.clear()

    def on_timer(self) -> None:
        if not self.keeps_real_time and self.scheduler.on_timer():
            self._step()

    def replies(self, now: float) -> Iterator[tuple[str, bytes]]:
        """Answer the buffered bus requests, and yield each (duck's name, reply).

        In lockstep, after a duck has written its servo goals, its further requests wait for the
        next physics step. The LockstepScheduler decides when that is.
        """
        self._catch_up(now)
        waiting = self.scheduler.written
        while due := [name for name, r in self.robots.items() if r.unread and name not in waiting]:
            for name in due:
                robot = self.robots[name]
                writes = robot.bus.goal_writes
                if reply := robot.bus.receive(robot.take_packet(), now, robot.baud):
                    yield name, reply
                wrote_goals = robot.bus.goal_writes > writes
                if wrote_goals and not self.keeps_real_time and self.scheduler.on_write(name):
                    self._step()

    def record_sound(self, noise: world.Noise) -> None:
        self.robot(noise.duck)  # Raises if there is no such duck.
        self.sounds.append(world.PlayedSound(time=self.physics.time, **noise.model_dump()))

    def state(self) -> world.WorldState:
        ducks = {
            name: world.DuckState(
                position=robot.body.position,
                yaw=robot.body.yaw,
                upright=robot.body.upright,
                held=robot.body.held,
                torque=any(robot.bus.torques),
            )
            for name, robot in self.robots.items()
        }
        balls = self._balls()
        first = balls[0] if balls else None
        return world.WorldState(time=self.physics.time, ducks=ducks, ball=first, balls=balls)

    def scene(self) -> world.Scene:
        ducks = {name: pose_of(body) for name, body in self.physics.ducks.items()}
        balls = self._balls()
        first = balls[0] if balls else None
        return world.Scene(time=self.physics.time, ducks=ducks, ball=first, balls=balls)

    def _balls(self) -> tuple[world.BallState, ...]:
        return tuple(world.BallState(position=b.position, quat=b.quat) for b in self.physics.balls)

    def _catch_up(self, now: float) -> None:
        if self._stepped_until is None:
            return
        self._stepped_until = max(self._stepped_until, now - MAX_CATCH_UP_S)
        if steps := int((now - self._stepped_until) / STEP_S):
            self._stepped_until += steps * STEP_S
            self._step(steps)

    def _step(self, steps: int = STEPS_PER_TICK) -> None:
        for robot in self.robots.values():
            robot.actuate()
        self.physics.step(steps)
        for robot in self.robots.values():
            robot.finish_tick(steps * STEP_S)


def pose_of(body: DuckBody) -> world.DuckPose:
    trunk_pose = Transform(body.position, body.quat)
    poses = (trunk_pose, *sensor_poses(body.positions, trunk_pose))
    trunk, camera, tof = (Frame(pos=pos, quat=quat) for pos, quat in poses)
    return world.DuckPose(trunk=trunk, joints=body.positions, camera=camera, tof=tof)
