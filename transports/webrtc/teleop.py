"""The `teleop` channel: only the newest command counts, and only while it is recent."""

from pydantic import ValidationError

from protocols import robot, rpc
from protocols.errors import Code, RpcError
from protocols.method import AnyMethod
from protocols.models import Params, explain
from protocols.remote import Summary, Telemetry, TeleopCommand
from transports.remote.round_trip import RttMonitor

STATE_LASTS_S = 0.5


class Teleop:
    def __init__(self, limit_s: float, now: float) -> None:
        self.heartbeat = RttMonitor(limit_s, now)
        self._highest = -1
        self._taken: int | None = None
        self._state: tuple[Summary, float] | None = None

    def hear(self, text: bytes, now: float) -> list[rpc.Request]:
        """The notifications that a command stands for, to be held to `heartbeat`."""
        try:
            command = TeleopCommand.model_validate_json(text)
        except ValidationError as error:
            raise RpcError(Code.INVALID_PARAMS, f"teleop: {explain(error)}") from None
        if command.seq <= self._highest:
            return []
        self._highest = command.seq
        self.heartbeat.echo(command.ack, now)
        if self.heartbeat.timely(now):
            self._taken = command.seq
        parts: dict[AnyMethod, Params | None] = {
            robot.MOVE: command.move,
            robot.HEAD: command.head,
            robot.POSE: command.pose,
            robot.MOUTH: command.mouth,
        }
        return [rpc.Request(None, m.name, part.model_dump()) for m, part in parts.items() if part]

    def note(self, state: object, now: float) -> None:
        """Take the params of a `robot.state`."""
        self._state = (Summary.model_validate(state), now)

    def telemetry(self, round_trip_s: float, now: float) -> Telemetry:
        state, at = self._state or (None, now)
        return Telemetry(
            seq=self.heartbeat.ping(now),
            ack=self._taken,
            round_trip_ms=round(1000 * round_trip_s, 1),
            state=state if now - at <= STATE_LASTS_S else None,
        )
