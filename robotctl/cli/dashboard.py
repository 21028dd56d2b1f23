"""The full-screen view of `robotctl monitor`: readings on the left, and a map on the right."""

from collections.abc import Iterator

from rich.console import Console, ConsoleOptions, RenderResult
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from ducklib.safe_text import safe
from protocols.health import Health
from protocols.state import State
from robotctl.cli.odometry_map import OdometryMap
from robotctl.cli.state_text import alarms, position, twist

_READINGS_WIDTH = 46


class Dashboard:
    def __init__(self) -> None:
        self.health: Health | None = None
        self._state: State | None = None
        self._trail = OdometryMap()

    def update(self, state: State | None) -> None:
        """Pass None when states stop arriving, so that old readings are not shown as current."""
        self._state = state
        if state:
            self._trail.add(*state.odom.position[:2], state.odom.yaw)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        readings = Table.grid(padding=(0, 1))
        for label, value, style in (*self._state_rows(), *self._health_rows()):
            readings.add_row(Text(label, "dim"), Text(safe(value), style))
        height = max(3, options.size.height)
        columns = options.max_width - _READINGS_WIDTH - 2
        if columns < 8 or options.ascii_only:
            yield readings
            return
        picture, width_m = self._trail.draw(columns, height - 2)
        trail = Text("\n".join(picture), "cyan", no_wrap=True)
        both = Table.grid()
        both.add_row(
            Panel(
                readings,
                title="robot",
                subtitle="Ctrl-C quits",
                width=_READINGS_WIDTH,
                height=height,
            ),
            Panel(trail, title="odometry", subtitle=f"{width_m:.1f} m across", padding=0),
        )
        yield both

    def _state_rows(self) -> Iterator[tuple[str, str, str]]:
        if not (state := self._state):
            yield "state", "the control loop is sending nothing", "bold red"
            return
        yield "policy", state.policy, "bold"
        yield from (("alarm", alarm, "bold red") for alarm in alarms(state))
        yield "legs", str(state.holder or "nobody"), ""
        yield "head", str(state.head_holder or "nobody"), ""
        yield "asked", twist(state.move.requested), ""
        yield "applied", twist(state.move.applied), ""
        yield "limits", ", ".join(state.move.limited_by) or "none", "yellow"
        yield "position", position(state), ""
        yield "loop", f"{state.loop.hz:.1f} Hz, {state.loop.missed} missed", ""

    def _health_rows(self) -> Iterator[tuple[str, str, str]]:
        if not (health := self.health):
            return
        if battery := health.battery:
            yield "battery", f"{battery.percent:.0f}%, {battery.volts:.2f} V", ""
        if motors := health.motors:
            yield "hottest", f"{motors.hottest} {motors.max_c:.0f} C", ""
        if health.healthy:
            yield "health", "healthy", "green"
        else:
            yield "health", health.reason or "unhealthy", "bold red"
