"""Passes the camera's sightings of the ball to the control actor, during an approach.

It runs in the socket actor. It subscribes only then, because a subscription opens the camera.
"""

from actors.body.planar_geometry import PlanarPose, Point
from actors.body.pose_history import PoseHistory
from actors.robot.control_reports import TickReport
from actors.robot.goals.targets import BallSighting, BallTarget
from actors.robot.order_relay import CONTROL_ROLE
from actors.runtime.inline_handlers import InlineHandlers
from protocols import media
from protocols.robot_settings import RobotSettings

FRAMES_PER_S = 10


class BallFeed:
    def __init__(self, handlers: InlineHandlers[RobotSettings]) -> None:
        self._handlers = handlers
        self._poses = PoseHistory()
        self._subscribed = False

    def on_tick(self, tick: TickReport) -> None:
        goal = tick.goal
        if goal is None or goal.kind != BallTarget.kind or goal.cause:
            self.close()
            return
        self._poses.add(round(tick.began_at * 1e9), PlanarPose(Point(*tick.position[:2]), tick.yaw))
        if not self._subscribed:
            self._subscribed = True
            rate = media.Sample(hz=FRAMES_PER_S)
            self._handlers.host.subscribe(media.FEATURES, rate, self._on_event)

    def close(self) -> None:
        if self._subscribed:
            self._subscribed = False
            self._handlers.host.unsubscribe(media.FEATURES)

    def _on_event(self, event: object) -> None:
        if isinstance(event, media.Features):
            self._handlers.tell(CONTROL_ROLE, BallSighting(self._poses.locate_ball(event)))
