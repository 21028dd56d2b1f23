"""The live view of `monitor`."""

from collections.abc import Iterator

from rich.console import Console, ConsoleOptions, RenderResult
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from protocols.health import Health
from protocols.state import State
from robotctl.cli.odometry_map import PathMap
from robotctl.cli.output import safe
from robotctl.cli.state_text import alarms, position, twist

_FACTS_WIDTH = 46


class Dashboard:
    def __init__(self) -> None:
        self.health: Health | None = None
        self._state: State | None = None
        self._trail = PathMap()

    def update(self, state: State | None) -> None:
        """None when the frames have stopped, so that old readings do not pass for live ones."""
        self._state = state
        if state:
            self._trail.add(*state.odom.position[:2], state.odom.yaw)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        facts = Table.grid(padding=(0, 1))
        for label, value, style in (*self._readings(), *self._condition()):
            facts.add_row(Text(label, "dim"), Text(safe(value), style))
        width, height = options.max_width, max(3, options.size.height)
        columns = width - _FACTS_WIDTH - 2
        if columns < 8 or options.ascii_only:
            yield facts
            return
        picture, width_m = self._trail.draw(columns, height - 2)
        trail = Text("\n".join(picture), "cyan", no_wrap=True)
        both = Table.grid()
        both.add_row(
            Panel(facts, title="robot", subtitle="Ctrl-C quits", width=_FACTS_WIDTH, height=height),
            Panel(trail, title="odometry", subtitle=f"{width_m:.1f} m across", padding=0),
        )
        yield both

    def _readings(self) -> Iterator[tuple[str, str, str]]:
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

    def _condition(self) -> Iterator[tuple[str, str, str]]:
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
