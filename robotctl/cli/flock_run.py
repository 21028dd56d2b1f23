"""Follows a flock's run to its end, even if flockd restarts and another robot takes it over."""

import time

from protocols import flock
from protocols.errors import RpcError
from protocols.services import FLOCKD
from robotctl.cli.exit_codes import CommandError
from robotctl.cli.output import note
from robotctl.cli.target import address, connect

POLL_S = 0.2
REJOIN_TIMEOUT_S = 45.0


def follow_run(run: flock.Run) -> flock.Run:
    """Print the run's steps until it ends. If this command is interrupted, cancel the run."""
    follower = _Follower(run)
    try:
        while not follower.run.outcome:
            try:
                follower.poll()
            except RpcError:
                follower.on_error()
    except (KeyboardInterrupt, SystemExit, BrokenPipeError):
        cancel_run()
        raise
    return follower.run.model_copy(update={"steps": tuple(follower.steps)})


def cancel_run() -> None:
    try:
        with address().dial(FLOCKD) as flockd:
            flockd.call(flock.CANCEL)
    except RpcError as error:
        note(f'the run may go on, so run "robotctl robot stop" on each robot: {error.message}')


class _Follower:
    def __init__(self, run: flock.Run) -> None:
        self.run = run
        self.steps: list[flock.Step] = []
        self._failing_since: float | None = None
        self._show(run)

    def poll(self) -> None:
        with connect(FLOCKD) as flockd:
            while not self.run.outcome:
                time.sleep(POLL_S)
                self._show(flockd.call(flock.PROGRESS, flock.ProgressParams(skip=len(self.steps))))

    def on_error(self) -> None:
        if self._failing_since is None:
            self._failing_since = time.monotonic()
            note("flockd has dropped the run: waiting for another member to take it over")
        if time.monotonic() - self._failing_since > REJOIN_TIMEOUT_S:
            advice = 'if a duck still moves, run "robotctl flock cancel"'
            raise CommandError(f"the run has failed, or goes on without this robot: {advice}")
        time.sleep(POLL_S)

    def _show(self, run: flock.Run) -> None:
        if run.task_id != self.run.task_id:
            raise CommandError("another run began before this one's end was read")
        if run.coordinator not in (None, self.run.coordinator):
            note(f"{run.t:5.1f} s  {run.coordinator} is the coordinator now")
        note(*(f"{s.t:5.1f} s  {s.text}" for s in run.steps if s.kind != "flock_end"))
        self.run = run
        self.steps += run.steps
        self._failing_since = None
