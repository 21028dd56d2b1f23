"""`Simulator`: a private simulator, with a client for its world and for each of its ducks."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from protocols import world
from protocols.errors import RpcError
from robotctl.client import Robot
from robotctl.testing.simulator_process import SimulatorProcess
from robotctl.world_client import WorldClient

_DUCK_TIMEOUT_S = 3.0
"""How long the world waits for a silent duck. It is long, so that none falls on a busy machine."""


class Simulator(WorldClient):
    """Starts `robotctl sim` in a new folder, with these flags, and waits until it is ready.

    Raises RuntimeError if it cannot start. `close` ends its processes, and deletes the folder.
    """

    def __init__(
        self,
        *,
        scene: str | Path = "arena",
        ducks: int = 1,
        seed: int = 0,
        services: Sequence[str] | None = None,
        rescue: bool = False,
    ) -> None:
        if sys.platform != "linux":
            raise RuntimeError("the simulator runs on Linux only")
        if isinstance(services, str):
            services = [services]
        with contextlib.ExitStack() as self._cleanup:
            # A socket's path has at most 107 bytes, which $TMPDIR might not leave room for.
            self.root = Path(tempfile.mkdtemp(prefix="ducksim-", dir="/tmp"))
            self._cleanup.callback(shutil.rmtree, self.root, ignore_errors=True)
            self._process = SimulatorProcess(
                self.root,
                f"--scene={scene}",
                services=services,
                ducks=ducks,
                seed=seed,
                rescue=rescue,
            )
            self._cleanup.callback(self._process.close)
            super().__init__(self.robot())
            self._process.wait_until(self._set_duck_timeout, "the world's socket")
            self._process.wait_until_ready()
            if services is None or "robotd" in services:
                # On a very busy machine, the simulator gives up waiting before a duck stands.
                self._process.wait_until(self._all_released, "every duck to stand")
            self._cleanup = self._cleanup.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._cleanup.close()

    def robot(self, duck: int = 1) -> Robot:
        """A new client of one duck. It is closed with the simulator."""
        return self._cleanup.enter_context(Robot(self.root, duck=duck))

    @property
    def output(self) -> str:
        """What the simulator has printed, which includes the daemons' warnings."""
        return self._process.output

    def _set_duck_timeout(self) -> bool:
        try:
            self._call(world.SET_PATIENCE, world.BusTimeout(seconds=_DUCK_TIMEOUT_S))
        except RpcError:  # The world is still starting.
            return False
        return True
