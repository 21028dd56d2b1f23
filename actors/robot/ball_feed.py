"""Passes the camera's sightings of the ball to the control actor, during an approach.

It runs in the socket actor. It subscribes only then, because a subscription opens the camera.
For a behaviour it subscribes in that behaviour's name, so that mediad applies the owner's consent.
"""

from typing import cast

from actors.body.planar_geometry import PlanarPose, Point
from actors.body.pose_history import PoseHistory
from actors.robot.control_reports import TickReport
from actors.robot.goals.targets import BallSighting, BallTarget
from actors.robot.order_relay import CONTROL_ROLE
from actors.robot.settings import LoadedSettings
from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.inline_handlers import InlineHandlers
from protocols import media
from protocols.errors import RpcError
from protocols.robot import Refusal

FRAMES_PER_S = 10


class BallFeed:
    def __init__(self, handlers: InlineHandlers[LoadedSettings]) -> None:
        self._handlers = handlers
        self._poses = PoseHistory()
        self._host = cast(AsyncioActor[LoadedSettings], handlers.host)
        self._goal_id: int | None = None

    def on_tick(self, tick: TickReport) -> None:
        goal = tick.goal
        if goal is None or goal.kind != BallTarget.kind or goal.cause:
            self.close()
            return
        self._poses.add(round(tick.began_at * 1e9), PlanarPose(Point(*tick.position[:2]), tick.yaw))
        if self._goal_id != goal.id:
            self._goal_id = goal.id
            peer = tick.holder if tick.holder and tick.holder.behaviour else None
            rate = media.Sample(hz=FRAMES_PER_S)
            self._host.subscribe(media.FEATURES, rate, self._on_event, peer=peer)

    def close(self) -> None:
        if self._goal_id is not None:
            self._goal_id = None
            self._host.unsubscribe(media.FEATURES)

    def _on_event(self, event: object) -> None:
        if isinstance(event, media.Features):
            self._handlers.tell(CONTROL_ROLE, BallSighting(self._poses.locate_ball(event)))
        elif isinstance(event, RpcError) and event.cause == Refusal.NO_CONSENT:
            self._handlers.tell(CONTROL_ROLE, BallSighting(None, refused=True))
