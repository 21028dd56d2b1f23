"""The `teleop` data channel's logic: drops reordered commands, and builds the telemetry."""

from pydantic import ValidationError

from protocols import robot, rpc
from protocols.base_models import Params, explain
from protocols.errors import Code, RpcError
from protocols.method import AnyMethod
from protocols.state import State
from protocols.web_wire_formats import StateSummary, Telemetry, TeleopCommand
from transports.remote.round_trip import RttMonitor

MAX_STATE_AGE_S = 0.5


class Teleop:
    """Handles one peer's `teleop` channel, and measures the channel's round-trip time in `rtt`.

    Each telemetry message is a ping. The pong is a command whose `ack` is that message's `seq`.
    """

    def __init__(self, limit_s: float, now: float) -> None:
        self.follows_a_loss = False
        """Whether the command before the latest one never arrived."""
        self.rtt = RttMonitor(limit_s, now)
        self._highest_seq = -1
        self._accepted_seq: int | None = None
        self._state: StateSummary | None = None
        self._state_at = now

    def receive(self, text: bytes, now: float) -> list[rpc.Request]:
        """Turn a command into notifications. The caller must refuse them unless `rtt.is_timely`."""
        try:
            command = TeleopCommand.model_validate_json(text)
        except ValidationError as error:
            raise RpcError(Code.INVALID_PARAMS, f"teleop: {explain(error)}") from None
        if command.seq <= self._highest_seq:
            return []
        self.follows_a_loss = command.seq > self._highest_seq + 1
        self._highest_seq = command.seq
        self.rtt.on_pong(command.ack, now)
        if self.rtt.is_timely(now):
            self._accepted_seq = command.seq
        parts: dict[AnyMethod, Params | None] = {
            robot.MOVE: command.move,
            robot.HEAD: command.head,
            robot.POSE: command.pose,
            robot.MOUTH: command.mouth,
        }
        return [rpc.Request(None, m.name, part.model_dump()) for m, part in parts.items() if part]

    def on_state(self, event: object, now: float) -> None:
        if isinstance(event, State):
            self._state = StateSummary.model_validate(event, from_attributes=True)
            self._state_at = now

    def telemetry(self, round_trip_s: float, now: float) -> Telemetry:
        return Telemetry(
            seq=self.rtt.next_ping(now),
            ack=self._accepted_seq,
            round_trip_ms=round(1000 * round_trip_s, 1),
            state=self._state if now - self._state_at <= MAX_STATE_AGE_S else None,
        )
