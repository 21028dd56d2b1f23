"""Runs all of robotd except its unix socket in virtual time, on the simulator's physics."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from actors.robot.controller import Controller
from actors.robot.settings import LoadedSettings
from actors.runtime.launch_context import Launch
from ducklib.board_probe import fitted_board
from ducksim import policies
from ducksim.bus.emulator import EmulatedBus
from ducksim.physics import TICK_S, Physics
from ducksim.virtual.client import VirtualClient
from ducksim.virtual.serial_port import InMemoryPort
from ducksim.virtual.system import VirtualSystem
from ducksim.virtual.workers import InlineIo, InlineWriter, VirtualControl, VirtualSocket
from ducksim.world.world import SimulatedRobot
from protocols.errors import RpcError
from protocols.services import ROBOTD, Layout, Worker


class VirtualRobot:
    """It starts with torque off, held upright. `settings` are tables of robotd.toml.

    Its board is the one that the root's device tree names, or else the declared one.
    It does not subscribe to `robot.state`, as building that event would add half to a tick's cost.
    """

    port_class = InMemoryPort
    system_class = VirtualSystem
    socket_class = VirtualSocket
    control_class = VirtualControl

    def __init__(self, root: Path, seed: int = 0, **settings: Any) -> None:
        settings["policy"] = {"folder": str(policies.FOLDER), **settings.get("policy", {})}
        settings.setdefault("black_box", {"enabled": False})  # Saving a file is slow.
        self.settings = LoadedSettings.model_validate_json(json.dumps(settings))
        self.layout = Layout(root)
        fitted = fitted_board(self.layout) or self.settings.board.row
        self.physics = Physics(seed=seed)
        self.body = self.physics.ducks["duck-1"]
        self.robot = SimulatedRobot(self.body, EmulatedBus(seed, board=fitted))
        self.body.hold()
        self.robot.sense()
        self.line = self.port_class(self.robot.bus, lambda: self.physics.time)
        self.start_robotd()

    def start_robotd(self) -> None:
        workers = (
            Worker("socket", _dotted_name(self.socket_class)),
            Worker("io", _dotted_name(InlineIo)),
            Worker("writer", _dotted_name(InlineWriter), on_demand=True),
            Worker("control", _dotted_name(self.control_class)),
        )
        launch = Launch(replace(ROBOTD, workers=workers), self.layout, self.settings)
        self.system = self.system_class(launch, self.physics.time, self._attach_line)
        self.connect()

    def _attach_line(self, worker: object) -> None:
        if isinstance(worker, VirtualControl):
            worker.line = self.line

    def connect(self) -> None:
        """Call it again after the socket actor has been restarted."""
        self.client = VirtualClient(self.system.actor("socket"))

    @property
    def controller(self) -> Controller:
        controller: Controller = self.system.actor("control").controller
        return controller

    def call(self, method: str, **params: object) -> Any:
        """The result as parsed JSON, of a call that robotd answers at once."""
        outcomes: list[Any] = []
        self.client.send(method, params, outcomes.append)
        self.system.advance(0)
        (outcome,) = outcomes
        if isinstance(outcome, RpcError):
            raise outcome
        return outcome

    def notify(self, method: str, **params: object) -> None:
        self.client.send(method, params)

    def run(self, seconds: float) -> None:
        for _ in range(round(seconds / TICK_S)):
            self.system.advance(TICK_S)
            self.robot.actuate()
            self.physics.step()
            self.robot.finish_tick()


def _dotted_name(actor: type) -> str:
    return f"{actor.__module__}.{actor.__name__}"
