"""A service with no hardware, made the way that any new one is: a row, plus its actors."""

import asyncio
import ctypes
import os
import sys
from dataclasses import replace
from typing import Any

from actors.runtime.actor import Actor
from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.cli import run_service
from actors.runtime.dispatch import handles, serves
from actors.runtime.inline_handlers import InlineHandlers
from actors.runtime.rpc_messages import Disconnected
from ducklib.files import read_settings
from protocols import table
from protocols.access import DaemonSettings
from protocols.actor_messages import Message, WorkerRequest
from protocols.base_models import NoParams, Params, Result
from protocols.errors import RpcError
from protocols.method import Effect, Event, Method
from protocols.services import SOCKET_WORKER, Service, Worker

TOYD = Service("toyd", "run/toyd.sock")
CALLERD = Service("callerd", "run/callerd.sock")


class Value(Params):
    x: float = 0.0
    hz: int | None = None


class Beat(Result):
    n: int
    padding: str


BEAT = Event("toy.beat", Beat, "", perishable=True)
SET = Method(
    "toy.set", Value, float, "", service=TOYD, effect=Effect.ACTS, notifiable=True, latest_wins=True
)
WATCH = Method("toy.watch", Value, bool, "", service=TOYD, streams=BEAT)
NAP = Method("toy.nap", Value, bool, "", service=TOYD, timeout_s=60)
RELAY = Method("caller.relay", Value, Any, "", service=CALLERD, timeout_s=60)
HEARD = Method("caller.heard", NoParams, Any, "", service=CALLERD)
PEERS = Method("toy.peers", NoParams, Any, "", service=TOYD, timeout_s=60)
STATS, TALLY, INLINE, RAISE, CRASH, SEGFAULT, IGNORE, FLOOD, SPAWN = (
    Method(
        f"toy.{name}", NoParams, Any, "", service=TOYD, timeout_s=0.5 if name == "ignore" else 60
    )
    for name in (
        "stats",
        "tally",
        "inline",
        "raise",
        "crash",
        "segfault",
        "ignore",
        "flood",
        "spawn",
    )
)


class Tick(Message):
    pass


class Explode(Message):
    secret: str


class Note(Message):
    n: int
    padding: bytes = b""


class Work(WorkerRequest):
    pass


class Ticker(Actor):
    """Ticks at 50 Hz, writing to both of its siblings each time."""

    def on_start(self):
        self.stats = {"ticks": 0, "sets": 0, "x": 0.0, "raises": 0, "disconnections": 0, "jobs": 0}
        self.stats["restored"] = self.restart_info and self.restart_info.saved_state
        self.send_after(0.02, Tick())

    @handles(Tick)
    def tick(self, _):
        self.stats["ticks"] += 1
        self.tell("sink", Note(-1, bytes(20_000)))
        self.publish(BEAT, Beat(n=self.stats["ticks"], padding="x" * 8000))
        self.send_after(0.02, Tick())

    @handles(Disconnected)
    def count_disconnection(self, _):
        self.stats["disconnections"] += 1

    @serves(STATS)
    def report(self, call):
        return {**self.stats, "caller": call.caller.peer.model_dump(), "pid": os.getpid()}

    @serves(SET)
    def set(self, call):
        self.stats.update(sets=self.stats["sets"] + 1, x=call.params.x)
        self.save_state(call.params.x)
        return call.params.x

    @serves(WATCH)
    def watch_beats(self, _):
        return True

    @serves(RAISE)
    def fail(self, _):
        self.stats["raises"] += 1
        raise ValueError("on purpose")

    @serves(CRASH)
    def order_crash(self, _):
        self.send_after(0, Explode("hunter2"))

    @handles(Explode)
    def explode(self, _):
        print("handler ran", file=sys.stderr)
        raise ValueError("on purpose")

    @serves(SEGFAULT)
    def segfault(self, _):
        ctypes.string_at(0)

    @serves(IGNORE)
    def ignore(self, _):
        return None

    @serves(FLOOD)
    def flood(self, _):
        for n in range(2000):
            self.tell("tally", Note(n))
        self.tell("sink", Note(0))
        return True

    @serves(SPAWN)
    def start_job(self, _):
        self.spawn_worker("job", Work(), lambda _: None)
        return True

    def on_worker_down(self, role):
        self.stats["jobs"] += role == "job"


class Sink(Actor):
    pass


class Tally(AsyncioActor):
    def on_start(self):
        self.notes = []

    @handles(Note)
    def note(self, note):
        self.notes.append(note.n)

    @serves(TALLY)
    def report(self, _):
        return self.notes

    @serves(NAP)
    async def nap(self, call):
        await asyncio.sleep(call.params.x)
        return True


class Job(Actor):
    @handles(Work)
    def work(self, request):
        self.reply(request, "done")


class ToyHandlers(InlineHandlers):
    @serves(INLINE)
    def report(self, _):
        return "answered inline"

    @serves(PEERS)
    def peers(self, _):
        return [peer.name for peer in self.clients.declared_peers()]


class Caller(Actor):
    def on_start(self):
        self.heard = []
        self.subscribe(WATCH, Value(hz=10), lambda event: self.heard.append(type(event).__name__))

    @serves(RELAY)
    def relay(self, call):
        def then(outcome):
            self.answer(call, outcome.message if isinstance(outcome, RpcError) else outcome)

        self.request(NAP, Value(), then, timeout_s=call.params.x)

    @serves(HEARD)
    def report(self, _):
        return self.heard


class Doomed(Actor):
    def on_start(self):
        raise ValueError("cannot start")


def load(layout):
    return read_settings(DaemonSettings, layout.config / "toy.toml")


def toy(service, *roles, **columns):
    """The service's whole row, with a worker for each role."""
    here = "tests.support.toy_service"
    workers = [Worker(role, f"{here}.{role.title()}", role == "job") for role in roles]
    sockets = [SOCKET_WORKER] if service.socket else []
    return replace(service, settings=f"{here}.load", workers=(*sockets, *workers), **columns)


ROLES = ("ticker", "sink", "tally", "job")
HANDLERS = "tests.support.toy_service.ToyHandlers"
SERVICES = {
    "toyd": toy(TOYD, *ROLES, inline_handlers=HANDLERS, ping_s=0.25, max_missed_pings=400),
    "impatient": toy(TOYD, *ROLES, ping_s=0.25),
    "callerd": toy(CALLERD, "caller"),
}


def main():
    table.METHODS.update({m.name: m for m in globals().values() if isinstance(m, Method)})
    table.EVENTS[BEAT.name] = BEAT
    run_service(SERVICES[sys.argv[1]], sys.argv[2:])


if __name__ == "__main__":
    from tests.support import toy_service as importable

    importable.main()
